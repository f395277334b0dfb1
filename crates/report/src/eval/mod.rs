//! An eval, in the words and tables that every format shares.

pub mod json;
pub mod text;

use cowork_types::eval::Eval;
use cowork_types::eval::cases::Case;
use cowork_types::eval::options::Correction;
use cowork_types::eval::summary::{CaseSummary, Cell, Estimate, Label, Row, RowKind, TriggerSummary};
use cowork_types::json::name_of;
use cowork_types::result::Outcome;
use cowork_types::text::excerpt;
use std::path::Path;

pub const DEFAULT_ANSWER: &str =
    "A question that no rule answers gets its first option, and a request for more access is declined.";

/// A title, the heads of its columns, and its rows.
pub struct Table {
    pub title: String,
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn interval(estimate: Option<Estimate>) -> String {
    estimate
        .map_or("–".into(), |it| format!("{} ({:.0} to {:.0})", percent(it.value), it.low * 100.0, it.high * 100.0))
}

/// A query's score is the share of runs that did what they should. People read how often it triggered.
pub fn shown_score(case: &Case, cell: &Cell) -> Option<Estimate> {
    let flipped = |it: Estimate| Estimate { value: 1.0 - it.value, low: 1.0 - it.high, high: 1.0 - it.low };
    if case.should_trigger == Some(false) { cell.score.map(flipped) } else { cell.score }
}

pub fn remarks(cell: &Cell) -> Vec<String> {
    let lost = (cell.lost > 0).then(|| format!("{} run(s) left out", cell.lost));
    let by_default = (cell.default_answers > 0).then(|| format!("default answer in {} run(s)", cell.default_answers));
    let taken = cell.taken_by.iter().map(|(skill, count)| format!("taken by {skill} ×{count}"));
    lost.into_iter().chain(by_default).chain(taken).collect()
}

/// What the plugin adds to a case's score.
pub fn gain(summary: &CaseSummary) -> Option<String> {
    let [with, without] = summary.cells.as_slice() else { return None };
    Some(format!("{:+.0}", ((with.score?.value - without.score?.value) * 100.0).round() + 0.0))
}

fn is_a_rate(row: &Row, eval: &Eval) -> bool {
    let is_a_load = eval.manifest.cases[row.case].skill.as_ref().is_some_and(|skill| row.name.starts_with(skill));
    matches!(row.kind, RowKind::Check | RowKind::Derived) || (row.kind == RowKind::Usage && is_a_load)
}

fn number(value: f64) -> String {
    let text = format!("{value:.*}", if value.abs() < 1.0 { 4 } else { 1 });
    text.trim_end_matches('0').trim_end_matches('.').replace("-0.", "-.").replace("-0", "0").replace("-.", "-0.")
}

/// Its two values, its difference, its two p and its label.
pub fn figures(row: &Row, eval: &Eval) -> [String; 6] {
    let is_a_rate = is_a_rate(row, eval);
    let value = |arm: usize| match row.values[arm] {
        Some(rate) if is_a_rate => format!("{:.0}/{}", rate * f64::from(row.runs[arm]), row.runs[arm]),
        value => value.map_or("–".into(), number),
    };
    let signed = |value: f64| {
        format!(
            "{}{}",
            if value > 0.0 { "+" } else { "" },
            number(if is_a_rate { (value * 100.0).round() } else { value })
        )
    };
    let difference =
        row.difference.map(|it| format!("{} ({} to {})", signed(it.value), signed(it.low), signed(it.high)));
    let p = |p: Option<f64>| p.map_or("–".into(), |p| if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") });
    let doubt = match row.detectable {
        _ if row.label != Label::NoChange || !is_a_rate => String::new(),
        Some(least) => format!(" (under {:.0} points would not show)", least * 100.0),
        None => " (none would show at this rate)".into(),
    };
    [value(0), value(1), difference.unwrap_or("–".into()), p(row.p), p(row.corrected_p), name_of(row.label) + &doubt]
}

pub fn method(eval: &Eval) -> String {
    let (options, arms) = (&eval.manifest.options, &eval.manifest.arms);
    let correction = if options.correction == Correction::Bh { "Benjamini and Hochberg's" } else { "Holm's" };
    format!(
        "Each difference is {} less {}, with its 95% interval. A change is possible at p ≤ {}, and confirmed if p is also at most {} after {correction} correction.",
        arms[1].name,
        arms[0].name,
        options.alpha(),
        options.confirmation_level()
    )
}

pub fn describe_triggers(set: &TriggerSummary, eval: &Eval) -> String {
    let arm = if eval.manifest.is_comparison() { format!(" in {}", set.arm) } else { String::new() };
    let lost = if set.lost_runs > 0 { format!(", {} run(s) left out", set.lost_runs) } else { String::new() };
    format!(
        "{}{arm}: recall {}, precision {}; {} of {} queries pass{lost}",
        set.skill,
        interval(set.recall),
        interval(set.precision),
        set.passed,
        set.queries
    )
}

/// The cases that are queries, or the others, each with its place.
pub fn cases(eval: &Eval, are_queries: bool) -> impl Iterator<Item = (usize, &Case, &CaseSummary)> {
    let all = eval.manifest.cases.iter().zip(&eval.summary.cases).enumerate();
    all.map(|(index, (case, summary))| (index, case, summary))
        .filter(move |(_, case, _)| case.should_trigger.is_some() == are_queries)
}

/// The rows of a comparison under their titles.
pub fn sections(eval: &Eval) -> Vec<(&'static str, Vec<&Row>)> {
    let of = |is_wanted: fn(&Row) -> bool| Vec::from_iter(eval.summary.rows.iter().filter(|row| is_wanted(row)));
    let all = [
        ("Checks", of(|row| row.kind != RowKind::Usage && !row.is_holdout)),
        ("Held-out checks", of(|row| row.kind != RowKind::Usage && row.is_holdout)),
        ("Cost, turns and time", of(|row| row.kind == RowKind::Usage)),
    ];
    all.into_iter().filter(|(_, rows)| !rows.is_empty()).collect()
}

pub fn tables(eval: &Eval) -> Vec<Table> {
    let (compares, arms) = (eval.manifest.is_comparison(), || eval.manifest.arms.iter().map(|arm| arm.name.clone()));
    let words = |words: &[&str]| Vec::from_iter(words.iter().map(ToString::to_string));
    let of_cases = |are_queries: bool| {
        let width = cases(eval, are_queries).map(|(_, case, _)| case.arms).max().unwrap_or(1);
        let has_gain = width == 2 && !compares;
        let row = |(_, case, summary): (_, &Case, &CaseSummary)| {
            let mut row = vec![excerpt(&case.title(), 70)];
            row.extend(case.should_trigger.map(|should| if should { "yes" } else { "no" }.into()));
            row.extend((0..width).map(|arm| interval(summary.cells.get(arm).and_then(|cell| shown_score(case, cell)))));
            row.extend(has_gain.then(|| gain(summary).unwrap_or("–".into())));
            row.extend((!compares).then(|| summary.outcome.word().into()));
            let named = |cell: &Cell| {
                Vec::from_iter(
                    remarks(cell).into_iter().map(|it| if width > 1 { format!("{}: {it}", cell.arm) } else { it }),
                )
            };
            row.push(Vec::from_iter(summary.cells.iter().flat_map(named)).join("; "));
            row
        };
        let mut head = words(if are_queries { &["Query", "Should"] } else { &["Case"] });
        head.extend(if width > 1 {
            arms().collect()
        } else {
            words(&[if are_queries { "Triggered" } else { "Score" }])
        });
        head.extend(
            has_gain
                .then(|| "Gain".into())
                .into_iter()
                .chain((!compares).then(|| "Outcome".into()))
                .chain(["Notes".into()]),
        );
        Table {
            title: if are_queries { "Triggers" } else { "Scores" }.into(),
            head,
            rows: cases(eval, are_queries).map(row).collect(),
        }
    };
    let of_rows = |(title, rows): (&str, Vec<&Row>)| {
        let row = |row: &&Row| {
            [&[excerpt(&eval.manifest.cases[row.case].name, 40), excerpt(&row.name, 60)], &figures(row, eval)[..]]
                .concat()
        };
        let head =
            [words(&["Case", "Check"]), arms().collect(), words(&["Difference", "p", "Corrected", "Label"])].concat();
        Table { title: title.into(), head, rows: rows.iter().map(row).collect() }
    };
    let all = [of_cases(false), of_cases(true)].into_iter().chain(sections(eval).into_iter().map(of_rows));
    all.filter(|table| !table.rows.is_empty()).collect()
}

/// One thing that passes or does not, as CI shows it.
pub struct Verdict<'a> {
    pub name: String,
    pub file: Option<&'a Path>,
    pub outcome: Outcome,
    pub words: String,
}

/// Each case or, in a comparison, each check; then what did not load, and what else keeps the eval from passing.
pub fn verdicts(eval: &Eval) -> Vec<Verdict<'_>> {
    let (manifest, summary) = (&eval.manifest, &eval.summary);
    let of_cases =
        manifest.cases.iter().zip(&summary.cases).filter(|_| !manifest.is_comparison()).map(|(case, summary)| {
            let score = summary.cells.first().and_then(|cell| shown_score(case, cell));
            let measure = if case.should_trigger.is_some() { "it triggered in" } else { "it scored" };
            let words =
                score.map(|it| format!("{measure} {}", percent(it.value))).into_iter().chain(summary.why.clone());
            let words = Vec::from_iter(words.chain(summary.cells.first().map(remarks).unwrap_or_default())).join("; ");
            Verdict { name: case.title(), file: Some(&case.file), outcome: summary.outcome, words }
        });
    let of_rows = summary.rows.iter().filter(|row| row.kind != RowKind::Usage).map(|row| {
        let (case, [first, second, .., label]) = (&manifest.cases[row.case], figures(row, eval));
        let outcome = match row.label {
            _ if row.fails(manifest.options.fail_on) => Outcome::Failed,
            Label::Insufficient if summary.outcome != Outcome::Passed => Outcome::Inconclusive,
            _ => Outcome::Passed,
        };
        Verdict {
            name: format!("{}: {}", case.name, row.name),
            file: Some(&case.file),
            outcome,
            words: format!("{label}: from {first} to {second}"),
        }
    });
    let refused = manifest.refused.iter().map(|it| Verdict {
        name: "not loaded".into(),
        file: Some(&it.file),
        outcome: Outcome::Failed,
        words: it.why.clone(),
    });
    let whole = (!summary.reasons.is_empty()).then(|| Verdict {
        name: "cowork eval".into(),
        file: None,
        outcome: summary.outcome,
        words: summary.reasons.join("; "),
    });
    of_cases.chain(of_rows).chain(refused).chain(whole).collect()
}
