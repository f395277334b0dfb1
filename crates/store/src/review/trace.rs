//! The views of `trace`.

use super::Recording;
use cowork_types::agent::event::{Call, Event, Request, ToolResult};
use cowork_types::agent::gate::{Gate, joined_titles};
use cowork_types::evidence::activity::HookRun;
use cowork_types::evidence::records::ToolDuration;
use cowork_types::json::Fields;
use cowork_types::text::{cut, excerpt};
use cowork_types::views::trace::{
    AskedQuestion, CallStatus, Dispatch, File, FileChange, Files, ModelUsage, Research, Search, Step, ToolCall,
    ToolError, Trace, TraceKind, TraceView,
};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

const LINE_CHARS: usize = 120;
const INPUT_CHARS: usize = 100;
const FULL_CHARS: usize = 4096;
const SHOWN_SEARCHES: usize = 20;

/// With `is_full` every call has its whole input and result, and not only one that failed.
pub fn trace(recorded: &Recording, kind: TraceKind, is_full: bool) -> Trace {
    let view = match kind {
        TraceKind::Steps | TraceKind::Tools => steps(recorded, kind == TraceKind::Tools, is_full),
        TraceKind::Questions => questions(recorded),
        TraceKind::Dispatches => dispatches(recorded),
        TraceKind::ToolDurations => tool_durations(recorded),
        TraceKind::ToolErrors => tool_errors(recorded),
        TraceKind::Files => files(recorded),
        TraceKind::Usage => usage(recorded),
        TraceKind::Research => research(recorded),
    };
    Trace { file: recorded.file.to_string_lossy().into(), view }
}

fn brief_input(call: &Call) -> String {
    let input = call.input.to_string();
    let head = cut(&input, INPUT_CHARS);
    if head.len() < input.len() { format!("{head}…") } else { input }
}

fn in_full(text: &str) -> String {
    cut(text, FULL_CHARS).into()
}

/// A model may write anything where text is expected.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn count(value: &Value) -> u64 {
    value.as_f64().unwrap_or_default() as u64
}

fn status(result: &ToolResult) -> CallStatus {
    if result.is_error { CallStatus::Error } else { CallStatus::Ok }
}

fn steps(recorded: &Recording, only_calls: bool, is_full: bool) -> TraceView {
    let results = recorded.tool_results();
    let tool = |call: &Call| {
        let result = call.id.as_deref().and_then(|id| results.get(id)).copied();
        let whole = result.filter(|result| is_full || result.is_error);
        Step::Tool(ToolCall {
            name: call.name.clone(),
            detail: brief_input(call),
            child: call.parent.is_some(),
            tool_use_id: call.id.clone(),
            result_status: result.map(status),
            result_text: result.map(|result| cut(result.text.lines().next().unwrap_or_default(), LINE_CHARS).into()),
            result_text_full: whole.map(|result| in_full(&result.text)),
            detail_full: whole.map(|_| in_full(&call.input.to_string())),
        })
    };
    let words = |text: &str| (!text.trim().is_empty()).then(|| excerpt(text, LINE_CHARS));
    let step = |event: &Event| match event {
        Event::Call(call) if call.is_dispatch() => Some(Step::Dispatch {
            name: "Agent",
            dispatch_agent_type: call.dispatch_type().unwrap_or("unknown").into(),
            declared_tools: call.declared_tools().iter().map(as_text).collect(),
            description: call.input.string("description"),
        }),
        Event::Call(call) => Some(tool(call)),
        _ if only_calls => None,
        Event::Text { text, parent: None } => words(text).map(|detail| Step::Text { detail }),
        Event::Thinking { text, .. } => words(text).map(|detail| Step::Thinking { detail }),
        Event::Request { request: Request::Gate(gate), .. } => {
            let detail = if let Gate::Elicit { server, .. } = gate { server.clone() } else { gate.subject() };
            Some(Step::Decision { name: gate.kind(), detail })
        }
        Event::System { subtype, data } if subtype == HookRun::SUBTYPE => {
            let run = HookRun::of(data);
            Some(Step::Hook { name: run.name(), detail: run.summary() })
        }
        Event::Result(frame) => {
            Some(Step::Result { detail: if frame["is_error"] == true { "error" } else { "success" } })
        }
        _ => None,
    };
    let fault = |fault: &Value| Step::Fault { name: as_text(&fault["code"]), detail: as_text(&fault["message"]) };
    let faults = recorded.result.list("faults").iter().filter(|_| !only_calls).map(fault);
    let note =
        (recorded.earlier_turns > 0).then(|| format!("this is the last turn, after {} more", recorded.earlier_turns));
    TraceView::Steps { rows: recorded.events.iter().filter_map(step).chain(faults).collect(), note }
}

