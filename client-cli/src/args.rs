//! The command line's grammar. Each command's flags are declared beside the command.

use crate::commands::{
    analyze, answer, chat, checkup, critique, daemon, decide, diff, gates, init, lint, migrate, probe_dispatch, prune,
    record, rehash, replay, report, rerun, run, scaffold, setup, skill, stats, status, sync, trace, verify_cassettes,
    verify_run, vm, watch,
};
use crate::output::Format;
use clap::CommandFactory;
use clap::FromArgMatches;
use clap::{Parser, Subcommand};
use cowork_types::{Error, Result};
use std::ffi::OsString;

const GLOBALS: [&str; 2] = ["--dotenv", "--run-dir"];

/// Tests Claude skills and plugins under the conditions of Claude Cowork. Unofficial.
#[derive(Parser)]
#[command(name = "cowork", args_override_self = true)]
pub struct Cli {
    /// Read variables from this file; the environment outranks it, and it outranks ./.env
    #[arg(long, value_name = "PATH")]
    pub dotenv: Option<String>,
    /// Keep runs here [default: ~/.cowork-harness/runs]
    #[arg(long, value_name = "PATH")]
    pub run_dir: Option<String>,
    /// `json` prints one document on stdout
    #[arg(long, global = true, value_name = "FORMAT", display_order = 100)]
    pub output_format: Option<Format>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first scenario for each skill, which passes with no token
    Init(init::Args),
    /// Make a page, JUnit XML or Markdown of runs that have been made
    Report(report::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write it to this folder, with one for each command
        #[arg(long, value_name = "DIR")]
        out: Option<std::path::PathBuf>,
    },
    /// Run scenarios on the real agent, in a sandbox
    Run(run::Args),
    /// Run one prompt against a skill's folder, with no scenario file
    Skill(skill::Args),
    /// Talk to the agent with a skill loaded, and answer its questions here
    Chat(chat::Args),
    /// Run a prompt that dispatches one sub-agent, and report on that dispatch
    ProbeDispatch(probe_dispatch::Args),
    /// Show or follow a run's progress, or all that are running
    Status(status::Args),
    /// Print the gates that wait for an answer, as lines of JSON
    Gates(gates::Args),
    /// Answer a gate
    Answer(answer::Args),
    /// Stop a run, which is then filed as partial
    Cancel {
        /// Its id or folder
        run: String,
    },
    /// Try rules or a decider on a sample question, with no run
    Decide(decide::Args),
    /// Run scenarios, and save each run as a cassette
    Record(record::Args),
    /// Judge cassettes again, with no agent, sandbox or token
    Replay(replay::Args),
    /// Execute today's skill against a recording's model turns, with no token
    Rerun(rerun::Args),
    /// Run or rerun what each saved file affects
    Watch(watch::Args),
    /// Show what a run or a cassette did, step by step
    Trace(trace::Args),
    /// Show what a run left, with a glimpse of each JSON file
    Inspect {
        /// A run's id or folder, or a cassette
        run: String,
    },
    /// Compare two runs or cassettes, or two baselines
    Diff(diff::Args),
    /// Write a scenario from a recording, or from flags
    Scaffold(scaffold::Args),
    /// Find what is wrong in scenarios, and checks that cannot fail
    Lint(lint::ScenarioArgs),
    /// Find what breaks in Cowork in a skill, a plugin or a marketplace
    LintSkill(lint::Args),
    /// Find /sessions paths given to file tools, and pages that lose what is entered
    AnalyzeSkill(analyze::Args),
    /// List the sub-agent types that a plugin defines
    ResolveAgentTypes(lint::TypesArgs),
    /// Run a skill once, and have a model say where its guidance fell short
    Critique(critique::Args),
    /// Check that cassettes hold nothing private, and are not stale
    VerifyCassettes(verify_cassettes::Args),
    /// Judge a kept run by a scenario as it is now
    VerifyRun(verify_run::Args),
    /// Move cassettes of formats 10 and 11 to format 12
    Rehash(rehash::Args),
    /// Write a .cowork-redact.json that hides home folders and email addresses
    InitRedact {
        /// Replace one that is there
        #[arg(long)]
        force: bool,
    },
    /// List the assertion keys
    Assertions {
        /// Print each with its description
        #[arg(long, required = true)]
        list: bool,
    },
    /// Sum up earlier runs: pass rate, cost and time
    Stats(stats::Args),
    /// Remove old run dirs. They stay in `stats`
    Prune(prune::Args),
    /// Convert run dirs from the layout before turns/
    MigrateRunDir(migrate::Args),
    /// Say whether this machine can run a tier, and how to mend what it lacks
    Doctor(checkup::DoctorArgs),
    /// Probe a real sandbox's file and network boundary, with no outside host
    BoundaryCheck(checkup::BoundaryArgs),
    /// List the baselines
    List,
    /// Make a baseline from the Claude Desktop that is installed
    Sync(sync::Args),
    /// Manage the Lima machine of the microvm tier
    Vm(vm::Args),
    /// Start, stop or look at the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
    /// Get the agent ahead of the first run
    #[command(subcommand)]
    Agent(setup::AgentCommand),
    /// Build the image for the Docker sandbox
    #[command(subcommand)]
    Image(setup::ImageCommand),
}

