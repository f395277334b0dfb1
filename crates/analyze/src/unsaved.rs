//! An editor's buffers. Each stands in for the file at its path, which need not exist.

use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text, real_path};
use cowork_types::{Error, Result, json};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// By real path, since an editor may reach a file through a link.
#[derive(Default, Clone)]
pub struct Unsaved(BTreeMap<PathBuf, String>);

fn real(path: &Path) -> PathBuf {
    real_path(path).unwrap_or_else(|_| path.into())
}

impl Unsaved {
    /// `path` is absolute. A later text replaces an earlier one.
    pub fn insert(&mut self, path: &Path, text: String) {
        self.0.insert(real(path), text);
    }

    fn get(&self, path: &Path) -> Option<&String> {
        if self.0.is_empty() { None } else { self.0.get(&real(path)) }
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.get(path).is_some()
    }

    pub(crate) fn is_file(&self, path: &Path) -> bool {
        path.is_file() || self.has(path)
    }

    /// The buffer, or else the file. `what` says what the file is for.
    pub(crate) fn read(&self, path: &Path, what: &str) -> Result<String> {
        match self.get(path) {
            None => read_text(path, what, MAX_CONFIG_BYTES),
            Some(text) if text.len() as u64 > MAX_CONFIG_BYTES => {
                let (path, limit) = (path.display(), MAX_CONFIG_BYTES >> 20);
                Err(Error::usage(format!("cannot read {what} {path}: it is larger than the limit of {limit} MiB")))
            }
            Some(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text).into()),
        }
    }

    pub(crate) fn read_json(&self, path: &Path) -> Option<Value> {
        json::parse(&self.read(path, "the file").ok()?).ok()
    }

    /// The buffers below `dir`, with their paths written as `dir` is.
    pub(crate) fn beneath(&self, dir: &Path) -> Vec<(PathBuf, &str)> {
        let real = std::cell::LazyCell::new(|| real(dir));
        self.0.iter().filter_map(|(path, text)| Some((dir.join(path.strip_prefix(&*real).ok()?), &**text))).collect()
    }
}