fn questions(recorded: &Recording) -> TraceView {
    let results = recorded.tool_results();
    let decisions: Vec<_> =
        recorded.result.list("decisions").iter().filter(|decision| decision["kind"] == "question").collect();
    let by_id: HashMap<_, _> =
        decisions.iter().filter_map(|decision| Some((decision.text("requestId")?, decision))).collect();
    let gates = recorded.asked().enumerate().map(|(index, asked)| {
        let decision = if by_id.is_empty() { decisions.get(index) } else { by_id.get(asked.request_id).copied() };
        let result = asked.call_id.and_then(|id| results.get(id)).copied();
        let answers = asked.answers.and_then(Value::as_object).into_iter().flatten();
        AskedQuestion {
            question: joined_titles(asked.questions),
            request_id: asked.request_id.into(),
            sub_question_count: asked.questions.len(),
            sub_questions: asked.questions.to_vec(),
            injected_answer: asked.answers.map(Value::to_string),
            answers: answers.map(|(question, answer)| (question.clone(), as_text(answer))).collect(),
            delivered: result.map_or(CallStatus::Unobserved, status),
            error: result.filter(|result| result.is_error).map(|result| excerpt(&result.text, LINE_CHARS)),
            answered_by: decision.and_then(|decision| decision.string("by")),
            model: decision.and_then(|decision| decision.string("model")),
        }
    });
    TraceView::Questions { gates: gates.collect() }
}

fn dispatches(recorded: &Recording) -> TraceView {
    let (results, mut depths, mut dispatches) = (recorded.tool_results(), HashMap::new(), Vec::new());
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
        dispatches.push(Dispatch {
            tool_use_id: id.into(),
            dispatch_agent_type: call.dispatch_type().unwrap_or("unknown").into(),
            description: call.input.string("description"),
            declared_tools: call.declared_tools().iter().map(as_text).collect(),
            depth,
            prompt: call.input.string("prompt"),
            dispatch_model: call.model.clone(),
            resolved_model: result
                .and_then(|result| result.resolved_model.as_ref())
                .or(models.get(id).copied())
                .cloned(),
            output: result.map(|result| in_full(&result.text)),
        });
    }
    TraceView::Dispatches { total: dispatches.len(), dispatches }
}

fn tool_errors(recorded: &Recording) -> TraceView {
    let results = recorded.tool_results();
    let failed = recorded.calls().filter_map(|call| {
        let result = results.get(call.id.as_deref()?).filter(|result| result.is_error)?;
        Some(ToolError {
            name: call.name.clone(),
            detail: in_full(&call.input.to_string()),
            result_text: in_full(&result.text),
            child: call.parent.is_some(),
        })
    });
    TraceView::ToolErrors { tool_errors: failed.collect() }
}

/// Why a view that reads `result.json` has nothing to show.
fn lack(recorded: &Recording, key: &str) -> Option<String> {
    match (recorded.result.is_object(), recorded.result[key].is_null()) {
        (false, _) => Some("the run has no result.json that can be read".into()),
        (_, true) => Some(format!("the {} did not record `{key}`", recorded.kind())),
        _ => None,
    }
}

fn tool_durations(recorded: &Recording) -> TraceView {
    let duration = |(tool, time): (&String, &Value)| {
        let [calls, total_ms, max_ms] = ["calls", "totalMs", "maxMs"].map(|key| count(&time[key]));
        (tool.clone(), ToolDuration { calls, total_ms, max_ms })
    };
    let durations = recorded.result["toolDurations"].as_object().into_iter().flatten().map(duration).collect();
    TraceView::ToolDurations { durations, note: lack(recorded, "toolDurations") }
}

