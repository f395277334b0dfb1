//! `cowork regrade`

use super::eval::{GradingArgs, conclude};
use crate::Context;
use crate::flags::ViewArgs;
use crate::job;
use crate::output::Exit;
use crate::watcher::attend;
use cowork_sdk::v1::{self, JobMode};
use cowork_types::Result;

#[derive(clap::Args)]
#[command(mut_arg("jobs", |arg| arg.help("How many runs are judged at once [default: 1]")))]
pub struct Args {
    /// An eval's folder or id, or the path that it was given, for its newest eval. With --scenario: runs, by id or folder
    #[arg(value_name = "EVAL|RUN", required = true)]
    targets: Vec<String>,
    /// The scenario whose assertions judge those runs
    #[arg(long, value_name = "FILE", conflicts_with_all = ["threshold", "trigger_threshold", "out"])]
    scenario: Option<String>,
    #[command(flatten)]
    grading: GradingArgs,
    /// Judge a run's files though they have changed since it ended
    #[arg(long)]
    allow_doc_drift: bool,
    /// Leave out a new check that only a run could make, such as `command_succeeds`
    #[arg(long, requires = "scenario")]
    allow_unchecked: bool,
    /// No effect: a run is judged with today's secrets taken out too
    #[arg(long)]
    allow_scrub_change: bool,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    pub files: crate::reports::Files,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let options = v1::EvalOptions {
        scenario: args.scenario.clone(),
        allow_doc_drift: args.allow_doc_drift,
        allow_unchecked: args.allow_unchecked,
        ..args.grading.options()
    };
    let request = v1::JobRequest {
        concurrency: args.grading.jobs.unwrap_or_default(),
        max_budget_usd: args.grading.max_budget_usd,
        eval: Some(options),
        ..job::request(JobMode::Regrade, &args.targets, args.view.request(context)?)
    };
    attend(context, &args.view, None, true, async |watcher| match args.scenario.is_some() || args.grading.dry_run {
        true => watcher.run_batch(request).await,
        false => conclude(context, &watcher.run_job(request).await?, None),
    })
}
