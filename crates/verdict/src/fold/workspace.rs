//! What the listings from before and after a run add up to.

use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::{Artifact, FileClass};
use cowork_types::evidence::workspace::{PreRunManifest, Workspace};
use std::collections::HashSet;

/// Outputs that are gone, and whose content has not turned up under a new name.
pub(super) fn vanished_outputs(before: &PreRunManifest, after: &Workspace) -> Vec<String> {
    let outputs = || after.files.iter().flatten().filter(|file| file.class == FileClass::Output);
    let present: HashSet<_> = outputs().map(|file| &file.path).collect();
    let moved: HashSet<_> = outputs()
        .filter(|file| !before.hashes.contains_key(&file.path))
        .filter_map(|file| file.sha256.as_ref())
        .collect();
    let is_gone = |(path, digest): &(&String, &Option<String>)| {
        path.starts_with("outputs/")
            && !present.contains(path)
            && digest.as_ref().is_none_or(|digest| !moved.contains(digest))
    };
    before.hashes.iter().filter(is_gone).map(|(path, _)| path.clone()).collect()
}

pub(super) fn derive_before(manifest: PreRunManifest, evidence: &mut Evidence) {
    evidence.pre_run_paths = Collected::Yes(manifest.paths);
    evidence.pre_run_hashes = Collected::Yes(manifest.hashes);
    evidence.pre_run_origin = Collected::Yes(manifest.origin.into());
    evidence.pre_run_link_aware = Collected::Yes(true);
}

pub(super) fn derive_after(workspace: Workspace, evidence: &mut Evidence) {
    evidence.artifacts = workspace
        .files
        .as_ref()
        .map(|files| {
            let written = files.iter().filter(|file| matches!(file.class, FileClass::Output | FileClass::Mount));
            written.map(|file| Artifact { path: file.path.clone(), bytes: file.bytes }).collect()
        })
        .into();
    evidence.scratchpad_evidence_complete = Collected::Yes(workspace.is_scratchpad_whole && workspace.files.is_some());
    evidence.workspace_files = workspace.files.into();
    evidence.user_visible_roots = Collected::Yes(workspace.visible_roots);
    evidence.readonly_folder_roots = Collected::Yes(workspace.readonly_roots);
}
