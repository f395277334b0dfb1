//! `cowork rerun`

use crate::Context;
use crate::flags::{ReportArgs, StrictnessArgs, ViewArgs};
use crate::job::{
    self,
    flags::{ChangedArgs, CoverageArgs, SpreadArgs},
};
use crate::output::{Exit, Output};
use crate::watcher::attend;
use cowork_report::{batch, envelope};
use cowork_sdk::v1::{self, JobMode};
use cowork_store::cassette::replay::refused_result;
use cowork_types::Result;
use cowork_types::error::Kind;
use cowork_types::job::{JobResult, TestResult};
use cowork_types::json::merged;
use cowork_types::result::RunResult;
use cowork_types::result::rerun::Divergence;
use serde_json::json;
use std::borrow::Cow;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, a folder of *.cassette.json files, or a kept run's id or folder
    #[arg(value_name = "CASSETTE|DIR|RUN", required_unless_present = "changed")]
    target: Option<PathBuf>,
    #[command(flatten)]
    strictness: StrictnessArgs,
    /// Show the differences, and store today's results in the cassette. The model's turns stay
    #[arg(long)]
    accept: bool,
    /// Refuse a recording whose source scenario cannot be found
    #[arg(long, conflicts_with_all = ["assert_from", "recorded"])]
    reassert: bool,
    /// Take the assertions and the session from this scenario
    #[arg(long, value_name = "SCENARIO", conflicts_with = "recorded")]
    assert_from: Option<String>,
    /// The session file of a recording that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<String>,
    /// Rerun under this baseline, such as `latest`, and not under the recording's own
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    spread: SpreadArgs,
    #[command(flatten)]
    changed: ChangedArgs,
    #[command(flatten)]
    coverage: CoverageArgs,
    /// Print the job's id, and leave it to the daemon
    #[arg(long, conflicts_with = "report_files")]
    detach: bool,
    #[command(flatten)]
    pub files: crate::reports::Files,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = &args.report.context(context);
    let rerun = v1::RerunOptions {
        session: args.session.clone(),
        reassert: args.reassert,
        accept: args.accept,
        assert_from: args.assert_from.clone(),
        ..args.strictness.options()
    };
    let (label, baseline) = (args.report.label.clone(), args.baseline.clone());
    let run = v1::RunRequest { rerun: Some(rerun), label, baseline, ..args.view.request(context)? };
    let (target, changed_since) = args.changed.with_target(args.target.clone(), &context.settings.cwd)?;
    let request = v1::JobRequest {
        changed_since,
        concurrency: args.spread.jobs.unwrap_or_default().into(),
        shard: args.spread.shard,
        coverage: args.coverage.request(),
        ..job::request(JobMode::Rerun, &[target], run)
    };
    attend(context, &args.view, None, args.report.is_compact(), async |watcher| match args.detach {
        true => watcher.detach(request).await,
        false => Ok(conclude(&context.output, &watcher.run_job(request).await?, args.accept)),
    })
}

/// A recording that was refused stands in a batch's results as a failure, and is the envelope's error.
fn conclude(output: &Output, job: &JobResult, accepts: bool) -> Exit {
    output.tell_all(job.has_score().then(|| batch::final_score(&job.tally)));
    if let Some(error) = job.error.as_ref().filter(|error| job.planned_runs == 1 || error.kind == Kind::Cancelled) {
        return output.failure_after(error, job.completed(), envelope::batch(job));
    }
    if !accepts && job.completed().flat_map(RunResult::divergences).any(Divergence::is_acceptable) {
        output.tell("If the differences are right, `cowork rerun --accept` stores them. Name what varies by nature in `rerun_ignore`.");
    }
    let refused =
        |test: &TestResult| Some(refused_result("rerun", &test.file, test.error.as_ref()?).scrubbed(&output.scrubber));
    let results =
        job.tests.iter().filter_map(|test| refused(test).map(Cow::Owned).or(test.completed().map(Cow::Borrowed)));
    let results = Vec::from_iter(results);
    output.results(
        job.pass,
        results.iter().map(|result| &**result),
        merged([envelope::batch(job), json!({"error": job.error})]),
    );
    job.error.as_ref().map_or(Exit::passing(job.pass), Exit::of)
}
