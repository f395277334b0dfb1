//! The views of `trace`, as their JSON payloads.

use super::Recording;
use cowork_types::agent::event::{Call, Event, Request};
use cowork_types::agent::gate::{Gate, joined_titles};
use cowork_types::json::{Fields, merged, present};
use cowork_types::text::{cut, excerpt};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::collections::HashSet;

const LINE_CHARS: usize = 120;
const INPUT_CHARS: usize = 100;
const FULL_CHARS: usize = 4096;
const SHOWN_SEARCHES: usize = 20;

fn brief_input(call: &Call) -> String {
    let input = call.input.to_string();
    let head = cut(&input, INPUT_CHARS);
    if head.len() < input.len() { format!("{head}…") } else { input }
}

/// Everything in order. With `is_full` every call has its whole input and result, and not only one that failed.
pub fn rows(recorded: &Recording, only_calls: bool, is_full: bool) -> Value {
    let results = recorded.tool_results();
    let tool = |call: &Call| {
        let result = call.id.as_deref().and_then(|id| results.get(id));
        let whole = result.filter(|result| is_full || result.is_error);
        json!({
            "kind": "tool", "name": call.name, "detail": brief_input(call), "child": call.parent.is_some(), "toolUseId": call.id,
            "resultStatus": result.map(|result| if result.is_error { "error" } else { "ok" }),
            "resultText": result.map(|result| cut(result.text.lines().next().unwrap_or_default(), LINE_CHARS)),
            "resultTextFull": whole.map(|result| cut(&result.text, FULL_CHARS)),
            "detailFull": whole.map(|_| cut(&call.input.to_string(), FULL_CHARS).to_owned()),
        })
    };
    let words = |kind: &str, text: &str| {
        (!text.trim().is_empty()).then(|| json!({"kind": kind, "detail": excerpt(text, LINE_CHARS)}))
    };
    let row = |event: &Event| match event {
        Event::Call(call) if call.is_dispatch() => Some(json!({
            "kind": "dispatch", "name": "Agent", "dispatchAgentType": call.dispatch_type().unwrap_or("unknown"),
            "declaredTools": call.declared_tools(), "description": call.input.text("description"),
        })),
        Event::Call(call) => Some(tool(call)),
        _ if only_calls => None,
        Event::Text { text, parent: None } => words("text", text),
        Event::Thinking { text, .. } => words("thinking", text),
        Event::Request { request: Request::Gate(gate), .. } => {
            let detail = match gate {
                Gate::Question { questions, .. } => joined_titles(questions),
                Gate::Permission(permission) => permission.tool.clone(),
                Gate::Dialog { kind: name, .. } | Gate::Elicit { server: name, .. } => name.clone(),
            };
            Some(json!({"kind": "decision", "name": gate.kind(), "detail": detail}))
        }
        Event::Result(frame) => {
            Some(json!({"kind": "result", "detail": if frame["is_error"] == true { "error" } else { "success" }}))
        }
        _ => None,
    };
    let note =
        (recorded.earlier_turns > 0).then(|| format!("this is the last turn, after {} more", recorded.earlier_turns));
    let faults = recorded.result.list("faults").iter().filter(|_| !only_calls);
    let faults = faults.map(|fault| json!({"kind": "fault", "name": fault["code"], "detail": fault["message"]}));
    present(
        json!({"rows": Value::from_iter(recorded.events.iter().filter_map(row).map(present).chain(faults)), "note": note}),
    )
}

pub fn questions(recorded: &Recording) -> Value {
    let results = recorded.tool_results();
    let decisions: Vec<_> =
        recorded.result.list("decisions").iter().filter(|decision| decision["kind"] == "question").collect();
    let by_id: HashMap<_, _> =
        decisions.iter().filter_map(|decision| Some((decision.text("requestId")?, decision))).collect();
    let gates = recorded.asked().enumerate().map(|(index, asked)| {
        let decision = if by_id.is_empty() { decisions.get(index) } else { by_id.get(asked.request_id).copied() };
        let result = asked.call_id.and_then(|id| results.get(id));
        present(json!({
            "question": joined_titles(asked.questions), "requestId": asked.request_id, "subQuestionCount": asked.questions.len(),
            "subQuestions": asked.questions, "injectedAnswer": asked.answers.map(Value::to_string),
            "delivered": result.map_or("unobserved", |result| if result.is_error { "error" } else { "ok" }),
            "error": result.filter(|result| result.is_error).map(|result| excerpt(&result.text, LINE_CHARS)),
            "answeredBy": decision.map(|decision| &decision["by"]), "model": decision.map(|decision| &decision["model"]),
        }))
    });
    json!({"gates": Value::from_iter(gates)})
}

pub fn dispatches(recorded: &Recording) -> Value {
    let (results, mut depths, mut rows) = (recorded.tool_results(), HashMap::new(), Vec::new());
    let models = recorded.events.iter().filter_map(|event| match event {
        Event::Model { name, parent: Some(parent) } => Some((parent.as_str(), name)),
        _ => None,
    });
    let models: HashMap<_, _> = models.collect();
    for call in recorded.calls().filter(|call| call.is_dispatch()) {
        let id = call.id.as_deref().unwrap_or_default();
        let depth = call.parent.as_deref().and_then(|parent| depths.get(parent)).map_or(0, |depth| depth + 1);
        depths.insert(id, depth);
        let result = results.get(id);
        rows.push(present(json!({
            "toolUseId": id, "dispatchAgentType": call.dispatch_type().unwrap_or("unknown"), "description": call.input.text("description"),
            "declaredTools": call.declared_tools(), "depth": depth, "prompt": call.input.text("prompt"), "dispatchModel": call.model,
            "resolvedModel": result.and_then(|result| result.resolved_model.as_ref()).or(models.get(id).copied()),
            "output": result.map(|result| cut(&result.text, FULL_CHARS)),
        })));
    }
    json!({"total": rows.len(), "dispatches": rows})
}

