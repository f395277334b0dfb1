//! `cowork jobs`

use crate::Context;
use crate::connection::{self, refused};
use crate::output::Exit;
use crate::terminal::{write_out, write_part};
use cowork_report::batch::score;
use cowork_report::text::Table;
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_types::Result;
use cowork_types::job::{NotRun, Tally};
use cowork_types::location::Location;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Show this job's tests, and exit as it did. One that is still running exits 0
    id: Option<String>,
    /// Wait for it to end
    #[arg(long, requires = "id")]
    wait: bool,
    /// Also list the jobs that have ended
    #[arg(long, conflicts_with = "id")]
    all: bool,
}

fn word(outcome: v1::Outcome) -> &'static str {
    match outcome {
        v1::Outcome::Unspecified => "running",
        v1::Outcome::Passed => "passed",
        v1::Outcome::Failed => "failed",
        v1::Outcome::Inconclusive => "inconclusive",
        v1::Outcome::NotRun => "not run",
    }
}

fn tally(job: &v1::Job) -> Tally {
    job.tally.clone().unwrap_or_default().into()
}

fn row(job: &v1::Job) -> Vec<String> {
    let cells = [
        &job.job_id,
        job.mode().command(),
        word(job.outcome()),
        &score(&tally(job)),
        &job.targets.join(" "),
        &job.project,
    ];
    cells.map(line).into()
}

fn failures(context: &Context, test: &v1::TestResult) -> Vec<String> {
    let failed = test.result.iter().flat_map(|result| &result.failures).map(|failure| {
        Location::prefix(failure.location.clone().map(Into::into).as_ref(), &context.settings.cwd, &failure.message)
    });
    failed.chain(test.error.iter().map(|error| error.message.clone())).collect()
}

fn describe(context: &Context, job: &v1::Job) -> Value {
    let test = |test: &v1::TestResult| {
        json!({
            "name": test.name, "file": test.file, "outcome": word(test.outcome()), "runId": test.run_id,
            "runDir": test.result.as_ref().map(|result| &result.run_dir), "failures": failures(context, test),
        })
    };
    let mut described = json!({
        "jobId": job.job_id, "mode": job.mode().command(), "outcome": word(job.outcome()), "project": job.project,
        "targets": job.targets, "tally": tally(job), "tests": Value::from_iter(job.tests.iter().map(test)),
        "reason": job.error.as_ref().map(|error| &error.message),
    });
    if !job.not_run.is_empty() {
        described["notRun"] = json!(Vec::from_iter(job.not_run.iter().cloned().map(NotRun::from)));
    }
    described
}

pub async fn wait(client: &cowork_sdk::Client, job_id: &str) -> Result<()> {
    // A reader that falls behind is cut off, and then begins again.
    loop {
        let request = v1::WatchJobRequest { job_id: job_id.into(), after: None };
        let mut events = client.jobs().watch_job(request).await.map_err(refused)?.into_inner();
        let ended = async {
            while events.message().await?.is_some() {}
            Ok::<_, tonic::Status>(())
        };
        match ended.await {
            Err(status) if status.code() == tonic::Code::OutOfRange => {}
            ended => return ended.map_err(refused),
        }
    }
}

pub fn run(context: &Context, Args { id, wait: waits, all }: Args) -> Result<Exit> {
    let output = &context.output;
    connection::block_on(async {
        let client = match connection::find(context).await? {
            Some(client) => client,
            None => connection::connect(context).await?,
        };
        let Some(job_id) = id else {
            let request = v1::ListJobsRequest { project: None, include_ended: all };
            let jobs = client.jobs().list_jobs(request).await.map_err(refused)?.into_inner().jobs;
            let header = ["JOB", "MODE", "STATE", "TESTS", "TARGETS", "PROJECT"].map(Into::into).into();
            match output.is_json {
                true => output
                    .envelope(true, json!({"jobs": Value::from_iter(jobs.iter().map(|it| describe(context, it)))})),
                false if jobs.is_empty() => output.say(if all { "no job is kept" } else { "no job is running" }),
                false => {
                    _ = write_part(
                        &Table::default().render(&Vec::from_iter([header].into_iter().chain(jobs.iter().map(row)))),
                    )
                }
            }
            return Ok(Exit::OK);
        };
        if waits {
            wait(&client, &job_id).await?;
        }
        let job = client.jobs().get_job(v1::GetJobRequest { job_id }).await.map_err(refused)?.into_inner();
        let ok = job.is_ok() || job.outcome() == v1::Outcome::Unspecified;
        if !output.is_json {
            for test in &job.tests {
                write_out(&line(&format!("{} {} {}", word(test.outcome()), test.name, test.run_id())));
                failures(context, test).iter().for_each(|why| write_out(&line(&format!("  ✗ {why}"))));
            }
            job.not_run.iter().for_each(|test| write_out(&line(&format!("not run {} {}", test.name, test.file))));
            job.critique.iter().for_each(|it| write_out(&cowork_report::critique::render(&it.clone().into())));
            job.eval.iter().for_each(|eval| write_out(&line(&format!("`cowork eval report` shows {}", eval.dir))));
            job.error.iter().for_each(|error| write_out(&line(&format!("ended early: {}", error.message))));
            write_part(&Table::default().render(&[row(&job)]));
        }
        output.envelope(ok, describe(context, &job));
        Ok(Exit::passing(ok))
    })
}
