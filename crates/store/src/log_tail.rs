//! The end of the daemon's log.

use cowork_types::error::Context;
use cowork_types::views::daemon::LogTail;
use cowork_types::{Note, Result};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

/// Its last `count` lines. A log that is not there yet has none.
pub fn read(log: &Path, count: usize, notes: &mut Vec<Note>) -> Result<LogTail> {
    let mut tail = Vec::new();
    let read = std::fs::File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_BYTES)))?;
        file.read_to_end(&mut tail)
    });
    if log.exists() {
        read.cannot_path("read", log)?;
    } else {
        notes.push(Note::Notice(format!("there is no log at {} yet", log.display())));
    }
    let mut lines = Vec::from_iter(String::from_utf8_lossy(&tail).lines().rev().take(count).map(str::to_owned));
    lines.reverse();
    Ok(LogTail { log: log.to_str().map(Into::into), lines })
}
