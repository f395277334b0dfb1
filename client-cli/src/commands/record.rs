//! `cowork record`

use crate::Context;
use crate::flags::LiveArgs;
use crate::job::{
    self,
    flags::{LaneArgs, SpendingArgs, amount},
};
use crate::output::Exit;
use crate::watcher::attend;
use cowork_report::text::line;
use cowork_sdk::v1::{self, JobMode};
use cowork_store::suite::recording::{Recorder, is_folder_of_tests};
use cowork_store::suite::{self, preview};
use cowork_types::job::{JobResult, RecordOptions};
use cowork_types::{Category, Error, Result};
use serde_json::json;
use std::num::NonZeroU64;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A scenario or a folder of them; a kept run or an eval's folder, which are not run again; with --rerecord-stale, a folder of cassettes
    #[arg(value_name = "SCENARIO|DIR|RUN")]
    target: PathBuf,
    /// [default: cassettes/<scenario name>.cassette.json, or <scenario name>.remote.cassette.json beside it for a second lane]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Load and check the scenarios, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Record again over every cassette that is stale
    #[arg(long, conflicts_with_all = ["dry_run", "on_unanswered", "out", "lane", "decider_cmd", "decider_dir", "decider_llm"])]
    rerecord_stale: bool,
    /// Where a cassette's source is gone, use the scenario frozen in it
    #[arg(long, requires = "rerecord_stale")]
    from_embedded: bool,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    lanes: LaneArgs,
    /// Stop the agent after this long, whatever a scenario says
    #[arg(long, value_name = "MS")]
    timeout: Option<NonZeroU64>,
    #[command(flatten)]
    spending: SpendingArgs,
    /// Ignore the redaction policy
    #[arg(long)]
    no_redact: bool,
    /// Write the cassette of a run that failed
    #[arg(long)]
    allow_failing: bool,
    /// Replace a file that is no cassette of this scenario
    #[arg(long)]
    force: bool,
    /// Record at a host tier into a path that git would track
    #[arg(long)]
    allow_host_inventory_fixture: bool,
    /// Write a cassette that lists what is on this machine, instead of holding it back
    #[arg(long)]
    allow_host_inventory_findings: bool,
    /// The largest file whose content is kept [default: 65536]
    #[arg(long, value_name = "N")]
    max_artifact_bytes: Option<NonZeroU64>,
    /// Refuse if earlier runs suggest that it would cost more
    #[arg(long, value_name = "USD", value_parser = amount)]
    max_budget_usd: Option<f64>,
    /// How many of a folder's scenarios run at once
    #[arg(long, value_name = "1..8", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8))]
    concurrency: u8,
    /// Print the job's id, and leave it to the daemon
    #[arg(long, conflicts_with_all = ["dry_run", "decider_cmd", "decider_dir"])]
    detach: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (live, is_batch) = (&args.live, is_folder_of_tests(&args.target));
    for (is_wrong, why) in [
        (!is_batch && args.concurrency > 1, "--concurrency above 1 needs a folder"),
        (is_batch && live.decider.decider_dir.is_some(), "--decider-dir serves one scenario, and not a folder"),
        (args.detach && args.out.as_deref().is_some_and(suite::is_descriptor), "--detach needs --out to name a file"),
    ] {
        if is_wrong {
            return Err(Error::usage(why));
        }
    }
    live.refuse_prompt().and_then(|()| live.decider.refuse_idle_model())?;
    let record = v1::RecordOptions {
        out: args.out.as_ref().map(|out| out.to_string_lossy().into()),
        rerecord_stale: args.rerecord_stale,
        from_embedded: args.from_embedded,
        no_redact: args.no_redact,
        allow_failing: args.allow_failing,
        force: args.force,
        allow_host_inventory_fixture: args.allow_host_inventory_fixture,
        allow_host_inventory_findings: args.allow_host_inventory_findings,
        max_artifact_bytes: args.max_artifact_bytes.map(Into::into),
    };
    let run = v1::RunRequest { timeout_ms: args.timeout.map_or(0, Into::into), ..live.request(context)? };
    let request = v1::JobRequest {
        concurrency: args.concurrency.into(),
        max_budget_usd: args.max_budget_usd,
        lanes: args.lanes.lane.clone(),
        allow_spending: args.spending.yes,
        record: Some(record),
        ..job::request(JobMode::Record, &[&args.target], run)
    };
    if args.dry_run {
        return dry_run(context, args, (&request).into());
    }
    let decider = live.open_decider(context)?;
    attend(context, &live.view, decider.as_ref(), false, async |watcher| match args.detach {
        true => watcher.detach(request).await,
        false => Ok(conclude(context, &watcher.run_job(request).await?, is_batch)),
    })
}

/// A recording that is refused or fails exits 1, whatever stopped it.
fn refusal(context: &Context, error: Error) -> Exit {
    let category = if error.category == Category::Unanswered { Category::Usage } else { error.category };
    context.output.failure(&Error { category, ..error });
    Exit::FAILED
}

fn conclude(context: &Context, job: &JobResult, is_batch: bool) -> Exit {
    let output = &context.output;
    if is_batch || job.tests.len() > 1 {
        let failed = job.tests.iter().filter(|test| test.error.is_some());
        let left_out = Vec::from_iter(failed.map(|test| json!({"file": test.file, "error": test.error})));
        output.tell(&format!("{} recorded, {} failed", job.completed().count(), left_out.len()));
        output.results(job.pass, job.completed(), json!({"notRecorded": left_out}));
        return Exit::passing(job.pass);
    }
    let Some(cassette) = job.tests.iter().find_map(|test| test.cassette.as_ref()) else {
        return refusal(context, job.error.clone().unwrap_or_else(Error::cancelled));
    };
    let extras = json!({"artifacts": cassette.artifacts, "cassette": cassette.file});
    output.results(job.tally.passed > 0, job.completed(), extras);
    Exit::OK
}

fn dry_run(context: &Context, args: &Args, options: RecordOptions) -> Result<Exit> {
    let Context { output, settings, .. } = context;
    let mut notes = Vec::new();
    let recorder = Recorder::new(std::slice::from_ref(&args.target), options, settings, &mut notes);
    output.notes(&Vec::from_iter(notes.iter().map(|note| settings.shorten_note(note))));
    let recorder = recorder.map_err(|error| settings.shorten_error(error))?;
    job::announce(context, recorder.planned.runs, recorder.planned.paid_runs, recorder.is_batch);
    let preview = match preview::of(&recorder, &args.target) {
        Ok(preview) => preview,
        Err(error) => return Ok(refusal(context, error)),
    };
    for (scenario, cassette, notes) in preview.members.iter().filter(|_| !args.live.view.quiet) {
        output.notes(notes);
        output.tell(&line(&format!("{} → {}", scenario.display(), cassette.display())));
    }
    preview.refusals.iter().for_each(|error| output.complain(error));
    output.envelope(preview.refusals.is_empty(), preview.json);
    Ok(Exit::passing(preview.refusals.is_empty()))
}
