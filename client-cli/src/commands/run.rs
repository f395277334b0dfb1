//! `cowork run`

use super::dry_run;
use crate::Context;
use crate::flags::{LiveArgs, ReportArgs};
use crate::job::{
    self,
    flags::{ChangedArgs, CoverageArgs, LaneArgs, MatrixArgs, RepeatArgs, SpendingArgs, SpreadArgs},
};
use crate::output::Exit;
use crate::watcher::attend;
use cowork_sdk::v1::{self, JobMode};
use cowork_store::suite::runs::{self, Suite};
use cowork_store::suite::{Selection, Shard};
use cowork_types::{Error, Note, Result};
use std::num::NonZeroU64;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(mut_arg("decider_llm", |arg| arg.hide(true)), mut_arg("intent", |arg| arg.hide(true)))]
pub struct Args {
    /// A scenario file, or a folder with *.yaml and *.yml files in it or in its subfolders
    #[arg(value_name = "SCENARIO|DIR", required_unless_present = "changed")]
    target: Option<PathBuf>,
    /// Print the launch plan, and start nothing
    #[arg(long, conflicts_with = "report_files")]
    dry_run: bool,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    lanes: LaneArgs,
    /// Stop the agent after this long, whatever a scenario says
    #[arg(long, value_name = "MS")]
    timeout: Option<NonZeroU64>,
    /// Leave it to the daemon. It prints each run's id or, with --repeat, --matrix or --jobs, the job's
    #[arg(long, conflicts_with_all = ["dry_run", "decider_cmd", "decider_dir", "report_files"])]
    detach: bool,
    /// Leave out every skill and plugin, as a control
    #[arg(long)]
    ablate_skill: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    spending: SpendingArgs,
    #[command(flatten)]
    batch: RepeatArgs,
    #[command(flatten)]
    spread: SpreadArgs,
    #[command(flatten)]
    changed: ChangedArgs,
    #[command(flatten)]
    matrix: MatrixArgs,
    #[command(flatten)]
    coverage: CoverageArgs,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    pub files: crate::reports::Files,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (context, live) = (&args.report.context(context), &args.live);
    live.refuse_prompt()?;
    if live.decider.decider_llm {
        return Err(Error::usage("`run` takes no --decider-llm").hint("Write `on_unanswered: llm` in the scenario."));
    }
    let run = v1::RunRequest {
        label: args.report.label.clone(),
        ablate_skill: args.ablate_skill,
        timeout_ms: args.timeout.map_or(0, Into::into),
        ..live.request(context)?
    };
    let (target, changed_since) = args.changed.with_target(args.target.clone(), &context.settings.cwd)?;
    let request = v1::JobRequest {
        changed_since,
        detached: args.detach,
        concurrency: args.spread.jobs.or(args.matrix.concurrency).unwrap_or_default().into(),
        shard: args.spread.shard,
        repeat: args.batch.request(),
        matrix: args.matrix.request(),
        max_budget_usd: args.batch.max_budget_usd,
        lanes: args.lanes.lane.clone(),
        coverage: args.coverage.request(),
        allow_spending: args.spending.yes,
        ..job::request(JobMode::Run, &[&target], run)
    };
    live.check_batch(&request)?;
    if args.dry_run {
        return preview(context, args, &[target], &request);
    } else if args.keep {
        context.output.note(&Note::Notice("--keep has no effect: every run dir is kept".into()));
    }
    let decider = live.open_decider(context)?;
    attend(context, &live.view, decider.as_ref(), args.report.is_compact(), async |watcher| {
        watcher.run_batch(request).await
    })
}

fn preview(context: &Context, args: &Args, targets: &[PathBuf], request: &v1::JobRequest) -> Result<Exit> {
    let (settings, lanes) = (&context.settings, request.wanted_lanes()?);
    let shard = args.spread.shard.map(|shard| Shard { index: shard.index as usize, count: shard.count as usize });
    let selection = Selection { shard, changed_since: request.changed_since.as_deref() };
    let suite = context.output.noting(|notes| {
        let files = runs::scenarios(targets, settings, notes)?;
        Suite::new(targets, files, (selection, &lanes), args.matrix.options().as_ref(), settings, notes)
    })?;
    let planned = suite.planned(targets, args.batch.repeat.unwrap_or(1), settings);
    job::announce(context, planned.runs, planned.paid_runs, planned.is_from_folder);
    let overrides = args.live.overrides(args.ablate_skill);
    let plans = suite.tests.iter().map(|test| test.resolve(&overrides, settings).flatten());
    dry_run::show(context, &plans.collect::<Result<Vec<_>>>()?, &planned.not_run)
}
