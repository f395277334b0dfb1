//! When things happened, and under which skill.

use cowork_types::agent::event::{Event, Request};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::{SkillWindow, ToolDuration};
use cowork_types::evidence::timeline::{ROOT_SCOPE, TimelineEntry};
use cowork_types::json::{Fields, is_truthy};
use indexmap::IndexMap;
use std::collections::HashMap;

/// Turns a live run's events into timeline entries.
#[derive(Default)]
pub struct TimelineBuilder {
    next_seq: u64,
    scope: Option<String>,
}

impl TimelineBuilder {
    pub fn stamp(&mut self, event: &Event, ms: u64, line: u64) -> Vec<TimelineEntry> {
        let of = |event: &str| TimelineEntry { ts: ms.into(), line, event: event.into(), ..TimelineEntry::default() };
        let mut entries = match event {
            Event::Call(call) => {
                if call.name == "Skill" && call.parent.is_none() {
                    self.scope = call.input.string("skill").or(self.scope.take());
                }
                let placed = |event| TimelineEntry {
                    tool_use_id: call.id.clone(),
                    parent_tool_use_id: call.parent.clone(),
                    skill_scope: Some(self.scope.as_deref().unwrap_or(ROOT_SCOPE).to_owned()),
                    ..of(event)
                };
                let dispatch_agent_type = Some(call.dispatch_type().unwrap_or("unknown").to_owned());
                let dispatch =
                    call.is_dispatch().then(|| TimelineEntry { dispatch_agent_type, ..placed("subagent_dispatch") });
                let tool_use =
                    TimelineEntry { name: Some(call.name.clone()), model: call.model.clone(), ..placed("tool_use") };
                std::iter::once(tool_use).chain(dispatch).collect()
            }
            Event::ToolResult(result) => {
                vec![TimelineEntry {
                    tool_use_id: result.call_id.clone(),
                    is_error: Some(result.is_error),
                    ..of("tool_result")
                }]
            }
            Event::Thinking { .. } => vec![of("thinking")],
            Event::Request { request: Request::Gate(gate), .. } => {
                vec![TimelineEntry { kind: Some(gate.kind().into()), ..of("decision") }]
            }
            Event::Result(result) => {
                vec![TimelineEntry { is_error: Some(is_truthy(&result["is_error"])), ..of("result") }]
            }
            _ => Vec::new(),
        };
        for entry in &mut entries {
            entry.seq = self.next_seq;
            self.next_seq += 1;
        }
        entries
    }
}

pub fn derive(entries: &[TimelineEntry], evidence: &mut Evidence) {
    let mut durations = IndexMap::<String, ToolDuration>::new();
    let mut windows: Vec<SkillWindow> = Vec::new();
    let (mut open_calls, mut dispatch_scopes, mut window_start) = (HashMap::new(), HashMap::new(), 0);
    for entry in entries {
        let Some(id) = entry.tool_use_id.as_deref() else { continue };
        let name = entry.name.as_deref().unwrap_or_default();
        let is_activity = matches!(entry.event.as_str(), "tool_use" | "subagent_dispatch");
        if is_activity && windows.last().is_none_or(|window| window.skill_id != entry.scope()) {
            windows.push(SkillWindow {
                skill_id: entry.scope().into(),
                invocation_seq: entry.seq,
                ..SkillWindow::default()
            });
            window_start = entry.ms();
        }
        let Some(window) = windows.last_mut() else { continue };
        window.duration_ms = Some(entry.ms().saturating_sub(window_start));
        match entry.event.as_str() {
            "tool_use" => {
                *window.tool_counts.entry(name.to_owned()).or_default() += 1;
                window.tool_call_count += 1;
                open_calls.insert(id, (name, entry.ms()));
            }
            "subagent_dispatch" => {
                window.dispatch_count += 1;
                dispatch_scopes.insert(id, entry.scope());
            }
            "tool_result" => {
                let Some((name, started)) = open_calls.remove(id) else { continue };
                let (total, took) = (durations.entry(name.to_owned()).or_default(), entry.ms().saturating_sub(started));
                *total = ToolDuration {
                    calls: total.calls + 1,
                    total_ms: total.total_ms.saturating_add(took),
                    max_ms: total.max_ms.max(took),
                };
            }
            _ => {}
        }
    }
    for subagent in evidence.subagents.seen_mut().iter_mut() {
        subagent.attributed_skill_id =
            dispatch_scopes.get(subagent.tool_use_id.as_str()).map(|scope| scope.to_string());
    }
    evidence.tool_durations = Collected::Yes(durations);
    evidence.skill_activity = Collected::Yes(windows);
}
