//! One line of `index.jsonl`, as either tool writes it.

use crate::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const ROW_START: &str = r#"{"v":1,"#;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub ts: String,
    pub command: String,
    pub scenario: String,
    pub run_id: String,
    pub out_dir: String,
    pub fidelity: String,
    pub effective_fidelity: Option<String>,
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
