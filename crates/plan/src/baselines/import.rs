//! Takes a baseline file of `cowork-harness`, and parts the fields that `cowork` acts on from the rest.

use super::{Named, shipped};
use cowork_types::baseline::{Baseline, gate_id, is_version, version_key};
use cowork_types::json::{Fields, to_value};
use cowork_types::{Note, Result};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};
use std::path::Path;

pub struct Imported {
    pub document: Value,
    /// The dotted paths of the fields that were left out. Comments are left out too, and not named.
    pub unused: IndexSet<String>,
    pub notes: Vec<Note>,
}

pub fn import(file: &Path) -> Result<Imported> {
    let named = Named::of_file(file.into());
    let (baseline, mut document) = (named.load()?, named.document()?);
    // It ends up in a file's name.
    if !is_version(&baseline.app_version) {
        return Err(named.invalid(&format!("appVersion {:?} is not a version", baseline.app_version)));
    }
    let mut unused = IndexSet::new();
    if let Some(Value::Array(mounts)) = document.pointer_mut("/mountLayout/mounts") {
        let others = mounts.extract_if(.., |row| row["name"] != "outputs");
        unused.extend(others.map(|row| format!("mountLayout.mounts[{}]", row.text("name").unwrap_or_default())));
    }
    keep_used(&mut document, &used_fields(&baseline), &mut Vec::new(), &mut unused);
    unused.sort();
    Ok(Imported { document, unused, notes: disagreements(&baseline) })
}

/// The fields of `Baseline`, and the gates that the built-in baselines pin for such a release.
fn used_fields(baseline: &Baseline) -> Value {
    let older = shipped::versions().filter(|version| version_key(version) <= version_key(&baseline.app_version));
    let built_in = [shipped::document(older.last().unwrap_or_default()), shipped::newest()];
    let pinned = Vec::from_iter(built_in.iter().filter_map(|one| one["provenance"]["gates"].as_object()).flatten());
    let gates = baseline.provenance.gates.keys().filter_map(|key| {
        let (_, gate) = pinned.iter().find(|(other, _)| gate_id(other) == gate_id(key))?;
        Some((key.clone(), json!({"on": null, "value": gate["value"]})))
    });
    let mut used = to_value(baseline);
    used["provenance"]["gates"] = Map::from_iter(gates).into();
    used
}

fn keep_used(value: &mut Value, used: &Value, path: &mut Vec<String>, unused: &mut IndexSet<String>) {
    match (value, used) {
        (Value::Object(fields), Value::Object(used)) => fields.retain(|key, field| {
            path.push(key.clone());
            match used.get(key) {
                Some(used) => keep_used(field, used, path, unused),
                None if key == "note" || key.starts_with('$') => {}
                None => drop(unused.insert(shown(path))),
            }
            path.pop();
            used.contains_key(key)
        }),
        (Value::Array(rows), Value::Array(used)) => {
            rows.iter_mut().zip(used).for_each(|(row, used)| keep_used(row, used, path, unused));
        }
        _ => {}
    }
}

/// A field that every model or every gate has is named once.
fn shown(path: &[String]) -> String {
    match path {
        [top, table, _, field] if table == "effortByModel" || table == "gates" => format!("{top}.{table}.*.{field}"),
        _ => path.join("."),
    }
}

/// Some published files were corrected later, so a rule that differs from our table is worth a look.
fn disagreements(baseline: &Baseline) -> Vec<Note> {
    let (own, usual) = (baseline.behaviour(), baseline.without_own_rules().behaviour());
    let fields = [
        ("the mode of outputs in mountLayout.mounts", own.allows_deletes_in_outputs != usual.allows_deletes_in_outputs),
        ("hostLoopFence", own.fence_from_agent != usual.fence_from_agent),
        ("network.webFetchVendorDeny", own.fetch_deny_list != usual.fetch_deny_list),
    ];
    let release = &baseline.app_version;
    let warn = |field| format!("{field} differs from what cowork knows of Desktop {release}; runs follow the file");
    fields.into_iter().filter(|(_, differs)| *differs).map(|(field, _)| Note::Warning(warn(field))).collect()
}
