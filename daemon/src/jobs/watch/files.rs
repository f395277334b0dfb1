//! Hears of saved files.

use cowork_types::error::Context;
use cowork_types::{Result, pattern};
use indexmap::IndexMap;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;

/// A folder that is written to without a pause must not hold back the other changes.
const MAX_BATCH_TIME: Duration = Duration::from_secs(1);

/// What editors, git and interpreters write beside a user's files.
fn is_litter(path: &Path) -> bool {
    let litter = pattern!(
        r"/(\.git|__pycache__|node_modules|\.(pytest|mypy|ruff)_cache)(/|$)|/(\.#[^/]*|#[^/]*#|4913|\.DS_Store)$|(~|\.sw[a-px]|\.tmp)$"
    );
    litter.is_match(&path.to_string_lossy())
}

pub struct Listener {
    watcher: RecommendedWatcher,
    watched: BTreeSet<(PathBuf, bool)>,
    events: mpsc::UnboundedReceiver<(PathBuf, bool)>,
    /// The paths that have changed, and whether each was created by that.
    batch: IndexMap<PathBuf, bool>,
    /// When the batch began, and when it last grew.
    times: (Instant, Instant),
}

impl Listener {
    pub fn new() -> Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let report = move |event: notify::Result<Event>| {
            let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
            let is_new = event.kind.is_create();
            let paths = if event.need_rescan() { vec!["/".into()] } else { event.paths };
            paths.into_iter().filter(|path| !is_litter(path)).for_each(|path| drop(sender.send((path, is_new))));
        };
        let watcher = notify::recommended_watcher(report).cannot("watch for changes")?;
        let times = (Instant::now(), Instant::now());
        Ok(Self { watcher, watched: BTreeSet::new(), events, batch: IndexMap::new(), times })
    }

    /// The paths that have changed, once none has for `rest`. `/` stands for changes that the system could not list.
    /// None is lost if it is cancelled.
    pub async fn changes(&mut self, rest: Duration) -> Vec<PathBuf> {
        loop {
            let ends_at = (self.times.1 + rest).min(self.times.0 + MAX_BATCH_TIME);
            tokio::select! {
                () = tokio::time::sleep_until(ends_at), if !self.batch.is_empty() => break,
                Some((path, is_new)) = self.events.recv() => {
                    self.times = (if self.batch.is_empty() { Instant::now() } else { self.times.0 }, Instant::now());
                    self.batch.entry(path).or_insert(is_new);
                }
            }
        }
        let has_lasted = |(path, is_new): &(PathBuf, bool)| !is_new || path.symlink_metadata().is_ok();
        self.batch.drain(..).filter(has_lasted).map(|(path, _)| path).collect()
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
        self.watched.difference(&wanted).for_each(|(path, _)| drop(self.watcher.unwatch(path)));
        // Each is watched anew, since a folder that was replaced has lost its watch.
        for (path, is_deep) in &wanted {
            let mode = if *is_deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
            self.watcher.watch(path, mode).cannot_path("watch", path)?;
        }
        self.watched = wanted;
        Ok(())
    }
}
