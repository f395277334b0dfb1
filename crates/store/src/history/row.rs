//! One line of `index.jsonl`, as either tool writes it.

use cowork_types::json::{self, Fields, present, to_value};
use cowork_types::text::cut;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::path::Path;

const ROW_START: &str = r#"{"v":1,"#;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub ts: String,
    pub command: String,
    pub scenario: String,
    pub run_id: String,
    pub out_dir: String,
    pub project: Option<String>,
    pub fidelity: String,
    pub effective_fidelity: Option<String>,
    /// It ran in the cloud's container.
    #[serde(default)]
    pub cloud: bool,
    pub baseline: String,
    /// `cowork-harness` writes none, and has only live runs.
    pub model_source: Option<String>,
    pub result: String,
    pub mishap: Option<String>,
    pub pass: bool,
    pub run_label: Option<String>,
    pub skill_hash: Option<String>,
    pub turn: Option<u32>,
    pub critique_role: Option<String>,
    pub git: Git,
    pub cost_usd: Option<f64>,
    pub duration_ms: Option<f64>,
    pub tokens: Option<f64>,
    pub turns: Option<f64>,
    pub cache_read_tokens: Option<f64>,
    pub model_cost_usd: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct Git {
    pub branch: Option<String>,
}

/// A writer that died in mid-line leaves its stump in front of the next writer's row, which is still read.
pub fn parse_line<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_start_matches('\u{feff}');
    json::parse(line).or_else(|error| match line.rfind(ROW_START) {
        Some(start @ 1..) => json::parse(&line[start..]),
        _ => Err(error),
    })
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
        "project",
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
        ("pass", crate::run_dir::results::has_passed(result).into()),
        ("signals", json!(signals)),
        ("skillHash", to_value(result["fingerprint"].text("skillHash").map(|hash| cut(hash, 12)))),
        ("costUsd", result["cost"]["usd"].clone()),
        ("tokens", to_value(cowork_types::evidence::tokens(usage))),
        ("turns", usage["turns"].clone()),
        ("cacheReadTokens", to_value(by_model("cacheReadInputTokens").map(|tokens| tokens as u64))),
        ("modelCostUsd", to_value(by_model("costUSD"))),
        ("partial", (result["partial"] == true).into()),
        ("nonDeterministic", (result["nonDeterministic"] == true).into()),
        ("cloud", to_value(result["cloud"].is_object().then_some(true))),
        ("git", git),
        ("critiqueRole", to_value(critique_role)),
    ] {
        row[key] = value;
    }
    present(row)
}
