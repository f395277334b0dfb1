//! Hears of saved files.

use cowork_types::error::Context;
use cowork_types::{Result, pattern};
use notify::RecursiveMode;
use notify::Watcher;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use tokio::sync::mpsc;

/// What editors, git and interpreters write beside a user's files.
fn is_litter(path: &Path) -> bool {
    let litter = pattern!(
        r"/(\.git|__pycache__|node_modules|\.(pytest|mypy|ruff)_cache)(/|$)|/(\.#[^/]*|#[^/]*#|4913|\.DS_Store)$|(~|\.sw[a-px]|\.tmp)$"
    );
    litter.is_match(&path.to_string_lossy())
}

/// Sends each changed path until it is dropped. `/` stands for changes that the system could not list.
pub fn watch<'a>(
    inputs: impl Iterator<Item = &'a PathBuf>,
    changes: mpsc::UnboundedSender<PathBuf>,
) -> Result<notify::RecommendedWatcher> {
    let report = move |event: notify::Result<notify::Event>| {
        let paths = match event {
            Ok(event) if event.need_rescan() => vec!["/".into()],
            Ok(event) if !event.kind.is_access() => event.paths,
            _ => Vec::new(),
        };
        paths.into_iter().filter(|path| !is_litter(path)).for_each(|path| drop(changes.send(path)));
    };
    let mut watcher = notify::recommended_watcher(report).cannot("watch for changes")?;
    let inputs: BTreeSet<_> = inputs.collect();
    let folders: Vec<_> = inputs.iter().filter(|input| input.is_dir()).collect();
    let is_inside_one = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
    // Editors save by replacing a file, so it is its folder that is watched.
    let parents: BTreeSet<_> =
        inputs.iter().filter_map(|input| input.ancestors().skip(1).find(|dir| dir.is_dir())).collect();
    for parent in parents.into_iter().filter(|parent| !is_inside_one(parent)) {
        watcher.watch(parent, RecursiveMode::NonRecursive).cannot_path("watch", parent)?;
    }
    for folder in folders.iter().filter(|folder| !folder.parent().is_some_and(is_inside_one)) {
        watcher.watch(folder, RecursiveMode::Recursive).cannot_path("watch", folder)?;
    }
    Ok(watcher)
}
