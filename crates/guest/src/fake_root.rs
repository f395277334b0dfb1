//! On the cloud lane the agent is root, which a restricted pod never is. So the kernel's answers are changed: the ids of
//! a process, and the owner of the user's files, read as 0, and those files open whatever their mode. It grants
//! nothing that the user could not give itself.

use crate::SANDBOX_UID;
use crate::seccomp::{Decision, Held, OtherCalls, PathArgument};
use crate::sys::c;
use std::ffi::{CString, c_long};
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const AT_SYMLINK_NOFOLLOW: u64 = 0x100;
const AT_EMPTY_PATH: u64 = 0x1000;
const O_CLOEXEC: i32 = 0o2000000;
const READ: u32 = 0o400;
const WRITE: u32 = 0o200;

/// The size of a `stat` or a `statx`, and where it has the mode and the uid. The gid follows the uid.
struct Shape {
    size: usize,
    mode: usize,
    uid: usize,
}

const STATX_SHAPE: Shape = Shape { size: 256, mode: 28, uid: 20 };

#[cfg(target_arch = "x86_64")]
mod abi {
    /// Those that get or set an id, `getgroups`, `setgroups`, and the kinds of `chown`.
    pub const RETURN_ZERO: &[u32] =
        &[102, 104, 105, 106, 107, 108, 113, 114, 115, 116, 117, 119, 122, 123, 92, 93, 94, 260];
    /// `getresuid` and `getresgid`
    pub const THREE_IDS: [u32; 2] = [118, 120];
    /// `stat` and `lstat`, with the flags that they stand for.
    pub const BY_PATH: &[(u32, u64)] = &[(4, 0), (6, super::AT_SYMLINK_NOFOLLOW)];
    /// The kinds of `open` and of `access`. The flags follow the path.
    pub const OPENS: &[(u32, super::PathArgument)] = &[(2, (None, 0)), (257, (Some(0), 1))];
    pub const ACCESSES: &[(u32, super::PathArgument)] = &[(21, (None, 0)), (269, (Some(0), 1)), (439, (Some(0), 1))];
    pub const FSTAT: u32 = 5;
    pub const FSTATAT: u32 = 262;
    pub const STATX: u32 = 332;
    pub const STAT_SHAPE: super::Shape = super::Shape { size: 144, mode: 24, uid: 28 };
}
#[cfg(target_arch = "aarch64")]
mod abi {
    pub const RETURN_ZERO: &[u32] = &[174, 175, 176, 177, 143, 144, 145, 146, 147, 149, 151, 152, 158, 159, 54, 55];
    pub const THREE_IDS: [u32; 2] = [148, 150];
    pub const BY_PATH: &[(u32, u64)] = &[];
    pub const OPENS: &[(u32, super::PathArgument)] = &[(56, (Some(0), 1))];
    pub const ACCESSES: &[(u32, super::PathArgument)] = &[(48, (Some(0), 1)), (439, (Some(0), 1))];
    pub const FSTAT: u32 = 80;
    pub const FSTATAT: u32 = 79;
    pub const STATX: u32 = 291;
    pub const STAT_SHAPE: super::Shape = super::Shape { size: 128, mode: 16, uid: 24 };
}

pub fn calls() -> OtherCalls {
    let by_path = abi::BY_PATH.iter().map(|(number, _)| *number);
    let of_access = abi::OPENS.iter().chain(abi::ACCESSES).map(|(number, _)| *number);
    let held = by_path.chain(of_access).chain(abi::THREE_IDS).chain([abi::FSTAT, abi::FSTATAT, abi::STATX]).collect();
    OtherCalls { held, skipped: abi::RETURN_ZERO }
}

