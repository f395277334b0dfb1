//! Parked gates. Each closes once: with the first answer that fits, or with none.

use super::{Entry, Hub, HubState};
use cowork_proto::v1::run_status::State;
use cowork_proto::v1::{self, gate_event, run_event};
use cowork_types::agent::gate::{Gate, Ruling};
use cowork_types::scrub::Scrubber;
use cowork_types::{Error, Result};
use tokio::sync::oneshot;

pub(super) enum Slot {
    Open(Box<Open>),
    /// With its answer, if it got one.
    Closed(Option<String>),
}

pub(super) struct Open {
    announced: v1::GateEvent,
    /// As the agent asked it. Subscribers get it without its secrets.
    gate: Gate,
    scrubber: Scrubber,
    /// An error stops the run.
    reply: oneshot::Sender<Result<Ruling>>,
}

pub enum Refusal {
    Unknown,
    Answered(String),
    Expired,
    Unfit(Error),
}

/// Closes its gate when it is dropped.
pub struct Parked<'a> {
    hub: &'a Hub,
    run_id: &'a str,
    pub number: u32,
    pub reply: oneshot::Receiver<Result<Ruling>>,
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        self.hub.state().close_gate(self.run_id, self.number);
    }
}

impl Parked<'_> {
    /// Takes no more answers. One that came just in time has been accepted, so it is returned.
    pub fn expire(mut self) -> Option<Result<Ruling>> {
        self.reply.close();
        self.reply.try_recv().ok()
    }
}

impl Entry {
    /// What a late subscriber is told first.
    pub(super) fn gate_events(&self) -> impl Iterator<Item = &v1::GateEvent> {
        let open =
            self.gates.iter().filter_map(|slot| if let Slot::Open(open) = slot { Some(&open.announced) } else { None });
        open.chain(&self.end_event)
    }
}

impl HubState {
    fn slot(&mut self, run_id: &str, number: u32) -> Option<&mut Slot> {
        self.runs.get_mut(run_id)?.gates.get_mut((number as usize).checked_sub(1)?)
    }

    fn close_gate(&mut self, run_id: &str, number: u32) {
        let Some(slot) = self.slot(run_id, number) else { return };
        let answer = if let Slot::Closed(answer) = slot { answer.clone() } else { None };
        *slot = Slot::Closed(answer.clone());
        let closed = v1::GateClosed { number, answer };
        self.emit(run_id, run_event::Event::GateClosed(closed.clone()));
        self.announce(run_id, gate_event::Event::Closed(closed));
        self.update(run_id, |status| {
            status.open_gates.retain(|open| *open != number);
            if status.open_gates.is_empty() {
                status.set_state(State::Running);
            }
        });
    }
}

impl Hub {
    pub fn park<'a>(&'a self, run_id: &'a str, gate: Gate, shown: v1::Gate, scrubber: Scrubber) -> Parked<'a> {
        let (mut state, (reply, answer)) = (self.state(), oneshot::channel());
        let number = state.runs.get(run_id).map_or(0, |entry| entry.gates.len() as u32 + 1);
        let origin =
            state.runs.get(run_id).map(|Entry { status, .. }| (status.scenario.clone(), status.scenario_file.clone()));
        let (scenario, scenario_file) = origin.unwrap_or_default();
        let shown = v1::Gate { run_id: run_id.into(), number, scenario, scenario_file, ..shown };
        state.emit(run_id, run_event::Event::GateOpened(shown.clone()));
        let announced = state.announce(run_id, gate_event::Event::Opened(shown));
        if let Some(entry) = state.runs.get_mut(run_id) {
            entry.gates.push(Slot::Open(Open { announced, gate, scrubber, reply }.into()));
        }
        state.update(run_id, |status| {
            status.open_gates.push(number);
            status.set_state(State::WaitingForAnswer);
        });
        Parked { hub: self, run_id, number, reply: answer }
    }

    /// `None` if the scope names a run that is not known.
    pub fn open_gates(&self, scope: &v1::Scope) -> Option<Vec<v1::Gate>> {
        let state = self.state();
        let mut events: Vec<_> = state.within(scope).flat_map(Entry::gate_events).collect();
        events.sort_by_key(|event| event.seq);
        let gate = |event: &v1::GateEvent| {
            if let Some(gate_event::Event::Opened(gate)) = &event.event { Some(gate.clone()) } else { None }
        };
        scope
            .run_id
            .as_ref()
            .is_none_or(|id| state.runs.contains_key(id))
            .then(|| events.into_iter().filter_map(gate).collect())
    }

    /// The outer error of `rule` leaves the gate open, and the inner one stops the run.
    pub fn answer<T>(
        &self,
        run_id: &str,
        number: u32,
        rule: impl FnOnce(&Gate, &Scrubber) -> Result<(Result<Ruling>, T)>,
    ) -> Result<T, Refusal> {
        let mut state = self.state();
        let slot = state.slot(run_id, number).ok_or(Refusal::Unknown)?;
        let open = match std::mem::replace(slot, Slot::Closed(None)) {
            Slot::Open(open) => open,
            Slot::Closed(answer) => {
                *slot = Slot::Closed(answer.clone());
                return Err(answer.map_or(Refusal::Expired, Refusal::Answered));
            }
        };
        let (ruling, beside) = match rule(&open.gate, &open.scrubber) {
            Ok(ruled) => ruled,
            Err(error) => {
                let error = open.scrubber.error(error);
                *slot = Slot::Open(open);
                return Err(Refusal::Unfit(error));
            }
        };
        let summary = ruling
            .as_ref()
            .ok()
            .map(|ruling| cowork_types::text::excerpt(&open.scrubber.text(&ruling.answer.to_string()), 200));
        open.reply.send(ruling).map_err(|_| Refusal::Expired)?;
        *slot = Slot::Closed(summary);
        Ok(beside)
    }
}
