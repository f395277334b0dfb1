//! One iteration of skill-creator's workspace, which its viewer reads.

use crate::file_tree::Tree;
use crate::run_dir::RunDir;
use crate::run_dir::results::latest_result;
use cowork_plan::fs::{read, write_output};
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::eval::Eval;
use cowork_types::eval::cases::{Case, Run};
use cowork_types::file_names::slug;
use cowork_types::json::present;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const BENCHMARK: &str = "benchmark.json";
/// The viewer shows only files, so the agent's last message becomes one.
const REPLY: &str = "final-reply.md";

/// The one that this eval has written before it was cut short, or else the next.
pub fn iteration(workspace: &Path, eval: &Eval, suite: &Path) -> PathBuf {
    let names = workspace.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let numbers =
        Vec::from_iter(names.filter_map(|name| name.to_str()?.strip_prefix("iteration-")?.parse::<u32>().ok()));
    let folder = |number: u32| workspace.join(format!("iteration-{number}"));
    let is_own =
        |dir: &PathBuf| read(&dir.join(BENCHMARK))["metadata"]["cowork_eval"] == json!([eval.manifest.id, suite]);
    numbers
        .iter()
        .copied()
        .map(folder)
        .find(is_own)
        .unwrap_or_else(|| folder(numbers.iter().max().map_or(1, |last| last.saturating_add(1))))
}

fn expectations(run: &Run, case: &Case) -> Value {
    let of_check = |(at, check): (usize, &cowork_types::eval::cases::Check)| {
        let evidence = run.checks.get(at).map(|result| &result.explanation).or(run.error.as_ref());
        json!({"text": check.name, "passed": run.passed(at) == Some(true), "evidence": evidence})
    };
    case.checks.iter().enumerate().map(of_check).collect()
}

fn tally(run: &Run, case: &Case) -> Value {
    let (passed, total) =
        ((0..case.checks.len()).filter(|at| run.passed(*at) == Some(true)).count(), case.checks.len());
    json!({"passed": passed, "failed": total - passed, "total": total, "pass_rate": passed as f64 / total as f64})
}

/// No link of the run's is followed.
fn copy_outputs(run: &Run, to: &Path) -> Result<()> {
    std::fs::create_dir_all(to).cannot_path("create", to)?;
    let Some(dir) = run.run_dir.as_ref().map(|dir| RunDir(dir.into())) else { return Ok(()) };
    let reply = latest_result(&dir).ok().and_then(|result| result.evidence.final_message);
    reply.iter().try_for_each(|reply| write_output(&to.join(REPLY), reply))?;
    let Ok(outputs) = Tree::open(&dir.work_root(), Vec::new()).and_then(|work| work.beneath("outputs")) else {
        return Ok(());
    };
    for file in outputs.walk("", &|_| true).files.iter().filter(|file| !file.is_symlink) {
        let (Ok(mut from), target) = (outputs.open_file(&file.path), to.join(&file.path)) else { continue };
        let copied = std::fs::create_dir_all(target.with_file_name("")).and_then(|()| std::fs::File::create(&target));
        copied.and_then(|mut copy| std::io::copy(&mut from, &mut copy)).cannot_path("write", &target)?;
    }
    Ok(())
}

fn spread(values: &[f64]) -> Value {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
    let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
    json!({"mean": mean, "stddev": variance.sqrt(), "min": least, "max": most})
}

fn summarize(runs: &[Value], configurations: [&str; 2]) -> Value {
    const MEASURES: [(&str, usize); 3] = [("pass_rate", 2), ("time_seconds", 1), ("tokens", 0)];
    let mut summary = json!({});
    for configuration in configurations.into_iter().filter(|it| runs.iter().any(|run| run["configuration"] == *it)) {
        let own = || runs.iter().filter(|run| run["configuration"] == configuration);
        for (key, _) in MEASURES {
            summary[configuration][key] = spread(&Vec::from_iter(own().filter_map(|run| run["result"][key].as_f64())));
        }
    }
    for (key, digits) in MEASURES {
        if let [Some(first), Some(second)] = configurations.map(|it| summary[it][key]["mean"].as_f64()) {
            summary["delta"][key] = format!("{:+.digits$}", first - second).into();
        }
    }
    summary
}

