//! The page: one file with no script and no link out. `maud` escapes every text, and the policy in its head backs that up.

mod artifacts;
mod timeline;

use super::{Case, Report, Standing, markdown};
use crate::output::VERSION;
use crate::{Context, footer};
use cowork_report::text::line;
use cowork_store::review::Recording;
use cowork_types::json::Fields;
use cowork_types::scrub::Scrubber;
use cowork_types::text::cut;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;
use std::collections::BTreeMap;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

const MAX_TEXT_CHARS: usize = 8000;
/// With more runs than this, those that have passed start folded.
const MAX_UNFOLDED: usize = 3;
/// Past this, a run keeps its verdict and checks, and loses its timeline and artifacts.
const MAX_PAGE_BYTES: usize = 64 << 20;

/// Makes a run's text fit to show: no secret, a bounded length, and no character that hides or reorders others.
struct Shown<'a>(&'a Scrubber);

impl Shown<'_> {
    fn text(&self, text: &str) -> String {
        self.up_to(MAX_TEXT_CHARS, text)
    }

    /// For what explains a verdict.
    fn whole(&self, text: &str) -> String {
        self.up_to(usize::MAX, text)
    }

    fn up_to(&self, max_chars: usize, text: &str) -> String {
        let scrubbed = self.0.text(text);
        let head = cut(&scrubbed, max_chars);
        let rows = head.lines().map(|row| row.split('\t').map(line).collect::<Vec<_>>().join("\t"));
        let rest = (head.len() < scrubbed.len()).then(|| format!("… {} more bytes", scrubbed.len() - head.len()));
        rows.chain(rest).collect::<Vec<_>>().join("\n")
    }
}

pub fn is_report(head: &str) -> bool {
    head.starts_with("<!DOCTYPE html>") && head.contains(POLICY) && head.contains("<title>cowork ")
}

pub fn render(report: &Report, context: &Context) -> String {
    let shown = Shown(&context.output.scrubber);
    let mut cases: Vec<_> = report.cases.iter().collect();
    cases.sort_by_key(|case| case.standing());
    let mut size = 0;
    let cards = cases.iter().map(|case| {
        let is_open = case.standing() != Standing::Passed || cases.len() <= MAX_UNFOLDED;
        let card = card(case, is_open, size < MAX_PAGE_BYTES, context, &shown);
        size += card.0.len();
        card
    });
    let (standing, verdict) = if report.pass { ("passed", "Passed") } else { ("failed", "Did not pass") };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "cowork " (line(&report.command)) ": " (report.tally()) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header class=(standing) {
                    p.eyebrow { "cowork " (line(&report.command)) }
                    h1 { (verdict) }
                    p.tally { (report.tally()) }
                    div.meter {
                        @for standing in Standing::ALL.into_iter().filter(|standing| report.count(*standing) > 0) {
                            span class=(standing.word()) style={ "flex:" (report.count(standing)) } {}
                        }
                    }
                }
                main {
                    @for card in cards { (card) }
                    @if !report.findings.is_empty() { (findings(&report.findings, &shown)) }
                }
                footer { "Made by cowork " (VERSION) ", which is unofficial." }
            }
        }
    };
    page.into_string()
}

