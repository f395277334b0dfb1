//! Whether the second arm differs from the first, check by check.

use super::inference::{self, Count};
use cowork_types::eval::Manifest;
use cowork_types::eval::cases::{Case, Run, Status, runs_in};
use cowork_types::eval::options::Options;
use cowork_types::eval::summary::{Label, Row, RowKind};
use cowork_types::metrics::Better;
use cowork_types::result::Outcome;
use cowork_types::text::listing;
use indexmap::{IndexMap, IndexSet};

type Measure = fn(&Run) -> Option<f64>;

const USAGE: [(&str, Measure); 3] = [
    ("cost (USD)", |run| Some(run.cost_usd - run.judge_cost_usd)),
    ("turns", |run| run.turns.map(|turns| turns as f64)),
    ("time (s)", |run| run.duration_ms.map(|ms| ms as f64 / 1000.0)),
];

/// An arm may lose one run in five.
fn has_enough(runs: [u32; 2], case: &Case) -> bool {
    runs.iter().all(|count| *count >= (case.runs * 4).div_ceil(5).max(1))
}

/// Two arms that never got to an end have not been compared.
fn has_ended_anywhere(arms: [&[Run]; 2]) -> bool {
    arms.into_iter().flatten().any(|run| run.status == Status::Graded)
}

pub(super) fn rows(manifest: &Manifest, runs: &[Run]) -> Vec<Row> {
    let (mut rows, alpha) = (Vec::new(), manifest.options.alpha());
    for (index, case) in manifest.cases.iter().enumerate() {
        let arms = [0, 1].map(|arm| runs_in(runs, index, arm));
        let arms = if has_ended_anywhere(arms) { arms } else { [&[], &[]] as [&[Run]; 2] };
        let blank = |name: &str, kind| Row {
            case: index,
            name: name.into(),
            kind,
            is_holdout: case.is_holdout,
            runs: [0; 2],
            values: [None; 2],
            difference: None,
            p: None,
            corrected_p: None,
            label: Label::Insufficient,
            detectable: None,
            is_higher_better: true,
        };
        let count = |passed: &dyn Fn(&Run) -> Option<bool>| {
            arms.map(|runs| {
                runs.iter().filter_map(passed).fold((0, 0), |(passes, all), pass| (passes + u32::from(pass), all + 1))
            })
        };
        let values = |measure: &dyn Fn(&Run) -> Option<f64>| {
            arms.map(|runs| Vec::from_iter(runs.iter().filter(|run| run.status != Status::Lost).filter_map(measure)))
        };
        for (at, check) in case.checks.iter().enumerate() {
            let kind = if check.is_derived { RowKind::Derived } else { RowKind::Check };
            rows.push(of_rates(blank(&check.name, kind), count(&|run| run.passed(at)), case, alpha));
        }
        for (id, better) in &case.metrics {
            let row = Row { is_higher_better: matches!(better, Better::Higher), ..blank(id, RowKind::Metric) };
            rows.push(of_values(row, values(&|run| run.metrics.get(id).copied()), case, alpha));
        }
        if let Some(skill) = case.skill.as_ref().filter(|_| case.should_trigger.is_none()) {
            let loads = count(&|run| (run.status != Status::Lost).then(|| run.skills.contains(skill)));
            rows.push(of_rates(blank(&format!("{skill} loads"), RowKind::Usage), loads, case, alpha));
        }
        for (name, measure) in USAGE {
            rows.push(of_values(
                Row { is_higher_better: false, ..blank(name, RowKind::Usage) },
                values(&measure),
                case,
                alpha,
            ));
        }
    }
    confirm(&mut rows, &manifest.options);
    rows
}

fn labelled(row: Row, p: f64, case: &Case, alpha: f64) -> Row {
    let label = match row.difference {
        _ if !has_enough(row.runs, case) => return row,
        _ if inference::lowest_p(row.runs[0], row.runs[1]) > alpha => Label::Underpowered,
        Some(difference) if p <= alpha && difference.value + difference.low + difference.high < 0.0 => {
            Label::PossibleDrop
        }
        Some(_) if p <= alpha => Label::PossibleRise,
        _ => Label::NoChange,
    };
    Row { p: Some(p), label, ..row }
}

