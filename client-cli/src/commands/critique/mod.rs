//! `cowork critique`: a task turn, a reflection turn, and two passes of an evaluator.

mod report;
mod turns;

use crate::Context;
use crate::ad_hoc::{self, RuleArgs, SessionArgs};
use crate::connection::{self, refused};
use crate::flags::LiveArgs;
use crate::output::Exit;
use crate::watcher::{Watcher, interrupted};
use cowork_daemon::critique::corpus::Corpus;
use cowork_daemon::critique::items::Findings;
use cowork_daemon::critique::package::Package;
use cowork_daemon::critique::prompts;
use cowork_plan::fs::check_replaceable;
use cowork_sdk::v1;
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use cowork_verdict::grading::DEFAULT_MODEL;
use report::Report;
use std::num::NonZeroU64;
use std::path::PathBuf;

const REFUSED: [(&[&str], &str); 4] = [
    (&["--session-id", "--resume"], "it pins and resumes a session of its own"),
    (
        &["--repeat", "--min-pass-rate", "--stop-on-diverge", "--max-budget-usd", "--allow-budget-stop"],
        "it grades one run; call it several times",
    ),
    (&["--ablate-skill"], "there would be no skill to grade"),
    (&["--quiet", "-q", "--verbose", "--compact", "--demo", "--dry-run"], "it prints one report, in one form"),
];

const REPEATABLE: [&str; 6] = ["--upload", "--folder", "--plugin", "--marketplace", "--enable", "--answer"];

#[derive(clap::Args)]
#[command(mut_arg("quiet", |arg| arg.hide(true)), mut_arg("verbose", |arg| arg.hide(true)))]
pub struct Args {
    /// The skill's or plugin's folder
    #[arg(value_name = "FOLDER")]
    source: String,
    /// The task to give the agent
    #[arg(long, required_unless_present = "prompt_file", conflicts_with = "prompt_file")]
    prompt: Option<String>,
    /// Read it from this file
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Which of a plugin's skills to grade
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// [default: $COWORK_HARNESS_EVALUATOR_MODEL, else claude-opus-5-5]
    #[arg(long, value_name = "ID")]
    evaluator_model: Option<String>,
    /// Write the report here too
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Let it replace a file that is no earlier critique
    #[arg(long, requires = "out")]
    force: bool,
    /// Read variables from this file
    #[arg(long, value_name = "PATH")]
    pub dotenv: Option<String>,
    #[arg(long, value_name = "TIER", default_value = "container", value_parser = ["container", "hostloop", "cowork"])]
    fidelity: String,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    market: ad_hoc::MarketArgs,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    live: LiveArgs,
    /// A tag for the task turn
    #[arg(long, value_name = "TAG")]
    label: Option<String>,
    /// Stop the task turn after this long
    #[arg(long, value_name = "MS", default_value = "1800000")]
    timeout: NonZeroU64,
    /// Do not fail for using a tool that Cowork has and the sandbox lacks
    #[arg(long)]
    allow_missing_capability: bool,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
}

/// Refuses, each with its reason, the flags of `skill` that have no place here, and a value that would be overridden.
pub fn screen(flags: &[&str]) -> Result<()> {
    for (at, flag) in flags.iter().enumerate().filter(|(_, flag)| flag.starts_with('-') && !flag.contains(' ')) {
        if let Some((_, why)) = REFUSED.iter().find(|(refused, _)| refused.contains(flag)) {
            return Err(Error::usage(format!("critique does not take {flag}: {why}")));
        } else if flags[..at].contains(flag) && !REPEATABLE.contains(flag) {
            return Err(Error::usage(format!(
                "{flag} is given twice, and a critique costs too much to guess which is meant"
            )));
        }
    }
    Ok(())
}

async fn evaluate(
    context: &Context,
    model: &str,
    package: &Package,
    corpus: &Corpus,
    report: &mut Report,
) -> Result<()> {
    let client = connection::connect(context).await?;
    for is_blind in [true, false] {
        let prompt = match &report.self_report {
            _ if is_blind => prompts::first(package),
            Some(self_report) => prompts::second(package, &report.passes[0].1.items, self_report),
            None => break,
        };
        let pass = report.passes.len() + 1;
        context.output.say(&format!("[critique] evaluator, pass {pass}"));
        let request = v1::CompleteRequest { caller: connection::caller(context)?, model: model.into(), prompt };
        let said = client.models().complete(request).await.map_err(refused)?.into_inner();
        let findings = match report.passes.first() {
            Some((first, _)) if first.model != said.model => Err("it is from another model than the first"),
            _ => Findings::read(&said.text, package, is_blind, corpus.status == "readable"),
        };
        let problem = findings
            .as_ref()
            .err()
            .map(|why| Error::runtime(format!("the reply of pass {pass} cannot be used: {why}")));
        report.passes.push((said, findings.unwrap_or_default()));
        problem.map_or(Ok(()), Err)?;
    }
    Ok(())
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    if args.live.on_unanswered.as_deref().is_some_and(|policy| !["fail", "first"].contains(&policy)) {
        return Err(Error::usage("critique runs unattended, so --on-unanswered is `fail` or `first`"));
    }
    args.live.decider.refuse_idle_model()?;
    args.out.iter().try_for_each(|out| check_replaceable(out, "critique", args.force, report::is_report))?;
    let (settings, turns) = (&context.settings, turns::Turns::new(context, args)?);
    let corpus = Corpus::read(&settings.absolute(args.source.as_ref()), args.skill.as_deref(), settings)?;
    let (decider, mut report) = (args.live.open_decider(context)?, turns.report(&corpus));
    let model = args.evaluator_model.as_deref().or(settings.get(Var::EvaluatorModel)).unwrap_or(DEFAULT_MODEL);
    connection::block_on(async {
        let watcher = Watcher::connect(context, &args.live.view, decider.as_ref(), false).await?;
        let critique = async {
            let Some(package) = turns.take(&watcher, &corpus, &mut report).await? else { return Ok(()) };
            tokio::select! {
                outcome = evaluate(context, model, &package, &corpus, &mut report) => report.evaluator_error = outcome.err().map(|error| error.message),
                () = watcher.interrupted() => {}
            }
            Ok::<_, Error>(())
        };
        let outcome = critique.await;
        if watcher.was_interrupted() {
            context.output.complain(&interrupted());
            return Ok(Exit::FAILED);
        }
        outcome.map_err(Error::into_usage)?;
        report.deliver(context, args.out.as_deref())
    })
}
