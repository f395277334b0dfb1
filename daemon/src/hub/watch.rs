//! Subscriptions to gates and to status: what is pending, and then what happens.

use super::feed::{Feed, Gap, Reader};
use super::{Entry, Hub, HubState, covers};
use cowork_proto::v1::{self, gate_event};
use std::collections::VecDeque;

pub trait Scoped: prost::Message + Default {
    /// Its number, its run and its project.
    fn origin(&self) -> (u64, &str, &str);
    fn ends_its_run(&self) -> bool;
}

impl Scoped for v1::RunStatus {
    fn origin(&self) -> (u64, &str, &str) {
        (self.seq, &self.run_id, &self.project)
    }

    fn ends_its_run(&self) -> bool {
        self.has_ended()
    }
}

impl Scoped for v1::GateEvent {
    fn origin(&self) -> (u64, &str, &str) {
        (self.seq, &self.run_id, &self.project)
    }

    fn ends_its_run(&self) -> bool {
        matches!(self.event, Some(gate_event::Event::RunEnded(_)))
    }
}

pub struct Subscription<T> {
    scope: v1::Scope,
    pending: VecDeque<T>,
    reader: Reader<T>,
    /// It is for one run, which has ended, so nothing after this number is for it.
    until: Option<u64>,
}

impl<T: Scoped> Subscription<T> {
    /// `None` when its one run is over, or the daemon is.
    pub async fn next(&mut self) -> Option<Result<T, Gap>> {
        if let Some(pending) = self.pending.pop_front() {
            return Some(Ok(pending));
        }
        while !self.is_over() {
            let Ok(event) = self.reader.next().await? else { return Some(Err(Gap)) };
            let (seq, run_id, project) = event.origin();
            if covers(&self.scope, run_id, project) {
                self.until = self.until.or((self.scope.run_id.is_some() && event.ends_its_run()).then_some(seq));
                return Some(Ok(event));
            }
        }
        None
    }

    pub fn is_over(&self) -> bool {
        self.until == Some(self.reader.after)
    }
}

impl HubState {
    /// `None` for a run that is not known and cannot be to come.
    fn subscribe<T: Scoped>(
        &self,
        feed: &Feed<T>,
        request: v1::WatchRequest,
        pending: impl Fn(&Entry) -> Vec<T>,
    ) -> Option<Subscription<T>> {
        let scope = request.scope.unwrap_or_default();
        let has_ended = match scope.run_id.as_ref().map(|id| (id, self.runs.get(id))) {
            Some((id, None)) if !id.starts_with(cowork_types::file_names::PINNED_PREFIX) => return None,
            Some((_, Some(entry))) => entry.status.has_ended(),
            _ => false,
        };
        let is_current = |entry: &&Entry| request.after.is_none() && (has_ended || !entry.status.has_ended());
        let mut pending: Vec<_> = self.within(&scope).filter(is_current).flat_map(pending).collect();
        pending.sort_by_key(|event| event.origin().0);
        let reader = feed.read(request.after.or(Some(feed.last())));
        Some(Subscription { scope, pending: pending.into(), reader, until: has_ended.then(|| feed.last()) })
    }
}

impl Hub {
    pub fn watch_status(&self, request: v1::WatchRequest) -> Option<Subscription<v1::RunStatus>> {
        let state = self.state();
        state.subscribe(&state.statuses, request, |entry| vec![entry.status.clone()])
    }

    pub fn watch_gates(&self, request: v1::WatchRequest) -> Option<Subscription<v1::GateEvent>> {
        let state = self.state();
        state.subscribe(&state.gates, request, |entry| entry.gate_events().cloned().collect())
    }
}
