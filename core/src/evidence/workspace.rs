//! Listings of the session's files, before the agent starts and after it has stopped.

use super::Evidence;
use super::files::{Files, Found, Tree};
use super::records::{Artifact, FileClass, WorkspaceFile};
use crate::text::stored_order;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashSet;

pub const DEFAULT_HASH_CAP: u64 = 50 << 20;
pub const WHOLE_WALK: &str = "local-walk";

/// The digest, or why there is none.
fn hash(tree: &Tree, file: &Found, cap: u64) -> Result<String, &'static str> {
    if file.bytes > cap { Err("over-cap") } else { tree.sha256(&file.path).map_err(|_| "unreadable") }
}

/// `pre-run-manifest.json`
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PreRunManifest {
    version: u32,
    origin: &'static str,
    paths: Vec<String>,
    hashes: IndexMap<String, Option<String>>,
    stats: IndexMap<String, Value>,
    unavailable_reasons: IndexMap<String, &'static str>,
}

impl PreRunManifest {
    pub fn take(mnt: &Tree, visible_roots: &[String], cap: u64) -> Self {
        Self::of_roots(mnt, visible_roots.iter().map(String::as_str).chain(["uploads"]), cap)
    }

    pub fn of_roots<'a>(mnt: &Tree, roots: impl IntoIterator<Item = &'a str>, cap: u64) -> Self {
        let walks: Vec<_> = roots.into_iter().map(|root| mnt.walk(root, &|_| true)).collect();
        let origin = if walks.iter().all(|walk| walk.gap.is_none()) { WHOLE_WALK } else { "local-unreadable" };
        let mut files: Vec<_> = walks.into_iter().flat_map(|walk| walk.files).collect();
        files.sort_by(|a, b| stored_order(&a.path, &b.path));
        let mut manifest =
            Self { version: 2, origin, paths: files.iter().map(|file| file.path.clone()).collect(), ..Self::default() };
        for file in files.into_iter().filter(|file| !file.is_symlink) {
            let digest = hash(mnt, &file, cap);
            manifest.unavailable_reasons.extend(digest.as_ref().err().map(|why| (file.path.clone(), *why)));
            manifest.stats.insert(file.path.clone(), json!({"mtimeMs": file.mtime_ms, "size": file.bytes}));
            manifest.hashes.insert(file.path, digest.ok());
        }
        manifest
    }

    pub(super) fn extend(&mut self, other: Self) {
        if other.origin != WHOLE_WALK {
            self.origin = other.origin;
        }
        self.paths.extend(other.paths);
        self.paths.sort_by(|a, b| stored_order(a, b));
        self.hashes.extend(other.hashes);
    }

    /// Outputs that are gone, and whose content has not turned up under a new name.
    pub(super) fn vanished_outputs(&self, after: &Workspace) -> Vec<String> {
        let outputs = || after.files.iter().flatten().filter(|file| file.class == FileClass::Output);
        let present: HashSet<_> = outputs().map(|file| &file.path).collect();
        let moved: HashSet<_> = outputs()
            .filter(|file| !self.hashes.contains_key(&file.path))
            .filter_map(|file| file.sha256.as_ref())
            .collect();
        let is_gone = |(path, digest): &(&String, &Option<String>)| {
            path.starts_with("outputs/")
                && !present.contains(path)
                && digest.as_ref().is_none_or(|digest| !moved.contains(digest))
        };
        self.hashes.iter().filter(is_gone).map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn derive(self, evidence: &mut Evidence) {
        evidence.pre_run_paths = Some(self.paths);
        evidence.pre_run_hashes = Some(self.hashes);
        evidence.pre_run_origin = Some(self.origin.into());
        evidence.pre_run_link_aware = Some(true);
    }
}

#[derive(Debug, Clone)]
pub struct Workspace {
    visible_roots: Vec<String>,
    readonly_roots: Vec<String>,
    /// `None` when a visible root could not be listed whole.
    files: Option<Vec<WorkspaceFile>>,
    is_scratchpad_whole: bool,
}

impl Workspace {
    pub fn survey(
        session: &Tree,
        mnt: &Tree,
        visible_roots: Vec<String>,
        readonly_roots: Vec<String>,
        cap: u64,
    ) -> Self {
        let describe = |tree: &Tree, file: Found, class| {
            let digest = hash(tree, &file, cap);
            let path = if class == FileClass::Scratchpad { format!("scratchpad/{}", file.path) } else { file.path };
            WorkspaceFile {
                path,
                bytes: file.bytes,
                hash_error: digest.as_ref().err().map(|why| why.to_string()),
                sha256: digest.ok(),
                class,
            }
        };
        let (mut files, mut is_whole) = (Vec::new(), true);
        for root in &visible_roots {
            let class = match root.as_str() {
                "outputs" => FileClass::Output,
                _ if readonly_roots.contains(root) => FileClass::Input,
                _ => FileClass::Mount,
            };
            let walk = mnt.walk(root, &|_| true);
            is_whole &= walk.gap.is_none();
            files.extend(walk.files.into_iter().filter(|file| !file.is_symlink).map(|file| describe(mnt, file, class)));
        }
        // At `protocol` the two are one folder, and there is no scratchpad.
        let has_scratchpad = session.path() != mnt.path();
        let scratchpad = session.walk("", &|path| {
            has_scratchpad && path != "mnt" && !path.rsplit('/').next().unwrap_or(path).starts_with('.')
        });
        let scratch_files = scratchpad.files.into_iter().filter(|file| !file.is_symlink);
        files.extend(scratch_files.map(|file| describe(session, file, FileClass::Scratchpad)));
        Self {
            visible_roots,
            readonly_roots,
            files: is_whole.then_some(files),
            is_scratchpad_whole: has_scratchpad && scratchpad.gap.is_none(),
        }
    }

    pub(super) fn derive(self, evidence: &mut Evidence) {
        evidence.artifacts = self.files.as_ref().map(|files| {
            let written = files.iter().filter(|file| matches!(file.class, FileClass::Output | FileClass::Mount));
            written.map(|file| Artifact { path: file.path.clone(), bytes: file.bytes }).collect()
        });
        evidence.scratchpad_evidence_complete = Some(self.is_scratchpad_whole && self.files.is_some());
        evidence.workspace_files = self.files;
        evidence.user_visible_roots = Some(self.visible_roots);
        evidence.readonly_folder_roots = Some(self.readonly_roots);
    }
}
