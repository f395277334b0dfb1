//! `cowork`: flags in, rendering and exit codes out. Whatever starts an agent goes through the daemon.

mod ad_hoc;
mod args;
mod commands;
mod connection;
mod context;
mod deciders;
mod environment;
mod flags;
mod folder_events;
mod help;
mod job;
mod lines;
mod output;
mod progress;
mod reports;
mod terminal;
mod views;
mod watcher;

use args::{Command, Parsed};
use commands::{
    analyze, answer, assertions, cancel, chat, checkup, critique, daemon, decide, diff, fixture, gates, init,
    init_redact, lint, manual, migrate, probe_dispatch, prune, record, rehash, replay, rerun, run, scaffold, setup,
    skill, stats, status, sync, trace, verify_cassettes, verify_run, vm, watch,
};
use context::Context;
use cowork_store::cassette::replayer::ImageLookup;
use cowork_types::Result;
use output::{Exit, Output};
use std::process::ExitCode;

pub fn main(build: &'static str, local_image: ImageLookup) -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let mut output = Output::before_parsing(args::command_name(&words), args::asks_for_json(&words));
    let exit = dispatch(build, local_image, &words, &mut output).unwrap_or_else(|error| {
        let compares =
            words.iter().filter_map(|word| word.to_str()).any(|word| word == "--arm" || word.starts_with("--arm="));
        if output.command == "eval" {
            commands::eval::refuse(&output, &error, compares)
        } else {
            output.failure(&error)
        }
    });
    exit.0.into()
}

fn dispatch(
    build: &'static str,
    local_image: ImageLookup,
    words: &[std::ffi::OsString],
    output: &mut Output,
) -> Result<Exit> {
    let cli = match args::parse(words)? {
        Parsed::Cli(cli) => cli,
        Parsed::Help(path) => {
            terminal::write_out(help::render(&path, environment::allows_colour(&std::io::stdout())).trim_end());
            return Ok(Exit::OK);
        }
        Parsed::Version => {
            terminal::write_out(output::VERSION);
            return Ok(Exit::OK);
        }
    };
    let mut notes = Vec::new();
    let settings = environment::settings(cli.dotenv.as_deref(), cli.run_dir.as_deref(), &mut notes)?;
    output.notes(&notes);
    output.configure(cli.output_format, &settings)?;
    let context = Context { build, local_image, settings, output: output.clone() };
    match cli.command {
        Command::Init(args) => init::run(&context, &args),
        Command::Report(args) => commands::report::run(&context, args),
        Command::Completions { shell } => Ok(manual::completions(help::grammar(), shell)),
        Command::Man { out } => manual::man(&context, help::grammar(), out.as_deref()),
        Command::Run(args) => args.files.around(&context, |context| run::run(context, &args)),
        Command::Eval(args) => commands::eval::run(&context, &args),
        Command::Regrade(args) => args.files.around(&context, |context| commands::regrade::run(context, &args)),
        Command::Skill(args) => skill::run(&context, &args),
        Command::Chat(args) => chat::run(&context, &args),
        Command::ProbeDispatch(args) => probe_dispatch::run(&context, &args),
        Command::Status(args) => status::run(&context, &args),
        Command::Gates(args) => gates::run(&context, &args),
        Command::Answer(args) => answer::run(&context, &args),
        Command::Jobs(args) => commands::jobs::run(&context, args),
        Command::Cancel { run } => cancel::run(&context, &run),
        Command::Decide(args) => decide::run(&context, &args),
        Command::Record(args) => record::run(&context, &args),
        Command::Replay(args) => args.files.around(&context, |context| replay::run(context, &args)),
        Command::Rerun(args) => args.files.around(&context, |context| rerun::run(context, &args)),
        Command::Watch(args) => watch::run(&context, &args),
        Command::Trace(args) => trace::trace(&context, &args),
        Command::Inspect { run } => trace::inspect(&context, &run),
        Command::Diff(args) => diff::run(&context, &args),
        Command::Scaffold(args) => scaffold::run(&context, args),
        Command::Fixture(action) => fixture::run(&context, &action),
        Command::Lint(args) => lint::scenarios(&context, &args),
        Command::Check(args) => args.files.around(&context, |context| commands::check::run(context, &args)),
        Command::LintSkill(args) => lint::skills(&context, &args),
        Command::AnalyzeSkill(args) => analyze::run(&context, &args),
        Command::ResolveAgentTypes(args) => Ok(lint::agent_types(&context, &args)),
        Command::Critique(args) => critique::run(&context, &args),
        Command::VerifyCassettes(args) => verify_cassettes::run(&context, &args),
        Command::VerifyRun(args) => verify_run::run(&context, &args),
        Command::Rehash(args) => rehash::run(&context, &args),
        Command::InitRedact { force } => init_redact::run(&context, force),
        Command::Assertions { .. } => Ok(assertions::run(&context)),
        Command::Stats(args) => stats::run(&context, args),
        Command::Prune(args) => prune::run(&context, &args),
        Command::MigrateRunDir(args) => migrate::run(&context, &args),
        Command::Doctor(args) => checkup::doctor(&context, args),
        Command::BoundaryCheck(args) => checkup::boundary(&context, args),
        Command::List => checkup::list(&context),
        Command::Sync(args) => sync::run(&context, args),
        Command::Vm(args) => vm::run(&context, args),
        Command::Daemon(command) => daemon::run(&context, command),
        Command::Agent(command) => setup::agent(&context, command),
        Command::Toolchain(command) => commands::toolchain::run(&context, command),
        Command::Image(command) => setup::image(&context, command),
    }
}
