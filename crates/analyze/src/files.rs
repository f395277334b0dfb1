//! Finding things in a skill's or a plugin's folder.

use crate::Unsaved;
use serde_json::Value;
use std::path::{Path, PathBuf};

const MANIFESTS: [&str; 2] = [".claude-plugin/plugin.json", "plugin.json"];

/// Every file below `dir`, sorted, through links, and outside dot-folders and `node_modules`.
pub fn beneath(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_entered = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with("._")
                || entry.file_type().is_dir() && (name.starts_with('.') || name == "node_modules"))
    };
    let walk = walkdir::WalkDir::new(dir).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_entered);
    // A folder that cannot be listed is passed on, so that reading it fails in plain sight.
    walk.filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| entry.into_path()),
        Err(error) => error.path().filter(|path| path.is_dir() && error.loop_ancestor().is_none()).map(Path::to_owned),
    })
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

pub fn name(path: &Path) -> String {
    path.canonicalize().as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn read_json(path: &Path) -> Option<Value> {
    Unsaved::default().read_json(path)
}

pub fn manifest(dir: &Path) -> Option<PathBuf> {
    manifest_among(dir, &Unsaved::default())
}

/// On disk, or in a buffer.
pub fn manifest_among(dir: &Path, unsaved: &Unsaved) -> Option<PathBuf> {
    MANIFESTS.iter().map(|name| dir.join(name)).find(|path| unsaved.is_file(path))
}

/// The nearest plugin at or above `dir`, written as `dir` is where that reaches it.
pub fn enclosing_plugin(dir: &Path) -> Option<PathBuf> {
    let written = dir.ancestors().take_while(|dir| dir.file_name().is_some()).find(|dir| manifest(dir).is_some());
    written.map(Path::to_owned).or_else(|| {
        dir.join(".").canonicalize().ok()?.ancestors().find(|dir| manifest(dir).is_some()).map(Path::to_owned)
    })
}

pub fn subfolders(dir: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    folders
}
