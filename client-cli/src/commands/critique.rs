//! `cowork critique`

use crate::ad_hoc::{self, RuleArgs, SessionArgs};
use crate::flags::LiveArgs;
use crate::output::Exit;
use crate::terminal::{write_json, write_out};
use crate::watcher::attend;
use crate::{Context, job};
use cowork_plan::fs::{check_replaceable, head, write_output};
use cowork_report::critique::{is_critique, render};
use cowork_sdk::v1::run_request::Purpose;
use cowork_sdk::v1::{self, JobMode};
use cowork_types::{Error, Result};
use serde_json::json;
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
    /// Print the job's id, and leave it to the daemon
    #[arg(long, conflicts_with_all = ["out", "decider_cmd", "decider_dir"])]
    detach: bool,
}

/// Refuses, each with its reason, the flags of `skill` that have no place here, and a value that would be overridden.
pub fn screen(words: &[&str]) -> Result<()> {
    let flags = Vec::from_iter(words.iter().filter_map(|word| word.split('=').next()));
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

fn request(context: &Context, args: &Args) -> Result<v1::JobRequest> {
    let prompt = args.prompt_file.as_deref().map(ad_hoc::read_prompt).transpose()?.or(args.prompt.clone());
    let rest = json!({
        "name": ad_hoc::name(context, "skill", &args.source), "fidelity": args.fidelity, "prompt": prompt,
        "answers": args.rules.rules()?, "timeout_ms": args.timeout,
        "assert": ad_hoc::must_succeed(args.allow_missing_capability),
    });
    let session = args.market.added_to(args.session.scenario(Some(&args.source)));
    let run = v1::RunRequest { label: args.label.clone(), ..args.live.request(context)? };
    let (folder, skill, evaluator_model) = (args.source.clone(), args.skill.clone(), args.evaluator_model.clone());
    Ok(v1::JobRequest {
        critique: Some(v1::CritiqueOptions { folder, skill, evaluator_model }),
        ..job::of_flags(JobMode::Critique, ad_hoc::request("critique", Purpose::Skill, [session, rest], run)?)
    })
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    if args.live.on_unanswered.as_deref().is_some_and(|policy| !["fail", "first"].contains(&policy)) {
        return Err(Error::usage("critique runs unattended, so --on-unanswered is `fail` or `first`"));
    }
    args.live.decider.refuse_idle_model()?;
    args.out
        .iter()
        .try_for_each(|out| check_replaceable(out, "critique", args.force, |it| is_critique(&head(it, 4096))))?;
    let (output, request, decider) = (&context.output, request(context, args)?, args.live.open_decider(context)?);
    let exit = attend(context, &args.live.view, decider.as_ref(), false, async |watcher| {
        if args.detach {
            return watcher.detach(request).await;
        }
        let job = watcher.run_job(request).await.map_err(Error::into_usage)?;
        let critique = job.critique.ok_or_else(|| job.error.unwrap_or_else(Error::cancelled).into_usage())?;
        let shown = if output.is_json { format!("{:#}", critique.report) } else { render(&critique) };
        match output.is_json {
            true => drop(write_json(&critique.report)),
            false => write_out(&shown),
        }
        args.out.iter().try_for_each(|out| write_output(out, &format!("{shown}\n")))?;
        Ok(if critique.failure.is_none() { Exit::OK } else { Exit::REFUSED })
    })?;
    Ok(if exit == Exit::INTERRUPTED { Exit::FAILED } else { exit })
}
