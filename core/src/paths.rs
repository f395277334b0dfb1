//! Arithmetic on paths, listing a folder, and writing to a path that the user has named.

use crate::error::Context;
use crate::{Error, Result};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` by the text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match (component, clean.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(clean.pop()),
            (other, _) => clean.push(other),
        }
    }
    clean
}

/// Resolves links as far as the path exists. A link that leads nowhere is an error, and so is `..` in the rest.
pub fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
    let mut real = existing.canonicalize()?;
    for component in path.components().skip(existing.components().count()) {
        let Component::Normal(name) = component else { return Err(std::io::ErrorKind::NotFound.into()) };
        real.push(name);
    }
    Ok(real)
}

/// How to reach `path` from the folder `base`. Both are absolute and normal.
pub fn relative_to(path: &Path, base: &Path) -> String {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    if relative.as_os_str().is_empty() { ".".into() } else { relative.to_string_lossy().into_owned() }
}

/// Those with one of `endings`, sorted and not recursive.
pub fn files_in(target: &Path, endings: &[&str]) -> Result<Vec<PathBuf>> {
    let unreadable = |error: std::io::Error| Error::usage(format!("cannot list {}: {error}", target.display()));
    let mut files = Vec::new();
    for entry in target.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // macOS leaves `._name` beside each file in archives and on foreign disks.
        if endings.iter().any(|ending| name.ends_with(ending)) && !name.starts_with("._") && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// A device, a pipe, or one of our own descriptors, whatever that is redirected to.
pub fn is_stream(path: &Path) -> bool {
    crate::pattern!(r"^/(dev/(stdout|stderr)|(dev|proc/self)/fd/[0-9]+)$").is_match(&path.to_string_lossy())
        || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Refuses to lose what is at `path`, unless it is a stream, is empty, or is an earlier output by `is_ours`.
/// `what` names that output, as in "is no report".
pub fn check_replaceable(path: &Path, what: &str, force: bool, is_ours: impl FnOnce(&Path) -> bool) -> Result<()> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    if found.is_dir() {
        return Err(
            Error::usage(format!("cannot write a {what} to {}: it is a folder", path.display())).hint("Name a file.")
        );
    } else if force || found.len() == 0 || is_stream(path) || is_ours(path) {
        return Ok(());
    }
    Err(Error::usage(format!("{} exists, and is no earlier {what} that may be replaced", path.display()))
        .hint("Name another file, or pass --force to replace it."))
}

/// Makes its folder too. A stream is written to and a link is written through, so neither is replaced.
pub fn write_output(path: &Path, content: &str) -> Result<()> {
    if is_stream(path) {
        // Opened again, a redirected descriptor would get an offset of its own, and later output would overwrite this.
        let written = match path.to_str() {
            Some("/dev/stdout" | "/dev/fd/1") => std::io::stdout().write_all(content.as_bytes()),
            Some("/dev/stderr" | "/dev/fd/2") => std::io::stderr().write_all(content.as_bytes()),
            _ => std::fs::File::options().append(true).open(path).and_then(|mut to| to.write_all(content.as_bytes())),
        };
        return written.cannot_path("write", path);
    } else if path.is_symlink() {
        return std::fs::write(path, content).cannot_path("write", path);
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all).cannot_path("write", path)?;
    crate::text::write_atomically(path, content)
}

/// As much of a file's beginning as tells what kind it is, without a BOM. Empty if it cannot be read.
pub fn head(path: &Path, max_bytes: u64) -> String {
    let mut bytes = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes));
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}
