//! What the cache holds of toolchains, and freeing it.

use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::toolchain::{INVENTORY, Part, cache_dir, id};
use cowork_types::views::toolchain::{PartStatus, ToolchainPruning, ToolchainStatus};
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A toolchain gets this ending before it is emptied, so that no run finds half of it.
const DOOMED: &str = "removed";

/// A file with several names counts once.
fn bytes_in(dir: &Path) -> u64 {
    let mut seen = HashSet::new();
    let files = walkdir::WalkDir::new(dir).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(|file| file.nlink() == 1 || seen.insert(file.ino())).map(|file| file.blocks() * 512).sum()
}

fn toolchains(cache: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache).into_iter().flatten().flatten();
    let mut all = Vec::from_iter(entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()));
    all.sort();
    all
}

/// The parts of a lane that have not been fetched.
pub fn unfetched(lane: Lane, settings: &Settings) -> Result<Vec<&'static Part>> {
    let dir = cache_dir(settings)?.join(id());
    Ok(INVENTORY.parts_of(lane).filter(|part| !dir.join(&part.id).is_dir()).collect())
}

pub fn status(settings: &Settings) -> Result<ToolchainStatus> {
    let cache = cache_dir(settings)?;
    let dir = cache.join(id());
    let describe = |part: &Part| {
        let folder = dir.join(&part.id);
        PartStatus { id: part.id.clone(), is_core: part.is_core, bytes: folder.is_dir().then(|| bytes_in(&folder)) }
    };
    let mut parts = Vec::from_iter(INVENTORY.parts.iter().filter(|part| part.is_pinned()).map(describe));
    parts.sort_by_key(|part| (!part.is_core, part.id.clone()));
    let other_bytes = toolchains(&cache).iter().filter(|other| **other != dir).map(|other| bytes_in(other)).sum();
    Ok(ToolchainStatus {
        id: id().into(),
        path: cache.to_string_lossy().into(),
        parts,
        bytes: bytes_in(&dir) + other_bytes,
        other_bytes,
    })
}

/// Whoever uses a toolchain holds a shared lock on the file beside it.
pub fn prune(keeps_current: bool, settings: &Settings) -> Result<ToolchainPruning> {
    let mut pruning = ToolchainPruning::default();
    for dir in toolchains(&cache_dir(settings)?) {
        let name = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if keeps_current && name == id() || !dir.exists() {
            continue;
        }
        let (doomed, lock_file) = (dir.with_extension(DOOMED), dir.with_extension("lock"));
        if dir != doomed {
            let lock = File::create(&lock_file).cannot_path("write", &lock_file)?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(error)) => return Err(error).cannot_path("lock", &lock_file),
                Err(TryLockError::WouldBlock) => {
                    pruning.in_use.push(name);
                    continue;
                }
            }
            let _ = fs::remove_dir_all(&doomed);
            fs::rename(&dir, &doomed).cannot_path("remove", &dir)?;
        }
        pruning.freed_bytes += bytes_in(&doomed);
        fs::remove_dir_all(&doomed).cannot_path("remove", &doomed)?;
        pruning.removed.push(name);
    }
    Ok(pruning)
}
