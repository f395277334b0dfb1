//! `trace`

use super::{cell, quoted, table};
use crate::text::line;
use cowork_types::text::excerpt;
use cowork_types::views::trace::{
    AskedQuestion, Dispatch, File, ModelUsage, Research, Search, Step, ToolError, Trace, TraceView,
};

const EXCERPT_CHARS: usize = 200;

pub fn text(trace: &Trace) -> Vec<String> {
    let mut lines = match &trace.view {
        TraceView::Steps { rows, .. } => list(rows, step),
        TraceView::Questions { gates } => list(gates, question),
        TraceView::Dispatches { dispatches, .. } => list(dispatches, dispatch),
        TraceView::Research { rows, .. } => list(rows, research),
        TraceView::ToolErrors { tool_errors } => list(tool_errors, tool_error),
        TraceView::ToolDurations { durations, .. } => table(
            &["TOOL", "CALLS", "TOTAL MS", "MAX MS"],
            durations
                .iter()
                .map(|(tool, time)| vec![line(tool), cell(time.calls), cell(time.total_ms), cell(time.max_ms)]),
        ),
        TraceView::Files(files) => table(&["CHANGE", "CLASS", "BYTES", "PATH"], files.rows.iter().map(file)),
        TraceView::Usage { rows, .. } => {
            table(&["MODEL", "IN", "OUT", "CACHE READ", "CACHE WRITE", "CACHED", "USD"], rows.iter().map(usage))
        }
    };
    let note = if let TraceView::Steps { note, .. } = &trace.view { note.as_deref() } else { trace.view.unavailable() };
    lines.extend(note.map(|note| format!("note: {}", line(note))));
    lines
}

fn list<T>(rows: &[T], describe: fn(&T) -> String) -> Vec<String> {
    if rows.is_empty() { vec!["(none)".into()] } else { rows.iter().map(describe).collect() }
}

fn step(step: &Step) -> String {
    match step {
        Step::Tool(call) => {
            let (margin, status) =
                (if call.child { "  " } else { "" }, call.result_status.map_or("no result".into(), cell));
            let input = line(call.detail_full.as_ref().unwrap_or(&call.detail));
            let result = quoted(call.result_text_full.as_deref().or(call.result_text.as_deref()));
            format!("{margin}[{status}] {} {input}{result}", line(&call.name))
        }
        Step::Dispatch { dispatch_agent_type, description, .. } => {
            format!("[dispatch] {} {}", line(dispatch_agent_type), line(description.as_deref().unwrap_or_default()))
        }
        Step::Text { detail } => format!("[text] {}", line(detail)),
        Step::Thinking { detail } => format!("[thinking] {}", line(detail)),
        Step::Decision { name, detail } => format!("[{name}] {}", line(detail)),
        Step::Hook { name, detail } => format!("[hook] {} {}", line(name), line(detail)),
        Step::Result { detail } => format!("[result] {detail}"),
        Step::Fault { name, detail } => format!("[{}] {}", line(name), line(detail)),
    }
}

fn question(gate: &AskedQuestion) -> String {
    let asked = gate.sub_questions.iter().map(|asked| {
        format!("? {} [{}]\n", line(&asked.question), Vec::from_iter(asked.labels().map(line)).join(" | "))
    });
    let (answer, by, delivered) = (cell(&gate.injected_answer), cell(&gate.answered_by), cell(gate.delivered));
    let (asked, error) = (String::from_iter(asked), quoted(gate.error.as_deref()));
    format!("{asked}  answer: {answer}; by: {by}; delivered: {delivered}{error}")
}

fn dispatch(row: &Dispatch) -> String {
    let margin = "  ".repeat(row.depth);
    let (kind, description, model) =
        (line(&row.dispatch_agent_type), cell(&row.description), cell(&row.resolved_model));
    let [prompt, output] =
        [&row.prompt, &row.output].map(|text| line(&excerpt(text.as_deref().unwrap_or("-"), EXCERPT_CHARS)));
    format!("{margin}* {kind}: {description} ({model})\n{margin}  prompt: {prompt}\n{margin}  output: {output}")
}

fn research(row: &Research) -> String {
    let searches = row.web_searches.as_deref().unwrap_or_default();
    let search =
        |search: &Search| format!("\n  search: {}{}", cell(&search.query), quoted(search.result_text.as_deref()));
    format!("* {}: {} search(es){}", cell(&row.label), searches.len(), String::from_iter(searches.iter().map(search)))
}

fn tool_error(error: &ToolError) -> String {
    format!("[error] {} {}{}", line(&error.name), line(&error.detail), quoted(Some(&error.result_text)))
}

fn file(file: &File) -> Vec<String> {
    vec![cell(file.diff), cell(&file.class), cell(file.bytes), line(&file.path)]
}

fn usage(used: &ModelUsage) -> Vec<String> {
    let tokens =
        [used.input_tokens, used.output_tokens, used.cache_read_input_tokens, used.cache_creation_input_tokens];
    [&[line(&used.model)][..], &tokens.map(cell), &[cell(used.cache_read_ratio), cell(&used.cost_usd)]].concat()
}
