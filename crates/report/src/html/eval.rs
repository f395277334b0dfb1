//! An eval: its cases by arm, with each interval drawn. A cell links to its runs, which the style sheet shows once they are the target.

use super::{Details, Shown, artifacts, timeline};
use crate::eval::{
    DEFAULT_ANSWER, cases, describe_triggers, figures, gain, interval, method, remarks, sections, shown_score, verdicts,
};
use cowork_types::eval::cases::{Case, Run};
use cowork_types::eval::summary::{Cell, Estimate, Label, Row, RowKind};
use cowork_types::eval::{Eval, dollars};
use cowork_types::result::Outcome;
use maud::{Markup, PreEscaped, html};
use std::collections::HashMap;

/// For the transcripts and documents of all runs together. It keeps the page quick to open, and its writer small.
const MAX_DETAIL_BYTES: usize = 8 << 20;

/// `scale` is what the track's two ends stand for.
fn bar(estimate: Option<Estimate>, (least, most): (f64, f64), mark: Option<f64>) -> Markup {
    let at = |value: f64| (value - least) / (most - least) * 100.0;
    html! {
        span.interval {
            @if let Some(mark) = mark { span.mark style=(format!("left:{:.1}%", at(mark))) {} }
            @if let Some(Estimate { value, low, high }) = estimate {
                span.range style=(format!("left:{:.1}%;width:{:.1}%", at(low), at(high) - at(low))) {}
                span.point style=(format!("left:{:.1}%", at(value))) {}
            }
        }
    }
}

fn cell(index: usize, arm: usize, case: &Case, cell: &Cell, shown: &Shown) -> Markup {
    let score = shown_score(case, cell);
    html! {
        a href=(format!("#cell-{index}-{arm}")) { (bar(score, (0.0, 1.0), Some(case.threshold))) (interval(score)) }
        @for remark in remarks(cell) { span.tag { (shown.text(&remark)) } }
    }
}

fn scores(eval: &Eval, are_queries: bool, shown: &Shown) -> Markup {
    let (Some(width), compares) =
        (cases(eval, are_queries).map(|(_, case, _)| case.arms).max(), eval.manifest.is_comparison())
    else {
        return html! {};
    };
    html! {
        section.case { div.body {
            h3 { (if are_queries { "Triggers" } else { "Scores" }) }
            @for set in eval.summary.triggers.iter().filter(|_| are_queries) { p { (shown.text(&describe_triggers(set, eval))) } }
            table.eval {
                tr {
                    @if are_queries { th { "Query" } th { "Should trigger" } } @else { th { "Case" } }
                    @for arm in eval.manifest.arms.iter().take(width) {
                        th { @if width > 1 { (shown.text(&arm.name)) } @else if are_queries { "Triggered" } @else { "Score" } }
                    }
                    @if !compares { @if width > 1 { th { "Gain" } } th {} }
                }
                @for (index, case, summary) in cases(eval, are_queries) {
                    tr class=(if compares { "compared" } else { summary.outcome.word() }) {
                        td { (shown.text(&if are_queries { case.prompt.clone() } else { case.title() })) }
                        @if let Some(should) = case.should_trigger { td { (if should { "yes" } else { "no" }) } }
                        @for arm in 0..width { td.figure { @if let Some(it) = summary.cells.get(arm) { (cell(index, arm, case, it, shown)) } } }
                        @if !compares {
                            @if width > 1 { td.figure { (gain(summary).unwrap_or_default()) } }
                            td.figure { span.badge { (summary.outcome.word()) } }
                        }
                    }
                }
            }
        } }
    }
}

fn comparison(title: &str, rows: &[&Row], eval: &Eval, shown: &Shown) -> Markup {
    let tone = |row: &Row| match row.label {
        Label::NoChange => "unchanged",
        Label::Underpowered | Label::Insufficient => "inconclusive",
        _ if row.worsening().is_some() && row.kind != RowKind::Usage => "failed",
        _ if row.kind == RowKind::Usage => "compared",
        _ => "passed",
    };
    html! {
        section.case { div.body {
            h3 { (title) }
            table.eval {
                tr { th { "Check" } @for arm in &eval.manifest.arms { th { (shown.text(&arm.name)) } } th { "Difference" } th { "p" } th { "Corrected" } th {} }
                @for row in rows {
                    @let [first, second, difference, p, corrected, label] = figures(row, eval);
                    @let reach = row.difference.filter(|_| !matches!(row.kind, RowKind::Check | RowKind::Derived)).map_or(1.0, |it| it.low.abs().max(it.high.abs()).max(1e-9));
                    tr class=(tone(row)) {
                        td { span.muted { (shown.text(&eval.manifest.cases[row.case].name)) } br; (shown.up_to(300, &row.name)) }
                        @for (arm, value) in [first, second].into_iter().enumerate() { td.figure { a href=(format!("#cell-{}-{arm}", row.case)) { (value) } } }
                        td.figure { (bar(row.difference, (-reach, reach), Some(0.0))) (difference) }
                        td.figure { (p) }
                        td.figure { (corrected) }
                        td.verdict { (label) }
                    }
                }
            }
        } }
    }
}

fn outcome(run: &Run, case: &Case) -> Outcome {
    run.score(case).map_or(Outcome::Inconclusive, |score| if score >= 1.0 { Outcome::Passed } else { Outcome::Failed })
}

