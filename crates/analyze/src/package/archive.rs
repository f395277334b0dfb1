//! Unpacks a `.zip`, `.plugin` or `.skill` file.

use cowork_types::error::Context;
use cowork_types::{Error, Result};
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempDir;

pub const ENDINGS: [&str; 3] = ["zip", "plugin", "skill"];
const MAX_FILES: usize = 50_000;
const MAX_BYTES: u64 = 1 << 30;

/// A link becomes a file that holds its text, so nothing leads out of the folder.
pub fn unpack(archive: &Path) -> Result<TempDir> {
    let refuse = |why: String| Error::usage(format!("it cannot be unpacked: {why}")).hint("Make the zip file again.");
    let file = File::open(archive).map_err(|error| refuse(error.to_string()))?;
    let mut zip = zip::ZipArchive::new(file).map_err(|error| refuse(error.to_string()))?;
    if zip.len() > MAX_FILES {
        return Err(refuse(format!("it holds more than the limit of {MAX_FILES} files")));
    }
    let (folder, mut room) = (tempfile::tempdir().cannot("make a temporary folder")?, MAX_BYTES);
    for index in 0..zip.len() {
        let entry = zip.by_index(index).map_err(|error| refuse(error.to_string()))?;
        let name = entry.name().to_owned();
        let place = entry.enclosed_name().ok_or_else(|| refuse(format!("{name} leads out of its folder")))?;
        if name.contains('\\') {
            return Err(refuse(format!("the path {name} has backslashes, as some tools of Windows write them")));
        } else if entry.is_dir() || place.starts_with("__MACOSX") {
            continue;
        }
        let (path, mode) = (folder.path().join(place), entry.unix_mode().unwrap_or_default() & 0o111 | 0o644);
        let write = || {
            fs::create_dir_all(path.with_file_name(""))?;
            let size = std::io::copy(&mut entry.take(room + 1), &mut File::create(&path)?)?;
            fs::set_permissions(&path, Permissions::from_mode(mode)).map(|()| size)
        };
        let size = write().map_err(|error| refuse(format!("{name}: {error}")))?;
        room =
            room.checked_sub(size).ok_or_else(|| refuse(format!("it passes the limit of {} MiB", MAX_BYTES >> 20)))?;
    }
    Ok(folder)
}
