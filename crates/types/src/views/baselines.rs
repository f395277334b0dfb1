//! `list`, `sync`, and the differences between two baselines.

use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub file: String,
    pub name: String,
}

/// A new baseline, beside `latest`.
#[derive(Debug, Serialize)]
pub struct Synced {
    /// `None` when it was only compared.
    pub path: Option<String>,
    pub entries: Vec<Entry>,
    /// What could not be explained.
    pub deltas: Vec<String>,
    /// The fields of an imported file that were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused: Option<Vec<String>>,
    #[serde(skip)]
    pub name: String,
    /// The name of the baseline that is `latest` now.
    #[serde(skip)]
    pub latest: String,
}

/// One field in which two baselines differ.
#[derive(Debug, Serialize)]
pub struct Entry {
    /// Dotted.
    pub path: String,
    #[serde(flatten)]
    pub change: Change,
    /// It is in a comment, which no run reads.
    pub annotation: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Change {
    Scalar {
        from: Value,
        to: Value,
    },
    Added {
        to: Value,
    },
    Removed {
        from: Value,
    },
    /// Arrays compare as sets.
    Array {
        added: Vec<Value>,
        removed: Vec<Value>,
    },
}

impl std::fmt::Display for Entry {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:", self.path)?;
        match &self.change {
            Change::Scalar { from, to } => write!(out, " {from} -> {to}"),
            Change::Added { to } => write!(out, " added {to}"),
            Change::Removed { from } => write!(out, " removed {from}"),
            Change::Array { added, removed } => {
                added.iter().try_for_each(|item| write!(out, " +{item}"))?;
                removed.iter().try_for_each(|item| write!(out, " -{item}"))
            }
        }
    }
}
