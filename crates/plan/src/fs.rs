//! Reads and writes the files that a user has named.

use cowork_types::error::Context;
use cowork_types::json::parse;
use cowork_types::{Error, Result};
use serde_json::Value;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

/// Resolves links as far as the path exists. A link that leads nowhere is an error, and so is `..` in the rest.
pub fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
    let mut real = existing.canonicalize()?;
    for component in path.components().skip(existing.components().count()) {
        let Component::Normal(name) = component else { return Err(ErrorKind::NotFound.into()) };
        real.push(name);
    }
    Ok(real)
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
    cowork_types::pattern!(r"^/(dev/(stdout|stderr)|(dev|proc/self)/fd/[0-9]+)$").is_match(&path.to_string_lossy())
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
            _ => File::options().append(true).open(path).and_then(|mut to| to.write_all(content.as_bytes())),
        };
        return written.cannot_path("write", path);
    } else if path.is_symlink() {
        return std::fs::write(path, content).cannot_path("write", path);
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all).cannot_path("write", path)?;
    write_atomically(path, content)
}

/// As much of a file's beginning as tells what kind it is, without a BOM. Empty if it cannot be read.
pub fn head(path: &Path, max_bytes: u64) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes));
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

/// The limit for files that people write by hand.
pub const MAX_CONFIG_BYTES: u64 = 8 << 20;
/// The limit for logs, results and cassettes.
pub const MAX_RECORD_BYTES: u64 = 1 << 30;

/// Reads a text file that the user named. `what` says what the file is for.
pub fn read_text(path: &Path, what: &str, max_bytes: u64) -> Result<String> {
    let refuse = |why: String| Error::usage(format!("cannot read {what} {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = |file: File| {
        bytes.reserve(file.metadata()?.len().min(max_bytes) as usize + 1);
        file.take(max_bytes + 1).read_to_end(&mut bytes)
    };
    File::open(path).and_then(read).map_err(|error| refuse(error.to_string()))?;
    if bytes.len() as u64 > max_bytes {
        return Err(refuse(format!("it is larger than the limit of {} MiB", max_bytes >> 20)));
    }
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => return Ok(text),
        Ok(marked) => marked.into_bytes(),
        Err(other) => other.into_bytes(),
    };
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
        return Err(refuse(format!("line {line} is not UTF-8")).hint("Save the file as UTF-8."));
    }
    Ok(text.into_owned())
}

/// Writes a file so that a reader sees all of it or none, even after a loss of power.
pub fn write_atomically(path: &Path, content: &str) -> Result<()> {
    replace(path, content, 0o666, |file| match file.sync_all() {
        // Some network and FUSE file systems cannot.
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput) => Ok(()),
        synced => synced,
    })
}

/// Atomic too, but it does not wait for the disk. For what a run writes often, or needs only while it lasts.
pub fn write_unsynced(path: &Path, content: &str) -> Result<()> {
    replace(path, content, 0o666, |_| Ok(()))
}

/// As `write_unsynced`, for a file that only its owner may read.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    replace(path, content, 0o600, |_| Ok(()))
}

/// The umask applies to `mode`.
fn replace(path: &Path, content: &str, mode: u32, sync: fn(&File) -> std::io::Result<()>) -> Result<()> {
    let write = || -> std::io::Result<()> {
        // We open the draft and write to it ourselves, because tempfile would name it in each error.
        let create = |draft: &Path| File::options().write(true).create_new(true).mode(mode).open(draft);
        let folder = path.parent().unwrap_or(path);
        let draft = tempfile::Builder::new().prefix(".").suffix(".tmp").make_in(folder, create)?;
        draft.as_file().write_all(content.as_bytes())?;
        sync(draft.as_file())?;
        draft.persist(path)?;
        Ok(())
    };
    write().cannot_path("write", path)
}

/// Null unless the file holds JSON.
pub fn read(file: &std::path::Path) -> Value {
    let text = read_text(file, "the file", MAX_RECORD_BYTES);
    text.ok().and_then(|text| parse(&text).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use cowork_types::text::{cut, nearest};

    #[test]
    fn cut_counts_utf16_units_and_keeps_characters_whole() {
        assert_eq!(cut("a😀b", 2), "a");
        assert_eq!(cut("a😀b", 3), "a😀");
        assert_eq!(cut("é", 9), "é");
    }

    #[test]
    fn nearest_names_only_close_words() {
        assert_eq!(nearest("promt", ["name", "prompt"]), Some("prompt"));
        assert_eq!(nearest("banana", ["name", "prompt"]), None);
    }

    #[test]
    fn a_written_file_has_the_usual_mode_and_no_draft_is_left() {
        use std::os::unix::fs::MetadataExt;
        let folder = tempfile::tempdir().unwrap();
        let [plain, ours, private, inner] = ["plain", "ours", "private", "inner"].map(|name| folder.path().join(name));
        std::fs::write(&plain, "").and_then(|()| std::fs::create_dir(&inner)).unwrap();
        write_unsynced(&ours, "old").and_then(|()| write_atomically(&ours, "new")).unwrap();
        write_private(&private, "").unwrap();
        assert!(write_atomically(&inner, "a folder is in the way").is_err());

        let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
        assert_eq!((mode(&ours), mode(&private)), (mode(&plain), 0o600));
        assert_eq!((head(&ours, 9).as_str(), folder.path().read_dir().unwrap().count()), ("new", 4));
        let lost = write_atomically(&folder.path().join("absent/file"), "").unwrap_err();
        assert!(!lost.message.contains(".tmp\""), "{lost}");
    }

    #[test]
    fn writers_of_one_file_do_not_share_a_draft() {
        let folder = tempfile::tempdir().unwrap();
        let file = &folder.path().join("status.json");
        std::thread::scope(|scope| {
            for letter in ["a", "b", "c", "d"] {
                scope.spawn(move || (0..50).for_each(|_| write_unsynced(file, &letter.repeat(9000)).unwrap()));
            }
        });
        let text = head(file, 99_000);
        assert_eq!(text, text[..1].repeat(9000));
    }

    #[test]
    fn files_are_read_as_editors_save_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(file.path(), bytes).unwrap();
            read_text(file.path(), "scenario", 16)
        };
        assert_eq!(read(b"\xef\xbb\xbfa: 1").unwrap(), "a: 1");
        assert_eq!(read(b"\xff\xfea\0\xe9\0").unwrap(), "aé");
        assert!(read(b"a\ncaf\xe9").unwrap_err().message.contains("line 2 is not UTF-8"));
        assert!(read(&[b'a'; 17]).unwrap_err().message.contains("larger than the limit"));
    }
}
