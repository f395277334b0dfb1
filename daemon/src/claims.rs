//! Keeps apart the runs that must not overlap: those that meet in a writable folder, and those of a job that go one at a time.
//!
//! A run waits only for claims that were made before its own, and holds no slot meanwhile, so no runs wait for each other.

use crate::lock;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_store::suite::inputs::{Inputs, real};
use cowork_types::settings::Settings;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tokio_util::sync::CancellationToken;

/// What a run needs of this machine. The paths are real.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claim {
    writes: BTreeSet<PathBuf>,
    reads: BTreeSet<PathBuf>,
    /// The id of the job whose runs with this mark go one at a time.
    pub serial_in: Option<String>,
}

impl Claim {
    pub fn of(file: &ScenarioFile, settings: &Settings) -> Self {
        let inputs = Inputs::of_scenario(file, settings);
        // A pod gets a copy.
        let writes = inputs.written.iter().filter(|_| !settings.uses_pods()).map(|path| real(path)).collect();
        Self { writes, reads: inputs.read().map(|path| real(path)).collect(), serial_in: None }
    }

    /// One that either run writes in, and that is, holds or lies in a path of the other's.
    fn shared_folder<'a>(&'a self, other: &'a Self) -> Option<&'a Path> {
        let written_by = |writer: &'a Self, user: &Self| {
            writer.writes.iter().find(|folder| {
                user.writes.iter().chain(&user.reads).any(|path| path.starts_with(folder) || folder.starts_with(path))
            })
        };
        written_by(self, other).or_else(|| written_by(other, self)).map(PathBuf::as_path)
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.serial_in.is_some() && self.serial_in == other.serial_in) || self.shared_folder(other).is_some()
    }
}

struct Entry {
    run_id: String,
    claim: Claim,
    released: CancellationToken,
}

/// By the order in which they were made.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<BTreeMap<u64, Entry>>>);

/// A claim's place in the order. Dropping it releases the claim.
pub struct Ticket {
    claims: Claims,
    number: u64,
    pub claim: Claim,
}

/// An earlier run that a ticket has to wait for.
pub struct Blocker {
    pub run_id: String,
    pub folder: Option<PathBuf>,
    released: CancellationToken,
}

impl Claims {
    pub fn enter(&self, run_id: &str, claim: Claim) -> Ticket {
        let mut entries = lock(&self.0);
        let number = entries.last_key_value().map_or(0, |(last, _)| last + 1);
        entries
            .insert(number, Entry { run_id: run_id.into(), claim: claim.clone(), released: CancellationToken::new() });
        Ticket { claims: self.clone(), number, claim }
    }
}

impl Ticket {
    /// The latest of them, so that the end of one run wakes only the next in its line.
    pub fn blocker(&self) -> Option<Blocker> {
        let entries = lock(&self.claims.0);
        let (_, earlier) = entries.range(..self.number).rfind(|(_, it)| it.claim.conflicts_with(&self.claim))?;
        let folder = self.claim.shared_folder(&earlier.claim).map(Into::into);
        Some(Blocker { run_id: earlier.run_id.clone(), folder, released: earlier.released.clone() })
    }

    pub async fn granted(&self) {
        while let Some(blocker) = self.blocker() {
            blocker.released.cancelled().await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(entry) = lock(&self.claims.0).remove(&self.number) {
            entry.released.cancel();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(writes: &[&str], reads: &[&str]) -> Claim {
        let [writes, reads] = [writes, reads].map(|paths| paths.iter().map(PathBuf::from).collect());
        Claim { writes, reads, serial_in: None }
    }

    #[test]
    fn a_writer_conflicts_with_whoever_uses_a_path_above_or_below() {
        let writer = claim(&["/a/b"], &["/plugin"]);
        for (other, conflicts) in [
            (claim(&["/a/b"], &[]), true),
            (claim(&["/a"], &[]), true),
            (claim(&[], &["/a/b/c.csv"]), true),
            (claim(&[], &["/a"]), true),
            (claim(&["/plugin/data"], &[]), true),
            (claim(&["/a/bc"], &["/plugin"]), false),
        ] {
            assert_eq!([writer.conflicts_with(&other), other.conflicts_with(&writer)], [conflicts; 2], "{other:?}");
        }
    }

    #[test]
    fn readers_go_together_and_none_overtakes_a_writer_that_waits() {
        let claims = Claims::default();
        let (read, write) = (claim(&[], &["/a"]), claim(&["/a"], &[]));
        let [first, second, writer, late] = [("first", &read), ("second", &read), ("writer", &write), ("late", &read)]
            .map(|(id, claim)| claims.enter(id, claim.clone()));
        let behind = |ticket: &Ticket| ticket.blocker().map(|blocker| blocker.run_id).unwrap_or_default();
        assert_eq!([&first, &second, &writer, &late].map(behind), ["", "", "second", "writer"]);
        drop(second);
        assert_eq!(behind(&writer), "first");
        drop(writer);
        assert_eq!(behind(&late), "");
    }
}
