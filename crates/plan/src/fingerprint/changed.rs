//! Which of a skill's files differ between two fingerprints.

use crate::yaml::Document;
use cowork_types::file_names::REDACTION_POLICY;
use cowork_types::json::Fields;
use cowork_types::redaction::could_be_redaction_of;
use std::collections::BTreeSet;
use std::path::Path;

/// A skill that is its own project holds its tests too. They are judged as scenarios, and are no part of the skill.
fn is_test(path: &str, roots: &[&Path]) -> bool {
    let is_scenario = |root: &&Path| {
        Document::load(&root.join(path), "scenario").is_ok_and(|Document { value, .. }| {
            value.text("prompt").is_some()
                && ["fidelity", "session", "model_script"].iter().any(|key| value.get(key).is_some())
        })
    };
    Path::new(path).ends_with(REDACTION_POLICY)
        || (cowork_types::pattern!(r"\.ya?ml$").is_match(path) && roots.iter().any(is_scenario))
}

/// Sorted. `then` and `now` pair each path with its digest, and `roots` are today's skill folders.
pub fn changed_files(then: &[(String, String)], now: &[(String, String)], roots: &[&Path]) -> Vec<String> {
    let (then, now) = (BTreeSet::from_iter(then), BTreeSet::from_iter(now));
    let (mut old, mut new) = (Vec::from_iter(then.difference(&now)), Vec::from_iter(now.difference(&then)));
    old.retain(|(path, digest)| {
        let twin = new.iter().position(|(other, same)| same == digest && could_be_redaction_of(path, other));
        // An older recording counted the `.env` that is never staged.
        let is_withheld = Path::new(path).ends_with(".env") && new.iter().all(|(other, _)| other != path);
        twin.map(|at| new.remove(at)).is_none() && !is_withheld
    });
    let paths = BTreeSet::from_iter(old.into_iter().chain(new).map(|(path, _)| path));
    paths.into_iter().filter(|path| !is_test(path, roots)).cloned().collect()
}
