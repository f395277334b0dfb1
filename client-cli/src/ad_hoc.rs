//! A scenario that is made of flags, for the commands that take a skill's folder and a prompt.

use crate::Context;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_plan::scenario_file::{self, ScenarioFile};
use cowork_plan::yaml;
use cowork_sdk::v1;
use cowork_sdk::v1::run_request::Purpose;
use cowork_types::json::{merged, present};
use cowork_types::rules::Rule;
use cowork_types::settings::Var;
use cowork_types::text::cut;
use cowork_types::{Error, Result, pattern};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub const LANES: [&str; 2] = ["local", "remote"];
pub const TIERS: [&str; 5] = ["protocol", "container", "microvm", "hostloop", "cowork"];

/// What the session holds beside the skill.
#[derive(clap::Args)]
pub struct SessionArgs {
    /// Another plugin's folder; repeatable, as are the next two
    #[arg(long, value_name = "DIR")]
    pub plugin: Vec<String>,
    /// A file for mnt/uploads
    #[arg(long, value_name = "FILE")]
    pub upload: Vec<String>,
    /// A folder to connect; the run gets a writable copy or, at `hostloop`, the folder itself
    #[arg(long, value_name = "DIR")]
    pub folder: Vec<String>,
    /// Consent to a writable folder at `hostloop`
    #[arg(long)]
    pub allow_host_writes: bool,
    /// Consent to a plugin's hooks and MCP servers running on this machine, with no sandbox
    #[arg(long)]
    pub allow_host_hooks: bool,
}

impl SessionArgs {
    pub fn plugins<'a>(&'a self, skill: Option<&'a String>) -> Vec<&'a String> {
        skill.into_iter().chain(&self.plugin).collect()
    }

    /// The scenario's keys that these flags set.
    pub fn scenario(&self, skill: Option<&String>) -> Value {
        let folders: Vec<_> = self.folder.iter().map(|from| json!({"from": from, "mode": "rw"})).collect();
        json!({
            "session": {"uploads": self.upload, "folders": folders, "plugins": {"local_plugins": self.plugins(skill)}},
            "allow_host_writes": self.allow_host_writes.then_some(true), "allow_host_hooks": self.allow_host_hooks.then_some(true),
        })
    }
}

#[derive(clap::Args)]
pub struct MarketArgs {
    /// A marketplace's folder; repeatable
    #[arg(long, value_name = "DIR")]
    pub marketplace: Vec<String>,
    /// A plugin of it to enable; repeatable
    #[arg(long, value_name = "NAME@MARKETPLACE")]
    pub enable: Vec<String>,
}

impl MarketArgs {
    pub fn added_to(&self, mut scenario: Value) -> Value {
        let plugins = scenario.pointer_mut("/session/plugins").and_then(Value::as_object_mut);
        let added = [("local_marketplaces", &self.marketplace), ("enabled", &self.enable)];
        plugins.into_iter().for_each(|plugins| plugins.extend(added.map(|(key, names)| (key.into(), json!(names)))));
        scenario
    }
}

pub fn read_prompt(file: &Path) -> Result<String> {
    let prompt = read_text(file, "--prompt-file", MAX_CONFIG_BYTES)?.replace("\r\n", "\n");
    if prompt.trim().is_empty() { Err(Error::usage("--prompt-file is blank")) } else { Ok(prompt) }
}

/// The `assert` of a run that is made for its reply.
pub fn must_succeed(allows_missing_capability: bool) -> Value {
    let waiver = allows_missing_capability.then(|| json!({"allow_missing_capability": true}));
    [json!({"result": "success"})].into_iter().chain(waiver).collect()
}

#[derive(clap::Args)]
pub struct RuleArgs {
    /// Choose this for any question that matches; repeatable
    #[arg(long, value_name = "REGEX=CHOICE")]
    answer: Vec<String>,
    /// A YAML list of `answers:` rules, which rank after --answer
    #[arg(long, value_name = "FILE")]
    answer_policy: Option<PathBuf>,
}

impl RuleArgs {
    pub fn are_given(&self) -> bool {
        !self.answer.is_empty() || self.answer_policy.is_some()
    }

    pub fn rules(&self) -> Result<Vec<Rule>> {
        let read = |flag: &String| {
            let (pattern, choice) =
                (flag.split_once('=').filter(|(pattern, choice)| !pattern.is_empty() && !choice.is_empty()))
                    .ok_or_else(|| Error::usage(format!("--answer {flag:?} must be REGEX=CHOICE")))?;
            let rule =
                yaml::Document::of_value(Path::new("--answer"), json!({"when_question": pattern, "choose": choice}));
            Ok(rule.read(|_| Vec::new())?.value)
        };
        let mut rules = self.answer.iter().map(read).collect::<Result<Vec<_>>>()?;
        rules.extend(self.answer_policy.as_deref().map(scenario_file::load_policy).transpose()?.unwrap_or_default());
        Ok(rules)
    }
}

/// The flag, or else the variable, or else `container`.
pub fn fidelity<'a>(context: &'a Context, flag: Option<&'a str>, allowed: &[&str]) -> Result<&'a str> {
    let tier = flag.or(context.settings.get(Var::Fidelity)).unwrap_or("container");
    let refusal =
        || Error::usage(format!("{} is {tier:?}; it must be one of {}", Var::Fidelity.name(), allowed.join(", ")));
    allowed.contains(&tier).then_some(tier).ok_or_else(refusal)
}

/// Such as `skill-my-pdf`, for the folder `my pdf`.
pub fn name(context: &Context, command: &str, folder: &str) -> String {
    let path = context.settings.absolute(Path::new(folder));
    let dashed = pattern!("[^A-Za-z0-9]+")
        .replace_all(&path.file_name().unwrap_or_default().to_string_lossy(), "-")
        .into_owned();
    format!("{command}-{}", cut(dashed.trim_matches('-'), 40))
}

/// `parts` are mappings of a scenario's keys. Its paths start at the current folder.
pub fn request(
    command: &str,
    purpose: Purpose,
    parts: impl IntoIterator<Item = Value>,
    rest: v1::RunRequest,
) -> Result<v1::RunRequest> {
    let text = present(merged(parts)).to_string();
    ScenarioFile::load_in(Path::new(""), Path::new(command), Some(&text))?;
    Ok(v1::RunRequest { scenario: command.into(), scenario_text: Some(text), purpose: purpose.into(), ..rest })
}
