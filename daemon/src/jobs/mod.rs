//! Jobs: tests × matrix × repeats, with a budget and a mode. Each mode plans its tests, and then starts their runs.
//!
//! A job has a thread of its own, so it may read and write files without holding up the runtime.

mod batch;
mod check;
mod coverage;
mod critique;
mod eval;
mod job;
mod owner;
mod parallel;
mod record;
mod registry;
mod regrade;
mod request;
mod rerun;
mod stored;
mod watch;

pub use owner::Subscription;
pub use registry::Registry;

use crate::Daemon;
use crate::workload::Work;
use cowork_proto::v1::{self, JobMode};
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use job::Job;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Says whether the job has passed.
async fn run(job: &Job) -> Result<bool> {
    request::check(&job.request)?;
    match job.request.mode() {
        JobMode::Unspecified | JobMode::Run => covering(job, batch::run(job)).await,
        JobMode::Record => record::run(job).await,
        JobMode::Rerun => covering(job, rerun::run(job)).await,
        JobMode::Watch => watch::run(job).await,
        JobMode::Critique => critique::run(job).await,
        JobMode::Check => check::run(job).await,
        JobMode::Eval => eval::run(job).await,
        JobMode::Regrade => regrade::run(job).await,
    }
}

/// Adds the coverage of its runs to a job that asks for it.
async fn covering(job: &Job, work: impl Future<Output = Result<bool>>) -> Result<bool> {
    let Some(options) = job.request.coverage else { return work.await };
    let (outcome, mut all) = (work.await, coverage::Usage::default());
    job.covered.take().iter().for_each(|(folders, result)| all.add(folders, result, &job.settings));
    let coverage = all.coverage(options.minimum);
    let is_enough = coverage.is_enough();
    job.update(|job| job.coverage = Some(coverage.into()));
    outcome.map(|pass| pass && is_enough)
}

pub fn start(daemon: &Arc<Daemon>, request: v1::JobRequest, settings: Settings, work: Work) -> Result<Subscription> {
    // A job that nobody is watching must stop spending.
    let (owner, subscription) = owner::channel((!request.detached).then(|| work.cancel.clone().drop_guard()));
    let (daemon, runtime) = (Arc::clone(daemon), tokio::runtime::Handle::current());
    let thread = std::thread::Builder::new().name("job".into()).stack_size(8 << 20).spawn(move || {
        let job = Job::new(daemon, request, settings, work, owner);
        let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(run(&job))));
        job.end(outcome.unwrap_or_else(|_| Err(Error::internal("the job's thread failed; see `cowork daemon logs`"))));
    });
    thread.cannot("start the job").map(|_| subscription)
}
