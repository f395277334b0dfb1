//! `inspect`: what a run left.

use crate::result::UnansweredGate;
use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

#[derive(Debug, Serialize)]
pub struct Inspection {
    #[serde(flatten)]
    pub facts: RunFacts,
    pub artifacts: Vec<Artifact>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunFacts {
    pub scenario: Option<String>,
    pub fidelity: Option<String>,
    pub result: Option<String>,
    pub run_label: Option<String>,
    pub skill_hash: Option<String>,
    pub partial: Option<bool>,
    pub unanswered_gate: Option<UnansweredGate>,
    pub duration_ms: Option<u64>,
    /// With every key that the tool which stored it wrote.
    pub cost: Option<Value>,
    #[serde(skip)]
    pub cost_usd: Option<f64>,
    pub work_dir_available: bool,
    pub artifacts_recorded: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct Artifact {
    pub path: String,
    pub bytes: Option<u64>,
    /// The top level of a JSON file.
    pub preview: Option<Value>,
}
