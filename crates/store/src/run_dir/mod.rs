//! The layout of a run directory, and the small files that are derived from a result.

pub mod layout;
pub mod results;
pub mod status;

use crate::file_tree::Tree;
use cowork_plan::launch::places::Places;
use cowork_types::cloud::CLOUD;
use cowork_types::json::{Fields, present};
use cowork_types::{Result, file_names};
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(Debug, Clone)]
pub struct RunDir(pub PathBuf);

impl RunDir {
    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The lines of a log that are not blank.
    pub fn lines(&self, name: &str) -> Result<Vec<String>> {
        let text = cowork_plan::fs::read_text(&self.join(name), "the log", cowork_plan::fs::MAX_RECORD_BYTES)?;
        Ok(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect())
    }

    /// Null unless the file holds JSON.
    pub fn json(&self, name: &str) -> Value {
        cowork_plan::fs::read(&self.join(name))
    }

    /// Null unless that turn has one that can be read.
    pub fn result(&self, turn: u64) -> Value {
        cowork_plan::fs::read(&self.turn(turn).join(file_names::RESULT))
    }

    pub fn turn(&self, number: u64) -> PathBuf {
        self.0.join(format!("turns/{number}"))
    }

    /// What the sandbox sees as its session root.
    pub fn session(&self) -> PathBuf {
        self.0.join(if self.has_no_sandbox() { file_names::BARE_MNT } else { file_names::SESSION })
    }

    /// The folder in which the agent started. On the cloud lane the skill may have removed it, and then it holds nothing.
    pub fn open_scratchpad(&self) -> std::io::Result<Tree> {
        let container = Tree::open(&self.join(file_names::CONTAINER), Vec::new());
        container.and_then(|root| root.beneath(&CLOUD.cwd[1..])).or_else(|_| Tree::open(&self.session(), Vec::new()))
    }

    pub fn work_root(&self) -> PathBuf {
        self.0.join(if self.has_no_sandbox() { file_names::BARE_MNT } else { file_names::MNT })
    }

    /// As at `protocol`. No sandbox can make these folders.
    fn has_no_sandbox(&self) -> bool {
        ["work/outputs", "work/uploads"].iter().any(|name| self.0.join(name).is_dir())
    }
}

/// The line of ours in the event log with which each later turn begins.
pub fn turn_marker(turn: u64) -> String {
    json!({"_emu": "turn_start", "turn": turn}).to_string()
}

pub fn is_turn_marker(line: &str) -> bool {
    line.len() < 100 && cowork_types::json::parse::<Value>(line).is_ok_and(|frame| frame["_emu"] == "turn_start")
}

/// The lines of `run.jsonl` for a stored result.
pub fn run_log(result: &Value, run_id: &str, cwd: &str, transcript: &str) -> Vec<Value> {
    let mut lines = vec![
        json!({"t": "run", "scenario": result["scenario"], "fidelity": result["fidelity"], "runId": run_id,
               "result": result["result"], "cwd": cwd, "turn": result["turn"]}),
        json!({"t": "init", "tools": result["context"].list("tools").len()}),
    ];
    for (tag, key) in [
        ("decision", "decisions"),
        ("subagent", "subagents"),
        ("unanswered", "nonReproducibleAnswers"),
        ("gate_delivery", "gateDeliveries"),
        ("egress", "egress"),
    ] {
        let tagged = |item: &Value| {
            [("t".to_owned(), tag.into())].into_iter().chain(item.as_object().cloned().unwrap_or_default()).collect()
        };
        lines.extend(result.list(key).iter().map(tagged).map(Value::Object));
    }
    lines.push(json!({"t": "transcript", "text": transcript}));
    lines.push(json!({"t": "tool_counts", "counts": result["toolCounts"]}));
    lines.push(present(json!({"t": "cost", "usage": result["usage"], "metrics": result["cost"]})));
    lines
}

/// `trace.json` for a stored result.
pub fn trace(result: &Value, questions: &[String]) -> Value {
    let steps: Vec<_> = result["toolCounts"].as_object().into_iter().flat_map(|counts| counts.keys()).collect();
    let mut trace = json!({"steps": steps, "toolCounts": result["toolCounts"], "questions": questions});
    for key in ["subagents", "gateDeliveries", "egress", "decisions", "durationMs", "cost"] {
        trace[key] = result[key].clone();
    }
    present(trace)
}

/// Those of a kept run, if it ran at `hostloop`.
pub fn host_loop_places(dir: &RunDir) -> Option<Places> {
    let mounts = Some(dir.json(file_names::MOUNTS)).filter(|mounts| mounts["effectiveFidelity"] == "hostloop")?;
    let folders = mounts["folders"].as_object().into_iter().flatten();
    Some(Places {
        mnt: dir.work_root().to_string_lossy().into(),
        elsewhere: folders.filter_map(|(at, source)| Some((at.clone(), source.as_str()?.into()))).collect(),
        ..Places::in_sandbox(&format!("/sessions/{}", mounts["sessionId"].as_str()?))
    })
}

#[cfg(test)]
mod tests {

    use cowork_types::file_names::slug;

    #[test]
    fn a_slug_is_one_safe_folder_name() {
        assert_eq!(slug("../a/b..c Ü"), "a-b.c Ü");
        assert_eq!(slug("..."), "scenario");
        assert_eq!(slug(&"a".repeat(129)).len(), 137);
        assert!(slug(&"報".repeat(100)).len() < 255);
    }
}
