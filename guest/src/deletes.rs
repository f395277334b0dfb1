//! Cowork's rule: nothing is deleted from a guarded mount, or moved out of it.
//!
//! A program can change a path between our look and the kernel's, so this is for fidelity and is no security boundary.

use crate::frame::{Frame, MAX_REFUSALS_PER_MOUNT};
use crate::seccomp::{Held, Listener, PathArgument};
use crate::streams::Streams;
use crate::sys;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Result};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::channel;

const AT_FDCWD: i32 = -100;
const PATH_MAX: usize = 4096;

/// It holds for every process that the calling thread starts afterwards.
pub fn guard(mounts: Vec<String>, streams: &Arc<Streams>) -> Result<()> {
    let (hand_over, listener) = channel();
    let refusals = vec![0; mounts.len()];
    let mut warden = Warden { mounts, refusals, has_missed_one: false, streams: Arc::clone(streams) };
    // The thread comes first, since a filter with nobody to answer it would fail every delete.
    std::thread::Builder::new().spawn(move || listener.recv().map(|listener| warden.serve(&listener)))?;
    Listener::install().map(|listener| drop(hand_over.send(listener)))
}

struct Warden {
    mounts: Vec<String>,
    refusals: Vec<usize>,
    has_missed_one: bool,
    streams: Arc<Streams>,
}

impl Warden {
    fn serve(&mut self, listener: &Listener) {
        loop {
            let Ok(held) = listener.next() else { continue };
            let offence = self.offence(&held);
            // Reported first, so that the daemon knows of it before it hears of any exit.
            offence.iter().for_each(|(mount, path)| self.report(*mount, path, held.thread));
            listener.release(&held, offence.is_none());
        }
    }

    /// The mount and the path. A call that the kernel will refuse for a bad path is none.
    fn offence(&mut self, held: &Held) -> Option<(usize, PathBuf)> {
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
        self.mounts.iter().position(|mount| path.parent().is_some_and(|folder| folder.starts_with(mount)))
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

    fn report(&mut self, mount: usize, path: &Path, thread: u32) {
        self.refusals[mount] += 1;
        if self.refusals[mount] <= MAX_REFUSALS_PER_MOUNT {
            let inside = path.strip_prefix(&self.mounts[mount]).unwrap_or(path);
            let attempt = format!("{}, by `{}`", inside.display(), command_line(thread));
            self.streams.send(&Frame::Refused { mount: mount as u32, attempt });
        }
    }
}

/// The entry that a path argument names, with the links in its folder's path resolved.
fn locate(held: &Held, memory: &File, (folder, text): PathArgument) -> Option<PathBuf> {
    let mut buffer = [0; PATH_MAX];
    let length = memory.read_at(&mut buffer, held.arguments[text]).ok()?;
    let written = Path::new(OsStr::from_bytes(&buffer[..buffer[..length].iter().position(|byte| *byte == 0)?]));
    let process = PathBuf::from(format!("/proc/{}", held.thread));
    let start = match folder.map_or(AT_FDCWD, |folder| held.arguments[folder] as i32) {
        AT_FDCWD => process.join("cwd"),
        descriptor => process.join(format!("fd/{descriptor}")),
    };
    // From here, these would lead to the guest's own descriptors.
    let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
    let through_proc =
        own.iter().find_map(|(alias, at)| Some(process.join(at).join(written.strip_prefix(alias).ok()?)));
    let (name, path) = (written.file_name()?, through_proc.unwrap_or_else(|| start.join(written)));
    let parent = File::options().read(true).custom_flags(sys::O_PATH).open(path.parent()?).ok()?;
    Some(fs::read_link(format!("/proc/self/fd/{}", parent.as_raw_fd())).ok()?.join(name))
}

fn command_line(thread: u32) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(format!("/proc/{thread}/cmdline")).and_then(|file| file.take(200).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).replace(['\0', '\n'], " ").trim_end().into()
}
