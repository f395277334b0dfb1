//! Settles what a journal holds: a dead daemon's at the start, and this one's at its end.

use crate::history::Index;
use crate::journal::{Entry, Journal, Written};
use crate::lock;
use crate::run::Filing;
use crate::sandbox::remove_containers;
use std::sync::{Arc, Mutex};

/// Runs that have ended and could not be filed, as on a full disk.
#[derive(Default)]
pub struct Unfiled(Mutex<Vec<(Filing, Written)>>);

impl Unfiled {
    pub fn add(&self, filing: Filing, written: Written) {
        lock(&self.0).push((filing, written));
    }

    pub fn retry(&self, index: &Arc<Index>) {
        lock(&self.0).retain(|(filing, written)| filing.salvage(index).map(|()| written.strike()).is_err());
    }
}

/// This comes before the first request, so that `stats` and `status` have those runs.
pub fn file_runs(journal: &Journal, index: &Arc<Index>) {
    for (entry, written) in journal.entries() {
        let Entry::Run(filing) = entry else { continue };
        match filing.salvage(index) {
            Ok(()) => written.strike(),
            Err(error) => tracing::warn!(%error, "an interrupted run is left for the next start"),
        }
    }
}

pub async fn clear_sandboxes(journal: &Journal) {
    for (entry, written) in journal.entries() {
        match entry {
            Entry::Run(_) => continue,
            Entry::Engine(socket) => {
                if let Err(error) = remove_containers(&socket, &journal.id()).await {
                    tracing::warn!(%error, "containers may be left, and the next start looks again");
                    continue;
                }
            }
            Entry::Folder(dir) => {
                let _ = std::fs::remove_dir_all(&dir);
                dir.parent().map(std::fs::remove_dir);
            }
        }
        written.strike();
    }
    journal.close();
}
