//! Waits for a folder's content to change.

use cowork_types::Result;
use cowork_types::error::Context;
use notify::Watcher;
use notify::{RecommendedWatcher, RecursiveMode};
use std::path::Path;
use std::sync::Arc;
use tokio::sync::Notify;

pub struct FolderEvents {
    changed: Arc<Notify>,
    _watcher: RecommendedWatcher,
}

impl FolderEvents {
    /// Look at the folder after this, and a change in between is not missed. One that does not exist yet is waited
    /// for from its nearest ancestor, so make a new watch after each change.
    pub fn watch(dir: &Path) -> Result<Self> {
        let changed = Arc::new(Notify::new());
        let signal = Arc::clone(&changed);
        let report = move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                signal.notify_one();
            }
        };
        let mut watcher = notify::recommended_watcher(report).cannot("watch for changes")?;
        let dir = std::path::absolute(dir).cannot_path("find", dir)?;
        let nearest = || dir.ancestors().find(|dir| dir.is_dir()).unwrap_or(&dir);
        let watched = nearest();
        watcher.watch(watched, RecursiveMode::NonRecursive).cannot_path("watch", watched)?;
        if nearest() != watched {
            changed.notify_one();
        }
        Ok(Self { changed, _watcher: watcher })
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
