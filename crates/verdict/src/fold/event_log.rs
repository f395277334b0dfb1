//! The agent's events in order, with each call attributed to whoever made it.

use cowork_types::agent::event::{Call, Event, Hook, Init, Request, ToolResult};
use cowork_types::agent::gate::{Gate, Question, Ruling};
use cowork_types::evidence::records::InfraError;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    Main,
    /// The index of the dispatch among the calls.
    Subagent(usize),
    /// Its parent is no call that we saw.
    Unknown,
}

pub struct PlacedCall {
    pub call: Call,
    pub actor: Actor,
    /// Who makes the calls that happen inside this one.
    inner_actor: Actor,
}

/// A block of text or thinking.
pub struct TextBlock {
    pub text: String,
    pub is_thinking: bool,
    pub is_redacted: bool,
    pub parent: Option<String>,
}

/// One message of the user's, and how the agent's answer to it ended.
pub struct Turn {
    /// The slash command that the message starts with.
    pub command: Option<String>,
    pub asked_the_model: bool,
    pub text: String,
}

#[derive(Default)]
pub struct EventLog {
    pub init: Option<Init>,
    pub utterances: Vec<TextBlock>,
    pub injected: Vec<String>,
    /// Each model, and the call inside which it spoke.
    pub models: indexmap::IndexSet<(String, Option<String>)>,
    pub calls: Vec<PlacedCall>,
    pub results: Vec<ToolResult>,
    pub system: Vec<(String, Value)>,
    pub questions: Vec<Question>,
    pub hooks: Vec<(String, Hook)>,
    pub hook_replies: HashMap<String, Value>,
    pub rulings: Vec<(String, Gate, Ruling)>,
    pub last_result: Option<Value>,
    pub turns: Vec<Turn>,
    /// The command of the turn that is under way.
    pub command: Option<String>,
    /// How many `system` events had come by the last result, unless a turn has begun since.
    pub system_at_end: Option<usize>,
    pub infra_errors: Vec<InfraError>,
    pub unreadable_lines: u64,
    call_by_id: HashMap<String, usize>,
    result_by_id: HashMap<String, usize>,
}

impl EventLog {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Init(init) => (self.init, self.system_at_end) = (Some(init), None),
            Event::Text { text, parent } => {
                self.utterances.push(TextBlock { text, is_thinking: false, is_redacted: false, parent })
            }
            Event::Thinking { text, is_redacted, parent } => {
                self.utterances.push(TextBlock { text, is_thinking: true, is_redacted, parent })
            }
            Event::Model { name, parent } => drop(self.models.insert((name, parent))),
            Event::Injected(text) => self.injected.push(text),
            Event::Call(call) => self.add_call(call),
            Event::ToolResult(result) => {
                self.result_by_id.extend(result.call_id.clone().map(|id| (id, self.results.len())));
                self.results.push(result);
            }
            Event::System { subtype, data } => self.system.push((subtype, data)),
            Event::Request { id, request: Request::Hook(hook) } => self.hooks.push((id, hook)),
            Event::Request { request: Request::Gate(Gate::Question { questions, .. }), .. } => {
                self.questions.extend(questions)
            }
            Event::Request { .. } | Event::Withdrawn(_) => {}
            Event::Result(result) => {
                let text = result["result"].as_str().unwrap_or_default();
                self.turns.push(Turn {
                    command: self.command.take(),
                    asked_the_model: result["num_turns"] != 0,
                    text: cowork_types::text::cut(text, 1000).to_owned(),
                });
                (self.last_result, self.system_at_end) = (Some(result), Some(self.system.len()));
            }
            Event::InfraError { source, message } => self.infra_errors.push(InfraError { source, message }),
        }
    }

    fn add_call(&mut self, call: Call) {
        let (index, actor) = (self.calls.len(), self.actor_inside(call.parent.as_deref()));
        let inner_actor = match call.dispatch_type() {
            Some("fork") => Actor::Main,
            _ if call.is_dispatch() => Actor::Subagent(index),
            // A skill runs as whoever invoked it.
            _ if call.name == "Skill" => actor,
            _ if actor == Actor::Main => Actor::Unknown,
            _ => actor,
        };
        self.call_by_id.extend(call.id.clone().map(|id| (id, index)));
        self.calls.push(PlacedCall { call, actor, inner_actor });
    }

    pub fn actor_inside(&self, parent: Option<&str>) -> Actor {
        parent.map_or(Actor::Main, |id| {
            self.call_by_id.get(id).map_or(Actor::Unknown, |index| self.calls[*index].inner_actor)
        })
    }

    pub fn call(&self, id: &str) -> Option<&Call> {
        self.call_by_id.get(id).map(|index| &self.calls[*index].call)
    }

    pub fn result(&self, call_id: Option<&str>) -> Option<&ToolResult> {
        self.result_by_id.get(call_id?).map(|index| &self.results[*index])
    }

    pub fn all_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().map(|placed| &placed.call)
    }

    pub fn main_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|placed| placed.actor == Actor::Main).map(|placed| &placed.call)
    }

    /// The main agent's own words.
    pub fn main_texts(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.utterances.iter().filter(|said| !said.is_thinking && said.parent.is_none()).map(|said| said.text.as_str())
    }

    pub fn system_events(&self, subtype: &str) -> impl Iterator<Item = &Value> {
        self.system.iter().filter(move |(other, _)| other == subtype).map(|(_, data)| data)
    }
}
