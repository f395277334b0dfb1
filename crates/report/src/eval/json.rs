//! An eval as JSON: what `--output-format json` prints, which with the runs is `report.json`.

use super::{cases, sections, shown_score};
use cowork_types::eval::Eval;
use cowork_types::eval::cases::Case;
use cowork_types::eval::summary::{CaseSummary, Row, TriggerSummary};
use cowork_types::json::{merged, present, to_value};
use cowork_types::result::Outcome;
use serde_json::{Value, json};

fn case((case, summary): (&Case, &CaseSummary)) -> Value {
    present(json!({
        "name": case.name,
        "subject": case.subject,
        "format": case.format,
        "file": case.file,
        "threshold": case.threshold,
        "outcome": summary.outcome.word(),
        "why": summary.why,
        "checks": Vec::from_iter(case.checks.iter().map(|check| &check.name)),
        "arms": summary.cells,
    }))
}

/// Its `results` are those of skill-creator's `run_eval.py`, with more keys.
fn triggers(set: &TriggerSummary, eval: &Eval) -> Value {
    let own = cases(eval, true).filter(|(_, case, _)| case.skill.as_ref() == Some(&set.skill));
    let results = own.filter_map(|(_, case, summary)| {
        let cell = summary.cells.iter().find(|cell| cell.arm == set.arm)?;
        let rate = shown_score(case, cell).map(|rate| rate.value);
        Some(json!({
            "query": case.prompt,
            "should_trigger": case.should_trigger,
            "trigger_rate": rate,
            "triggers": (rate.unwrap_or_default() * f64::from(cell.scored)).round() as u32,
            "runs": cell.scored,
            "failed_runs": cell.lost,
            "taken_by": cell.taken_by,
            "pass": cell.score.is_some_and(|score| case.meets_threshold(score.value)),
        }))
    });
    merged([to_value(set), json!({"results": Value::from_iter(results)})])
}

pub fn summary(eval: &Eval) -> Value {
    let (manifest, summary) = (&eval.manifest, &eval.summary);
    let row = |row: &Row| merged([to_value(row), json!({"scenario": manifest.cases[row.case].name})]);
    let count = |outcome| summary.cases.iter().filter(|case| case.outcome == outcome).count();
    let judges = indexmap::IndexSet::<_>::from_iter(eval.runs.iter().flat_map(|run| &run.judge_models));
    let models = indexmap::IndexSet::<_>::from_iter(eval.runs.iter().flat_map(|run| &run.model));
    json!({
        "evalDir": eval.dir,
        "arms": manifest.arms[..manifest.cases.iter().map(|case| case.arms).max().unwrap_or(1).min(2)],
        "pins": {"models": models, "judgeModels": judges, "agent": manifest.agent_version},
        "cases": Value::from_iter(manifest.cases.iter().zip(&summary.cases).map(case)),
        "refused": manifest.refused,
        "triggers": Value::from_iter(summary.triggers.iter().map(|set| triggers(set, eval))),
        "sections": Value::from_iter(sections(eval).into_iter().map(|(name, rows)| json!({"name": name, "rows": Value::from_iter(rows.into_iter().map(row))}))),
        "summary": {
            "outcome": summary.outcome.word(),
            "reasons": summary.reasons,
            "passed": count(Outcome::Passed),
            "failed": count(Outcome::Failed),
            "inconclusive": count(Outcome::Inconclusive),
            "runs": eval.runs.len(),
            "lostRuns": summary.cases.iter().flat_map(|case| &case.cells).map(|cell| cell.lost).sum::<u32>(),
            "labels": eval.labels(),
        },
        "cost": {"usd": summary.cost_usd, "judgeUsd": eval.runs.iter().fold(0.0, |sum, run| sum + run.judge_cost_usd)},
        "stoppedEarly": summary.stopped_early,
    })
}

/// The runs are written one by one, since there may be very many.
pub fn report(eval: &Eval) -> String {
    #[derive(serde::Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        summary: Value,
        runs: &'a [cowork_types::eval::cases::Run],
    }
    serde_json::to_string_pretty(&Whole { summary: summary(eval), runs: &eval.runs }).unwrap_or_default() + "\n"
}
