//! Reads a plugin's files as the sandbox will see them.

use super::Mount;
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = ".claude-plugin/plugin.json";

/// The `skills` of a manifest or of a marketplace's entry: one path, or a list.
pub(crate) fn declared_skills(manifest: &Value) -> impl Iterator<Item = PathBuf> {
    let written = manifest.text("skills").into_iter().chain(manifest.list("skills").iter().filter_map(Value::as_str));
    written.map(|dir| normalize(Path::new(dir)))
}

/// A file as the sandbox will see it: through links that stay inside the mount, and only if it is delivered.
pub(crate) fn read_staged(mount: &Mount, path: &Path) -> Option<String> {
    let real = mount.source.join(real_place(mount, path)?);
    // A file that is there and unreadable as text still makes its skill or plugin exist.
    Some(read_text(&real, "file", MAX_CONFIG_BYTES).unwrap_or_default())
}

/// Where in the mount such a file lies, with no link on the way.
pub(crate) fn real_place(mount: &Mount, path: &Path) -> Option<PathBuf> {
    let real = mount.source.join(path).canonicalize().ok()?;
    real.strip_prefix(&mount.source).ok().filter(|place| mount.delivers(place)).map(Into::into)
}
