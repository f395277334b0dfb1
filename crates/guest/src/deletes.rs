//! Cowork's rule: nothing is deleted from a guarded mount, or moved out of it, until that is allowed.
//!
//! A program can change a path between our look and the kernel's, so this is for fidelity and is no security boundary.

use crate::frame::{Frame, MAX_REPORTS_PER_MOUNT};
use crate::seccomp::{Decision, Held, Listener, PathArgument};
use crate::streams::Streams;
use crate::{fake_root, sys};
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Result};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Mount {
    path: String,
    allows: bool,
    attempts: usize,
}

#[derive(Clone, Default)]
pub struct Rules(Arc<Mutex<Vec<Mount>>>);

impl Rules {
    fn mounts(&self) -> MutexGuard<'_, Vec<Mount>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, path: String, allows: bool) {
        let mut mounts = self.mounts();
        match mounts.iter_mut().find(|mount| mount.path == path) {
            Some(mount) => mount.allows = allows,
            None => mounts.push(Mount { path, allows, attempts: 0 }),
        }
    }

    /// They hold for every process that the calling thread starts afterwards. A process can have only one filter that
    /// holds calls, so this one also serves `imitates_root`.
    pub fn enforce(&self, mounts: Vec<String>, imitates_root: bool, streams: &Arc<Streams>) -> Result<()> {
        mounts.into_iter().for_each(|mount| self.set(mount, false));
        let (hand_over, listener) = channel();
        let mut delete_guard = DeleteGuard { rules: self.clone(), has_missed_one: false, streams: Arc::clone(streams) };
        // The thread comes first, since a filter with nobody to answer it would fail every delete.
        std::thread::Builder::new().spawn(move || listener.recv().map(|listener| delete_guard.serve(&listener)))?;
        Listener::install(&imitates_root.then(fake_root::calls).unwrap_or_default())
            .map(|listener| drop(hand_over.send(listener)))
    }
}

struct DeleteGuard {
    rules: Rules,
    has_missed_one: bool,
    streams: Arc<Streams>,
}

impl DeleteGuard {
    fn serve(&mut self, listener: &Listener) {
        loop {
            let Ok(held) = listener.next() else { continue };
            if held.call().is_none() {
                listener.release(&held, fake_root::answer(&held).unwrap_or(Decision::Proceed));
                continue;
            }
            // Reported first, so that the daemon knows of it before it hears of any exit.
            let is_allowed = self.delete_in(&held).is_none_or(|(mount, path)| self.report(mount, &path, held.thread));
            listener.release(&held, if is_allowed { Decision::Proceed } else { Decision::Refuse });
        }
    }

    /// The mount and the path. A call that the kernel will refuse for a bad path is no delete.
    fn delete_in(&mut self, held: &Held) -> Option<(usize, PathBuf)> {
        let (call, memory) = (held.call()?, self.memory_of(held.thread)?);
        let path = locate(held, &memory, call.subject)?;
        let mount = self.mount_of(&path)?;
        let stays_inside = match call.destination {
            Some(destination) => self.mount_of(&locate(held, &memory, destination)?) == Some(mount),
            None => false,
        };
        (!stays_inside && path.symlink_metadata().is_ok()).then_some((mount, path))
    }

    fn mount_of(&self, path: &Path) -> Option<usize> {
        self.rules.mounts().iter().position(|mount| path.parent().is_some_and(|folder| folder.starts_with(&mount.path)))
    }

    fn memory_of(&mut self, thread: u32) -> Option<File> {
        let memory = File::open(format!("/proc/{thread}/mem"));
        let is_closed = memory.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound);
        if is_closed && Path::new(&format!("/proc/{thread}")).exists() && !self.has_missed_one {
            self.has_missed_one = true;
            self.streams.send(&Frame::Unguarded(format!("the calls of `{}` cannot be read", command_line(thread))));
        }
        memory.ok()
    }

    /// Says whether the delete goes through.
    fn report(&self, position: usize, path: &Path, thread: u32) -> bool {
        let (attempt, allows) = {
            let mount = &mut self.rules.mounts()[position];
            mount.attempts += 1;
            let inside = path.strip_prefix(&mount.path).unwrap_or(path).display();
            let describe = || format!("{inside}, by `{}`", command_line(thread));
            ((mount.attempts <= MAX_REPORTS_PER_MOUNT).then(describe), mount.allows)
        };
        attempt.into_iter().for_each(|attempt| self.streams.send(&Frame::Delete { mount: position as u32, attempt }));
        allows
    }
}

/// The entry that a path argument names, with the links in its folder's path resolved.
fn locate(held: &Held, memory: &File, argument: PathArgument) -> Option<PathBuf> {
    let path = held.path(memory, argument)?;
    let name = path.file_name()?;
    let parent = File::options().read(true).custom_flags(sys::O_PATH).open(path.parent()?).ok()?;
    Some(fs::read_link(format!("/proc/self/fd/{}", parent.as_raw_fd())).ok()?.join(name))
}

fn command_line(thread: u32) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(format!("/proc/{thread}/cmdline")).and_then(|file| file.take(200).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).replace(['\0', '\n'], " ").trim_end().into()
}
