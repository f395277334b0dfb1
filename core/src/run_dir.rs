//! The layout of a run directory, and the small files that are derived from a result.

use crate::json::{Fields, present};
use crate::text::{cut, sha256_hex};
use crate::{Result, pattern};
use serde_json::{Value, json};
use std::path::PathBuf;

/// How the id of a session that the user has named begins.
pub const PINNED_PREFIX: &str = "sess-";

/// A scenario's name as a folder name.
pub fn slug(name: &str) -> String {
    const MAX_CHARS: usize = 128;
    const MAX_NAME_BYTES: usize = 230;
    let dashed = name.replace(|c: char| c == '/' || c == '\\' || c.is_control(), "-");
    let collapsed = pattern!(r"\.{2,}").replace_all(&dashed, ".");
    let slug = collapsed.trim_start_matches(['.', '-']);
    // File systems count bytes, and 128 characters of some scripts are more than they allow.
    match cut(&slug[..slug.floor_char_boundary(MAX_NAME_BYTES)], MAX_CHARS) {
        "" => "scenario".into(),
        head if head.len() == slug.len() => slug.into(),
        head => format!("{head}-{}", &sha256_hex(slug)[..8]),
    }
}

#[derive(Debug, Clone)]
pub struct RunDir(pub PathBuf);

impl RunDir {
    pub const EVENTS: &str = "events.jsonl";
    pub const CONTROL_OUT: &str = "control-out.jsonl";
    pub const TIMELINE: &str = "timeline.jsonl";
    pub const AGENT_STDERR: &str = "agent.stderr.log";
    pub const EGRESS: &str = "proxy/egress.log";
    pub const STATUS: &str = "status.json";
    pub const SCENARIO: &str = "scenario.json";
    pub const RESULT: &str = "result.json";
    pub const RUN_LOG: &str = "run.jsonl";
    pub const TRACE: &str = "trace.json";
    pub const RESOURCES: &str = "resources.jsonl";
    pub const MOUNTS: &str = "mounts.json";
    /// What the user allowed during the session.
    pub const GRANTS: &str = "grants.json";
    /// Where the host loop's agent starts on a machine with no `/var/empty`.
    pub const HOST_CWD: &str = "host-cwd";
    /// The work root, and at `protocol` the other.
    pub const MNT: &str = "work/session/mnt";
    pub const BARE_MNT: &str = "work";
    pub const ORIGIN: &str = ".origin";

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The lines of a log that are not blank.
    pub fn lines(&self, name: &str) -> Result<Vec<String>> {
        let text = crate::text::read_text(&self.join(name), "the log", crate::text::MAX_RECORD_BYTES)?;
        Ok(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect())
    }

    /// Null unless the file holds JSON.
    pub fn json(&self, name: &str) -> Value {
        crate::json::read(&self.join(name))
    }

    /// Null unless that turn has one that can be read.
    pub fn result(&self, turn: u64) -> Value {
        crate::json::read(&self.turn(turn).join(Self::RESULT))
    }

    pub fn turn(&self, number: u64) -> PathBuf {
        self.0.join(format!("turns/{number}"))
    }

    /// What the sandbox sees as its session root.
    pub fn session(&self) -> PathBuf {
        self.0.join(if self.has_no_sandbox() { "work" } else { "work/session" })
    }

    pub fn work_root(&self) -> PathBuf {
        self.0.join(if self.has_no_sandbox() { Self::BARE_MNT } else { Self::MNT })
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
    line.len() < 100 && crate::json::parse::<Value>(line).is_ok_and(|frame| frame["_emu"] == "turn_start")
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

#[cfg(test)]
mod tests {
    use super::slug;

    #[test]
    fn a_slug_is_one_safe_folder_name() {
        assert_eq!(slug("../a/b..c Ü"), "a-b.c Ü");
        assert_eq!(slug("..."), "scenario");
        assert_eq!(slug(&"a".repeat(129)).len(), 137);
        assert!(slug(&"報".repeat(100)).len() < 255);
    }
}