pub fn tool_errors(recorded: &Recording) -> Value {
    let results = recorded.tool_results();
    let failed = recorded.calls().filter_map(|call| {
        let result = results.get(call.id.as_deref()?).filter(|result| result.is_error)?;
        let detail = call.input.to_string();
        Some(json!({"name": call.name, "detail": cut(&detail, FULL_CHARS), "resultText": cut(&result.text, FULL_CHARS), "child": call.parent.is_some()}))
    });
    json!({"toolErrors": Value::from_iter(failed)})
}

/// Why a view that reads `result.json` has nothing to show.
fn lack(recorded: &Recording, key: &str) -> Option<String> {
    match (recorded.result.is_object(), recorded.result[key].is_null()) {
        (false, _) => Some("the run has no result.json that can be read".into()),
        (_, true) => Some(format!("the {} did not record `{key}`", recorded.kind())),
        _ => None,
    }
}

pub fn tool_durations(recorded: &Recording) -> Value {
    let durations = recorded.result["toolDurations"].as_object().cloned().unwrap_or_default();
    present(json!({"durations": durations, "note": lack(recorded, "toolDurations")}))
}

pub fn files(recorded: &Recording) -> Value {
    let (files, before) = (recorded.result.list("workspaceFiles"), recorded.result["preRunHashes"].as_object());
    let row = |file: &Value| {
        let diff = match (before.map(|before| before.get(file.text("path").unwrap_or_default())), file.text("sha256")) {
            (Some(None), _) => "added",
            (Some(Some(Value::String(then))), Some(now)) => {
                if then == now {
                    "unchanged"
                } else {
                    "modified"
                }
            }
            _ => "unavailable",
        };
        present(
            json!({"path": file["path"], "class": file["class"], "bytes": file["bytes"], "sha256": file["sha256"], "diff": diff}),
        )
    };
    let (is_recorded, listed) = (
        recorded.result["workspaceFiles"].is_array(),
        HashSet::<_>::from_iter(files.iter().filter_map(|file| file.text("path"))),
    );
    // A run's list has no uploads, so their absence from it says nothing.
    let is_gone = |path: &&String| is_recorded && !listed.contains(path.as_str()) && !path.starts_with("uploads/");
    let removed = before
        .into_iter()
        .flat_map(|before| before.keys())
        .filter(is_gone)
        .map(|path| json!({"path": path, "diff": "removed"}));
    present(json!({
        "available": recorded.result.is_object(), "reason": lack(recorded, "workspaceFiles"), "workspaceFilesRecorded": is_recorded,
        "diffAvailable": before.is_some() && is_recorded, "rows": Value::from_iter(files.iter().map(row).chain(removed)),
    }))
}

pub fn usage(recorded: &Recording) -> Value {
    let row = |(model, used): (&String, &Value)| {
        let count = |key: &str| used[key].as_f64().unwrap_or_default();
        let offered = count("inputTokens") + count("cacheReadInputTokens") + count("cacheCreationInputTokens");
        let keys = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "costUSD"];
        let figures = keys.into_iter().map(|key| (key, used.get(key).cloned().unwrap_or(0.into()))).collect();
        let ratio = (offered > 0.0).then(|| count("cacheReadInputTokens") / offered);
        present(merged([json!({"model": model}), figures, json!({"cacheReadRatio": ratio})]))
    };
    let rows = recorded.result["modelUsage"].as_object().into_iter().flatten().map(row);
    present(json!({"rows": Value::from_iter(rows), "note": lack(recorded, "modelUsage")}))
}

/// The web searches of each sub-agent: those that the result holds, or else those in the events.
pub fn research(recorded: &Recording) -> Value {
    let (results, mut searches) = (recorded.tool_results(), HashMap::<_, Vec<_>>::new());
    for call in recorded.calls().filter(|call| call.name == "WebSearch") {
        let text = call.id.as_deref().and_then(|id| results.get(id)).map_or("", |result| &result.text);
        let is_cut = (cut(text, FULL_CHARS).len() < text.len()).then_some(true);
        let search =
            json!({"query": call.input["query"], "resultText": cut(text, FULL_CHARS), "resultTruncated": is_cut});
        searches.entry(call.parent.as_deref()).or_default().push(present(search));
    }
    let row = |subagent: &Value| {
        let seen = searches.get(&subagent.text("toolUseId")).filter(|_| subagent.get("toolUseId").is_some());
        let elided = seen.map(|seen| seen.len().saturating_sub(SHOWN_SEARCHES)).filter(|elided| *elided > 0);
        let own = seen.map(|seen| Value::from_iter(seen.iter().take(SHOWN_SEARCHES).cloned()));
        present(json!({
            "label": subagent.text("resolvedAgentType").or(subagent.text("dispatchAgentType")),
            "webSearches": subagent.get("webSearches").or(own.as_ref()),
            "webSearchesElided": subagent["webSearchesElided"].as_u64().or(elided.map(|elided| elided as u64)),
        }))
    };
    let reason = lack(recorded, "subagents");
    present(
        json!({"available": reason.is_none(), "reason": reason, "rows": Value::from_iter(recorded.result.list("subagents").iter().map(row))}),
    )
}
