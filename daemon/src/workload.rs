//! The work that the daemon has in hand, which decides whether it may stop.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub struct Workload(watch::Sender<State>);

struct State {
    is_closed: bool,
    next_id: u64,
    active: HashMap<u64, CancellationToken>,
    last_used: Instant,
}

/// Counts as active until it is dropped.
pub struct Work {
    state: watch::Sender<State>,
    id: u64,
    pub cancel: CancellationToken,
}

impl Default for Workload {
    fn default() -> Self {
        Self(watch::Sender::new(State {
            is_closed: false,
            next_id: 0,
            active: HashMap::new(),
            last_used: Instant::now(),
        }))
    }
}

impl Workload {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
        let mut outcome = None;
        self.0.send_modify(|state| outcome = change(state));
        outcome
    }

    /// `None` once the daemon is stopping.
    pub fn admit(&self) -> Option<Work> {
        self.update(|state| {
            (!state.is_closed).then(|| {
                state.next_id += 1;
                let work = Work { state: self.0.clone(), id: state.next_id, cancel: CancellationToken::new() };
                state.active.insert(work.id, work.cancel.clone());
                work
            })
        })
    }

    /// `None` once the daemon is stopping.
    pub fn count(&self) -> Option<usize> {
        let state = self.0.borrow();
        (!state.is_closed).then(|| state.active.len())
    }

    pub fn touch(&self) {
        self.0.send_if_modified(|state| {
            state.last_used = Instant::now();
            false
        });
    }

    /// Stops admitting, unless there is work in hand and `force` is off. The error is the number of jobs.
    pub fn close(&self, force: bool) -> Result<(), usize> {
        let busy = self.update(|state| {
            if !force && !state.active.is_empty() {
                return Some(state.active.len());
            }
            state.is_closed = true;
            state.active.values().for_each(CancellationToken::cancel);
            None
        });
        busy.map_or(Ok(()), Err)
    }

    pub fn stop_admitting(&self) {
        self.0.send_modify(|state| state.is_closed = true);
    }

    pub fn idle_for(&self) -> Duration {
        self.0.borrow().last_used.elapsed()
    }

    pub async fn closed(&self) {
        let _ = self.0.subscribe().wait_for(|state| state.is_closed).await;
    }

    pub async fn drained(&self) {
        let _ = self.0.subscribe().wait_for(|state| state.active.is_empty()).await;
    }
}

impl Work {
    /// For a part of this work. It counts for nothing more, and goes on while the daemon waits to stop.
    pub fn part(&self) -> Self {
        Self { state: self.state.clone(), id: 0, cancel: self.cancel.child_token() }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.state.send_modify(|state| {
            state.active.remove(&self.id);
            state.last_used = Instant::now();
        });
    }
}