fn files(recorded: &Recording) -> TraceView {
    let (files, before) = (recorded.result.list("workspaceFiles"), recorded.result["preRunHashes"].as_object());
    let present = |file: &Value| {
        let (path, sha256) = (file.string("path").unwrap_or_default(), file.string("sha256"));
        let diff = match (before.map(|before| before.get(&path)), &sha256) {
            (Some(None), _) => FileChange::Added,
            (Some(Some(Value::String(then))), Some(now)) if then == now => FileChange::Unchanged,
            (Some(Some(Value::String(_))), Some(_)) => FileChange::Modified,
            _ => FileChange::Unavailable,
        };
        File { path, class: file.string("class"), bytes: file["bytes"].as_u64(), sha256, diff }
    };
    let is_recorded = recorded.result["workspaceFiles"].is_array();
    let listed = HashSet::<_>::from_iter(files.iter().filter_map(|file| file.text("path")));
    // A run's list has no uploads, so their absence from it says nothing.
    let is_gone = |path: &&String| is_recorded && !listed.contains(path.as_str()) && !path.starts_with("uploads/");
    let removed =
        |path: &String| File { path: path.clone(), class: None, bytes: None, sha256: None, diff: FileChange::Removed };
    let gone = before.into_iter().flat_map(|before| before.keys()).filter(is_gone);
    TraceView::Files(Files {
        available: recorded.result.is_object(),
        reason: lack(recorded, "workspaceFiles"),
        workspace_files_recorded: is_recorded,
        diff_available: before.is_some() && is_recorded,
        rows: files.iter().map(present).chain(gone.map(removed)).collect(),
    })
}

fn usage(recorded: &Recording) -> TraceView {
    let row = |(model, used): (&String, &Value)| {
        let keys = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
        let [input, output, read, created] = keys.map(|key| count(&used[key]));
        let offered = input as f64 + read as f64 + created as f64;
        ModelUsage {
            model: model.clone(),
            input_tokens: input,
            output_tokens: output,
            cache_read_input_tokens: read,
            cache_creation_input_tokens: created,
            cost_usd: used["costUSD"].as_number().cloned().unwrap_or(0.into()),
            cache_read_ratio: (offered > 0.0).then(|| read as f64 / offered),
        }
    };
    let rows = recorded.result["modelUsage"].as_object().into_iter().flatten().map(row).collect();
    TraceView::Usage { rows, note: lack(recorded, "modelUsage") }
}

fn research(recorded: &Recording) -> TraceView {
    let reason = lack(recorded, "subagents");
    TraceView::Research { available: reason.is_none(), reason, rows: searches(recorded) }
}

/// The web searches of each sub-agent: those that the result holds, or else those in the events.
pub fn searches(recorded: &Recording) -> Vec<Research> {
    let (results, mut searches) = (recorded.tool_results(), HashMap::<_, Vec<_>>::new());
    for call in recorded.calls().filter(|call| call.name == "WebSearch") {
        let text = call.id.as_deref().and_then(|id| results.get(id)).map_or("", |result| &result.text);
        searches.entry(call.parent.as_deref()).or_default().push(Search {
            query: call.input.string("query"),
            result_text: Some(in_full(text)),
            result_truncated: (cut(text, FULL_CHARS).len() < text.len()).then_some(true),
        });
    }
    let stored = |search: &Value| Search {
        query: search.string("query"),
        result_text: search.string("resultText"),
        result_truncated: search["resultTruncated"].as_bool(),
    };
    let row = |subagent: &Value| {
        let seen = subagent.text("toolUseId").and_then(|id| searches.get(&Some(id)));
        let elided = seen.map(|seen| seen.len().saturating_sub(SHOWN_SEARCHES) as u64).filter(|elided| *elided > 0);
        let in_result = subagent["webSearches"].as_array().map(|searches| searches.iter().map(stored).collect());
        Research {
            label: subagent.string("resolvedAgentType").or(subagent.string("dispatchAgentType")),
            web_searches: in_result.or_else(|| Some(seen?.iter().take(SHOWN_SEARCHES).cloned().collect())),
            web_searches_elided: subagent["webSearchesElided"].as_u64().or(elided),
        }
    };
    recorded.result.list("subagents").iter().map(row).collect()
}
