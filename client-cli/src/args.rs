//! The command line's grammar. Each command's flags are declared beside the command.

use crate::commands::{
    analyze, answer, chat, check, checkup, critique, daemon, decide, diff, eval, fixture, gates, init, jobs, lint,
    migrate, probe_dispatch, prune, record, regrade, rehash, replay, report, rerun, run, scaffold, setup, skill, stats,
    status, sync, toolchain, trace, verify_cassettes, verify_run, vm, watch,
};
use crate::output::Format;
use clap::ArgAction;
use clap::CommandFactory;
use clap::FromArgMatches;
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use cowork_types::{Error, Result};
use std::ffi::OsString;

/// Tests Claude skills and plugins under the conditions of Claude Cowork. Unofficial.
#[derive(Parser)]
#[command(name = "cowork", args_override_self = true, version, disable_version_flag = true)]
pub struct Cli {
    /// Read variables from this file; the environment outranks it, and it outranks ./.env
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    pub dotenv: Option<String>,
    /// Keep runs here [default: ~/.cowork-harness/runs]
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    pub run_dir: Option<String>,
    /// `json` prints one document on stdout
    #[arg(long, global = true, value_name = "FORMAT", display_order = 100)]
    pub output_format: Option<Format>,
    /// Print the version
    #[arg(short = 'v', long, action = ArgAction::Version, display_order = 101)]
    version: (),
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say whether a plugin will work in Cowork, with no test and no token
    Check(check::Args),
    /// Write first scenarios for skills, commands, hooks and connectors, which need no token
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
    /// Run a plugin's eval suites and trigger sets, or compare two versions of it
    Eval(Box<eval::Args>),
    /// Judge an eval's runs, or kept runs, by changed graders, with no agent
    Regrade(regrade::Args),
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
    /// List the jobs that are under way, or show one
    Jobs(jobs::Args),
    /// Stop a run or a job. A run that is stopped is kept as partial
    Cancel {
        /// A run's id or folder, or a job's id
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
    /// Make the files that a scenario starts with
    #[command(subcommand)]
    Fixture(fixture::Action),
    /// Find what is wrong in scenarios, and checks that cannot fail
    Lint(lint::ScenarioArgs),
    /// Find what breaks in Cowork in a skill, a plugin or a marketplace
    LintSkill(lint::SkillArgs),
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
    /// Fetch, show or free Cowork's programs for the native sandbox
    #[command(subcommand)]
    Toolchain(toolchain::Command),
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

/// For an error that comes before the command line has been parsed.
pub fn command_name(words: &[OsString]) -> Option<String> {
    words.iter().filter_map(|word| word.to_str()).find(|word| Command::has_subcommand(word)).map(Into::into)
}

/// Likewise. clap stops at the first word that is wrong, and the flag may come after it.
pub fn asks_for_json(words: &[OsString]) -> Option<bool> {
    let mut formats = words.iter().enumerate().filter_map(|(index, word)| match word.to_str()? {
        "--output-format" => words.get(index + 1)?.to_str(),
        word => word.strip_prefix("--output-format="),
    });
    formats.next_back().map(|format| format == "json")
}

pub fn parse(words: &[OsString]) -> Result<Parsed> {
    let texts = words
        .iter()
        .map(|word| word.to_str().ok_or_else(|| Error::usage(format!("the argument {word:?} is not UTF-8"))));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let mut grammar = Cli::command().mut_subcommands(|command| {
        command.mut_args(|arg| {
            let takes_value = arg.get_action().takes_values();
            arg.allow_negative_numbers(takes_value)
        })
    });
    let matches = grammar.try_get_matches_from_mut(["cowork"].iter().chain(&texts));
    let wants_help = texts.is_empty() || texts.iter().any(|word| ["-h", "--help"].contains(word));
    match matches.as_ref().err().map(clap::Error::kind) {
        Some(ErrorKind::DisplayVersion) => return Ok(Parsed::Version),
        Some(kind) if wants_help || kind == ErrorKind::DisplayHelp => {
            return Ok(Parsed::Help(texts.into_iter().filter(|word| *word != "help").map(Into::into).collect()));
        }
        _ if command_name(words).as_deref() == Some("critique") => critique::screen(&texts)?,
        _ => {}
    }
    if let Some(word) = texts.iter().find(|word| is_blank(word)) {
        return Err(Error::usage(format!("the argument {word:?} has no value")));
    }
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).map(|cli| Parsed::Cli(cli.into())).map_err(refusal)
}

/// As an unset shell variable leaves it, alone or after `--flag=`.
fn is_blank(word: &str) -> bool {
    let assigned =
        word.strip_prefix("--").and_then(|flag| flag.split_once('=')).filter(|(name, _)| !name.contains(' '));
    assigned.map_or(word, |(_, value)| value).trim().is_empty()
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
