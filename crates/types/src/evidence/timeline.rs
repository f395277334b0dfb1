//! One line of `timeline.jsonl`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const ROOT_SCOPE: &str = "(root)";

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimelineEntry {
    pub seq: u64,
    /// Milliseconds since the turn began.
    pub ts: serde_json::Value,
    /// The agent's stdout line, from 0.
    #[serde(default)]
    pub line: u64,
    #[serde(rename = "type")]
    pub event: String,
    pub tool_use_id: Option<String>,
    pub name: Option<String>,
    pub parent_tool_use_id: Option<String>,
    pub dispatch_agent_type: Option<String>,
    pub model: Option<String>,
    pub skill_scope: Option<String>,
    pub is_error: Option<bool>,
    pub kind: Option<String>,
}

impl TimelineEntry {
    pub fn ms(&self) -> u64 {
        self.ts.as_f64().unwrap_or_default() as u64
    }

    pub fn scope(&self) -> &str {
        self.skill_scope.as_deref().unwrap_or(ROOT_SCOPE)
    }
}
