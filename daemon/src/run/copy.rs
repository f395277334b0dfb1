//! Copies a mount's files, and never writes through a link.

use cowork_plan::mounts::{Mount, MountKind};
use cowork_plan::source_tree::{Entry, Kind};
use cowork_types::error::Context;
use cowork_types::{Error, Result};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

pub(super) fn make_dir(path: &Path) -> Result<()> {
    explained(fs::create_dir_all(path), "create", path)
}

fn explained(outcome: io::Result<()>, verb: &str, path: &Path) -> Result<()> {
    let is_full =
        matches!(&outcome, Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded));
    outcome.cannot_path(verb, path).map_err(|error| match is_full {
        true => error.hint("The disk of the runs folder is full. Run `cowork prune`, or pass --run-dir with another."),
        false => error,
    })
}

/// The folder itself stays, as it may be a mount point.
pub(super) fn empty(folder: &Path) -> io::Result<()> {
    folder.read_dir()?.try_for_each(|entry| {
        entry.and_then(|entry| match entry.file_type()?.is_dir() {
            true => fs::remove_dir_all(entry.path()),
            false => fs::remove_file(entry.path()),
        })
    })
}

pub(super) fn copy_mount(mount: &Mount, target: &Path) -> Result<()> {
    if mount.kind == MountKind::Upload {
        return explained(copy_file(&mount.source, target), "copy", &mount.source);
    } else if target.is_symlink() || target.canonicalize().is_ok_and(|real| real == mount.source) {
        return Err(Error::boundary(format!(
            "{} is a link or the source itself, so a copy of {} would overwrite your own files",
            target.display(),
            mount.source.display()
        ))
        .hint("Give `plugins.config_dir` a folder that does not hold the skill."));
    }
    make_dir(target).and_then(|()| copy_entries(&mount.source, &mount.entries, target))?;
    if mount.is_read_only_folder() { explained(copy_dates(mount, target), "copy", &mount.source) } else { Ok(()) }
}

/// The listing never enters a link, and one that is in the target already is replaced.
pub(super) fn copy_entries(source: &Path, entries: &[Entry], target: &Path) -> Result<()> {
    entries.iter().try_for_each(|entry| {
        let (from, to) = (source.join(&entry.path), target.join(&entry.path));
        let is_in_the_way = to.symlink_metadata().is_ok_and(|found| !found.is_dir());
        let cleared = if is_in_the_way { fs::remove_file(&to) } else { Ok(()) };
        let copied = cleared.and_then(|()| match &entry.kind {
            Kind::Dir => fs::create_dir_all(to),
            Kind::File => copy_file(&from, &to),
            Kind::Link(text) => symlink(text, to),
        });
        explained(copied, "copy", &from)
    })
}

/// Keeps the permission bits, but not set-user-id and its kin.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::set_permissions(to, Permissions::from_mode(to.metadata()?.permissions().mode() & 0o777 | 0o400))
}

/// By these a copy is later known to be still the same as its source.
fn copy_dates(mount: &Mount, target: &Path) -> io::Result<()> {
    let mut files = mount.entries.iter().filter(|entry| entry.kind == Kind::File).map(|entry| &entry.path);
    files.try_for_each(|path| {
        File::open(target.join(path))?.set_modified(mount.source.join(path).metadata()?.modified()?)
    })
}
