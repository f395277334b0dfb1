//! A job's tally, repeats and matrix, for a person.

use crate::text::{Colour, Style, line};
use cowork_types::job::{Cell, Group, NotRun, Tally, TestResult};
use cowork_types::json::name_of;
use cowork_types::lanes::{Runs, side_by_side};
use cowork_types::result::Outcome;
use cowork_types::text::listing;

/// Such as `3 passed, 1 failed`.
pub fn score(tally: &Tally) -> String {
    if tally.is_idle() {
        return format!("nothing was run, since no change affects any of the {} test(s)", tally.not_run);
    }
    let causes = listing(tally.causes.iter().map(|(kind, count)| format!("{count} {}", kind.replace('_', " "))));
    let apart = (tally.inconclusive > 0).then(|| format!(", {} inconclusive ({causes})", tally.inconclusive));
    let skipped = (tally.skipped_checks > 0).then(|| format!(", {} check(s) skipped", tally.skipped_checks));
    let not_run = (tally.not_run > 0).then(|| format!(", {} not run", tally.not_run));
    format!(
        "{} passed, {} failed{}{}{}",
        tally.passed,
        tally.failed,
        apart.unwrap_or_default(),
        not_run.unwrap_or_default(),
        skipped.unwrap_or_default()
    )
}

pub fn final_score(tally: &Tally) -> String {
    match tally.not_started {
        0 => score(tally),
        count => format!("{}, {count} not started", score(tally)),
    }
}

pub fn not_run(style: Style, test: &NotRun) -> String {
    format!(
        "{} {}",
        style.paint(Colour::Dim, "NOT RUN"),
        line(&format!("{} ({}: {})", test.name, test.file, NotRun::REASON))
    )
}

pub fn repeats(style: Style, group: &Group, is_ablated: bool) -> String {
    let arm = if is_ablated { " [ABLATED: the control arm]" } else { "" };
    let stop = group.stop.map(|stop| format!("; stopped early ({})", name_of(stop))).unwrap_or_default();
    let lane = group.cell.as_ref().and_then(|cell| cell.variant.lane).map(|lane| format!(" [{lane}]"));
    let (word, name) = (style.verdict_word(group.pass), line(&group.scenario) + &lane.unwrap_or_default());
    format!("{word}{arm} {name}: {} of {} runs passed{stop}", group.passes, group.completed)
}

/// For a matrix.
pub fn cell(style: Style, group: &Group) -> String {
    let why = group.error.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let label = group.cell.as_ref().and_then(Cell::label).unwrap_or("[]".into());
    format!("{} cell {} {}", style.verdict_word(group.pass), group.index, line(&(label + &why)))
}

/// A table of the tests that ran on both lanes, if there are any.
pub fn lanes(style: Style, tests: &[TestResult]) -> Vec<String> {
    const WIDTH: usize = 18;
    let rows = side_by_side(tests.iter().filter_map(|it| Some((it.name_and_variant(), it.lane?, it.outcome()))));
    let cell = |runs: &Runs| {
        let colour = match runs.worst() {
            Outcome::Passed => Colour::Green,
            Outcome::Failed => Colour::Red,
            Outcome::Inconclusive => Colour::Yellow,
        };
        style.paint(colour, &format!("{:WIDTH$}", runs.words()))
    };
    let head = (!rows.is_empty()).then(|| format!("{:WIDTH$}{:WIDTH$}scenario", "local", "remote"));
    let row = |(name, [local, remote]): (&String, &[Runs; 2])| cell(local) + &cell(remote) + &line(name);
    head.into_iter().chain(rows.iter().map(row)).collect()
}
