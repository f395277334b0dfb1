//! Writes a folder as an archive.

use super::{
    BLOCK_BYTES, END, ENTRY_BYTES, FAILED, FILE, FOLDER, HARD_LINK, LEFT_OUT, LINKED_FILE, MAX_DEPTH, SPECIAL, SYMLINK,
    in_whole_blocks,
};
use crate::wire::{write_message, write_number, write_string};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Error, ErrorKind, Read, Result, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// A device and an inode.
pub type FileId = (u64, u64);

fn id(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// A skill can take the owner's rights from an entry, and the owner can take them back for a moment.
fn with_rights<T>(path: &Path, found: &Metadata, rights: u32, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if found.mode() & rights == rights {
        return work();
    }
    fs::set_permissions(path, Permissions::from_mode(found.mode() | rights))?;
    let outcome = work();
    fs::set_permissions(path, found.permissions()).and(outcome)
}

/// Depth first, by name. `visit` gets `None` at the end of each folder.
fn walk(path: &Path, depth: usize, visit: &mut impl FnMut(Option<(&Path, &Metadata)>) -> Result<()>) -> Result<()> {
    let found = path.symlink_metadata()?;
    visit(Some((path, &found)))?;
    if !found.is_dir() {
        return Ok(());
    } else if depth == MAX_DEPTH {
        return Err(Error::other(format!("folders lie more than {MAX_DEPTH} deep")));
    }
    with_rights(path, &found, 0o500, || {
        let mut names = path.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort();
        names.iter().try_for_each(|name| walk(&path.join(name), depth + 1, visit))
    })?;
    visit(None)
}

/// What a folder counts for when it is unpacked. A sparse file counts for its whole length.
#[derive(Default)]
pub struct Sizes {
    pub total: u64,
    files: HashMap<FileId, u64>,
}

impl Sizes {
    pub fn of(root: &Path) -> Result<Self> {
        let mut sizes = Self::default();
        walk(root, 0, &mut |entry| {
            let Some((_, found)) = entry else { return Ok(()) };
            let content = in_whole_blocks(found.len());
            let is_new_file = found.is_file() && sizes.files.insert(id(found), content).is_none();
            let content = if is_new_file { content } else { u64::from(found.is_dir()) * BLOCK_BYTES };
            sizes.total = sizes.total.saturating_add(ENTRY_BYTES).saturating_add(content);
            Ok(())
        })?;
        Ok(sizes)
    }

    /// The files that have grown most, and without which the folder is within `max_growth` of what it was.
    pub fn excess(&self, before: &Self, max_growth: u64) -> HashSet<FileId> {
        let growth =
            |(id, size): (&FileId, &u64)| (size.saturating_sub(*before.files.get(id).unwrap_or(&0)), *size, *id);
        let mut grown = Vec::from_iter(self.files.iter().map(growth).filter(|(growth, ..)| *growth > 0));
        grown.sort_unstable();
        let (mut total, mut excess) = (self.total, HashSet::new());
        while total > before.total.saturating_add(max_growth)
            && let Some((_, size, id)) = grown.pop()
        {
            total = total.saturating_sub(size);
            excess.insert(id);
        }
        excess
    }
}

/// No link is followed. Nothing else may change the folder meanwhile.
pub fn pack(root: &Path, left_out: &HashSet<FileId>, out: &mut impl Write) -> Result<()> {
    let mut linked = HashMap::new();
    let packed = walk(root, 0, &mut |entry| match entry {
        None => out.write_all(&[END]),
        Some((path, found)) if left_out.contains(&id(found)) => begin(out, LEFT_OUT, path),
        Some((path, found)) => write_entry(out, path, found, &mut linked),
    });
    if let Err(error) = &packed {
        let _ = out.write_all(&[FAILED]).and_then(|()| write_message(out, &error.to_string()));
    }
    packed.and(out.flush())
}

fn begin(out: &mut impl Write, tag: u8, path: &Path) -> Result<()> {
    out.write_all(&[tag]).and_then(|()| write_string(out, path.file_name().unwrap_or_default().as_bytes()))
}

fn write_entry(out: &mut impl Write, path: &Path, found: &Metadata, linked: &mut HashMap<FileId, u64>) -> Result<()> {
    let attributes = [found.mode().into(), found.mtime() as u64, found.mtime_nsec() as u64].map(u64::to_be_bytes);
    let attributes = attributes.as_flattened();
    if found.is_symlink() {
        let target = path.read_link()?;
        return begin(out, SYMLINK, path).and_then(|()| write_string(out, target.as_os_str().as_bytes()));
    } else if !found.is_file() {
        return begin(out, if found.is_dir() { FOLDER } else { SPECIAL }, path)
            .and_then(|()| out.write_all(attributes));
    } else if let Some(number) = linked.get(&id(found)) {
        return begin(out, HARD_LINK, path).and_then(|()| write_number(out, *number));
    } else if found.nlink() > 1 {
        linked.insert(id(found), linked.len() as u64);
    }
    let mut content = with_rights(path, found, 0o400, || File::open(path))?.take(found.len());
    begin(out, if found.nlink() > 1 { LINKED_FILE } else { FILE }, path)?;
    out.write_all(attributes).and_then(|()| write_number(out, found.len()))?;
    let copied = io::copy(&mut content, out);
    // The record is filled up, so that the reader finds the error after it.
    match io::copy(&mut io::repeat(0).take(content.limit()), out)? {
        0 => copied.map(drop),
        _ => copied.and(Err(Error::new(ErrorKind::UnexpectedEof, "a file shrank while it was read"))),
    }
}
