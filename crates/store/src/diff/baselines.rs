//! The differences between two baselines, field by field.

use cowork_types::json::{KeyOrder, stringify};
use serde::Serialize;
use serde_json::Value;
use std::collections::HashSet;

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

pub fn compare(a: &Value, b: &Value) -> Vec<Entry> {
    let mut entries = Vec::new();
    walk(Some(a), Some(b), &mut Vec::new(), &mut entries);
    entries
}

fn without(items: &[Value], others: &[Value]) -> Vec<Value> {
    let others: HashSet<_> = others.iter().map(|item| stringify(item, KeyOrder::Sorted)).collect();
    items.iter().filter(|item| !others.contains(&stringify(item, KeyOrder::Sorted))).cloned().collect()
}

fn walk<'a>(a: Option<&'a Value>, b: Option<&'a Value>, path: &mut Vec<&'a str>, entries: &mut Vec<Entry>) {
    let change = match (a, b) {
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                path.push(key);
                walk(a.get(key), b.get(key), path, entries);
                path.pop();
            }
            return;
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => match (without(b, a), without(a, b)) {
            (added, removed) if added.is_empty() && removed.is_empty() => return,
            (added, removed) => Change::Array { added, removed },
        },
        (Some(from), Some(to)) if from != to => Change::Scalar { from: from.clone(), to: to.clone() },
        (None, Some(to)) => Change::Added { to: to.clone() },
        (Some(from), None) => Change::Removed { from: from.clone() },
        _ => return,
    };
    let annotation = path.iter().any(|key| *key == "note" || key.starts_with('$'));
    entries.push(Entry { path: path.join("."), change, annotation });
}
