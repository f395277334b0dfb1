//! The score of each case in each arm, the skills' recall and precision, and whether the eval has passed.

use super::comparison;
use super::inference::share;
use cowork_types::eval::cases::{Case, Run, runs_in};
use cowork_types::eval::summary::{CaseSummary, Cell, Summary, TriggerSummary};
use cowork_types::eval::{Manifest, Stop};
use cowork_types::result::Outcome;
use indexmap::IndexMap;

/// `runs` are sorted by their slots.
pub fn summarize(manifest: &Manifest, runs: &[Run]) -> Summary {
    let of_case = |(index, case): (usize, &Case)| {
        let cells =
            (0..case.arms).zip(&manifest.arms).map(|(arm, named)| cell(case, &named.name, runs_in(runs, index, arm)));
        let (cells, arm) = (Vec::from_iter(cells), usize::from(manifest.is_comparison()));
        let (outcome, why) = verdict(case, cells.get(arm), runs_in(runs, index, arm));
        CaseSummary { outcome, why, cells }
    };
    let cases = Vec::from_iter(manifest.cases.iter().enumerate().map(of_case));
    let rows = if manifest.is_comparison() { comparison::rows(manifest, runs) } else { Vec::new() };
    let stopped_early = manifest.end.as_ref().map_or(Some(Stop::Interrupted), |end| end.stopped_early);

    let mut troubles = match manifest.is_comparison() {
        true => comparison::troubles(manifest, runs, &rows),
        false => Vec::new(),
    };
    let refused = manifest.refused.len();
    troubles.extend((refused > 0).then(|| (Outcome::Failed, format!("{refused} case(s) or file(s) did not load"))));
    troubles
        .extend(stopped_early.map(|stop| (Outcome::Inconclusive, format!("it ended early, since {}", stop.words()))));
    let of_cases = cases.iter().map(|case| case.outcome).filter(|_| !manifest.is_comparison());
    let outcome = troubles.iter().map(|(outcome, _)| *outcome).chain(of_cases).min();
    Summary {
        outcome: outcome.unwrap_or(if cases.is_empty() { Outcome::Inconclusive } else { Outcome::Passed }),
        reasons: troubles.into_iter().map(|(_, why)| why).collect(),
        stopped_early,
        cost_usd: manifest.end.as_ref().map_or_else(|| runs.iter().map(|run| run.cost_usd).sum(), |end| end.cost_usd),
        triggers: triggers(manifest, &cases),
        cases,
        rows,
    }
}

fn cell(case: &Case, arm: &str, runs: &[Run]) -> Cell {
    let scores = Vec::from_iter(runs.iter().filter_map(|run| run.score(case)));
    let mut taken_by = IndexMap::new();
    for run in runs.iter().filter(|run| case.should_trigger == Some(true) && run.passed(0) == Some(false)) {
        run.skills.iter().for_each(|skill| *taken_by.entry(skill.clone()).or_default() += 1);
    }
    let size = scores.len() as f64;
    Cell {
        arm: arm.into(),
        scored: scores.len() as u32,
        passes: scores.iter().filter(|score| **score >= 1.0).count() as u32,
        lost: (runs.len() - scores.len()) as u32,
        score: (size > 0.0).then(|| share((scores.iter().sum::<f64>() / size).min(1.0), size)),
        default_answers: runs.iter().filter(|run| !run.default_answers.is_empty()).count() as u32,
        taken_by,
    }
}

/// What went wrong in the first run in which anything did: among those that have a score, or among the others.
fn first_fault(case: &Case, runs: &[Run], is_scored: bool) -> Option<String> {
    runs.iter().filter(|run| run.score(case).is_some() == is_scored).find_map(|run| {
        let mut checks =
            case.checks.iter().zip(&run.checks).filter(|(check, _)| !check.with_only && check.weight > 0.0);
        let failed = checks.find(|(_, result)| result.passed == is_scored.then_some(false));
        failed.map(|(check, result)| format!("{}: {}", check.name, result.explanation)).or(run.error.clone())
    })
}

fn verdict(case: &Case, cell: Option<&Cell>, runs: &[Run]) -> (Outcome, Option<String>) {
    let inconclusive = |why: String| (Outcome::Inconclusive, Some(why));
    let Some(cell) = cell.filter(|_| !case.checks.is_empty()) else {
        return inconclusive("it has nothing to grade".into());
    };
    let lost =
        || format!("{} run(s) gave no result: {}", cell.lost, first_fault(case, runs, false).unwrap_or_default());
    match cell.score {
        _ if runs.len() < case.runs as usize => {
            inconclusive(format!("{} of its {} run(s) were made", runs.len(), case.runs))
        }
        None => inconclusive(lost()),
        Some(score) if !case.meets_threshold(score.value) => (Outcome::Failed, first_fault(case, runs, true)),
        // A query's rate stands on the runs that it has. Any other case might have failed in the one that was lost.
        Some(_) if cell.lost > 0 && case.should_trigger.is_none() => inconclusive(lost()),
        Some(_) => (Outcome::Passed, None),
    }
}

/// The repeats of a query are not independent, so each query counts once, at its own rate.
fn triggers(manifest: &Manifest, summaries: &[CaseSummary]) -> Vec<TriggerSummary> {
    let mut sets = IndexMap::<_, Vec<(&Case, &Cell)>>::new();
    for (case, summary) in manifest.cases.iter().zip(summaries).filter(|(case, _)| case.should_trigger.is_some()) {
        summary.cells.iter().for_each(|cell| sets.entry((&case.skill, &cell.arm)).or_default().push((case, cell)));
    }
    let of_set = |skill: &Option<String>, arm: &String, queries: Vec<(&Case, &Cell)>| {
        let scores = |should_trigger| {
            queries
                .iter()
                .filter(move |(case, _)| case.should_trigger == Some(should_trigger))
                .filter_map(|(_, cell)| Some(cell.score?.value))
        };
        let (hits, wanted) = (scores(true).fold(0.0, |sum, score| sum + score), scores(true).count() as f64);
        let loads = hits + scores(false).map(|score| 1.0 - score).sum::<f64>();
        let passes = |(case, cell): &&(&Case, &Cell)| cell.score.is_some_and(|score| case.meets_threshold(score.value));
        TriggerSummary {
            skill: skill.clone().unwrap_or_default(),
            arm: arm.clone(),
            queries: queries.len() as u32,
            passed: queries.iter().filter(passes).count() as u32,
            lost_runs: queries.iter().map(|(_, cell)| cell.lost).sum(),
            recall: (wanted > 0.0).then(|| share(hits / wanted, wanted)),
            precision: (loads > 0.0).then(|| share(hits / loads, loads)),
        }
    };
    sets.into_iter().map(|((skill, arm), queries)| of_set(skill, arm, queries)).collect()
}
