//! The page: one file with no script and no link out. `maud` escapes every text, and the policy in its head backs that up.

mod artifacts;
mod eval;
mod parts;
mod timeline;

use crate::text::line;
use crate::{VERSION, footer};
use cowork_types::Result;
use cowork_types::evidence::records::{EgressEntry, Passage};
use cowork_types::job::NotRun;
use cowork_types::json::name_of;
use cowork_types::lanes::SideBySide;
use cowork_types::location::Location;
use cowork_types::report::RunDetails;
use cowork_types::report::{Case, Finding, Report};
use cowork_types::result::Outcome;
use cowork_types::result::assertion::{AssertionResult, as_written};
use cowork_types::result::rerun::Divergence;
use cowork_types::scrub::Scrubber;
use cowork_types::text::cut;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeMap;
use std::path::Path;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

const MAX_TEXT_CHARS: usize = 8000;
/// With more runs than this, those that have passed start folded.
const MAX_UNFOLDED: usize = 3;
/// Past this, a run keeps its verdict and checks, and loses its timeline and artifacts.
const MAX_PAGE_BYTES: usize = 64 << 20;

/// Makes a run's text fit to show: no secret, a bounded length, and no character that hides or reorders others.
struct Shown<'a> {
    scrubber: &'a Scrubber,
    /// Files are named from here.
    cwd: &'a Path,
}

impl Shown<'_> {
    fn text(&self, text: &str) -> String {
        self.up_to(MAX_TEXT_CHARS, text)
    }

    /// For what explains a verdict.
    fn whole(&self, text: &str) -> String {
        self.up_to(usize::MAX, text)
    }

    fn up_to(&self, max_chars: usize, text: &str) -> String {
        let scrubbed = self.scrubber.text(text);
        let head = cut(&scrubbed, max_chars);
        let rows = head.lines().map(|row| row.split('\t').map(line).collect::<Vec<_>>().join("\t"));
        let rest = (head.len() < scrubbed.len()).then(|| format!("… {} more bytes", scrubbed.len() - head.len()));
        rows.chain(rest).collect::<Vec<_>>().join("\n")
    }
}

pub fn is_report(head: &str) -> bool {
    head.starts_with("<!DOCTYPE html>") && head.contains(POLICY) && head.contains("<title>cowork ")
}

/// Reads the recording that a case names.
pub type Details<'a> = &'a dyn Fn(&str) -> Result<RunDetails>;

pub fn render(report: &Report, cwd: &Path, scrubber: &Scrubber, details: Details) -> String {
    let (shown, cases) = (Shown { scrubber, cwd }, report.worst_first());
    let mut size = 0;
    let cards = cases.iter().map(|case| {
        let is_open = case.outcome() != Outcome::Passed || cases.len() <= MAX_UNFOLDED;
        let card = card(case, is_open, size < MAX_PAGE_BYTES, details, &shown);
        size += card.0.len();
        card
    });
    let is_ungated =
        report.eval.as_ref().is_some_and(|it| it.manifest.is_comparison() && it.manifest.options.fail_on.is_none());
    let (outcome, verdict) = match report.pass {
        true if report.is_idle() => ("unchanged", "Nothing was run"),
        true if is_ungated => ("compared", "Compared"),
        true => ("passed", "Passed"),
        false => ("failed", "Did not pass"),
    };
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
                header class=(outcome) {
                    p.eyebrow { "cowork " (line(&report.command)) }
                    h1 { (verdict) }
                    p.tally { (report.tally()) }
                    div.meter {
                        @for outcome in Outcome::ALL.into_iter().filter(|outcome| report.count(*outcome) > 0) {
                            span class=(outcome.word()) style={ "flex:" (report.count(outcome)) } {}
                        }
                        @if !report.not_run.is_empty() { span.unchanged style={ "flex:" (report.not_run.len()) } {} }
                    }
                }
                main {
                    (lanes(&report.lanes(), &shown))
                    @for card in cards { (card) }
                    @if !report.not_run.is_empty() { (not_run(&report.not_run, &shown)) }
                    @if let Some(eval) = &report.eval { (eval::render(eval, details, &shown)) }
                    @if let Some(check) = &report.check { (parts::check(check, &shown)) }
                    @if let Some(coverage) = &report.coverage { (parts::coverage(coverage, &shown)) }
                    @if !report.findings.is_empty() { (findings(&report.findings, &shown)) }
                }
                footer { "Made by cowork " (VERSION) ", which is unofficial." }
            }
        }
    };
    page.into_string()
}

fn lanes(rows: &SideBySide, shown: &Shown) -> Markup {
    html! {
        @if !rows.is_empty() { section.case { table.lanes {
            tr { th { "Scenario" } th { "Local" } th { "Remote" } }
            @for (name, lanes) in rows {
                tr {
                    td { (shown.text(name)) }
                    @for runs in lanes { td class=(runs.worst().word()) { span.badge { (runs.words()) } } }
                }
            }
        } } }
    }
}

