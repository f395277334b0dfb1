//! Listings of the session's files, before the agent starts and after it has stopped.

use crate::file_tree::{Found, Tree};
use crate::material::is_workspace_path;
use cowork_types::evidence::records::{FileClass, WorkspaceFile};
use cowork_types::evidence::workspace::{PreRunManifest, WHOLE_WALK, Workspace};
use cowork_types::files::Files;
use cowork_types::text::stored_order;
use serde_json::json;

pub const DEFAULT_HASH_CAP: u64 = 50 << 20;

/// The digest, or why there is none.
fn hash(tree: &Tree, file: &Found, cap: u64) -> Result<String, &'static str> {
    if file.bytes > cap { Err("over-cap") } else { tree.sha256(&file.path).map_err(|_| "unreadable") }
}

pub fn list_inputs(mnt: &Tree, visible_roots: &[String], cap: u64) -> PreRunManifest {
    list_roots(mnt, visible_roots.iter().map(String::as_str).chain(["uploads"]), cap)
}

pub fn list_roots<'a>(mnt: &Tree, roots: impl IntoIterator<Item = &'a str>, cap: u64) -> PreRunManifest {
    let walks: Vec<_> = roots.into_iter().map(|root| mnt.walk(root, &|_| true)).collect();
    let origin = if walks.iter().all(|walk| walk.gap.is_none()) { WHOLE_WALK } else { "local-unreadable" };
    let mut files: Vec<_> = walks.into_iter().flat_map(|walk| walk.files).collect();
    files.sort_by(|a, b| stored_order(&a.path, &b.path));
    let mut manifest = PreRunManifest {
        version: 2,
        origin,
        paths: files.iter().map(|file| file.path.clone()).collect(),
        ..PreRunManifest::default()
    };
    for file in files.into_iter().filter(|file| !file.is_symlink) {
        let digest = hash(mnt, &file, cap);
        manifest.unavailable_reasons.extend(digest.as_ref().err().map(|why| (file.path.clone(), *why)));
        manifest.stats.insert(file.path.clone(), json!({"mtimeMs": file.mtime_ms, "size": file.bytes}));
        manifest.hashes.insert(file.path, digest.ok());
    }
    manifest
}

/// For the files with which a test starts the scratchpad.
pub fn list_scratchpad(scratchpad: &Tree, cap: u64) -> PreRunManifest {
    let walk = scratchpad.walk("", &is_workspace_path);
    let origin = if walk.gap.is_none() { WHOLE_WALK } else { "local-unreadable" };
    let hashes = walk.files.iter().map(|file| (format!("scratchpad/{}", file.path), hash(scratchpad, file, cap).ok()));
    let manifest = PreRunManifest { origin, hashes: hashes.collect(), ..PreRunManifest::default() };
    PreRunManifest { paths: manifest.hashes.keys().cloned().collect(), ..manifest }
}

pub fn survey(
    session: &Tree,
    mnt: &Tree,
    visible_roots: Vec<String>,
    readonly_roots: Vec<String>,
    cap: u64,
) -> Workspace {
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
    let scratchpad = session
        .walk("", &|path| has_scratchpad && path != "mnt" && !path.rsplit('/').next().unwrap_or(path).starts_with('.'));
    let scratch_files = scratchpad.files.into_iter().filter(|file| !file.is_symlink);
    files.extend(scratch_files.map(|file| describe(session, file, FileClass::Scratchpad)));
    Workspace {
        visible_roots,
        readonly_roots,
        files: is_whole.then_some(files),
        is_scratchpad_whole: has_scratchpad && scratchpad.gap.is_none(),
    }
}
