//! A session that the sandbox has through binds, so that both sides work in one folder.

use super::{CopyError, Fetched, MountPoint, SessionFiles, mounts};
use crate::blocking;
use crate::guest::Handle;
use crate::owner::owner;
use crate::spec::{Bind, Spec};
use async_trait::async_trait;
use cap_std::fs::{Dir, File, MetadataExt, OpenOptions, OpenOptionsExt};
use cowork_types::Result;
use cowork_types::error::Context;
use rustix::fs::{CWD, OFlags, RenameFlags, renameat_with};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 128;

pub struct Bound(PathBuf);

impl From<io::Error> for CopyError {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::AlreadyExists { Self::TargetExists } else { Self::Other(error.into()) }
    }
}

impl Bound {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.0, cap_std::ambient_authority())
    }
}

/// A named pipe would otherwise hold the caller for ever.
fn open_at_once(dir: &Dir, path: impl AsRef<Path>) -> io::Result<File> {
    dir.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32))
}

fn hand_over_entries(dir: &Dir, depth: usize) {
    let (uid, gid) = owner();
    for entry in dir.entries().into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        if found.uid() != uid && !found.is_symlink() {
            let _ = open_at_once(dir, entry.file_name()).and_then(|file| fchown(file, Some(uid), Some(gid)));
        }
        if found.is_dir() && depth < MAX_DEPTH {
            entry.open_dir().iter().for_each(|inner| hand_over_entries(inner, depth + 1));
        }
    }
}

#[async_trait]
impl SessionFiles for Bound {
    fn mount(&self, root: &str, points: &[MountPoint], spec: &mut Spec) -> Result<()> {
        spec.binds.extend(mounts(root, points).map(|(path, at, point)| {
            Bind {
                source: point
                    .and_then(|point| point.host_folder.clone())
                    .unwrap_or_else(|| self.0.iter().chain(&path).collect()),
                at,
                is_writable: point.is_none_or(|point| point.is_writable),
            }
        }));
        Ok(())
    }

    async fn send(&self, _: Handle<'_>) -> Result<()> {
        Ok(())
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        blocking(|| self.open().map(|session| session.symlink_metadata(path).is_ok())).cannot_path("open", &self.0)
    }

    async fn add_folder(&self, staged: &Path, path: &str) -> Result<()> {
        let target = self.0.join(path);
        blocking(|| renameat_with(CWD, staged, CWD, &target, RenameFlags::NOREPLACE)).cannot_path("create", &target)
    }

    async fn copy_file(&self, from: &str, to: &str, max_bytes: u64) -> Result<(), CopyError> {
        blocking(|| {
            let session = self.open()?;
            if session.symlink_metadata(from)?.is_symlink() {
                return Err(CopyError::IsLink);
            }
            let source = open_at_once(&session, from)?;
            match source.metadata()? {
                found if !found.is_file() => return Err(CopyError::NotRegular),
                found if found.len() > max_bytes => return Err(CopyError::TooLarge),
                _ => {}
            }
            let mut target = session.open_with(to, OpenOptions::new().write(true).create_new(true))?;
            io::copy(&mut source.take(max_bytes), &mut target)?;
            let (uid, gid) = owner();
            Ok(fchown(&target, Some(uid), Some(gid))?)
        })
    }

    /// Under a root caller the agent writes as root, and the sandbox is an ordinary user.
    async fn share_outputs(&self) -> Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        blocking(|| self.open()?.open_dir("mnt/outputs").map(|outputs| hand_over_entries(&outputs, 0)))
            .cannot_path("open the outputs of", &self.0)
    }

    async fn fetch(&self, _: u64) -> Result<Fetched> {
        Ok(Fetched::InPlace)
    }
}
