//! `status`: how far a run has got.

use crate::json::{self, Fields, merged, present, to_value};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashMap;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Done,
    Error,
}

/// A run's `status.json`. Its JSON keeps every key of the file, whichever tool wrote it.
#[derive(Debug, Clone)]
pub struct Status {
    pub run_id: String,
    pub scenario: String,
    pub project: String,
    pub state: State,
    pub started_at: Option<String>,
    pub updated_at: String,
    pub elapsed_ms: u64,
    pub tool_counts: HashMap<String, u64>,
    pub subagents: u64,
    pub pass: Option<bool>,
    /// Of a run that the daemon has in hand.
    pub live: Option<Live>,
    document: Value,
}

/// What only the daemon knows of a run.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Live {
    pub run_id: String,
    /// Such as `waiting_for_answer`.
    pub phase: String,
    pub open_gates: Vec<u32>,
    pub project: String,
    pub run_dir: Option<String>,
    pub error: Option<String>,
    #[serde(skip)]
    pub has_ended: bool,
}

impl Status {
    /// `None` if the document is no status.
    pub fn of_file(document: Value) -> Option<Self> {
        let is_valid = State::deserialize(&document["state"]).is_ok()
            && document.text("updatedAt").is_some_and(|time| !time.is_empty())
            && document["toolCounts"].is_object()
            && document["subagentCount"].is_number();
        is_valid.then(|| Self::new(document, None))
    }

    /// `file` is the text of its `status.json`, which is empty until it has a run dir.
    pub fn of_live(live: Live, file: &str, now: &str) -> Self {
        let state = if live.has_ended { State::Error } else { State::Running };
        let before_a_run_dir = |_| {
            json!({
                "schemaVersion": 1, "state": state, "sessionId": live.run_id, "updatedAt": now, "toolCounts": {},
                "subagentCount": 0,
            })
        };
        let mut document = present(merged([json::parse(file).unwrap_or_else(before_a_run_dir), to_value(&live)]));
        if document["state"] == "running" {
            document["state"] = to_value(state);
        }
        Self::new(document, Some(live))
    }

    fn new(document: Value, live: Option<Live>) -> Self {
        let text = |key: &str| document.string(key).unwrap_or_default();
        let counts = document["toolCounts"].as_object().into_iter().flatten();
        Self {
            run_id: document.string("runId").unwrap_or_else(|| text("sessionId")),
            scenario: text("scenario"),
            project: text("project"),
            state: State::deserialize(&document["state"]).unwrap_or(State::Error),
            started_at: document.string("startedAt"),
            updated_at: text("updatedAt"),
            elapsed_ms: document["elapsedMs"].as_u64().unwrap_or_default(),
            tool_counts: counts.filter_map(|(tool, count)| Some((tool.clone(), count.as_u64()?))).collect(),
            subagents: document["subagentCount"].as_u64().unwrap_or_default(),
            pass: document["pass"].as_bool(),
            live,
            document,
        }
    }

    pub fn set_pass(&mut self, pass: bool) {
        (self.pass, self.document["pass"]) = (Some(pass), pass.into());
    }

    /// A run that has ended is as good as its verdict.
    pub fn is_ok(&self) -> bool {
        self.pass.unwrap_or(self.state != State::Error)
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document.serialize(serializer)
    }
}

#[derive(Debug, Serialize)]
pub struct OneRun {
    version: &'static str,
    /// It says that it is running, and nothing has updated it for too long.
    pub stale: bool,
    #[serde(flatten)]
    pub status: Status,
}

impl OneRun {
    pub fn new(status: Status, stale: bool) -> Self {
        Self { version: VERSION, stale, status }
    }
}

#[derive(Debug, Serialize)]
pub struct Running {
    pub runs: Vec<Status>,
}

/// The newest run of a scenario.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Latest {
    version: &'static str,
    pub scenario: String,
    pub out_dir: String,
    pub created_at: String,
    /// As it was stored.
    #[serde(skip_serializing_if = "Value::is_null")]
    verdict: Value,
}

impl Latest {
    pub fn new(scenario: String, out_dir: String, created_at: String, verdict: Value) -> Self {
        Self { version: VERSION, scenario, out_dir, created_at, verdict }
    }

    pub fn pass(&self) -> Option<bool> {
        self.verdict["pass"].as_bool()
    }
}
