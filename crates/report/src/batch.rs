//! A job's tally, repeats and matrix, for a person.

use crate::text::{Style, line};
use cowork_types::job::{Group, Tally};
use cowork_types::json::name_of;
use cowork_types::text::listing;

/// Such as `3 passed, 1 failed`.
pub fn score(tally: &Tally) -> String {
    let causes = listing(tally.causes.iter().map(|(kind, count)| format!("{count} {}", kind.replace('_', " "))));
    let apart = (tally.inconclusive > 0).then(|| format!(", {} inconclusive ({causes})", tally.inconclusive));
    let skipped = (tally.skipped_checks > 0).then(|| format!(", {} check(s) skipped", tally.skipped_checks));
    format!(
        "{} passed, {} failed{}{}",
        tally.passed,
        tally.failed,
        apart.unwrap_or_default(),
        skipped.unwrap_or_default()
    )
}

pub fn final_score(tally: &Tally) -> String {
    match tally.not_started {
        0 => score(tally),
        count => format!("{}, {count} not started", score(tally)),
    }
}

pub fn repeats(style: Style, group: &Group, is_ablated: bool) -> String {
    let arm = if is_ablated { " [ABLATED: the control arm]" } else { "" };
    let stop = group.stop.map(|stop| format!("; stopped early ({})", name_of(stop))).unwrap_or_default();
    let (word, name) = (style.verdict_word(group.pass), line(&group.scenario));
    format!("{word}{arm} {name}: {} of {} runs passed{stop}", group.passes, group.completed)
}

/// `None` for a group that is no cell of a matrix.
pub fn cell(style: Style, group: &Group) -> Option<String> {
    let why = group.error.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let label = group.cell.as_ref()?.label();
    Some(format!("{} cell {} {}", style.verdict_word(group.pass), group.index, line(&(label + &why))))
}
