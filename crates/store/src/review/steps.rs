//! All that a run did, on one clock: the words, calls, sub-agents, gates and network requests of its last turn.

use super::Recording;
use cowork_types::agent::event::{Call, Event, Request};
use cowork_types::agent::gate::{Gate, joined_titles};
use cowork_types::evidence::activity::HookRun;
use cowork_types::file_names;
use cowork_types::json::{self, Fields};
use cowork_types::report::{Step, StepKind as Kind};
use cowork_types::tools::{ASK_USER, MODEL_HOST};
use serde_json::Value;
use std::collections::HashMap;

/// The last turn's entries in the timeline, and when it began by the wall's clock.
fn clock(recorded: &Recording) -> (Vec<Value>, Option<i64>) {
    if let Some(cassette) = recorded.cassette() {
        return (cassette.data.timeline.as_ref().and_then(Value::as_array).cloned().unwrap_or_default(), None);
    }
    let lines = recorded.dir().and_then(|dir| dir.lines(file_names::TIMELINE).ok()).unwrap_or_default();
    let mut entries: Vec<Value> = lines.iter().filter_map(|line| json::parse(line).ok()).collect();
    entries.drain(..entries.iter().rposition(|entry| entry["startedAtWall"].is_string()).unwrap_or(0));
    let began = entries.first().and_then(|header| header.text("startedAtWall")?.parse::<jiff::Timestamp>().ok());
    (entries, began.map(jiff::Timestamp::as_millisecond))
}

fn gist(call: &Call) -> String {
    let telling = ["command", "skill", "file_path", "url", "query", "pattern", "description"];
    let question = call.input.list("questions").first().and_then(|question| question.string("question"));
    question.or(telling.iter().find_map(|key| call.input.string(key))).unwrap_or_else(|| call.input.to_string())
}

fn of_gate(recorded: &Recording, id: &str, gate: &Gate) -> Step {
    let reply = recorded.replies.get(id).unwrap_or(&Value::Null);
    let chosen = reply["updatedInput"]["answers"].as_object().filter(|_| matches!(gate, Gate::Question { .. }));
    let answer = chosen
        .map(|answers| answers.values().filter_map(Value::as_str).collect::<Vec<_>>().join(" / "))
        .or(reply.string("behavior"))
        .or(reply.string("action"));
    let asked = match gate {
        Gate::Question { questions, .. } => joined_titles(questions),
        Gate::Permission(permission) => permission.tool.clone(),
        Gate::Dialog { kind: name, .. } | Gate::Elicit { server: name, .. } => name.clone(),
    };
    let subject = format!("{asked} → {}", answer.as_deref().unwrap_or("no answer"));
    Step { is_fault: answer.is_none(), ..Step::new(Kind::Gate, gate.kind(), &subject) }
}

pub fn steps(recorded: &Recording) -> Vec<Step> {
    let ((entries, began_at), results) = (clock(recorded), recorded.tool_results());
    let timed = entries
        .iter()
        .filter_map(|entry| Some(((entry.text("type")?, entry.text("toolUseId")), entry["ts"].as_u64()?)));
    let (times, mut depths) = (HashMap::<_, _>::from_iter(timed), HashMap::new());
    let deciders =
        recorded.result.list("decisions").iter().filter_map(|entry| entry.text("requestId").zip(entry.text("by")));
    let deciders = HashMap::<_, _>::from_iter(deciders);
    let mut steps =
        Vec::from_iter(recorded.result.text("prompt").map(|prompt| Step::new(Kind::Prompt, "user", prompt)));
    let mut questions = HashMap::new();
    for event in &recorded.events {
        let depth_in = |parent: &Option<String>| parent.as_deref().map_or(0, |call| depths.get(call).unwrap_or(&0) + 1);
        match event {
            Event::Text { text, .. } | Event::Thinking { text, .. } if text.trim().is_empty() => {}
            Event::Text { text, parent } => {
                steps.push(Step { depth: depth_in(parent), ..Step::new(Kind::Words, "agent", text) })
            }
            Event::Thinking { text, parent, .. } => {
                steps.push(Step { depth: depth_in(parent), ..Step::new(Kind::Thinking, "thinking", text) })
            }
            Event::Call(call) => {
                let (id, depth) = (call.id.as_deref(), depth_in(&call.parent));
                let (kind, label) = match call.is_dispatch() {
                    true => (Kind::Subagent, call.dispatch_type().unwrap_or("sub-agent")),
                    false => (Kind::Tool, &*call.name),
                };
                let result = id.and_then(|id| results.get(id));
                depths.extend(id.map(|id| (id, depth)));
                questions.extend(id.filter(|_| call.name == ASK_USER).map(|id| (id, steps.len())));
                steps.push(Step {
                    input: Some(format!("{:#}", call.input)),
                    outcome: result.map(|result| result.text.clone()),
                    is_fault: result.is_none_or(|result| result.is_error),
                    depth,
                    began_ms: times.get(&("tool_use", id)).copied(),
                    ended_ms: times.get(&("tool_result", id)).copied(),
                    ..Step::new(kind, label, &gist(call))
                });
            }
            Event::Request { id, request: Request::Gate(gate) } => {
                let mut step = of_gate(recorded, id, gate);
                step.subject.extend(deciders.get(id.as_str()).map(|by| format!(" ({by})")));
                // A question and the call that asks it are one step.
                match if let Gate::Question { call_id: Some(call), .. } = gate {
                    questions.get(call.as_str())
                } else {
                    None
                } {
                    Some(&at) => {
                        (steps[at].kind, steps[at].label, steps[at].subject) = (step.kind, step.label, step.subject)
                    }
                    None => steps.push(step),
                }
            }
            Event::System { subtype, data } if subtype == HookRun::SUBTYPE => {
                let run = HookRun::of(data);
                steps.push(Step {
                    outcome: Some(format!("{}{}", run.stdout, run.stderr)).filter(|output| !output.trim().is_empty()),
                    is_fault: run.has_failed(),
                    ..Step::new(Kind::Hook, "hook", &format!("{} → {}", run.name(), run.summary()))
                });
            }
            Event::Result(frame) => steps.push(Step {
                is_fault: frame["is_error"] == true,
                began_ms: times.get(&("result", None)).copied(),
                ..Step::new(Kind::End, "end", if frame["is_error"] == true { "error" } else { "success" })
            }),
            _ => {}
        }
    }
    with_egress(steps, recorded.result.list("egress"), began_at)
}

/// Puts each request before the first step that began after it. The agent's calls to its model are no step.
fn with_egress(steps: Vec<Step>, egress: &[Value], began_at: Option<i64>) -> Vec<Step> {
    let request = |entry: &Value| {
        let (host, is_refused) = (entry.text("host").filter(|host| *host != MODEL_HOST)?, entry["decision"] != "allow");
        let began_ms = Some(u64::try_from(entry["ts"].as_i64()?.checked_sub(began_at?)?).ok()?);
        Some(Step {
            is_fault: is_refused,
            began_ms,
            ..Step::new(Kind::Egress, if is_refused { "refused" } else { "reached" }, host)
        })
    };
    let (mut requests, mut all) = (egress.iter().filter_map(request).peekable(), Vec::new());
    let mut last_end = None;
    for step in steps {
        let began_ms = step.began_ms.or(last_end);
        all.extend(std::iter::from_fn(|| requests.next_if(|request| request.began_ms < began_ms)));
        last_end = step.ended_ms.or(last_end);
        all.push(step);
    }
    all.extend(requests);
    all
}
