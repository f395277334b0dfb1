//! `aggregate-result.json`, as `claude plugin eval` writes it.

use cowork_plan::fs::read;
use cowork_plan::mounts::staged::MANIFEST;
use cowork_types::eval::cases::{Case, Run, Status};
use cowork_types::eval::{Eval, Stop};
use cowork_types::file_names::EVENTS;
use cowork_types::json::{Fields, merged, present};
use cowork_types::paths::relative_to;
use cowork_types::result::Outcome;
use indexmap::IndexMap;
use serde_json::{Value, json};
use std::path::Path;

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// That format has no word for a run that says nothing, so such a run scores 0 there.
fn score(run: &Run, case: &Case) -> f64 {
    run.score(case).unwrap_or_default()
}

fn describe_run(run: &Run, case: &Case, lacks_plugin: bool) -> Value {
    let made = case.checks.iter().zip(&run.checks).filter(|(check, _)| !(check.with_only && lacks_plugin));
    let graders = made.map(|(check, result)| {
        present(json!({
            "name": check.name,
            "passed": result.passed == Some(true),
            "weight": check.weight,
            "explanation": result.explanation,
            "withOnly": check.with_only,
            "scored": !check.with_only,
            "judgeVotes": result.votes,
        }))
    });
    let aborted = run
        .failed_mock
        .as_ref()
        .map(|[server, tool]| json!({"server": server.rsplit(':').next(), "tool": tool, "reason": run.error}));
    let unmade = (run.status == Status::Graded && run.score(case).is_none()).then_some("a grader could not be applied");
    let usual = json!({
        "score": score(run, case),
        "passed": score(run, case) >= 1.0,
        "turns": run.turns.unwrap_or_default(),
        "costUsd": run.cost_usd,
        "judgeCostUsd": run.judge_cost_usd,
        "durationSeconds": run.duration_ms.unwrap_or_default().div_ceil(1000),
        "startedAt": run.started_at,
        "error": run.error.as_deref().or(unmade).filter(|_| aborted.is_none()),
        "tracePath": run.run_dir.as_ref().map(|dir| Path::new(dir).join(EVENTS)),
        "skippedPaidGraders": false,
        "graders": Value::from_iter(graders),
    });
    merged([usual, present(json!({"aborted": aborted}))])
}

fn describe_case(eval: &Eval, index: usize, root: &Path) -> Value {
    let (case, compares) = (&eval.manifest.cases[index], eval.manifest.is_comparison());
    let with = eval.runs_in(index, usize::from(compares));
    let without = Some(eval.runs_in(index, 1)).filter(|_| case.arms == 2 && !compares);
    let mean_score = |runs: &[Run]| mean(runs.iter().map(|run| score(run, case)));
    let pass_rate = |runs: &[Run]| mean(runs.iter().map(|run| f64::from(u8::from(score(run, case) >= 1.0))));
    let describe =
        |runs: &[Run], lacks_plugin| Value::from_iter(runs.iter().map(|run| describe_run(run, case, lacks_plugin)));
    // A run that was lost would count against its arm.
    let is_comparable = with.iter().chain(without.unwrap_or_default()).all(|run| run.score(case).is_some());
    let delta = mean_score(with)
        .zip(without.and_then(mean_score))
        .filter(|_| is_comparable)
        .map(|(with, without)| with - without);
    let head = json!({"name": case.name, "dir": case.file.parent().map(|dir| relative_to(dir, root)), "promptMarkdown": case.prompt, "runsPerCase": case.runs});
    let tail = json!({
        "arms": present(json!({"with": describe(with, false), "without": without.map(|runs| describe(runs, true))})),
        "advisories": Some(&case.advisories).filter(|all| !all.is_empty()),
        "aggregates": present(json!({
            "score": mean_score(with).unwrap_or_default(),
            "passRate": pass_rate(with).unwrap_or_default(),
            "scoreWithout": without.and_then(mean_score),
            "passRateWithout": without.and_then(pass_rate),
            "delta": delta,
        })),
    });
    merged([head, case.export.clone(), present(tail)])
}

/// `cases` are not empty.
pub fn aggregate(eval: &Eval, cases: &[usize]) -> Value {
    let (manifest, own) = (&eval.manifest, || cases.iter().map(|index| &eval.manifest.cases[*index]));
    let first = &manifest.cases[cases[0]];
    let root = first.subject_dir.as_deref().unwrap_or(&first.suite);
    let described = Vec::from_iter(cases.iter().map(|index| describe_case(eval, *index, root)));
    let overall = |key: &str| mean(described.iter().filter_map(|case| case["aggregates"][key].as_f64()));
    let plugins =
        IndexMap::<_, _>::from_iter(own().filter_map(|case| Some((case.subject_dir.as_ref()?, &case.subject))));
    let plugins = plugins.into_iter().map(|(path, name)| {
        present(json!({"name": name, "version": read(&path.join(MANIFEST)).text("version"), "path": path}))
    });
    let is_ablated = !manifest.is_comparison() && own().any(|case| case.arms == 2);
    let reason =
        eval.summary.stopped_early.map(|stop| if stop == Stop::Unavailable { Stop::Interrupted } else { stop });
    let cost = match cases.len() == manifest.cases.len() {
        true => eval.summary.cost_usd,
        false => eval.runs.iter().filter(|run| cases.contains(&run.case)).fold(0.0, |sum, run| sum + run.cost_usd),
    };
    present(json!({
        "schemaVersion": 1,
        "claudeVersion": manifest.agent_version,
        "startedAt": manifest.started_at,
        "durationSeconds": manifest.end.as_ref().map_or(0, |end| end.seconds),
        "costUsd": cost,
        "partial": reason.is_some(),
        "partialReason": reason,
        "suite": present(json!({
            "root": root,
            "ablation": if is_ablated { "with-without" } else { "none" },
            "modelOverride": manifest.options.model,
            "threshold": first.threshold,
            "concurrency": manifest.options.concurrency.max(1),
            "plugins": Value::from_iter(plugins),
        })),
        "aggregates": present(json!({
            "casesTotal": cases.len(),
            "casesPassed": cases.iter().filter(|index| eval.summary.cases[**index].outcome == Outcome::Passed).count(),
            "overallScore": overall("score"),
            "overallPassRate": overall("passRate"),
            "meanDelta": overall("delta"),
        })),
        "cases": described,
    }))
}
