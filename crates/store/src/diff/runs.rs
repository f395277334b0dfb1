//! The differences between two recordings: calls, words, files and facts.

use super::masks::Masks;
use crate::compare::diff::render;
use crate::review::Recording;
use cowork_types::agent::event::Call;
use cowork_types::files::Files;
use cowork_types::json::{Fields, KeyOrder, stringify};
use cowork_types::text::{cut, sha256_hex};
use cowork_types::views::diff::{
    self, Availability, CallChange, FactChange, FileChanges, LineChange, Op, Parts, RecordingDiff,
};
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use std::collections::BTreeMap;

const CANON_CHARS: usize = 2000;

fn calls(recorded: &Recording, masks: Option<&Masks>) -> Vec<diff::Call> {
    let row = |call: &Call| {
        let whole = stringify(&masks.map_or_else(|| call.input.clone(), |it| it.input(&call.input)), KeyOrder::Source);
        let canon = match whole.encode_utf16().count() {
            length if length > CANON_CHARS => {
                format!("{}…#{length}·{:.16}", cut(&whole, CANON_CHARS), sha256_hex(&whole))
            }
            _ => whole,
        };
        diff::Call { name: call.name.clone(), canon }
    };
    recorded.calls().filter(|call| call.parent.is_none()).map(row).collect()
}

fn tools(a: &[diff::Call], b: &[diff::Call]) -> Vec<CallChange> {
    let change = |op, a: Option<&diff::Call>, b: Option<&diff::Call>| CallChange { op, a: a.cloned(), b: b.cloned() };
    let ops = capture_diff_slices(Algorithm::Myers, a, b).into_iter().map(|op| op.as_tag_tuple());
    ops.flat_map(|(tag, old, new)| match (tag, &a[old], &b[new]) {
        (DiffTag::Equal, a, b) => a.iter().zip(b).map(|(a, b)| change(Op::Same, Some(a), Some(b))).collect(),
        (_, [a], [b]) if a.name == b.name => vec![change(Op::Changed, Some(a), Some(b))],
        (_, a, b) => {
            let removed = a.iter().map(|a| change(Op::Removed, Some(a), None));
            removed.chain(b.iter().map(|b| change(Op::Added, None, Some(b)))).collect()
        }
    })
    .collect()
}

fn lines(recorded: &Recording, masks: Option<&Masks>) -> Vec<String> {
    recorded.said().flat_map(str::lines).map(|line| masks.map_or_else(|| line.into(), |it| it.text(line))).collect()
}

fn transcript(a: &[String], b: &[String]) -> Vec<LineChange> {
    let line = |change: similar::Change<String>| LineChange {
        op: match change.tag() {
            similar::ChangeTag::Equal => Op::Same,
            similar::ChangeTag::Delete => Op::Removed,
            similar::ChangeTag::Insert => Op::Added,
        },
        text: change.value(),
    };
    capture_diff_slices(Algorithm::Myers, a, b).iter().flat_map(|op| op.iter_changes(a, b)).map(line).collect()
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

fn artifacts(a: &BTreeMap<&str, String>, b: &BTreeMap<&str, String>) -> FileChanges {
    let only = |these: &BTreeMap<&str, String>, others: &BTreeMap<&str, String>| {
        these.keys().filter(|path| !others.contains_key(*path)).map(ToString::to_string).collect()
    };
    let changed = a.iter().filter(|(path, digest)| b.get(*path).is_some_and(|other| other != *digest));
    FileChanges {
        added: only(b, a),
        removed: only(a, b),
        changed: changed.map(|(path, _)| path.to_string()).collect(),
        documents: BTreeMap::new(),
    }
}

fn documents(changed: &[String], recordings: [&Recording; 2]) -> BTreeMap<String, String> {
    let [Some(a), Some(b)] = recordings.map(Recording::files) else { return BTreeMap::new() };
    let describe = |path: &String| {
        let outline = |files: &dyn Files| match &*files.document(path).ok()?? {
            Ok(document) => Some(document.outline()),
            Err(why) => Some(format!("[it {why}]")),
        };
        let (a, b) = (outline(&*a)?, outline(&*b)?);
        let diff = (a != b).then(|| render(&Vec::from_iter(a.lines()), &Vec::from_iter(b.lines())));
        Some((path.clone(), diff.unwrap_or(" its text and cells are the same".into())))
    };
    changed.iter().filter_map(describe).collect()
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

pub fn compare(a: &Recording, b: &Recording, masks: bool) -> RecordingDiff {
    let is_mixed = a.kind() != b.kind();
    let [masks_a, masks_b] = [a, b].map(|recorded| masks.then(|| Masks::of(recorded)));
    let tools = tools(&calls(a, masks_a.as_ref()), &calls(b, masks_b.as_ref()));
    let transcript = transcript(&lines(a, masks_a.as_ref()), &lines(b, masks_b.as_ref()));
    let (availability, mut files) = match (digests(a, !is_mixed), digests(b, !is_mixed)) {
        (Some(a), Some(b)) => (Availability::BothAvailable, Some(artifacts(&a, &b))),
        (None, Some(_)) => (Availability::AUnavailable, None),
        (Some(_), None) => (Availability::BUnavailable, None),
        (None, None) => (Availability::BothUnavailable, None),
    };
    files.iter_mut().for_each(|files| files.documents = documents(&files.changed, [a, b]));
    let changed = facts(a, is_mixed).into_iter().zip(facts(b, is_mixed)).filter(|(a, b)| a != b);
    let meta: Vec<_> = changed.map(|((field, from), (_, to))| FactChange { field, from, to }).collect();
    let has_same_files = files.as_ref().map_or(availability == Availability::BothUnavailable, FileChanges::is_empty);
    RecordingDiff {
        kinds: [a.kind(), b.kind()],
        identical: tools.iter().all(|change| change.op == Op::Same) && has_same_files && meta.is_empty(),
        transcript_differs: transcript.iter().any(|change| change.op != Op::Same),
        artifacts_availability: availability,
        views: Parts { tools, transcript, artifacts: files, meta },
    }
}