pub enum Parsed {
    Cli(Box<Cli>),
    /// For the command that these words name.
    Help(Vec<String>),
    Version,
}

fn flag_name(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// Where the command stands: after the globals and their values.
fn command_position(words: &[OsString]) -> usize {
    let mut at = 0;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with("--")) {
        if !GLOBALS.contains(&flag_name(word)) && flag_name(word) != "--output-format" {
            break;
        }
        at += if word.contains('=') { 1 } else { 2 };
    }
    at.min(words.len())
}

pub fn command_name(words: &[OsString]) -> Option<String> {
    words.get(command_position(words))?.to_str().filter(|name| Command::has_subcommand(name)).map(str::to_owned)
}

pub fn parse(words: &[OsString]) -> Result<Parsed> {
    let texts = words
        .iter()
        .map(|word| word.to_str().ok_or_else(|| Error::usage(format!("the argument {word:?} is not UTF-8"))));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let (before, rest) = texts.split_at(command_position(words));
    if let Some([flag, name]) =
        before.windows(2).find(|pair| GLOBALS.contains(&pair[0]) && Command::has_subcommand(pair[1]))
    {
        return Err(Error::usage(format!("{flag} needs a path, and `{name}` is a command"))
            .hint(format!("For a file of that name, write {flag}={name}.")));
    }
    let mut grammar = Cli::command().mut_subcommands(|command| {
        command.mut_args(|arg| {
            let takes_value = arg.get_action().takes_values();
            arg.allow_negative_numbers(takes_value)
        })
    });
    match rest {
        ["--version" | "-v", ..] => return Ok(Parsed::Version),
        [] if before.len() % 2 == 0 || before.iter().any(|word| word.contains('=')) => return Ok(help(&[])),
        ["help", path @ ..] => return Ok(help(path)),
        _ if rest.iter().any(|word| ["-h", "--help"].contains(word)) => return Ok(help(rest)),
        _ => {}
    }
    let (names, is_critique) =
        (Vec::from_iter(rest.iter().map(|word| flag_name(word))), rest.first() == Some(&"critique"));
    if is_critique {
        critique::screen(&names)?;
    }
    if let Some(global) = names.iter().find(|name| GLOBALS.contains(name) && !(is_critique && **name == "--dotenv")) {
        return Err(Error::usage(format!("{global} goes before the command"))
            .hint(format!("Write: cowork {global} <path> {} …", rest[0])));
    }
    let is_blank = |word: &str| {
        word.trim().is_empty()
            || (word.starts_with("--") && word.split_once('=').is_some_and(|(_, value)| value.trim().is_empty()))
    };
    if let Some(word) = texts.iter().find(|word| is_blank(word) || **word == "--") {
        return Err(Error::usage(format!("the argument {word:?} has no value")));
    }
    let matches = grammar.try_get_matches_from_mut(std::iter::once("cowork").chain(texts));
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).map(|cli| Parsed::Cli(cli.into())).map_err(refusal)
}

fn help(path: &[&str]) -> Parsed {
    Parsed::Help(path.iter().map(|word| word.to_string()).collect())
}

/// clap's first paragraph is the message, and its tips and usage line are the hint.
fn refusal(error: clap::Error) -> Error {
    let text = error.render().to_string();
    match text.strip_prefix("error: ").and_then(|text| text.split_once("\n\n")) {
        Some((message, hint)) => {
            Error::usage(cowork_types::text::excerpt(message, 500)).hint(hint.trim().replace("\n\n", "\n"))
        }
        None => Error::usage("a subcommand is missing").hint(text.trim()),
    }
}
