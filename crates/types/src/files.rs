//! The files of a run as the checks see them.

use crate::document::Reading;
use std::io::{self, ErrorKind};
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileError {
    Absent,
    /// The path is no acceptable file.
    Wrong(String),
    /// There is no telling.
    Unknown(String),
}

/// The work root: a folder on disk, or a cassette's manifest. Paths are clean and relative.
pub trait Files {
    /// A folder counts.
    fn look(&self, path: &str) -> Result<(), FileError>;
    fn read(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, FileError>;
    fn sha256(&self, path: &str) -> Result<String, FileError>;
    /// Every file and link below `root`, with whether it is a link.
    fn list(&self, root: &str) -> Result<Vec<(String, bool)>, FileError>;
    /// `None` for a name that is no document's or table's.
    fn document(&self, path: &str) -> Result<Option<Arc<Reading>>, FileError>;
    /// For a `computer://` link that is not a sandbox path.
    fn look_on_host(&self, path: &str) -> Result<(), FileError>;
}

pub fn too_large(max_bytes: u64) -> FileError {
    FileError::Wrong(format!("it is larger than the limit of {max_bytes} bytes"))
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Absent,
            // The sandboxed open reports an escape with no OS error behind it.
            ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
                Self::Wrong("a link leads out of the work root".into())
            }
            _ => Self::Unknown(error.to_string()),
        }
    }
}

/// The write-back detector, which this crate does not hold.
pub struct Analyser {
    pub reads: fn(path: &str) -> bool,
    pub lost_lines: fn(path: &str, text: &str) -> Result<Vec<usize>, String>,
}
