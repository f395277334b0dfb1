//! Which files and folders of a tree have been opened. The kernel reports that through every mount of them.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Opens {
    inotify: OwnedFd,
    /// By the number of their watch.
    folders: HashMap<i32, PathBuf>,
    opened: HashSet<PathBuf>,
}

#[cfg(target_os = "linux")]
impl Opens {
    /// `folders` start at `root`, as the answers do.
    pub fn watch<'a>(root: &Path, folders: impl Iterator<Item = &'a PathBuf>) -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        let inotify = init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        let watch = |folder: &PathBuf| Ok((add_watch(&inotify, root.join(folder), WatchFlags::OPEN)?, folder.clone()));
        Ok(Self { folders: folders.map(watch).collect::<io::Result<_>>()?, inotify, opened: HashSet::new() })
    }

    /// Every open that has returned is in it.
    pub fn so_far(&mut self) -> io::Result<&HashSet<PathBuf>> {
        use rustix::fs::inotify::{ReadFlags, Reader};
        use std::os::unix::ffi::OsStrExt;
        let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
        let mut events = Reader::new(&self.inotify, &mut buffer);
        loop {
            match events.next() {
                Err(rustix::io::Errno::AGAIN) => return Ok(&self.opened),
                Err(error) => return Err(error.into()),
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    return Err(io::Error::other("there were too many"));
                }
                Ok(event) => {
                    let name = event.file_name().map(|name| std::ffi::OsStr::from_bytes(name.to_bytes()));
                    let folder = self.folders.get(&event.wd());
                    self.opened.extend(folder.map(|folder| name.map_or(folder.clone(), |name| folder.join(name))));
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Opens {
    pub fn watch<'a>(_: &Path, _: impl Iterator<Item = &'a PathBuf>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn so_far(&mut self) -> io::Result<&HashSet<PathBuf>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
