//! Notes when things happen during a rerun, so that a request or a file can be laid at the step that made it.

use super::recorded_turns::RecordedTurns;
use cowork_types::agent::event::Event;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::records::Passage;
use cowork_types::input::shapes::Text;
use cowork_types::pattern;
use cowork_types::session::{Session, is_remote};
use cowork_types::tools::{MODEL_HOST, WEB_FETCH};
use indexmap::IndexMap;
use std::collections::HashMap;

/// A call can start this long before its line has been read.
const LAG_MS: i64 = 100;

#[derive(Default)]
pub struct StepTimes {
    /// The hosts that the agent calls on its own account.
    pub(super) agents_hosts: Vec<String>,
    called_ms: HashMap<String, i64>,
    /// Each call that has finished, and when, in milliseconds since the epoch.
    finished: Vec<(String, i64)>,
    /// When each host was first tried after that many calls had finished, by whether it was refused.
    pub(super) contacts: IndexMap<(String, bool, usize), i64>,
    /// The call, if there is one, and how the tape failed to fit.
    pub(super) misfits: Vec<(Option<String>, String)>,
    pub(super) context: super::recorded_turns::context::Context,
}

impl StepTimes {
    pub fn new(session: &Session) -> Self {
        let host =
            |url: &Text| Some(pattern!(r"^(?:[a-z+]+://)?(?:[^@/]*@)?([^:/]+)").captures(url)?[1].to_lowercase());
        let cloned = session.plugins.marketplaces.iter().filter(|entry| is_remote(entry)).filter_map(host);
        Self { agents_hosts: cloned.chain([MODEL_HOST.into()]).collect(), ..Self::default() }
    }

    pub fn observe(&mut self, observation: &Observation, now_ms: i64) {
        let calls = self.finished.len();
        if let Observation::Agent(event) = observation {
            self.context.add(event);
        }
        match observation {
            Observation::Agent(Event::Call(call)) => self.called_ms.extend(call.id.clone().map(|id| (id, now_ms))),
            Observation::Agent(Event::ToolResult(result)) => {
                self.finished.extend(result.call_id.clone().map(|id| (id, now_ms)))
            }
            Observation::Egress(entry) if !self.agents_hosts.contains(&entry.host) => {
                let contact = (entry.host.clone(), entry.decision == Passage::Deny, calls);
                self.contacts.entry(contact).or_insert(entry.ts.unwrap_or(now_ms));
            }
            Observation::Unreached { host, at_ms } => {
                self.contacts.entry((host.clone(), false, calls)).or_insert(*at_ms);
            }
            Observation::ScriptFault(why) if self.misfits.iter().all(|(call, _)| call.is_some()) => {
                self.misfits.push((None, why.clone()))
            }
            Observation::UnrecordedGate(gate) => {
                let why = format!("the recording has no answer to the {} {:?}", gate.kind(), gate.subject());
                self.misfits.push((gate.call_id().map(str::to_owned), why));
            }
            _ => {}
        }
    }

    /// The first to finish of the steps that were under way at `at_ms`, among those that run a program or that name `name`. Between parallel
    /// sub-agents this is a guess.
    pub(super) fn step_at(&self, recorded_turns: &RecordedTurns, at_ms: i64, name: &str) -> Option<usize> {
        let later = &self.finished[self.finished.partition_point(|(_, ended_ms)| *ended_ms < at_ms)..];
        let has_started = |(id, _): &&(String, i64)| self.called_ms.get(id).is_some_and(|ms| ms - LAG_MS <= at_ms);
        later.iter().filter(has_started).filter_map(|(id, _)| recorded_turns.steps.get_full(id)).find_map(
            |(index, _, step)| {
                let runs_a_program = step.tool == "Bash" || (step.tool.starts_with("mcp__") && step.tool != WEB_FETCH);
                let acts_on_it = !["Agent", "Task", "Read"].contains(&step.tool.as_str())
                    && super::recorded_turns::gist(&step.input).contains(name);
                (runs_a_program || acts_on_it).then_some(index)
            },
        )
    }
}
