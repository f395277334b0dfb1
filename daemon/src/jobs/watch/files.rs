//! Hears of saved files.

use cowork_types::error::Context;
use cowork_types::{Result, pattern};
use notify_debouncer_full::notify::{RecommendedWatcher, RecursiveMode};
use notify_debouncer_full::{DebounceEventResult, Debouncer, RecommendedCache, new_debouncer};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::mpsc;

/// How long a file must rest before a run starts.
const SETTLE: Duration = Duration::from_millis(200);

/// What editors, git and interpreters write beside a user's files.
fn is_litter(path: &Path) -> bool {
    let litter = pattern!(
        r"/(\.git|__pycache__|node_modules|\.(pytest|mypy|ruff)_cache)(/|$)|/(\.#[^/]*|#[^/]*#|4913|\.DS_Store)$|(~|\.sw[a-px]|\.tmp)$"
    );
    litter.is_match(&path.to_string_lossy())
}

pub struct Listener {
    debouncer: Debouncer<RecommendedWatcher, RecommendedCache>,
    watched: BTreeSet<(PathBuf, bool)>,
}

impl Listener {
    /// Sends the paths that have changed until it is dropped. `/` stands for changes that the system could not list.
    pub fn new(changes: mpsc::UnboundedSender<Vec<PathBuf>>) -> Result<Self> {
        let report = move |events: DebounceEventResult| {
            let events =
                events.into_iter().flatten().map(|debounced| debounced.event).filter(|event| !event.kind.is_access());
            let paths = events.flat_map(|event| if event.need_rescan() { vec!["/".into()] } else { event.paths });
            let _ = changes.send(paths.filter(|path| !is_litter(path)).collect());
        };
        Ok(Self {
            debouncer: new_debouncer(SETTLE, None, report).cannot("watch for changes")?,
            watched: BTreeSet::new(),
        })
    }

    /// These take the place of the earlier inputs.
    pub fn watch<'a>(&mut self, inputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let inputs: BTreeSet<_> = inputs.collect();
        let folders: Vec<_> = inputs.iter().filter(|input| input.is_dir()).collect();
        let is_inside_one = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
        // Editors save by replacing a file, so it is its folder that is watched.
        let parents = inputs.iter().filter_map(|input| input.ancestors().skip(1).find(|dir| dir.is_dir()));
        let flat = parents.filter(|parent| !is_inside_one(parent)).map(|parent| (parent.to_owned(), false));
        let deep = folders.iter().filter(|folder| !folder.parent().is_some_and(is_inside_one));
        let wanted = BTreeSet::from_iter(flat.chain(deep.map(|folder| (folder.to_path_buf(), true))));
        self.watched.difference(&wanted).for_each(|(path, _)| drop(self.debouncer.unwatch(path)));
        // Each is watched anew, since a folder that was replaced has lost its watch.
        for (path, is_deep) in &wanted {
            let mode = if *is_deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
            self.debouncer.watch(path, mode).cannot_path("watch", path)?;
        }
        self.watched = wanted;
        Ok(())
    }
}
