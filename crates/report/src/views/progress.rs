//! Live progress.

use crate::text::{Colour, Style, block, line};
use cowork_types::text::{excerpt, listing, without_root};
use cowork_types::views::progress::{Activity, ActivityKind, ParkedGate};

const BRIEF_CHARS: usize = 110;
const SUBJECT_CHARS: usize = 300;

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

pub fn parked(ParkedGate { run_id, number, subject, options, has_several_questions }: &ParkedGate) -> String {
    let asked = line(&format!("[gate {number}] {} ({})", excerpt(subject, SUBJECT_CHARS), listing(options)));
    let flag = if *has_several_questions { "--answer QUESTION=LABEL …" } else { "--choose LABEL" };
    format!("{asked}\n  answer it with: cowork answer {run_id} --gate {number} {flag}")
}
