//! Reads, writes and lists files for the daemon, as a process of the sandbox and so with no more than its access.

use std::fs::{self, File};
use std::io::{self, Error, Result, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const O_NONBLOCK: i32 = 0o4000;
/// The daemon asks for one more than it shows, to know that there are more.
pub const MAX_LISTED: usize = 2001;
const MAX_DEPTH: usize = 5;

/// A named pipe would otherwise hold the daemon's request for ever.
fn open_regular(path: &Path, options: &mut fs::OpenOptions) -> Result<File> {
    let file = options.custom_flags(O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(Error::other("it is not a regular file")) }
}

/// To stdout.
pub fn read(path: &Path) -> Result<()> {
    let mut out = io::stdout().lock();
    io::copy(&mut open_regular(path, File::options().read(true))?, &mut out).and_then(|_| out.flush())
}

/// From stdin. A file that is there is overwritten in place, which needs no leave to delete.
pub fn write(path: &Path) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = open_regular(path, File::options().write(true).create(true).truncate(true))?;
    io::copy(&mut io::stdin().lock(), &mut file).map(drop)
}

/// Prints each entry as its size, or `-` for a folder, then a tab, its path and a zero byte.
pub fn list(root: &Path, is_recursive: bool) -> Result<()> {
    let (mut out, mut count) = (io::stdout().lock(), 0);
    let mut folders = std::collections::VecDeque::from([(root.to_owned(), 0)]);
    while let Some((folder, depth)) = folders.pop_front() {
        let mut entries = folder.read_dir()?.collect::<Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries.into_iter().take(MAX_LISTED - count) {
            let (path, found) = (entry.path(), entry.metadata()?);
            let size = if found.is_dir() { "-".into() } else { found.len().to_string() };
            write!(out, "{size}\t{}\0", path.strip_prefix(root).unwrap_or(&path).display())?;
            folders.extend((is_recursive && found.is_dir() && depth < MAX_DEPTH).then_some((path, depth + 1)));
            count += 1;
        }
    }
    out.flush()
}

/// Prints `f` for a regular file that is no link, or else `-`, and then where the path leads. Its end need not exist.
pub fn resolve(path: &Path) -> Result<()> {
    let (known, found) = path
        .ancestors()
        .find_map(|known| Some((known, known.symlink_metadata().ok()?)))
        .ok_or(io::ErrorKind::NotFound)?;
    let rest = path.strip_prefix(known).map_err(Error::other)?;
    if rest.components().any(|part| part == std::path::Component::ParentDir) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let real = std::path::PathBuf::from_iter(known.canonicalize()?.iter().chain(rest));
    let kind = if known == path && found.is_file() { b"f" } else { b"-" };
    let mut out = io::stdout().lock();
    out.write_all(&[kind, real.as_os_str().as_encoded_bytes()].concat()).and_then(|()| out.flush())
}
