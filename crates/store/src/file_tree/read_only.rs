//! A read-only folder of which the run dir keeps only a listing. Its files are read from the user's own folder, as long as
//! they are still the ones that the run saw.

use super::{Found, Tree};
use cap_std::fs::{File, MetadataExt};
use cowork_plan::source_tree::{Entry, Kind};
use cowork_types::error::Context;
use cowork_types::file_names;
use cowork_types::files::{FileError, Files};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

pub const LISTINGS_FILE: &str = "read-only-folders.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Listed {
    Folder,
    Link,
    /// Its size, and the seconds and nanoseconds of its last change.
    File(u64, i64, i64),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    /// Relative to `mnt`.
    pub at: String,
    source: PathBuf,
    entries: BTreeMap<String, Listed>,
}

fn stamp(file: &Path) -> std::io::Result<Listed> {
    file.symlink_metadata().map(|found| Listed::File(found.len(), found.mtime(), found.mtime_nsec()))
}

impl Listing {
    /// `entries` are those of `seen`, which is the source or a copy of it.
    pub fn take(at: &str, source: &Path, seen: &Path, entries: &[Entry]) -> cowork_types::Result<Self> {
        let list = |entry: &Entry| {
            let listed = match entry.kind {
                Kind::Dir => Listed::Folder,
                Kind::Link(_) => Listed::Link,
                Kind::File => stamp(&seen.join(&entry.path)).cannot_path("read", &seen.join(&entry.path))?,
            };
            Ok((entry.path.to_string_lossy().into_owned(), listed))
        };
        Ok(Self {
            at: at.into(),
            source: source.into(),
            entries: entries.iter().map(list).collect::<cowork_types::Result<_>>()?,
        })
    }

    /// Whether the source has each of its files as it is listed.
    pub fn matches_source(&self) -> bool {
        let mut files = self.entries.iter().filter(|(_, listed)| matches!(listed, Listed::File(..)));
        files.all(|(path, listed)| stamp(&self.source.join(path)).is_ok_and(|now| now == *listed))
    }

    /// None, unless `work_root` is that of a run dir.
    pub fn all_of(work_root: &Path) -> Vec<Self> {
        let inside = [file_names::MNT, file_names::BARE_MNT].into_iter().find(|inside| work_root.ends_with(inside));
        let run_dir = inside.and_then(|inside| work_root.ancestors().nth(inside.split('/').count()));
        run_dir
            .and_then(|dir| Vec::deserialize(cowork_plan::fs::read(&dir.join(LISTINGS_FILE))).ok())
            .unwrap_or_default()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = Found> {
        self.entries.iter().filter(|(_, listed)| **listed != Listed::Folder).map(|(path, listed)| {
            let (bytes, mtime_ms) = match *listed {
                Listed::File(bytes, seconds, nanoseconds) => (bytes, seconds as f64 * 1e3 + nanoseconds as f64 / 1e6),
                _ => (0, 0.0),
            };
            let (path, is_symlink) = (format!("{}/{path}", self.at), *listed == Listed::Link);
            Found { path, bytes, mtime_ms, is_symlink, has_other_names: false }
        })
    }

    fn is_behind_link(&self, path: &str) -> bool {
        Path::new(path).ancestors().any(|part| self.entries.get(&*part.to_string_lossy()) == Some(&Listed::Link))
    }

    fn changed(&self, path: &str) -> FileError {
        let file = self.source.join(path);
        FileError::Unknown(format!("a read-only folder is not kept, and {} has changed since the run", file.display()))
    }

    pub(super) fn look(&self, path: &str) -> Result<(), FileError> {
        match self.is_behind_link(path) {
            true => Tree::open(&self.source, Vec::new()).map_err(|_| self.changed(path))?.look(path),
            false => self.entries.get(path).map(drop).ok_or(FileError::Absent),
        }
    }

    pub(super) fn open_file(&self, path: &str) -> Result<File, FileError> {
        self.look(path)?;
        let listed = self.entries.get(path).filter(|listed| **listed != Listed::Link);
        if listed == Some(&Listed::Folder) {
            return Err(FileError::Wrong("it is not a regular file".into()));
        }
        let opened = Tree::open(&self.source, Vec::new()).ok().and_then(|source| source.open_file(path).ok());
        let file = opened.ok_or_else(|| self.changed(path))?;
        let now = file.metadata().map(|found| Listed::File(found.len(), found.mtime(), found.mtime_nsec()))?;
        let is_same =
            listed.map_or_else(|| self.entries.values().any(|listed| *listed == now), |listed| *listed == now);
        if is_same { Ok(file) } else { Err(self.changed(path)) }
    }
}