fn of_rates(row: Row, counts @ [first, second]: [Count; 2], case: &Case, alpha: f64) -> Row {
    let values = counts.map(|count| (count.1 > 0).then(|| inference::rate(count)));
    let difference = (first.1 > 0 && second.1 > 0).then(|| inference::difference(first, second));
    let row = labelled(
        Row { runs: [first.1, second.1], values, difference, ..row },
        inference::fisher(first, second),
        case,
        alpha,
    );
    Row {
        detectable: (row.label == Label::NoChange).then(|| inference::detectable(first, second.1, alpha)).flatten(),
        ..row
    }
}

fn of_values(row: Row, [first, second]: [Vec<f64>; 2], case: &Case, alpha: f64) -> Row {
    let (runs, values) =
        ([first.len() as u32, second.len() as u32], [inference::median(&first), inference::median(&second)]);
    let row = Row { runs, values, difference: inference::shift(&first, &second), ..row };
    labelled(row, inference::rank_test(&first, &second), case, alpha)
}

/// The held-out cases are corrected apart from the others, and so are the rows that fail nothing.
fn confirm(rows: &mut [Row], options: &Options) {
    let mut families = IndexMap::<_, Vec<&mut Row>>::new();
    for row in rows.iter_mut().filter(|row| row.p.is_some() && row.kind != RowKind::Derived) {
        families.entry((row.is_holdout, row.kind == RowKind::Usage)).or_default().push(row);
    }
    for family in families.into_values() {
        let ps = inference::corrected(&Vec::from_iter(family.iter().filter_map(|row| row.p)), options.correction);
        for (row, p) in family.into_iter().zip(ps) {
            row.corrected_p = Some(p);
            row.label = match row.label {
                Label::PossibleDrop if p <= options.confirmation_level() => Label::ConfirmedDrop,
                Label::PossibleRise if p <= options.confirmation_level() => Label::ConfirmedRise,
                other => other,
            };
        }
    }
}

/// What keeps a comparison from passing.
pub(super) fn troubles(manifest: &Manifest, runs: &[Run], rows: &[Row]) -> Vec<(Outcome, String)> {
    let (mut troubles, options) = (Vec::new(), &manifest.options);
    let failing = rows.iter().filter(|row| row.fails(options.fail_on)).count();
    troubles.extend((failing > 0).then(|| (Outcome::Failed, format!("{failing} check(s) got worse"))));

    let checks = || rows.iter().filter(|row| row.kind == RowKind::Check);
    let made =
        IndexSet::<_>::from_iter(checks().filter(|row| row.runs.iter().all(|count| *count > 0)).map(|row| row.case));
    let empty =
        manifest.cases.iter().enumerate().filter(|(index, _)| !made.contains(index)).map(|(_, case)| case.title());
    let empty = Vec::from_iter(empty);
    // Under `--fail-on`, a check that could not be compared must not pass for one that did not drop.
    let lacking = checks().filter(|row| row.label == Label::Insufficient).count();
    if !empty.is_empty() {
        let why = runs.iter().find_map(|run| run.error.as_ref().filter(|_| !made.contains(&run.case)));
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        troubles.push((Outcome::Inconclusive, format!("nothing was compared for {}{why}", listing(empty))));
    } else if lacking == checks().count() || (lacking > 0 && options.fail_on.is_some()) {
        troubles.push((Outcome::Inconclusive, format!("{lacking} check(s) lost too many runs to be compared")));
    }
    let mut judges = IndexMap::<_, IndexSet<_>>::new();
    for run in runs.iter().filter(|run| run.status == Status::Graded && !run.judge_models.is_empty()) {
        judges.entry(run.case).or_default().insert(run.judge_models.join(" and "));
    }
    let mixed = judges.into_values().find(|models| models.len() > 1);
    troubles.extend(
        mixed.map(|models| (Outcome::Inconclusive, format!("the runs had different judges: {}", listing(models)))),
    );
    troubles
}
