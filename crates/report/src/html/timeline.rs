//! A run's steps in order, each with a bar for when it happened.

use super::Shown;
use cowork_types::report::{RunDetails, Step, StepKind as Kind};
use cowork_types::text::excerpt;
use maud::{Markup, html};
use std::ops::Range;

const MAX_STEPS: usize = 2000;
const MAX_INDENT: usize = 6;
const HEADLINE_CHARS: usize = 160;

pub fn render(recorded: &RunDetails, shown: &Shown) -> Markup {
    let steps = &recorded.steps;
    // The agent's start is left out of the bars, or it would fill most of a short run's.
    let times = || steps.iter().flat_map(|step| [step.began_ms, step.ended_ms]).flatten();
    let span = times().min().unwrap_or(0)..times().max().unwrap_or(0);
    html! {
        h3 { "Timeline" }
        @if recorded.earlier_turns > 0 { p.muted { "The last turn, after " (recorded.earlier_turns) " more." } }
        ol.timeline { @for step in steps.iter().take(MAX_STEPS) { (row(step, &span, shown)) } }
        @if steps.len() > MAX_STEPS { p.muted { (steps.len() - MAX_STEPS) " more steps: `cowork trace` shows them all." } }
    }
}

/// Without the session's folder and the plugins' mount, which would fill the line.
fn in_brief(text: &str) -> std::borrow::Cow<'_, str> {
    cowork_types::pattern!(r"/sessions/[\w-]+/mnt/(\.local-plugins/marketplaces/[^/\s]+/)?").replace_all(text, "…/")
}

fn row(step: &Step, span: &Range<u64>, shown: &Shown) -> Markup {
    let class = match step.kind {
        Kind::Prompt => "prompt",
        Kind::Words => "words",
        Kind::Thinking => "thinking",
        Kind::Tool => "tool",
        Kind::Subagent => "subagent",
        Kind::Gate => "gate",
        Kind::Hook => "hook",
        Kind::Egress => "egress",
        Kind::End => "end",
    };
    let percent = |ms: u64| ms as f64 * 100.0 / (span.end - span.start).max(1) as f64;
    let (subject, took_ms) =
        (shown.text(&step.subject), step.ended_ms.zip(step.began_ms).map(|(end, start)| end.saturating_sub(start)));
    let headline = html! {
        time { @if let Some(ms) = step.began_ms { (format!("{:.2} s", ms as f64 / 1000.0)) } }
        span.what style={ "padding-left:" (step.depth.min(MAX_INDENT) * 20) "px" } {
            span.label { (excerpt(&shown.text(&step.label), HEADLINE_CHARS)) }
            span.subject { (excerpt(&in_brief(&subject), HEADLINE_CHARS)) }
        }
        span.track {
            @if let Some(ms) = step.began_ms {
                span.bar style=(format!("left:{:.1}%;width:{:.1}%", percent(ms - span.start), percent(took_ms.unwrap_or(0)))) {}
            }
        }
        span.took { @if let Some(ms) = took_ms { (ms) " ms" } }
    };
    html! {
        li class={ (class) @if step.is_fault { " fault" } } {
            details open[step.is_fault && step.outcome.is_some()] {
                summary { (headline) }
                pre { (step.input.as_ref().map_or(subject.clone(), |input| shown.text(input))) }
                @if let Some(outcome) = &step.outcome { pre.outcome { (shown.text(outcome)) } }
            }
        }
    }
}
