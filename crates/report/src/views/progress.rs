//! Live progress.

use crate::text::{Colour, Style, block, line};
use cowork_types::evidence::faults::quote;
use cowork_types::result::RunResult;
use cowork_types::text::{cut, excerpt, listing, without_root};
use cowork_types::views::progress::{Activity, ActivityKind, ParkedGate};

const BRIEF_CHARS: usize = 110;
const SUBJECT_CHARS: usize = 300;
/// Enough of a text's start to know it again in a message, which may have cut the rest.
const OPENING_CHARS: usize = 60;

/// `None` for what is not shown.
pub fn activity(activity: &Activity, style: Style, is_verbose: bool) -> Option<String> {
    let (mark, colour) = match activity.kind {
        ActivityKind::Text => ("│", Colour::Dim),
        ActivityKind::Thinking if is_verbose && !activity.detail.is_empty() => ("~", Colour::Dim),
        ActivityKind::ToolCall => ("→", Colour::Dim),
        ActivityKind::ToolError => ("!", Colour::Yellow),
        ActivityKind::Decision => ("?", Colour::Yellow),
        ActivityKind::EgressDenied => ("! network refused:", Colour::Yellow),
        ActivityKind::Thinking | ActivityKind::ToolResult => return None,
    };
    let text = format!("{} {}", activity.subject, activity.detail);
    let margin = format!("{}{} ", if activity.is_nested { "    " } else { "  " }, style.paint(colour, mark));
    let limit = if activity.kind == ActivityKind::ToolError { 3 * BRIEF_CHARS } else { BRIEF_CHARS };
    Some(block(&margin, &if is_verbose { text.trim().to_owned() } else { excerpt(&without_root(&text), limit) }))
}

/// A call that failed and its error, for a run whose steps were not shown. What the run's failures quote is left out.
pub fn failed_call(call: Option<Activity>, error: &Activity, result: &RunResult, style: Style) -> Vec<String> {
    let said = error.detail.trim().trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>");
    let quotes = |message: &str, text: &str| message.contains(cut(&quote(text), OPENING_CHARS));
    let quoting = result.verdict.failures.iter().map(|failure| &*failure.message).filter(|why| quotes(why, said));
    let quoting = Vec::from_iter(quoting);
    let call = call.filter(|call| !quoting.iter().any(|why| quotes(why, call.detail)));
    let error = quoting.is_empty().then_some(Activity { detail: said, ..*error });
    let (call, error) =
        (call.and_then(|it| activity(&it, style, false)), error.and_then(|it| activity(&it, style, true)));
    call.into_iter().chain(error).collect()
}

pub fn parked(ParkedGate { run_id, number, subject, options, has_several_questions }: &ParkedGate) -> String {
    let asked = line(&format!("[gate {number}] {} ({})", excerpt(subject, SUBJECT_CHARS), listing(options)));
    let flag = if *has_several_questions { "--answer QUESTION=LABEL …" } else { "--choose LABEL" };
    format!("{asked}\n  answer it with: cowork answer {run_id} --gate {number} {flag}")
}