fn not_run(tests: &[NotRun], shown: &Shown) -> Markup {
    html! {
        section.case { table.lanes {
            tr { th { "Not run, since " (NotRun::REASON) } th { "File" } }
            @for NotRun { name, file } in tests { tr { td { (shown.text(name)) } td.muted { (shown.text(file)) } } }
        } }
    }
}

fn card(case: &Case, is_open: bool, has_room: bool, details: Details, shown: &Shown) -> Markup {
    let (result, outcome) = (case.result.as_ref(), case.outcome().word());
    let recorded = case.recording.as_deref().filter(|_| has_room).map(details);
    let notes = recorded.iter().flatten().flat_map(|recorded| &recorded.notes);
    let (divergences, assertions) = result.map(|it| (it.divergences(), it.assertions.as_slice())).unwrap_or_default();
    let is_shown_below = |why: &String| {
        divergences.iter().any(|it| it.message == *why) || assertions.iter().any(|it| it.message.as_ref() == Some(why))
    };
    html! {
        details class={ "case " (outcome) } open[is_open] {
            summary {
                span.badge { (outcome) }
                h2 { (shown.text(&case.name)) }
                @if let Some(result) = result { span.facts { (shown.text(&footer::facts(result).join(" · "))) } }
            }
            div.body {
                @for (why, at) in case.failures().iter().filter(|(why, _)| !is_shown_below(why)) {
                    p.callout.failed { (shown.whole(&Location::prefix(*at, shown.cwd, why))) }
                }
                @for why in case.caveats().iter().filter(|why| !is_shown_below(why)) { p.callout.inconclusive { (shown.whole(why)) } }
                @for note in notes { p.callout.inconclusive { (shown.text(note.message())) } }
                (checks(assertions, shown))
                @if result.is_some_and(|result| result.rerun.is_some()) { (differences(divergences, shown)) }
                @match &recorded {
                    Some(Ok(recorded)) => {
                        (timeline::render(recorded, shown))
                        (hosts(&recorded.egress, shown))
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
fn finding(entry: &AssertionResult) -> &str {
    let text = entry.message.as_deref().or(entry.evidence.as_deref()).unwrap_or_default();
    let only_key = entry.assertion.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.keys().next());
    only_key.and_then(|key| text.strip_prefix(key)?.strip_prefix(": ")).unwrap_or(text)
}

fn checks(assertions: &[AssertionResult], shown: &Shown) -> Markup {
    html! {
        @if !assertions.is_empty() {
            h3 { "Checks" }
            ul.checks {
                @for entry in assertions {
                    @let holds = entry.pass;
                    li class=(if holds { "passed" } else { "failed" }) {
                        span.mark { (if holds { "✓" } else { "✗" }) }
                        div {
                            code { (shown.text(&as_written(&entry.assertion))) }
                            @if let Some(source) = entry.restates { span.tag { "restates the " (name_of(source)) } }
                            p { (shown.text(&Location::prefix(entry.location.as_ref().filter(|_| !holds), shown.cwd, finding(entry)))) }
                        }
                    }
                }
            }
        }
    }
}

fn differences(divergences: &[Divergence], shown: &Shown) -> Markup {
    let side = |row: &str| match row.chars().next() {
        Some('-') => "removed",
        Some('+') => "added",
        _ => "kept",
    };
    html! {
        h3 { "Differences from the recording" }
        @if divergences.is_empty() { p.muted { "None." } }
        @for divergence in divergences {
            div class={ "callout " (if divergence.fails { "failed" } else { "inconclusive" }) } {
                (shown.text(&divergence.message))
                @if let Some(diff) = &divergence.diff {
                    pre.diff { @for row in shown.text(diff).lines() { span class=(side(row)) { (row) "\n" } } }
                }
            }
        }
    }
}

fn hosts(egress: &[EgressEntry], shown: &Shown) -> Markup {
    let mut counts = BTreeMap::<_, usize>::new();
    for entry in egress {
        *counts.entry((entry.decision == Passage::Allow, &entry.host)).or_default() += 1;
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

fn findings(findings: &[Finding], shown: &Shown) -> Markup {
    html! {
        section.case { div.body {
            h3 { "Findings" }
            @for finding in findings {
                @let Finding { severity, rule, message, .. } = finding;
                p class={ "callout " (if severity.eq_ignore_ascii_case("error") { "failed" } else { "inconclusive" }) } {
                    (shown.text(&format!("{severity} [{rule}] {}\n{message}", finding.place())))
                }
            }
        } }
    }
}
