//! The differences between two baselines, field by field.

use cowork_types::json::{KeyOrder, stringify};
use cowork_types::views::baselines::{Change, Entry};
use serde_json::Value;
use std::collections::HashSet;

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
