//! The JSON that the commands which judge runs print, in the shapes of `cowork-harness`.

use cowork_types::job::{Group, JobResult};
use cowork_types::json::{merged, present, to_value};
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::{Provenance, RunResult};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};
use std::hash::Hash;

pub fn result(result: &RunResult) -> Value {
    #[derive(Serialize)]
    struct Entry<'a> {
        #[serde(flatten)]
        result: &'a RunResult,
        provenance: Provenance,
    }
    to_value(Entry { result, provenance: result.provenance() })
}

fn histogram<T: Hash + Eq>(items: impl Iterator<Item = T>) -> IndexMap<T, u64> {
    let mut counts = IndexMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn rollup(group: &Group, results: &[&RunResult]) -> Value {
    let assertion = |index: usize| {
        let entries = Vec::from_iter(results.iter().filter_map(|result| result.assertions.get(index)));
        let failed = Vec::from_iter(entries.iter().filter(|entry| !entry.pass));
        Some(present(json!({
            "index": index, "key": entries.first()?.first_key(), "passes": entries.len() - failed.len(),
            "fails": failed.len(), "sampleFailure": failed.first().map(|entry| &entry.message),
        })))
    };
    let (evidence, origins) = (|| results.iter().map(|it| &it.evidence), || results.iter().map(|it| it.provenance()));
    present(json!({
        "scenario": group.scenario,
        "lane": group.cell.as_ref().and_then(|cell| cell.variant.lane),
        "requested": group.requested,
        "completed": group.completed,
        "stoppedEarly": group.stop,
        "passes": group.passes,
        "passRate": group.pass_rate(),
        "signalHistogram": histogram(results.iter().flat_map(|it| &it.verdict.signals).map(|signal| &signal.code)),
        "mishaps": histogram(evidence().filter_map(|it| it.mishap).map(cowork_types::json::name_of)),
        "perAssertion": Value::from_iter((0..).map_while(assertion)),
        "totalCostUsd": evidence().filter_map(|it| it.cost_usd()).reduce(|a, b| a + b),
        "totalTokens": evidence().filter_map(|it| it.tokens()).reduce(u64::saturating_add),
        "nonDeterministicRuns": evidence().filter(|it| it.non_deterministic.get() == Some(&true)).count(),
        "provenance": {
            "models": origins().map(|it| it.model).collect::<IndexSet<_>>(),
            "skills": origins().map(|it| it.skill).collect::<IndexSet<_>>(),
            "ablatedRuns": origins().filter(|it| it.ablated).count(),
        },
    }))
}

fn cell(group: &Group, results: &[&RunResult]) -> Value {
    let (index, error, result) = (group.index, group.error.as_ref().map(|error| &error.message), results.first());
    if group.requested > 1 {
        return present(json!({"index": index, "axes": group.cell, "rollup": rollup(group, results), "error": error}));
    }
    let failed = results.iter().flat_map(|it| &it.assertions).filter(|entry| !entry.pass);
    present(json!({
        "index": index, "axes": group.cell, "pass": group.pass,
        "failedAssertions": Vec::from_iter(failed.filter_map(AssertionResult::first_key)),
        "signals": Vec::from_iter(results.iter().flat_map(|it| &it.verdict.signals).map(|signal| &signal.code)),
        "mishap": result.map(|it| it.evidence.mishap), "costUsd": result.map(|it| it.evidence.cost_usd()),
        "durationMs": result.map(|it| it.duration_ms),
        "effectiveFidelity": result.map(|it| &it.evidence.effective_fidelity), "outDir": result.map(|it| &it.out_dir),
        "error": error,
    }))
}

/// What stands beside a batch's results: its matrix or its rollups, and its tally.
pub fn batch(job: &JobResult) -> Value {
    let each = |describe: fn(&Group, &[&RunResult]) -> Value| {
        Value::from_iter(job.groups.iter().map(|group| describe(group, &job.completed_in(group))))
    };
    let is_repeated = job.groups.iter().any(|group| group.requested > 1);
    let groups = match job.matrix_cells {
        Some(requested) if job.error.is_none() => json!({if is_repeated { "matrixRepeat" } else { "matrix" }: {
            "cells": each(cell), "requested": requested, "ranCells": job.groups.len(),
            "truncated": (job.groups.len() as u64) < requested, "anyFail": !job.pass,
        }}),
        None if is_repeated => json!({"rollups": each(rollup)}),
        _ => Value::Null,
    };
    let (tally, not_run) = (job.has_score().then_some(&job.tally), Some(&job.not_run).filter(|all| !all.is_empty()));
    merged([groups, present(json!({"tally": tally, "notRun": not_run, "coverage": job.coverage}))])
}

/// What stands beside the result of `verify-run`.
pub fn verification(result: &RunResult, answer_coverage: Option<impl Serialize>) -> Value {
    let brief =
        |it: &AssertionResult| present(json!({"assertion": it.assertion, "pass": it.pass, "message": it.message}));
    present(json!({
        "pass": result.verdict.pass, "assertions": Value::from_iter(result.assertions.iter().map(brief)),
        "signals": result.verdict.signals, "answerCoverage": answer_coverage,
    }))
}
