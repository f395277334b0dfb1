//! Makes a folder from an archive, which may be hostile.

use super::{
    BLOCK_BYTES, END, ENTRY_BYTES, FAILED, FILE, FOLDER, HARD_LINK, LEFT_OUT, LINKED_FILE, MAX_DEPTH, SPECIAL, SYMLINK,
    in_whole_blocks,
};
use crate::wire::{malformed, read_number, read_string, read_tag};
use std::ffi::{CString, OsStr, c_char, c_int};
use std::fs::{self, File, Permissions};
use std::io::{self, Error, ErrorKind, Read, Result};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Of the paths that stay in memory until the end.
const MAX_REMEMBERED_BYTES: usize = 64 << 20;

struct Attributes {
    permissions: Permissions,
    modified: SystemTime,
}

impl Attributes {
    fn read(input: &mut impl Read) -> Result<Self> {
        let (mode, seconds, nanoseconds) = (read_number(input)?, read_number(input)? as i64, read_number(input)?);
        let whole = Duration::from_secs(seconds.unsigned_abs());
        let second = if seconds < 0 { UNIX_EPOCH.checked_sub(whole) } else { UNIX_EPOCH.checked_add(whole) };
        let modified = second.and_then(|second| second.checked_add(Duration::from_nanos(nanoseconds)));
        // Set-user-id and set-group-id are dropped.
        let permissions = Permissions::from_mode(mode as u32 & 0o1777);
        Ok(Self { permissions, modified: modified.ok_or_else(|| malformed("a time is out of range"))? })
    }

    fn apply(self, file: &File) -> Result<()> {
        file.set_modified(self.modified).and_then(|()| file.set_permissions(self.permissions))
    }
}

struct Unpacker<'a, R> {
    input: &'a mut R,
    bytes_left: u64,
    remembered_bytes: usize,
    linked: Vec<PathBuf>,
    /// Children first. Their modes are set last, since one may forbid a link to a file inside.
    folders: Vec<(PathBuf, Attributes)>,
    left_out: Vec<PathBuf>,
}

/// Fills `root`, which nothing else may change meanwhile, and returns the paths of the files that the sender left out.
/// `max_bytes` is counted as `Sizes` counts, and passing it is an error of the kind `FileTooLarge`.
pub fn unpack(input: &mut impl Read, root: &Path, max_bytes: u64) -> Result<Vec<PathBuf>> {
    let (linked, folders, left_out) = Default::default();
    let mut unpacker = Unpacker { input, bytes_left: max_bytes, remembered_bytes: 0, linked, folders, left_out };
    match unpacker.next_record()? {
        Some((FOLDER, _)) => unpacker.folder(root, 0)?,
        _ => return Err(malformed("the archive holds no folder")),
    }
    unpacker.folders.into_iter().try_for_each(|(path, attributes)| attributes.apply(&File::open(path)?))?;
    Ok(unpacker.left_out)
}

impl<R: Read> Unpacker<'_, R> {
    fn charge(&mut self, bytes: u64) -> Result<()> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left =
            left.ok_or_else(|| Error::new(ErrorKind::FileTooLarge, "there is more than the limit allows"))?;
        Ok(())
    }

    fn remember(&mut self, path: &Path) -> Result<PathBuf> {
        self.remembered_bytes += path.as_os_str().len();
        if self.remembered_bytes > MAX_REMEMBERED_BYTES { Err(malformed("too many entries")) } else { Ok(path.into()) }
    }

    /// Its tag and name, or `None` at the end of a folder.
    fn next_record(&mut self) -> Result<Option<(u8, Vec<u8>)>> {
        match read_tag(self.input)? {
            END => Ok(None),
            FAILED => Err(Error::other(String::from_utf8_lossy(&read_string(self.input)?).into_owned())),
            tag => self.charge(ENTRY_BYTES).and_then(|()| read_string(self.input)).map(|name| Some((tag, name))),
        }
    }

    fn folder(&mut self, path: &Path, depth: usize) -> Result<()> {
        if depth == MAX_DEPTH {
            return Err(malformed("folders lie too deep"));
        }
        self.charge(BLOCK_BYTES)?;
        let attributes = Attributes::read(self.input)?;
        // A mount point is there already.
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::create_dir(path)?;
        }
        while let Some((tag, name)) = self.next_record()? {
            if matches!(&name[..], b"" | b"." | b"..") || name.contains(&b'/') {
                return Err(malformed("an entry's name is a path"));
            }
            self.entry(tag, &path.join(OsStr::from_bytes(&name)), depth)?;
        }
        self.remember(path).map(|path| self.folders.push((path, attributes)))
    }

    fn entry(&mut self, tag: u8, path: &Path, depth: usize) -> Result<()> {
        match tag {
            FOLDER => self.folder(path, depth + 1),
            FILE => self.file(path),
            LINKED_FILE => self.file(path).and_then(|()| self.remember(path)).map(|path| self.linked.push(path)),
            HARD_LINK => {
                let original = self.linked.get(read_number(self.input)? as usize);
                fs::hard_link(original.ok_or_else(|| malformed("a hard link names no file"))?, path)
            }
            SYMLINK => symlink(OsStr::from_bytes(&read_string(self.input)?), path),
            SPECIAL => {
                let permissions = Attributes::read(self.input)?.permissions;
                make_named_pipe(path).and_then(|()| fs::set_permissions(path, permissions))
            }
            LEFT_OUT => self.remember(path).map(|path| self.left_out.push(path)),
            _ => Err(malformed("a record of an unknown kind")),
        }
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        let (attributes, length) = (Attributes::read(self.input)?, read_number(self.input)?);
        self.charge(in_whole_blocks(length))?;
        let mut file = File::create_new(path)?;
        if io::copy(&mut self.input.by_ref().take(length), &mut file)? < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        attributes.apply(&file)
    }
}

fn make_named_pipe(path: &Path) -> Result<()> {
    unsafe extern "C" {
        fn mkfifo(path: *const c_char, mode: std::ffi::c_uint) -> c_int;
    }
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path ends in a zero, and outlives the call.
    if unsafe { mkfifo(path.as_ptr(), 0o600) } == 0 { Ok(()) } else { Err(Error::last_os_error()) }
}