/// With `None` the kernel answers, as it does for whatever fails or is not the user's.
pub fn answer(held: &Held) -> Option<Decision> {
    let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", held.thread)).ok()?;
    let path_and_flags = |calls: &[(u32, PathArgument)]| {
        let (_, argument) = calls.iter().find(|(number, _)| *number == held.number)?;
        Some((held.path(&memory, *argument)?, held.arguments[argument.1 + 1] as i32))
    };
    if let Some((path, flags)) = path_and_flags(abi::OPENS) {
        let rights = [READ, WRITE, READ | WRITE, 0][flags as usize & 3];
        let mut options = File::options();
        options.read(rights & READ != 0).write(rights & WRITE != 0).custom_flags(flags);
        let file = with_lacking(&path, rights, |path| options.open(path).ok())?;
        Some(Decision::Opened { file, flags: (flags & O_CLOEXEC) as u32 })
    } else if let Some((path, wanted)) = path_and_flags(abi::ACCESSES) {
        // Even root cannot run a file that has no bit for that.
        with_lacking(&path, (wanted as u32 & 7) << 6, |_| (wanted & 1 == 0).then_some(Decision::Done))
    } else {
        show_root(held, &memory).map(|()| Decision::Done)
    }
}

/// Does the work only for a file of the user's that lacks some of the owner's `rights`, and lends it those meanwhile.
fn with_lacking<T>(path: &Path, rights: u32, work: impl FnOnce(&Path) -> Option<T>) -> Option<T> {
    let found =
        path.metadata().ok().filter(|it| it.is_file() && it.uid() == SANDBOX_UID && it.mode() & rights != rights)?;
    // For the guest, /proc/1/cwd leads to all of the volume. Read as text, that link leads nowhere.
    let path = &path.canonicalize().ok()?;
    fs::set_permissions(path, Permissions::from_mode(found.mode() | rights)).ok()?;
    let outcome = work(path);
    fs::set_permissions(path, found.permissions()).ok().and(outcome)
}

fn show_root(held: &Held, memory: &File) -> Option<()> {
    let arguments = held.arguments;
    let (named, flags, buffer) = match held.number {
        number if abi::THREE_IDS.contains(&number) => {
            return arguments[..3].iter().try_for_each(|id| memory.write_all_at(&[0; 4], *id).ok());
        }
        abi::FSTAT => (Default::default(), AT_EMPTY_PATH, arguments[1]),
        abi::FSTATAT => (held.path(memory, (Some(0), 1))?, arguments[3], arguments[2]),
        abi::STATX => (held.path(memory, (Some(0), 1))?, arguments[2], arguments[4]),
        number => (held.path(memory, (None, 0))?, abi::BY_PATH.iter().find(|call| call.0 == number)?.1, arguments[1]),
    };
    let (path, flags) = match named.as_os_str().is_empty() && flags & AT_EMPTY_PATH != 0 {
        true => (held.descriptor(Some(0)), 0),
        false => (named, flags & !AT_EMPTY_PATH),
    };
    let (path, mut found, no_folder) =
        (CString::new(path.into_os_string().into_vec()).ok()?, [0u8; STATX_SHAPE.size], c_long::from(-1));
    // SAFETY: the path ends in a zero, and the buffer is as large as either structure.
    let (result, shape) = unsafe {
        match held.number {
            abi::STATX => (
                c::syscall(abi::STATX.into(), no_folder, path.as_ptr(), flags, arguments[3], found.as_mut_ptr()),
                STATX_SHAPE,
            ),
            _ => {
                (c::syscall(abi::FSTATAT.into(), no_folder, path.as_ptr(), found.as_mut_ptr(), flags), abi::STAT_SHAPE)
            }
        }
    };
    // Through a link such as /dev/stdin, the guest has found its own pipe.
    let is_pipe = u16::from_ne_bytes([found[shape.mode], found[shape.mode + 1]]) & 0o170000 == 0o010000;
    if result != 0 || is_pipe || found[shape.uid..][..4] != SANDBOX_UID.to_ne_bytes() {
        return None;
    }
    found[shape.uid..][..8].fill(0);
    memory.write_all_at(&found[..shape.size], buffer).ok()
}
