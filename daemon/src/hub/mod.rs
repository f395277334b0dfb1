//! What the daemon knows of its runs right now, and the streams on which it tells subscribers.
//!
//! One lock covers the state and every append, so a snapshot and a cursor that are taken together agree.

mod feed;
mod gates;
mod watch;

pub use feed::{Feed, Gap, KEPT_BYTES, Reader};
pub use gates::Refusal;
pub use watch::{Scoped, Subscription};

use cowork_proto::v1::run_status::State;
use cowork_proto::v1::{self, gate_event, run_event};
use indexmap::IndexMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// These two limits apply to the runs that finished and, apart from those, to the runs that were refused.
const KEPT_RUNS: usize = 100;
const KEPT_ENDED_BYTES: usize = 2 << 20;
const KEPT_NEWS: usize = 1024;

pub struct Hub(Mutex<HubState>);

struct HubState {
    /// Oldest first.
    runs: IndexMap<String, Entry>,
    statuses: Feed<v1::RunStatus>,
    gates: Feed<v1::GateEvent>,
}

struct Entry {
    status: v1::RunStatus,
    events: Feed<v1::RunEvent>,
    gates: Vec<gates::Slot>,
    /// Present while it takes further messages.
    turns: Option<mpsc::Sender<String>>,
    /// The run dir that it has claimed.
    dir: Option<PathBuf>,
    cancel: CancellationToken,
    /// The event that told the subscribers to gates of its end.
    end_event: Option<v1::GateEvent>,
}

fn covers(scope: &v1::Scope, run_id: &str, project: &str) -> bool {
    scope.run_id.as_ref().is_none_or(|wanted| wanted == run_id)
        && scope.project.as_ref().is_none_or(|wanted| Path::new(project).starts_with(wanted))
}

fn now() -> u64 {
    crate::epoch_ms().unsigned_abs()
}

impl HubState {
    fn within<'a>(&'a self, scope: &'a v1::Scope) -> impl Iterator<Item = &'a Entry> {
        self.runs.values().filter(|entry| covers(scope, &entry.status.run_id, &entry.status.project))
    }

    fn emit(&self, run_id: &str, event: run_event::Event) {
        if let Some(entry) = self.runs.get(run_id) {
            let at_unix_ms = now();
            entry.events.push(|seq| v1::RunEvent { run_id: run_id.into(), seq, at_unix_ms, event: Some(event) });
        }
    }

    fn update(&mut self, run_id: &str, change: impl FnOnce(&mut v1::RunStatus)) {
        let Some(Entry { status, .. }) = self.runs.get_mut(run_id) else { return };
        change(status);
        status.updated_at_unix_ms = now();
        status.ended_at_unix_ms = status.ended_at_unix_ms.or(status.has_ended().then_some(status.updated_at_unix_ms));
        self.statuses.push(|seq| {
            status.seq = seq;
            status.clone()
        });
    }

    fn announce(&self, run_id: &str, event: gate_event::Event) -> v1::GateEvent {
        let project = self.runs.get(run_id).map(|entry| entry.status.project.clone()).unwrap_or_default();
        let announced = v1::GateEvent {
            run_id: run_id.into(),
            seq: self.gates.last() + 1,
            project,
            at_unix_ms: now(),
            event: Some(event),
        };
        self.gates.push(|_| announced.clone());
        announced
    }

    /// Makes room among the runs that ended as `newest` did, so that refusals push out no result. `newest` is always
    /// kept, since its client may not have heard of its end yet.
    fn forget_old_runs(&mut self, newest: &str) {
        let ending = self.runs[newest].status.state();
        let alike = self.runs.values().filter(|entry| entry.status.state() == ending);
        let (mut count, mut bytes) =
            alike.fold((0, 0), |(count, bytes), entry| (count + 1, bytes + entry.events.bytes()));
        self.runs.retain(|id, entry| {
            let is_forgotten =
                entry.status.state() == ending && id != newest && (count > KEPT_RUNS || bytes > KEPT_ENDED_BYTES);
            if is_forgotten {
                (count, bytes) = (count - 1, bytes - entry.events.bytes());
            }
            !is_forgotten
        });
    }
}

impl Hub {
    pub fn new() -> Self {
        // Numbering from the clock puts an earlier daemon's cursors out of range.
        let start = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        let state = HubState {
            runs: IndexMap::new(),
            statuses: Feed::new(start, KEPT_BYTES).at_most(KEPT_NEWS),
            gates: Feed::new(start, KEPT_BYTES).at_most(KEPT_NEWS),
        };
        Self(Mutex::new(state))
    }

