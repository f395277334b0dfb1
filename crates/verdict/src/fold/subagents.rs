//! One record for each dispatch, with the calls and words that belong to it.

use super::event_log::{Actor, EventLog, TextBlock};
use super::{references, tools, unless_empty};
use cowork_types::agent::event::Call;
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::records::{Reasoning, STORED_CHARS, Subagent, ToolUse};
use cowork_types::json::Fields;
use cowork_types::text::cut;
use serde_json::Value;
use std::collections::HashMap;

const KEPT_REASONING: usize = 50;

pub fn derive(log: &EventLog, declared: &Declared, evidence: &mut Evidence) {
    let mut calls = HashMap::<usize, Vec<&Call>>::new();
    let mut said = HashMap::<usize, Vec<&TextBlock>>::new();
    for placed in &log.calls {
        if let Actor::Subagent(index) = placed.actor {
            calls.entry(index).or_default().push(&placed.call);
        }
    }
    for utterance in &log.utterances {
        if let Actor::Subagent(index) = log.actor_inside(utterance.parent.as_deref()) {
            said.entry(index).or_default().push(utterance);
        }
    }
    let started = log.system_events("task_started");
    let started: HashMap<_, _> =
        started.filter_map(|event| Some((event.text("tool_use_id")?, event.text("subagent_type")?))).collect();
    let models: HashMap<_, _> =
        log.models.iter().filter_map(|(name, parent)| Some((parent.as_deref()?, name))).collect();

    let record = |(index, call): (usize, &Call)| {
        let id = call.id.as_deref().unwrap_or_default();
        let result = log.result(call.id.as_deref());
        let (calls, said) = (calls.remove(&index).unwrap_or_default(), said.remove(&index).unwrap_or_default());
        let used = tools::tally(calls.iter().map(|call| call.name.as_str()));
        let by_call = call.declared_tools().iter().filter_map(Value::as_str).map(str::to_owned);
        let by_plugin =
            started.get(id).copied().or(call.dispatch_type()).and_then(|kind| declared.agent_tools.get(kind));
        let elided = said.len().saturating_sub(KEPT_REASONING);
        Subagent {
            tool_use_id: id.to_owned(),
            parent_tool_use_id: call.parent.clone(),
            dispatch_agent_type: call.dispatch_type().unwrap_or("unknown").to_owned(),
            resolved_agent_type: started.get(id).map(|kind| kind.to_string()).or_else(|| result?.agent_type.clone()),
            dispatch_type_omitted: call.dispatch_type().is_none().then_some(true),
            declared_tools: by_call.chain(by_plugin.into_iter().flatten().cloned()).collect(),
            tools_used: used.into_iter().map(|(name, count)| ToolUse { name, count }).collect(),
            references_read: references::read_by(calls.iter().copied()),
            references_accessed: Some(references::accessed_by(calls.iter().copied())),
            description: call.input.string("description"),
            prompt: call.input.string("prompt"),
            dispatch_model: call.model.clone(),
            resolved_model: result
                .and_then(|result| result.resolved_model.clone())
                .or(models.get(id).map(|name| name.to_string())),
            output: result.map(|result| result.text.clone()),
            output_truncated: None,
            attributed_skill_id: None,
            reasoning: unless_empty(said[elided..].iter().map(|said| reasoning(said)).collect()),
            reasoning_elided: (elided > 0).then_some(elided as u64),
        }
    };
    evidence.subagents =
        Collected::Yes(log.all_calls().enumerate().filter(|(_, call)| call.is_dispatch()).map(record).collect());
}

fn reasoning(said: &TextBlock) -> Reasoning {
    Reasoning {
        kind: (if said.is_thinking { "thinking" } else { "text" }).into(),
        text: cut(&said.text, STORED_CHARS).into(),
        redacted: said.is_redacted.then_some(true),
    }
}
