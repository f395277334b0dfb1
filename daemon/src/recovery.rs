//! Settles what a journal holds: a dead daemon's at the start, and this one's at its end.

use crate::history::Index;
use crate::journal::{Entry, Journal, Written};
use crate::lock;
use crate::result_writer::ResultWriter;
use std::sync::{Arc, Mutex};

/// Runs that have ended and could not be stored, as on a full disk.
#[derive(Default)]
pub struct UnsavedRuns(Mutex<Vec<(ResultWriter, Written)>>);

impl UnsavedRuns {
    pub fn add(&self, writer: ResultWriter, written: Written) {
        lock(&self.0).push((writer, written));
    }

    pub fn retry(&self, index: &Arc<Index>) {
        lock(&self.0).retain(|(writer, written)| writer.salvage(index).map(|()| written.remove()).is_err());
    }
}

/// This comes before the first request, so that `stats` and `status` have those runs.
pub fn save_runs(journal: &Journal, index: &Arc<Index>) {
    for (entry, written) in journal.entries() {
        let Entry::Run(writer) = entry else { continue };
        match writer.salvage(index) {
            Ok(()) => written.remove(),
            Err(error) => tracing::warn!(%error, "an interrupted run is left for the next start"),
        }
    }
}

pub async fn clear_sandboxes(journal: &Journal) {
    for (entry, written) in journal.entries() {
        let Entry::Sandbox(leftover) = entry else { continue };
        match cowork_sandbox::clear(&leftover, &journal.id()).await {
            Ok(()) => written.remove(),
            Err(error) => tracing::warn!(%error, "containers or pods may be left, and the next start looks again"),
        }
    }
    crate::blocking(|| journal.close());
}
