//! The differences between two recordings: calls, words, files and facts.

use super::masks;
use crate::review::Recording;
use cowork_types::agent::event::Call;
use cowork_types::json::{Fields, KeyOrder, present, stringify};
use cowork_types::text::{cut, sha256_hex};
use serde::Serialize;
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use std::collections::BTreeMap;

const CANON_CHARS: usize = 2000;

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
struct Row {
    name: String,
    canon: String,
}

fn calls(recorded: &Recording, masks: bool) -> Vec<Row> {
    let row = |call: &Call| {
        let whole = stringify(&if masks { masks::input(&call.input) } else { call.input.clone() }, KeyOrder::Source);
        let canon = match whole.encode_utf16().count() {
            length if length > CANON_CHARS => {
                format!("{}…#{length}·{:.16}", cut(&whole, CANON_CHARS), sha256_hex(&whole))
            }
            _ => whole,
        };
        Row { name: call.name.clone(), canon }
    };
    recorded.calls().filter(|call| call.parent.is_none()).map(row).collect()
}

fn tools(a: &[Row], b: &[Row]) -> Vec<Value> {
    let ops = capture_diff_slices(Algorithm::Myers, a, b).into_iter().map(|op| op.as_tag_tuple());
    ops.flat_map(|(tag, old, new)| match (tag, &a[old], &b[new]) {
        (DiffTag::Equal, a, b) => a.iter().zip(b).map(|(a, b)| json!({"op": "same", "a": a, "b": b})).collect(),
        (_, [a], [b]) if a.name == b.name => vec![json!({"op": "changed", "a": a, "b": b})],
        (_, a, b) => {
            let removed = a.iter().map(|a| json!({"op": "removed", "a": a}));
            removed.chain(b.iter().map(|b| json!({"op": "added", "b": b}))).collect()
        }
    })
    .collect()
}

fn lines(recorded: &Recording, masks: bool) -> Vec<String> {
    recorded.said().flat_map(str::lines).map(|line| if masks { masks::text(line) } else { line.into() }).collect()
}

fn transcript(a: &[String], b: &[String]) -> Vec<Value> {
    let ops = capture_diff_slices(Algorithm::Myers, a, b);
    let name = |tag| match tag {
        similar::ChangeTag::Equal => "same",
        similar::ChangeTag::Delete => "removed",
        similar::ChangeTag::Insert => "added",
    };
    ops.iter()
        .flat_map(|op| op.iter_changes(a, b))
        .map(|change| json!({"op": name(change.tag()), "text": change.value()}))
        .collect()
}

/// By path. A run lists only what it could write, so beside one a cassette's inputs are left out.
fn digests(recorded: &Recording, keeps_inputs: bool) -> Option<BTreeMap<&str, String>> {
    let files = recorded.result["artifacts"].as_array()?;
    if let Some(artifacts) = recorded.cassette().and_then(|cassette| cassette.data.artifacts.as_ref()) {
        let kept = artifacts.iter().filter(|artifact| keeps_inputs || !artifact.is_input());
        return Some(kept.map(|artifact| (artifact.path.as_str(), artifact.sha256.clone())).collect());
    }
    let stored =
        recorded.result.list("workspaceFiles").iter().filter_map(|file| file.text("path").zip(file.text("sha256")));
    let (stored, tree) = (BTreeMap::from_iter(stored), recorded.files());
    let digest =
        |path| tree.as_ref().and_then(|tree| tree.sha256(path).ok()).or_else(|| Some(stored.get(path)?.to_string()));
    let digests = files.iter().filter_map(|file| {
        let path = file.text("path")?;
        Some((path, digest(path).unwrap_or_else(|| format!("size:{}", file["bytes"]))))
    });
    Some(digests.collect())
}

fn artifacts(a: &BTreeMap<&str, String>, b: &BTreeMap<&str, String>) -> Value {
    let only = |these: &BTreeMap<&str, String>, others: &BTreeMap<&str, String>| {
        Value::from_iter(these.keys().filter(|path| !others.contains_key(*path)).copied())
    };
    let changed = a.iter().filter(|(path, digest)| b.get(*path).is_some_and(|other| other != *digest));
    json!({"added": only(b, a), "removed": only(a, b), "changed": Value::from_iter(changed.map(|(path, _)| *path))})
}

fn facts(recorded: &Recording, is_mixed: bool) -> [(&'static str, Value); 5] {
    let (result, is_run) = (&recorded.result, recorded.cassette().is_none());
    let passed = result["assertions"].as_array().map(|all| all.iter().all(|assertion| assertion["pass"] == true));
    [
        ("result", result["result"].clone()),
        ("effectiveFidelity", result["effectiveFidelity"].clone()),
        ("baseline", if is_mixed && !is_run { &result["fingerprint"] } else { result }["baseline"].clone()),
        ("assertionsPassed", json!(passed.filter(|_| is_run && !is_mixed))),
        ("skillHash", json!(result["fingerprint"].text("skillHash").map(|hash| cut(hash, 12)))),
    ]
}

/// The payload of `diff`, less the two names.
pub fn compare(a: &Recording, b: &Recording, masks: bool) -> Value {
    let is_mixed = a.kind() != b.kind();
    let (tools, transcript) =
        (tools(&calls(a, masks), &calls(b, masks)), transcript(&lines(a, masks), &lines(b, masks)));
    let (availability, files) = match (digests(a, !is_mixed), digests(b, !is_mixed)) {
        (Some(a), Some(b)) => ("both-available", Some(artifacts(&a, &b))),
        (None, Some(_)) => ("a-unavailable", None),
        (Some(_), None) => ("b-unavailable", None),
        (None, None) => ("both-unavailable", None),
    };
    let changed = facts(a, is_mixed).into_iter().zip(facts(b, is_mixed)).filter(|(a, b)| a != b);
    let meta: Vec<_> =
        changed.map(|((field, from), (_, to))| present(json!({"field": field, "from": from, "to": to}))).collect();
    let differs = |ops: &[Value]| ops.iter().any(|op| op["op"] != "same");
    let has_same_files = availability.starts_with("both")
        && files.iter().all(|files| ["added", "removed", "changed"].iter().all(|key| files.list(key).is_empty()));
    json!({
        "kinds": [a.kind(), b.kind()],
        "identical": !differs(&tools) && has_same_files && meta.is_empty(),
        "transcriptDiffers": differs(&transcript),
        "artifactsAvailability": availability,
        "views": present(json!({"tools": tools, "transcript": transcript, "artifacts": files, "meta": meta})),
    })
}
