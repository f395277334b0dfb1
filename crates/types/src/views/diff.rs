//! `diff`: what differs between two baselines, or two recordings.

use super::baselines::Entry;
use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub a: String,
    pub b: String,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Diff {
    pub fn is_identical(&self) -> bool {
        match &self.comparison {
            Comparison::Baselines(baselines) => baselines.identical,
            Comparison::Recordings(recordings) => recordings.identical,
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Comparison {
    Baselines(BaselineDiff),
    Recordings(RecordingDiff),
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename = "baseline")]
pub struct BaselineDiff {
    pub identical: bool,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordingDiff {
    /// Each is `run` or `cassette`.
    pub kinds: [&'static str; 2],
    /// The model's words do not count.
    pub identical: bool,
    pub transcript_differs: bool,
    pub artifacts_availability: Availability,
    pub views: Parts,
}

/// Which of the two recorded its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Availability {
    BothAvailable,
    AUnavailable,
    BUnavailable,
    BothUnavailable,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct Parts {
    pub tools: Vec<CallChange>,
    pub transcript: Vec<LineChange>,
    pub artifacts: Option<FileChanges>,
    pub meta: Vec<FactChange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Same,
    Changed,
    Removed,
    Added,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct CallChange {
    pub op: Op,
    pub a: Option<Call>,
    pub b: Option<Call>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Call {
    pub name: String,
    /// Its input, as it is compared.
    pub canon: String,
}

#[derive(Debug, Serialize)]
pub struct LineChange {
    pub op: Op,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct FileChanges {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    /// For each changed document, how its text and cells differ. Each line starts with `-`, `+` or a space.
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub documents: std::collections::BTreeMap<String, String>,
}

impl FileChanges {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.changed.is_empty()
    }
}

#[derive(Debug, Serialize)]
pub struct FactChange {
    pub field: &'static str,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub from: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub to: Value,
}
