use crate::v1;
use crate::v1::trace_response::{self as wire, View};
use cowork_types::Note;
use cowork_types::agent::gate::{Choice, Question};
use cowork_types::evidence::records::ToolDuration;
use cowork_types::views::trace::{
    AskedQuestion, CallStatus, Dispatch, File, FileChange, ModelUsage, Research, Search, Step, ToolError, Trace,
    TraceKind, TraceView,
};

impl From<v1::trace_request::View> for TraceKind {
    fn from(view: v1::trace_request::View) -> Self {
        use v1::trace_request::View;
        match view {
            View::Unspecified => Self::Steps,
            View::Tools => Self::Tools,
            View::Questions => Self::Questions,
            View::Dispatches => Self::Dispatches,
            View::ToolDurations => Self::ToolDurations,
            View::ToolErrors => Self::ToolErrors,
            View::Files => Self::Files,
            View::Usage => Self::Usage,
            View::SubagentResearch => Self::Research,
        }
    }
}

impl From<Trace> for v1::TraceResponse {
    fn from(Trace { file, view }: Trace) -> Self {
        let mut notes = Vec::new();
        let unavailable = view.unavailable().map(|why| View::Unavailable(why.into()));
        let view = unavailable.unwrap_or_else(|| match view {
            TraceView::Steps { rows, note } => {
                notes.extend(note.map(|note| v1::Note::from(Note::Notice(note))));
                View::Steps(wire::Steps { rows: each(rows, step) })
            }
            TraceView::Questions { gates } => View::Questions(wire::Questions { rows: each(gates, asked) }),
            TraceView::Dispatches { dispatches, .. } => {
                View::Dispatches(wire::Dispatches { rows: each(dispatches, dispatch) })
            }
            TraceView::ToolDurations { durations, .. } => {
                View::ToolDurations(wire::ToolDurations { rows: each(durations, duration) })
            }
            TraceView::ToolErrors { tool_errors } => {
                View::ToolErrors(wire::ToolErrors { rows: each(tool_errors, tool_error) })
            }
            TraceView::Files(files) => {
                View::Files(wire::Files { rows: each(files.rows, changed_file), compared: files.diff_available })
            }
            TraceView::Usage { rows, .. } => View::Usage(wire::Usage { rows: each(rows, usage) }),
            TraceView::Research { rows, .. } => View::Research(wire::Research { rows: each(rows, research) }),
        });
        Self { file, notes, view: Some(view) }
    }
}

fn each<T, W>(rows: impl IntoIterator<Item = T>, convert: fn(T) -> W) -> Vec<W> {
    rows.into_iter().map(convert).collect()
}

fn status(status: CallStatus) -> i32 {
    i32::from(match status {
        CallStatus::Ok => wire::CallStatus::Ok,
        CallStatus::Error => wire::CallStatus::Error,
        CallStatus::Unobserved => wire::CallStatus::Unspecified,
    })
}

fn step(step: Step) -> wire::Step {
    use wire::step::Kind;
    let plain = |kind: Kind, name: &str, detail| wire::Step {
        kind: kind.into(),
        name: name.into(),
        detail,
        ..Default::default()
    };
    match step {
        Step::Tool(call) => wire::Step {
            nested: call.child,
            tool_use_id: call.tool_use_id.unwrap_or_default(),
            status: status(call.result_status.unwrap_or(CallStatus::Unobserved)),
            result: call.result_text,
            full_input: call.detail_full,
            full_result: call.result_text_full,
            ..plain(Kind::Tool, &call.name, call.detail)
        },
        Step::Dispatch { dispatch_agent_type, declared_tools, description, .. } => wire::Step {
            declared_tools,
            ..plain(Kind::Dispatch, &dispatch_agent_type, description.unwrap_or_default())
        },
        Step::Text { detail } => plain(Kind::Text, "", detail),
        Step::Thinking { detail } => plain(Kind::Thinking, "", detail),
        Step::Decision { name, detail } => plain(Kind::Decision, name, detail),
        Step::Result { detail } => plain(Kind::Result, "", detail.into()),
        Step::Hook { name, detail } => plain(Kind::Hook, &name, detail),
        Step::Fault { name, detail } => plain(Kind::Fault, &name, detail),
    }
}

fn question(asked: Question) -> v1::Question {
    let option =
        |Choice { label, description }| v1::question::Option { label, description: description.unwrap_or_default() };
    v1::Question {
        question: asked.question,
        header: asked.header.unwrap_or_default(),
        options: each(asked.options, option),
        multi_select: asked.multi_select.unwrap_or_default(),
    }
}

fn asked(gate: AskedQuestion) -> wire::questions::Asked {
    wire::questions::Asked {
        request_id: gate.request_id,
        questions: each(gate.sub_questions, question),
        answers: gate.answers.into_iter().collect(),
        delivered: status(gate.delivered),
        error: gate.error,
        answered_by: gate.answered_by,
        model: gate.model,
    }
}

fn dispatch(row: Dispatch) -> wire::dispatches::Dispatch {
    wire::dispatches::Dispatch {
        tool_use_id: row.tool_use_id,
        agent_type: row.dispatch_agent_type,
        description: row.description,
        declared_tools: row.declared_tools,
        depth: row.depth as u32,
        prompt: row.prompt,
        dispatch_model: row.dispatch_model,
        resolved_model: row.resolved_model,
        output: row.output,
    }
}

fn duration((name, ToolDuration { calls, total_ms, max_ms }): (String, ToolDuration)) -> wire::tool_durations::Tool {
    wire::tool_durations::Tool { name, calls, total_ms, max_ms }
}

fn tool_error(ToolError { name, detail, result_text, child }: ToolError) -> wire::tool_errors::Call {
    wire::tool_errors::Call { name, input: detail, result: result_text, nested: child }
}

fn changed_file(File { path, class, bytes, sha256, diff }: File) -> wire::files::File {
    use wire::files::Change;
    let change = match diff {
        FileChange::Added => Change::Added,
        FileChange::Modified => Change::Modified,
        FileChange::Unchanged => Change::Unchanged,
        FileChange::Removed => Change::Removed,
        FileChange::Unavailable => Change::Unspecified,
    };
    wire::files::File { path, change: change.into(), class, bytes, sha256 }
}

fn usage(used: ModelUsage) -> wire::usage::Model {
    wire::usage::Model {
        name: used.model,
        input_tokens: used.input_tokens,
        output_tokens: used.output_tokens,
        cache_read_tokens: used.cache_read_input_tokens,
        cache_creation_tokens: used.cache_creation_input_tokens,
        cost_usd: used.cost_usd.as_f64().unwrap_or_default(),
        cache_read_ratio: used.cache_read_ratio,
    }
}

fn research(row: Research) -> wire::research::Subagent {
    let search = |search: Search| wire::research::Search {
        query: search.query.unwrap_or_default(),
        result: search.result_text.unwrap_or_default(),
        truncated: search.result_truncated.unwrap_or_default(),
    };
    wire::research::Subagent {
        agent_type: row.label.unwrap_or_default(),
        searches: each(row.web_searches.unwrap_or_default(), search),
        left_out: row.web_searches_elided.unwrap_or_default(),
    }
}