/// A run that gave no result is left out, and named among the notes. Returns the benchmark's path.
pub fn write(eval: &Eval, cases: &[usize], dir: &Path) -> Result<PathBuf> {
    let manifest = &eval.manifest;
    let by_arm = if manifest.is_comparison() { ["old_skill", "with_skill"] } else { ["with_skill", "without_skill"] };
    let (mut runs, mut notes, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
    let put = |file: PathBuf, content: Value| write_output(&file, &format!("{content:#}\n"));
    for (index, case) in cases.iter().map(|index| (*index, &manifest.cases[*index])) {
        let name = format!("eval-{}", slug(case.name.trim_start_matches("eval-")));
        let folder = dir.join(if taken.insert(name.to_lowercase()) { name } else { format!("{name}-{index}") });
        let metadata = json!({"eval_id": case.export["id"], "eval_name": case.name, "prompt": case.prompt, "assertions": Vec::from_iter(case.checks.iter().map(|it| &it.name))});
        put(folder.join("eval_metadata.json"), metadata.clone())?;
        notes.extend(case.advisories.iter().map(|why| format!("{}: {why}", case.name)));
        for (run, configuration) in
            (0..case.arms).flat_map(|arm| eval.runs_in(index, arm).iter().map(move |run| (run, by_arm[arm])))
        {
            if run.score(case).is_none() {
                let why = run.error.as_deref().unwrap_or("it could not be graded");
                notes.push(format!("{}, {configuration}, run {} is left out: {why}", case.name, run.number));
                continue;
            }
            let place = folder.join(configuration).join(if case.runs > 1 {
                format!("run-{}", run.number)
            } else {
                String::new()
            });
            let (ms, tokens) = (run.duration_ms.unwrap_or_default(), run.tokens.unwrap_or_default());
            copy_outputs(run, &place.join("outputs"))?;
            put(place.join("eval_metadata.json"), metadata.clone())?;
            put(
                place.join("grading.json"),
                json!({"expectations": expectations(run, case), "summary": tally(run, case)}),
            )?;
            put(
                place.join("timing.json"),
                json!({"total_tokens": tokens, "duration_ms": ms, "total_duration_seconds": ms as f64 / 1000.0}),
            )?;
            let usage = json!({"time_seconds": ms as f64 / 1000.0, "tokens": tokens, "tool_calls": run.tool_calls.unwrap_or_default(), "errors": run.tool_errors.unwrap_or_default()});
            runs.push(json!({
                "eval_id": case.export["id"],
                "eval_name": case.name,
                "configuration": configuration,
                "run_number": run.number,
                "result": cowork_types::json::merged([tally(run, case), usage]),
                "expectations": expectations(run, case),
                "notes": Vec::from_iter(run.default_answers.iter().map(|answer| format!("Answered by default: {answer}"))),
            }));
        }
    }
    notes.extend(eval.summary.reasons.iter().cloned());
    let (first, own) = (&manifest.cases[cases[0]], || eval.runs.iter().filter(|run| cases.contains(&run.case)));
    let metadata = present(json!({
        "skill_name": first.subject,
        "skill_path": first.subject_dir,
        "executor_model": own().find_map(|run| run.model.as_ref()),
        "analyzer_model": own().find_map(|run| run.judge_models.first()),
        "timestamp": manifest.started_at,
        "evals_run": Vec::from_iter(cases.iter().map(|index| &manifest.cases[*index].export["id"])),
        "runs_per_configuration": first.runs,
        "cowork_eval": [manifest.id, first.suite],
    }));
    let summary = summarize(&runs, ["with_skill", by_arm[usize::from(!manifest.is_comparison())]]);
    put(dir.join(BENCHMARK), json!({"metadata": metadata, "runs": runs, "run_summary": summary, "notes": notes}))
        .map(|()| dir.join(BENCHMARK))
}
