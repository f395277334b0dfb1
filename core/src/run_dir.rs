//! The layout of a run directory, and the small files that are derived from a result.

use crate::error::Context;
use crate::json::{Fields, to_value};
use crate::text::{cut, sha256_hex};
use crate::{Result, pattern};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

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
    pub const ORIGIN: &str = ".origin";

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The lines of a log that are not blank.
    pub fn lines(&self, name: &str) -> Result<Vec<String>> {
        let text = crate::text::read_text(&self.join(name), "the log", 1 << 30)?;
        Ok(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect())
    }

    /// Null unless the file holds JSON.
    pub fn json(&self, name: &str) -> Value {
        let text = crate::text::read_text(&self.join(name), name, 1 << 30);
        text.ok().and_then(|text| crate::json::parse(&text).ok()).unwrap_or_default()
    }

    pub fn turn(&self, number: u64) -> PathBuf {
        self.0.join(format!("turns/{number}"))
    }

    /// What the sandbox sees as its session root.
    pub fn session(&self) -> PathBuf {
        self.0.join(if self.has_no_sandbox() { "work" } else { "work/session" })
    }

    pub fn work_root(&self) -> PathBuf {
        self.0.join(if self.has_no_sandbox() { "work" } else { "work/session/mnt" })
    }

    /// As at `protocol`. No sandbox can make these folders.
    fn has_no_sandbox(&self) -> bool {
        ["work/outputs", "work/uploads"].iter().any(|name| self.0.join(name).is_dir())
    }
}

/// Writes a file so that a reader sees all of it or none.
pub fn write_atomically(path: &Path, content: &str) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = path.with_file_name(format!(".{}.{}.tmp", &sha256_hex(&*name)[..8], std::process::id()));
    let written = std::fs::write(&draft, content).and_then(|()| std::fs::rename(&draft, path));
    written.inspect_err(|_| drop(std::fs::remove_file(&draft))).cannot_path("write", path)
}

/// An object of the fields that are not null.
pub fn present(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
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

/// The line of `index.jsonl` for a stored result.
pub fn index_row(result: &Value, ts: &str, git: Value) -> Value {
    let out_dir = Path::new(result.text("outDir").unwrap_or_default());
    let name = |path: Option<&Path>| path.and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
    let by_model = |key: &str| {
        Some(result["modelUsage"].as_object()?.values().filter_map(|usage| usage[key].as_f64()).fold(0.0, |a, b| a + b))
    };
    let usage = &result["usage"];
    let critique_role = match result["turn"].as_u64() {
        _ if !name(Some(out_dir)).is_some_and(|id| id.starts_with("sess-crit-")) => None,
        Some(1) => Some("task"),
        Some(2) => Some("reflection"),
        _ => None,
    };
    let signals: Vec<_> = result["verdict"].list("signals").iter().map(|signal| &signal["code"]).collect();
    let mut row = json!({"v": 1, "ts": ts, "slug": name(out_dir.parent()), "runId": name(Some(out_dir))});
    for key in [
        "command",
        "scenario",
        "outDir",
        "fidelity",
        "effectiveFidelity",
        "baseline",
        "modelSource",
        "result",
        "mishap",
        "runLabel",
        "turn",
        "durationMs",
    ] {
        row[key] = result[key].clone();
    }
    for (key, value) in [
        ("pass", crate::result::has_passed(result).into()),
        ("signals", json!(signals)),
        ("skillHash", to_value(result["fingerprint"].text("skillHash").map(|hash| cut(hash, 12)))),
        ("costUsd", result["cost"]["usd"].clone()),
        (
            "tokens",
            to_value(
                usage["input_tokens"].as_u64().zip(usage["output_tokens"].as_u64()).map(|(a, b)| a.saturating_add(b)),
            ),
        ),
        ("turns", usage["turns"].clone()),
        ("cacheReadTokens", to_value(by_model("cacheReadInputTokens").map(|tokens| tokens as u64))),
        ("modelCostUsd", to_value(by_model("costUSD"))),
        ("partial", (result["partial"] == true).into()),
        ("nonDeterministic", (result["nonDeterministic"] == true).into()),
        ("git", git),
        ("critiqueRole", to_value(critique_role)),
    ] {
        row[key] = value;
    }
    present(row)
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
