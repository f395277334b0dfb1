//! How much has been added to a volume since its folders arrived.

use crate::footprint::{self, Footprint};
use crate::streams::lock;
use std::io::Result;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub struct Growth {
    /// Asks for a new count of the files. A volume with a file system to itself has no need of that.
    recount: Option<SyncSender<()>>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    folders: Vec<PathBuf>,
    staged_bytes: u64,
    counted_bytes: u64,
}

/// What is closed to its owner is missed here. The fetch finds it, and the pod's own limit bounds it.
fn bytes_in(mut folders: Vec<PathBuf>) -> u64 {
    let mut bytes = 0;
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            bytes += found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) };
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    bytes
}

impl Growth {
    pub fn in_memory() -> Arc<Self> {
        Arc::new(Self { recount: None, counts: Mutex::default() })
    }

    /// For a volume on a disk that other pods write to as well.
    pub fn on_shared_disk() -> Result<Arc<Self>> {
        let (recount, asked) = sync_channel(1);
        let growth = Arc::new(Self { recount: Some(recount), counts: Mutex::default() });
        let counter = Arc::clone(&growth);
        std::thread::Builder::new().spawn(move || {
            for () in asked {
                let (began, folders) = (Instant::now(), lock(&counter.counts).folders.clone());
                let bytes = bytes_in(folders);
                lock(&counter.counts).counted_bytes = bytes;
                // A large session would otherwise keep a core busy.
                std::thread::sleep(began.elapsed() * 4);
            }
        })?;
        Ok(growth)
    }

    /// What the folder holds by now is not the run's doing.
    pub fn start_in(&self, folder: &str) {
        let own = self.recount.as_ref().map(|_| bytes_in(vec![folder.into()]));
        let mut counts = lock(&self.counts);
        counts.staged_bytes = own.map_or_else(|| footprint::space(c".").0, |own| counts.staged_bytes + own);
        counts.folders.push(folder.into());
    }

    pub fn add_to(&self, footprint: &mut Footprint) {
        let counts = lock(&self.counts);
        match &self.recount {
            _ if counts.folders.is_empty() => {}
            None => footprint.tmp_bytes += footprint::space(c".").0.saturating_sub(counts.staged_bytes),
            Some(recount) => {
                let _ = recount.try_send(());
                // The processes' own counts hold some of the same bytes.
                footprint.disk_bytes =
                    footprint.disk_bytes.max(counts.counted_bytes.saturating_sub(counts.staged_bytes));
            }
        }
    }
}