fn card(case: &Case, is_open: bool, has_room: bool, context: &Context, shown: &Shown) -> Markup {
    let (result, standing, mut notes) = (&case.result, case.standing().word(), Vec::new());
    let place = case.recording.as_ref().filter(|_| has_room);
    let recorded = place.map(|place| Recording::open(place, &context.settings, &mut notes));
    let divergences = result["rerun"].list("divergences");
    let is_shown_below =
        |why: &String| divergences.iter().chain(result.list("assertions")).any(|entry| entry["message"] == **why);
    html! {
        details class={ "case " (standing) } open[is_open] {
            summary {
                span.badge { (standing) }
                h2 { (shown.text(&case.name)) }
                @if !result.is_null() { span.facts { (shown.text(&footer::facts(result).join(" · "))) } }
            }
            div.body {
                @for why in case.failures().iter().filter(|why| !is_shown_below(why)) { p.callout.failed { (shown.whole(why)) } }
                @for why in case.caveats().iter().filter(|why| !is_shown_below(why)) { p.callout.inconclusive { (shown.whole(why)) } }
                @for note in &notes { p.callout.inconclusive { (shown.text(note.message())) } }
                (checks(result.list("assertions"), shown))
                @if result["rerun"].is_object() { (differences(divergences, shown)) }
                @match &recorded {
                    Some(Ok(recorded)) => {
                        (timeline::render(recorded, shown))
                        (hosts(recorded.result.list("egress"), shown))
                        (artifacts::render(recorded, shown))
                    }
                    Some(Err(error)) => p.muted { "No timeline: " (shown.text(&error.message)) },
                    None if !has_room => p.muted { "The page is full. Give this run to `cowork report` for its timeline." },
                    None => {}
                }
                @if let Some(place) = &case.recording { p.place { (shown.text(place)) } }
            }
        }
    }
}

/// What an entry saw, or why it failed, without the key that stands above it.
fn finding(entry: &Value) -> &str {
    let text = entry.text("message").or(entry.text("evidence")).unwrap_or_default();
    let only_key = entry["assertion"].as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.keys().next());
    only_key.and_then(|key| text.strip_prefix(key)?.strip_prefix(": ")).unwrap_or(text)
}

fn checks(assertions: &[Value], shown: &Shown) -> Markup {
    html! {
        @if !assertions.is_empty() {
            h3 { "Checks" }
            ul.checks {
                @for entry in assertions {
                    @let holds = entry["pass"] == true;
                    li class=(if holds { "passed" } else { "failed" }) {
                        span.mark { (if holds { "✓" } else { "✗" }) }
                        div {
                            code { (shown.text(&footer::as_written(&entry["assertion"]))) }
                            @if let Some(source) = entry.text("restates") { span.tag { "restates the " (shown.text(source)) } }
                            p { (shown.text(finding(entry))) }
                        }
                    }
                }
            }
        }
    }
}

fn differences(divergences: &[Value], shown: &Shown) -> Markup {
    let side = |row: &str| match row.chars().next() {
        Some('-') => "removed",
        Some('+') => "added",
        _ => "kept",
    };
    html! {
        h3 { "Differences from the recording" }
        @if divergences.is_empty() { p.muted { "None." } }
        @for divergence in divergences {
            div class={ "callout " (if divergence["fails"] == true { "failed" } else { "inconclusive" }) } {
                (shown.text(divergence.text("message").unwrap_or_default()))
                @if let Some(diff) = divergence.text("diff") {
                    pre.diff { @for row in shown.text(diff).lines() { span class=(side(row)) { (row) "\n" } } }
                }
            }
        }
    }
}

fn hosts(egress: &[Value], shown: &Shown) -> Markup {
    let mut counts = BTreeMap::<_, usize>::new();
    for entry in egress {
        *counts.entry((entry["decision"] == "allow", entry.text("host").unwrap_or_default())).or_default() += 1;
    }
    html! {
        @if !counts.is_empty() {
            h3 { "Network" }
            p.hosts {
                @for ((is_allowed, host), count) in counts {
                    span class={ "host " (if is_allowed { "passed" } else { "failed" }) } {
                        b { (if is_allowed { "allowed" } else { "refused" }) } " " (shown.text(host)) " ×" (count)
                    }
                }
            }
        }
    }
}

fn findings(findings: &[Value], shown: &Shown) -> Markup {
    html! {
        section.case { div.body {
            h3 { "Findings" }
            @for finding in findings {
                @let [severity, rule, message] = ["severity", "rule", "message"].map(|key| finding.text(key).unwrap_or_default());
                p class={ "callout " (if severity.eq_ignore_ascii_case("error") { "failed" } else { "inconclusive" }) } {
                    (shown.text(&format!("{severity} [{rule}] {}\n{message}", markdown::place_of(finding))))
                }
            }
        } }
    }
}
