//! The deciders that need the user's terminal or shell. Each is a subscriber to its run's gates.

mod command;
pub mod folder;
mod queue;
mod terminal;

pub use queue::{Queue, wire_answer};

use crate::Context;
use crate::lines::Lines;
use cowork_sdk::v1;
use cowork_types::agent::gate::Answer;
use cowork_types::{Error, Result};
use serde_json::Value;
use std::path::PathBuf;
use tokio::sync::Mutex;

/// Who answers what no rule does.
#[derive(Clone, clap::Args)]
#[group(id = "deciders")]
pub struct Args {
    /// A program, started once, that reads each gate as a line of JSON and prints its reply
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["decider_dir", "decider_llm"])]
    pub decider_cmd: Option<String>,
    /// A folder in which each gate appears as req-N.json, and is answered by resp-N.json
    #[arg(long, value_name = "DIR", conflicts_with = "decider_llm")]
    pub decider_dir: Option<PathBuf>,
    /// A model answers
    #[arg(long)]
    pub decider_llm: bool,
    /// What that model should aim for
    #[arg(long, value_name = "TEXT", requires = "decider_llm")]
    intent: Option<String>,
    /// Which model [default: sonnet]
    #[arg(long, value_name = "ID")]
    decider_model: Option<String>,
}

impl Args {
    /// The flag that is given, without its dashes.
    pub fn chosen(&self) -> Option<&'static str> {
        let flags = [
            (self.decider_dir.is_some(), "decider-dir"),
            (self.decider_cmd.is_some(), "decider-cmd"),
            (self.decider_llm, "decider-llm"),
        ];
        flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag))
    }

    pub fn has_channel(&self) -> bool {
        self.decider_cmd.is_some() || self.decider_dir.is_some()
    }

    /// For the commands in which no scenario can ask for a model.
    pub fn refuse_idle_model(&self) -> Result<()> {
        match self.decider_model.is_some() && !self.decider_llm {
            true => Err(Error::usage("--decider-model needs --decider-llm")),
            false => Ok(()),
        }
    }

    pub fn model(&self) -> v1::ModelDecider {
        v1::ModelDecider { intent: self.intent.clone(), model: self.decider_model.clone() }
    }

    /// Starts the program, or opens the folder.
    pub fn open(&self, context: &Context) -> Result<Option<Decider>> {
        Ok(match (&self.decider_cmd, &self.decider_dir) {
            (Some(line), _) => Some(Decider::Command(command::Helper::start(line, &context.settings)?.into())),
            (_, Some(dir)) => Some(Decider::Folder(folder::Folder::open(dir, &context.settings)?.into())),
            _ => None,
        })
    }
}

/// Each takes one gate at a time.
pub enum Decider {
    /// `None` when stdin is no terminal, and has no other use.
    Terminal(Option<Mutex<Lines>>),
    Command(Mutex<command::Helper>),
    Folder(Mutex<folder::Folder>),
}

impl Decider {
    /// `request` is a gate as a channel gets it.
    pub async fn decide(&self, context: &Context, request: &Value) -> Result<Answer> {
        match self {
            Self::Terminal(Some(lines)) => terminal::ask(&context.output, &mut *lines.lock().await, request).await,
            Self::Terminal(None) => {
                Err(Error::unanswered("the agent asked something, and stdin is no terminal to answer on")
                    .hint("Pass --answer, a decider, or --on-unanswered wait."))
            }
            Self::Command(helper) => helper.lock().await.ask(request).await,
            Self::Folder(folder) => folder.lock().await.ask(request).await,
        }
    }

    /// Keeps a folder's new files with the run that they belong to.
    pub async fn archive(&self, context: &Context, run_dir: &str) -> Result<()> {
        let Self::Folder(folder) = self else { return Ok(()) };
        folder.lock().await.archive(&PathBuf::from(run_dir).join("gates"), &context.output.scrubber)
    }
}
