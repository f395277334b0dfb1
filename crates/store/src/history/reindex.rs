//! Makes the rows of `index.jsonl` again from the run dirs.

use super::row::{Row, index_row};
use crate::history::row::parse_line;
use crate::run_dir::{RunDir, layout};
use cowork_types::file_names;
use cowork_types::json::{Fields, merged, present};
use cowork_types::paths::name;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;

#[derive(Default)]
pub struct Rebuilt {
    rows: Vec<Value>,
    /// How many were passed over, by what they are.
    pub skipped: IndexMap<&'static str, usize>,
}

/// A row's run dir, its turn, and whether it is a critique's roll-up.
type Identity = (String, Option<u64>, bool);

fn identity(row: &Value) -> Identity {
    let is_rollup = row["critiqueRole"] == "rollup";
    (row.string("outDir").unwrap_or_default(), row["turn"].as_u64().filter(|_| !is_rollup), is_rollup)
}

fn written_at(file: &Path) -> String {
    format!("{:.3}", layout::modified(file).unwrap_or_default())
}

impl Rebuilt {
    pub fn scan(runs_root: &Path) -> Self {
        let mut rebuilt = Self::default();
        rebuilt.count_links(runs_root);
        for scenario in layout::scenario_folders(runs_root) {
            rebuilt.count_links(&scenario);
            layout::folders(&scenario).into_iter().for_each(|dir| rebuilt.add_run(&RunDir(dir)));
        }
        rebuilt
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    fn skip(&mut self, what: &'static str) {
        *self.skipped.entry(what).or_default() += 1;
    }

    fn count_links(&mut self, dir: &Path) {
        let entries = dir.read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| entry.path().is_symlink()).for_each(|_| self.skip("link(s)"));
    }

    fn add_run(&mut self, dir: &RunDir) {
        if !layout::markers(dir).is_empty() {
            return self.skip("run(s) in the legacy layout, which `cowork migrate-run-dir` converts");
        }
        let before = self.rows.len();
        for turn in layout::turns(dir) {
            let file = dir.turn(turn).join(file_names::RESULT);
            let result = dir.result(turn);
            let place = json!({"outDir": dir.0.to_string_lossy(), "turn": turn});
            let command = if result["mode"] == "chat" { "chat" } else { "run" };
            let is_replay = result["command"] == "replay";
            let result = merged([json!({"command": command}), result, place]);
            let row = index_row(&result, &written_at(&file), json!({"branch": null, "sha": null}));
            match Row::deserialize(&row) {
                _ if file.is_symlink() => self.skip("link(s)"),
                _ if !file.exists() => {}
                _ if is_replay => self.skip("replay(s)"),
                Ok(_) => self.rows.push(row),
                Err(_) => self.skip("damaged result(s)"),
            }
        }
        let rollup = self.rows.get(before).and_then(|task| critique_rollup(dir, task));
        self.rows.extend(rollup);
    }

    /// The new content of the index. Rows that cannot be made again, such as a pruned run's, are kept from `old`.
    pub fn merge(self, old: &[u8]) -> String {
        let rebuilt_dirs: HashSet<_> = self.rows.iter().map(|row| identity(row).0).collect();
        let mut rebuilt: IndexMap<_, _> = self.rows.into_iter().map(|row| (identity(&row), row)).collect();
        let mut lines = Vec::new();
        let line = |row: &Value| (row.string("ts"), format!("{row}\n"));
        let old_rows = old.split(|byte| *byte == b'\n').filter_map(|line| parse_line::<Value>(line).ok());
        for row in old_rows.filter(|row| Row::deserialize(row).is_ok()) {
            let identity = identity(&row);
            match rebuilt.get_mut(&identity) {
                Some(new) => {
                    let has_own_command = new["command"] != "run";
                    let kept = ["ts", "git"].into_iter().chain((!has_own_command).then_some("command"));
                    let project = (new.get("project").is_none() && row.get("project").is_some()).then_some("project");
                    kept.chain(project).for_each(|key| new[key] = row[key].clone());
                }
                None if matches!(&identity, (dir, None, false) if rebuilt_dirs.contains(dir)) => {}
                None => lines.push(line(&row)),
            }
        }
        lines.extend(rebuilt.values().map(line));
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

/// Adds the evaluator's cost to the index, once the critique's report is in its run dir.
pub fn index_critique(runs_root: &Path, dir: &Path) -> cowork_types::Result<()> {
    let task = super::rows(runs_root).find(|row| row.text("outDir").map(Path::new) == Some(dir));
    task.and_then(|task| critique_rollup(&RunDir(dir.into()), &task))
        .map_or(Ok(()), |row| super::append(runs_root, &row))
}

/// What a critique's evaluator cost, on top of the run's own turns.
fn critique_rollup(dir: &RunDir, task: &Value) -> Option<Value> {
    const REPORT: &str = "critique-report.json";
    let report = dir.json(REPORT);
    let cost = &report["costUsd"];
    let (total, is_whole) = (cost["totalUsd"].as_f64()?, cost["complete"] != false);
    let evaluator = ["evaluatorPass1Usd", "evaluatorPass2Usd"].iter().filter_map(|key| cost[key].as_f64());
    let mut row = json!({
        "v": 1, "ts": written_at(&dir.join(REPORT)), "command": "skill", "runId": name(&dir.0), "pass": true, "signals": [],
        "result": if is_whole { "success" } else { "error" }, "partial": !is_whole, "nonDeterministic": false,
        "costUsd": evaluator.reduce(|a, b| a + b), "critiqueTotalUsd": total, "critiqueRole": "rollup", "skill": report["gradedSkill"],
    });
    for key in [
        "scenario",
        "slug",
        "outDir",
        "project",
        "fidelity",
        "effectiveFidelity",
        "baseline",
        "runLabel",
        "skillHash",
        "git",
    ] {
        row[key] = task[key].clone();
    }
    Some(present(row))
}