fn run(run: &Run, case: &Case, is_open: bool, recorded: Option<&Markup>, shown: &Shown) -> Markup {
    let facts = [
        run.score(case).map(|score| format!("score {score:.2}")),
        run.turns.map(|turns| format!("{turns} turn(s)")),
        run.duration_ms.map(|ms| format!("{:.1} s", ms as f64 / 1000.0)),
        Some(dollars(run.cost_usd)),
    ];
    let made = case
        .checks
        .iter()
        .zip(&run.checks)
        .filter(|(_, result)| result.passed.is_some() || !result.explanation.is_empty());
    html! {
        details class={ "case " (outcome(run, case).word()) } open[is_open] {
            summary {
                span.badge { (outcome(run, case).word()) }
                h2 { "Run " (run.number) }
                span.facts { (Vec::from_iter(facts.into_iter().flatten()).join(" · ")) }
            }
            div.body {
                @if let Some(why) = &run.error { p.callout { (shown.whole(why)) } }
                @for answer in &run.default_answers { p.callout.inconclusive { "Answered by default: " (shown.text(answer)) } }
                ul.checks {
                    @for (check, result) in made {
                        @let (class, mark) = result.passed.map_or(("inconclusive", "?"), |it| if it { ("passed", "✓") } else { ("failed", "✗") });
                        li class=(class) {
                            span.mark { (mark) }
                            div {
                                (shown.text(&check.name))
                                @if check.with_only { span.tag { "not scored" } }
                                @if let Some(votes) = &result.votes { span.tag { (votes.iter().filter(|vote| **vote).count()) " of " (votes.len()) " votes" } }
                                p { (shown.text(&result.explanation)) }
                            }
                        }
                    }
                }
                @match recorded {
                    Some(recorded) => (recorded),
                    None if run.run_dir.is_some() => p.muted { "The page is full. Give this run to `cowork report` for its timeline." },
                    None => {}
                }
                @if let Some(place) = &run.run_dir { p.place { (shown.text(place)) } }
            }
        }
    }
}

/// The run that tells most about a cell: the first that did not pass, or else the first.
fn telling<'a>(runs: &'a [Run], case: &Case) -> Option<&'a Run> {
    runs.iter().min_by_key(|run| outcome(run, case))
}

/// Each cell's telling run comes before any other, and a failure before a pass.
fn transcripts(eval: &Eval, details: Details, shown: &Shown) -> HashMap<(usize, usize, u32), Markup> {
    let mut runs = Vec::from_iter(eval.runs.iter().filter_map(|run| Some((run, eval.manifest.cases.get(run.case)?))));
    runs.sort_by_cached_key(|(run, case)| {
        (telling(eval.runs_in(run.case, run.arm), case).is_none_or(|it| it.number != run.number), outcome(run, case))
    });
    let mut size = 0;
    let rendered =
        runs.into_iter().filter_map(|(run, _)| Some((run.slot(), run.run_dir.as_ref()?))).map_while(|(slot, dir)| {
            let markup = (size < MAX_DETAIL_BYTES).then(|| match details(dir) {
                Ok(recorded) => html! { (timeline::render(&recorded, shown)) (artifacts::render(&recorded, shown)) },
                Err(error) => html! { p.muted { "No timeline: " (shown.text(&error.message)) } },
            })?;
            size += markup.0.len();
            Some((slot, markup))
        });
    rendered.collect()
}

pub fn render(eval: &Eval, details: Details, shown: &Shown) -> Markup {
    let failed = verdicts(eval).into_iter().filter(|verdict| verdict.outcome != Outcome::Passed);
    let mut page = html! {
        @for verdict in failed.take(50) { p class={ "callout " (verdict.outcome.word()) } { (shown.text(&format!("{}: {}", verdict.name, verdict.words))) } }
        @for (title, rows) in sections(eval) { (comparison(title, &rows, eval, shown)) }
        (scores(eval, false, shown))
        (scores(eval, true, shown))
        p.muted {
            "Each bar is a 95% interval. Choose a cell to see its runs. "
            @if eval.manifest.is_comparison() { (shown.text(&method(eval))) " " }
            @if eval.runs.iter().any(|run| !run.default_answers.is_empty()) { (DEFAULT_ANSWER) }
        }
    }
    .into_string();
    let mut recorded = transcripts(eval, details, shown);
    for (index, case) in eval.manifest.cases.iter().enumerate() {
        for (arm, named) in eval.manifest.arms.iter().enumerate().take(case.arms) {
            let runs = eval.runs_in(index, arm);
            let first = telling(runs, case).map(|run| run.number);
            let section = html! {
                section.runs id=(format!("cell-{index}-{arm}")) {
                    h2 { (shown.text(&case.title())) @if case.arms > 1 { " · " (shown.text(&named.name)) } " " a href="#" { "back to the top" } }
                    pre { (shown.text(&case.prompt)) }
                    @for advisory in &case.advisories { p.callout.inconclusive { (shown.text(advisory)) } }
                    @for it in runs { (run(it, case, first == Some(it.number), recorded.remove(&it.slot()).as_ref(), shown)) }
                }
            };
            page += &section.0;
        }
    }
    PreEscaped(page)
}