    fn state(&self) -> MutexGuard<'_, HubState> {
        crate::lock(&self.0)
    }

    /// Returns the id that the run goes by, which is `status`'s own unless a run that is under way has that.
    pub fn admit(
        &self,
        mut status: v1::RunStatus,
        turns: Option<mpsc::Sender<String>>,
        cancel: CancellationToken,
    ) -> (String, Reader<v1::RunEvent>) {
        let mut state = self.state();
        let (wanted, mut twins) = (status.run_id.clone(), 1);
        while state.runs.get(&status.run_id).is_some_and(|other| !other.status.has_ended()) {
            twins += 1;
            status.run_id = format!("{wanted}~{twins}");
        }
        let id = status.run_id.clone();
        // A pinned session's next turn goes on numbering its events.
        let events = Feed::new(state.runs.shift_remove(&id).map_or(0, |earlier| earlier.events.last()), KEPT_BYTES);
        let reader = events.read(None);
        state
            .runs
            .insert(id.clone(), Entry { status, events, gates: Vec::new(), turns, dir: None, cancel, end_event: None });
        state.update(&id, |status| status.set_state(State::Preparing));
        (id, reader)
    }

    /// Says whether no other run that is under way has this run dir.
    pub fn claim(&self, run_id: &str, dir: &Path) -> bool {
        let mut state = self.state();
        let is_free = state.runs.iter().all(|(id, other)| id == run_id || other.dir.as_deref() != Some(dir));
        state.runs.get_mut(run_id).filter(|_| is_free).map(|entry| entry.dir = Some(dir.to_owned())).is_some()
    }

    pub fn emit(&self, run_id: &str, event: run_event::Event) {
        self.state().emit(run_id, event);
    }

    pub fn update(&self, run_id: &str, change: impl FnOnce(&mut v1::RunStatus)) {
        self.state().update(run_id, change);
    }

    /// Has no effect on a run that has ended.
    pub fn end(
        &self,
        run_id: &str,
        outcome: Result<v1::RunFinished, v1::Failure>,
        last: impl FnOnce(&mut v1::RunStatus),
    ) {
        let mut state = self.state();
        let Some(entry) = state.runs.get_mut(run_id).filter(|entry| !entry.status.has_ended()) else { return };
        (entry.turns, entry.dir) = (None, None);
        state.update(run_id, |status| {
            last(status);
            status.set_state(if outcome.is_ok() { State::Finished } else { State::Refused });
            (status.pass, status.failure) = match &outcome {
                Ok(finished) => (Some(finished.pass), finished.stopped.clone()),
                Err(failure) => (None, Some(failure.clone())),
            };
        });
        state.runs[run_id].end_event = Some(state.announce(run_id, gate_event::Event::RunEnded(Default::default())));
        outcome.into_iter().for_each(|finished| state.emit(run_id, run_event::Event::Finished(finished)));
        state.runs[run_id].events.close();
        state.forget_old_runs(run_id);
    }

    /// Says whether it was running.
    pub fn cancel(&self, run_id: &str) -> bool {
        let state = self.state();
        state.runs.get(run_id).filter(|entry| !entry.status.has_ended()).map(|entry| entry.cancel.cancel()).is_some()
    }

    pub fn status(&self, run_id: &str) -> Option<v1::RunStatus> {
        self.state().runs.get(run_id).map(|entry| entry.status.clone())
    }

    /// Its status and, once it has finished, its result.
    pub fn run(&self, run_id: &str) -> Option<v1::GetRunResponse> {
        let state = self.state();
        let Entry { status, events, .. } = state.runs.get(run_id)?;
        let finished = match events.newest().and_then(|last| last.event) {
            Some(run_event::Event::Finished(finished)) => Some(finished),
            _ => None,
        };
        Some(v1::GetRunResponse { status: Some(status.clone()), finished })
    }

    pub fn statuses(&self, scope: &v1::Scope) -> Vec<v1::RunStatus> {
        self.state().within(scope).map(|entry| entry.status.clone()).collect()
    }

    pub fn events(&self, run_id: &str, after: Option<u64>) -> Option<Reader<v1::RunEvent>> {
        self.state().runs.get(run_id).map(|entry| entry.events.read(after))
    }

    /// Where a run takes further messages, if it does. With `is_last`, it takes none from any later caller.
    pub fn turns(&self, run_id: &str, is_last: bool) -> Option<mpsc::Sender<String>> {
        let mut state = self.state();
        let turns = &mut state.runs.get_mut(run_id)?.turns;
        if is_last { turns.take() } else { turns.clone() }
    }

    /// Whether anyone is waiting to hear of runs to come.
    pub fn has_subscribers(&self) -> bool {
        let state = self.state();
        state.statuses.readers() + state.gates.readers() > 0
    }

    /// Ends every subscription.
    pub fn close(&self) {
        let state = self.state();
        state.statuses.close();
        state.gates.close();
    }
}
