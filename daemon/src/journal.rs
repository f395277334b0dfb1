//! What a daemon would leave unfinished if it were killed now, kept on disk for the next one.
//!
//! Each daemon has a folder, and holds a lock in it for life. A folder whose lock is free is a dead daemon's.

use crate::blocking;
use crate::result_writer::ResultWriter;
use cowork_plan::fs::write_unsynced;
use cowork_sandbox::Leftover;
use cowork_store::run_dir::layout::folders;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::paths::name;
use cowork_types::text::sha256_hex;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const LOCK: &str = "lock";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    Run(Box<ResultWriter>),
    // Serde wants this one last.
    #[serde(untagged)]
    Sandbox(Leftover),
}

pub struct Journal {
    pub dir: PathBuf,
    _lock: File,
}

/// Dropping it leaves the entry in the journal.
pub struct Written(PathBuf);

impl Written {
    pub fn remove(&self) {
        let _ = blocking(|| fs::remove_file(&self.0));
    }
}

impl Journal {
    fn claim(dir: PathBuf) -> std::io::Result<Self> {
        fs::create_dir_all(&dir)?;
        let lock = File::options().create(true).append(true).open(dir.join(LOCK))?;
        lock.try_lock()?;
        Ok(Self { dir, _lock: lock })
    }

    /// A new journal, and those of dead daemons. The caller has the serving lock, so no other daemon is doing this.
    pub fn open(state_dir: &Path) -> Result<(Self, Vec<Self>)> {
        let all = state_dir.join("in-hand");
        let abandoned = folders(&all).into_iter().filter_map(|dir| Self::claim(dir).ok()).collect();
        let own = Self::claim(all.join(uuid::Uuid::new_v4().simple().to_string())).cannot_path("write in", &all)?;
        Ok((own, abandoned))
    }

    /// It marks the daemon's containers.
    pub fn id(&self) -> String {
        name(&self.dir).into()
    }

    /// The same entry is kept once.
    pub fn write(&self, entry: &Entry) -> Result<Written> {
        let text = serde_json::to_string(entry).cannot_path("write in", &self.dir)?;
        let file = self.dir.join(format!("{}.json", &sha256_hex(&text)[..32]));
        // Another run may be writing the same entry.
        static WRITING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        blocking(|| {
            let _writing = crate::lock(&WRITING);
            if !file.exists() {
                fs::create_dir_all(&self.dir).cannot_path("create", &self.dir)?;
                write_unsynced(&file, &text)?;
            }
            Ok(Written(file))
        })
    }

    fn files(&self) -> Vec<PathBuf> {
        cowork_plan::fs::files_in(&self.dir, &[".json"]).unwrap_or_default()
    }

    pub fn entries(&self) -> Vec<(Entry, Written)> {
        let read = |file: PathBuf| {
            let entry = serde_json::from_slice(&fs::read(&file).ok()?);
            Some((
                entry.inspect_err(|error| tracing::warn!(%error, ?file, "cannot read an entry")).ok()?,
                Written(file),
            ))
        };
        blocking(|| self.files().into_iter().filter_map(read).collect())
    }

    /// Removes the folder, unless something in it is still to be done.
    pub fn close(&self) {
        if self.files().is_empty() {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

impl cowork_sandbox::Journal for Journal {
    fn id(&self) -> String {
        Journal::id(self)
    }

    fn dir(&self) -> &Path {
        &self.dir
    }

    fn record(&self, leftover: Leftover) -> Result<()> {
        self.write(&Entry::Sandbox(leftover)).map(drop)
    }
}
