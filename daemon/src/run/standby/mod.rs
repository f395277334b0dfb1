//! An agent that is started ahead of its run, and waits for its prompt while the user edits.
//!
//! It must never change a verdict. So its run resolves and stages everything anew, and takes the agent only if nothing
//! differs but the content of files that nobody has opened. In any doubt the agent is thrown away.

mod adopt;
mod opening;
mod opens;
mod staged;
mod terms;
mod wait;

pub(super) use adopt::Waiting;

use super::RunSpec;
use crate::{Daemon, lock};
use cowork_proto::v1;
use cowork_types::Result;
use jiff::{SignedDuration, Zoned};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::oneshot;
use wait::Parked;

/// What a hook or a server has read of the clock must not grow old.
const MAX_AGE: Duration = Duration::from_secs(75);

/// Where the agent is to be sent.
type Claim = oneshot::Sender<Result<Parked>>;

/// Dropping it ends the agent.
pub struct Standby {
    session_id: String,
    /// The time that the agent was told.
    pub(super) now: Zoned,
    claims: Mutex<Option<oneshot::Sender<Claim>>>,
}

#[derive(Default)]
pub struct StandbyCounts {
    ready: AtomicU32,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl StandbyCounts {
    pub fn status(&self) -> v1::StandbyStatus {
        let Self { ready, hits, misses } = self;
        v1::StandbyStatus { ready: ready.load(Relaxed), hits: hits.load(Relaxed), misses: misses.load(Relaxed) }
    }
}

impl Standby {
    /// Resolves when the agent waits for its prompt. With `None`, the daemon's log says why the test can have none.
    pub async fn start(daemon: &Arc<Daemon>, spec: RunSpec) -> Option<Self> {
        let ((ready, is_ready), (claims, claimed)) = (oneshot::channel(), oneshot::channel());
        let (session_id, owned) = (spec.session_id.clone(), Arc::clone(daemon));
        daemon.background.spawn(async move {
            if let Err(why) = wait::stand_by(&owned, &spec, ready, claimed).await {
                tracing::info!(test = %spec.scenario.display(), why = why.message, "no standby agent");
            }
        });
        Some(Self { session_id, now: is_ready.await.ok()?, claims: Mutex::new(Some(claims)) })
    }

    /// The run gets the agent's session id, which is in its paths and prompts.
    pub fn offer_to(self, spec: &mut RunSpec) {
        // The clock on the wall also counts the time for which the machine has slept.
        let now = Zoned::now().with_time_zone(self.now.time_zone().clone());
        let age = self.now.duration_until(&now);
        let is_recent = age >= SignedDuration::ZERO && age.unsigned_abs() < MAX_AGE && now.date() == self.now.date();
        if is_recent && lock(&self.claims).as_ref().is_some_and(|claims| !claims.is_closed()) {
            spec.session_id.clone_from(&self.session_id);
            spec.standby = Some(self);
        }
    }

    async fn claim(&self) -> Option<Result<Parked>> {
        let (claim, parked) = oneshot::channel();
        lock(&self.claims).take()?.send(claim).ok()?;
        parked.await.ok()
    }
}
