//! Has the kernel hold each call that could delete until the guest has looked at it. See `seccomp_unotify(2)`.

use crate::sys::{c, check};
use std::ffi::{OsStr, c_int, c_long, c_ulong};
use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Where a call has a path: the argument with its folder's descriptor, if any, and the one with its text.
pub type PathArgument = (Option<usize>, usize);

pub struct Call {
    number: u32,
    pub subject: PathArgument,
    /// Only a rename has one.
    pub destination: Option<PathArgument>,
}

const fn call(number: u32, subject: PathArgument, destination: Option<PathArgument>) -> Call {
    Call { number, subject, destination }
}

#[cfg(target_arch = "x86_64")]
mod abi {
    pub const ARCHITECTURE: u32 = 0xC000_003E;
    pub const SECCOMP: std::ffi::c_long = 317;
    /// `unlinkat`, `renameat`, `renameat2`, `unlink`, `rmdir` and `rename`
    pub const CALLS: &[super::Call] = &[
        super::call(263, (Some(0), 1), None),
        super::call(264, (Some(0), 1), Some((Some(2), 3))),
        super::call(316, (Some(0), 1), Some((Some(2), 3))),
        super::call(87, (None, 0), None),
        super::call(84, (None, 0), None),
        super::call(82, (None, 0), Some((None, 1))),
    ];
}
#[cfg(target_arch = "aarch64")]
mod abi {
    pub const ARCHITECTURE: u32 = 0xC000_00B7;
    pub const SECCOMP: std::ffi::c_long = 277;
    /// `unlinkat`, `renameat` and `renameat2`
    pub const CALLS: &[super::Call] = &[
        super::call(35, (Some(0), 1), None),
        super::call(38, (Some(0), 1), Some((Some(2), 3))),
        super::call(276, (Some(0), 1), Some((Some(2), 3))),
    ];
}

const AT_FDCWD: i32 = -100;
const PATH_MAX: usize = 4096;
const EPERM: i32 = 1;
const ENOSYS: u32 = 38;
const IO_URING_SETUP: u32 = 425;

/// `struct sock_filter`: the operation, how far to jump if true and if false, and the operand.
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

/// `struct sock_fprog`
#[repr(C)]
struct Program(u16, *const Instruction);

/// `struct seccomp_notif`
#[repr(C)]
#[derive(Default)]
pub struct Held {
    id: u64,
    pub thread: u32,
    flags: u32,
    pub number: u32,
    architecture: u32,
    instruction_pointer: u64,
    pub arguments: [u64; 6],
}

/// `struct seccomp_notif_resp`
#[repr(C)]
struct Ruling {
    id: u64,
    value: i64,
    error: i32,
    flags: u32,
}

/// `struct seccomp_notif_addfd`
#[repr(C)]
struct Addition {
    id: u64,
    flags: u32,
    source: c_int,
    target: c_int,
    target_flags: u32,
}

impl Held {
    pub fn call(&self) -> Option<&'static Call> {
        abi::CALLS.iter().find(|call| call.number == self.number)
    }

    /// A path by which the guest reaches what a path argument names. An empty one stays empty.
    pub fn path(&self, memory: &File, (folder, text): PathArgument) -> Option<PathBuf> {
        let mut buffer = [0; PATH_MAX];
        let length = memory.read_at(&mut buffer, self.arguments[text]).ok()?;
        let written = Path::new(OsStr::from_bytes(&buffer[..buffer[..length].iter().position(|byte| *byte == 0)?]));
        if written.as_os_str().is_empty() {
            return Some(PathBuf::new());
        }
        // From here, these would lead to the guest's own descriptors.
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let through_proc = own.iter().find_map(|(alias, at)| {
            Some(Path::new(&format!("/proc/{}/{at}", self.thread)).join(written.strip_prefix(alias).ok()?))
        });
        Some(through_proc.unwrap_or_else(|| self.descriptor(folder).join(written)))
    }

    /// What the descriptor in an argument has open. With none, the working directory.
    pub fn descriptor(&self, argument: Option<usize>) -> PathBuf {
        match argument.map_or(AT_FDCWD, |argument| self.arguments[argument] as i32) {
            AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            descriptor => format!("/proc/{}/fd/{descriptor}", self.thread).into(),
        }
    }
}

/// What becomes of a held call.
pub enum Decision {
    Proceed,
    Refuse,
    /// The guest has done its work, and it returns 0.
    Done,
    /// It returns a descriptor of this file, with these flags.
    Opened {
        file: File,
        flags: u32,
    },
}

/// Further calls for the filter, by their numbers.
#[derive(Default)]
pub struct OtherCalls {
    pub held: Vec<u32>,
    /// They do nothing, and return 0.
    pub skipped: &'static [u32],
}

fn filter(others: &OtherCalls) -> Vec<Instruction> {
    let load = |offset| Instruction(0x20, 0, 0, offset);
    let skip_one_if = |value| Instruction(0x15, 1, 0, value);
    let skip_one_unless = |value| Instruction(0x15, 0, 1, value);
    let give = |action| Instruction(0x06, 0, 0, action);
    let (allow, hold, fail) = (0x7FFF_0000, 0x7FC0_0000, 0x0005_0000);
    let mut program = vec![load(4), skip_one_if(abi::ARCHITECTURE), give(allow), load(0)];
    program.extend(abi::CALLS.iter().flat_map(|call| [skip_one_unless(call.number), give(hold)]));
    program.extend(others.held.iter().flat_map(|number| [skip_one_unless(*number), give(hold)]));
    // To fail with the error 0 is to return 0.
    program.extend(others.skipped.iter().flat_map(|number| [skip_one_unless(*number), give(fail)]));
    // A ring could delete with no system call. Programs fall back to plain ones when the kernel has no rings.
    program.extend([skip_one_unless(IO_URING_SETUP), give(fail | ENOSYS), give(allow)]);
    program
}

pub struct Listener(OwnedFd);

impl Listener {
    /// It applies to the calling thread, and to all that it starts from now on.
    pub fn install(others: &OtherCalls) -> Result<Self> {
        const SET_MODE_FILTER: c_long = 1;
        const SPEC_ALLOW: c_long = 4;
        const NEW_LISTENER: c_long = 8;
        const WAIT_KILLABLE_RECV: c_long = 32;
        const SET_FLAGS: c_ulong = 0x4008_2104;
        const SYNC_WAKE_UP: c_ulong = 1;
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
        let is_at_least = |version| release.split(['.', '-']).map(|part| part.parse().unwrap_or(0u32)).ge(version);
        if !is_at_least([5, 5]) {
            return Err(Error::other("it needs Linux 5.5"));
        }
        let flags = SPEC_ALLOW | NEW_LISTENER | if is_at_least([5, 19]) { WAIT_KILLABLE_RECV } else { 0 };
        let instructions = filter(others);
        let program = Program(instructions.len() as u16, instructions.as_ptr());
        // SAFETY: the kernel copies the program, and returns a new descriptor. The ioctl takes an integer.
        unsafe {
            let fd = check(c::syscall(abi::SECCOMP, SET_MODE_FILTER, flags, &raw const program))?;
            // From Linux 6.6, this keeps both sides on one processor, which makes the exchange several times faster.
            c::ioctl(fd, SET_FLAGS, SYNC_WAKE_UP);
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    /// It fails when the caller was killed before it was heard.
    pub fn next(&self) -> Result<Held> {
        const RECEIVE: c_ulong = 0xC050_2100;
        let mut held = Held::default();
        // SAFETY: `Held` has the size that the request names, and is zeroed as the kernel demands.
        check(unsafe { c::ioctl(self.fd(), RECEIVE, &raw mut held) }).map(|_| held)
    }

    pub fn release(&self, held: &Held, decision: Decision) {
        const SEND: c_ulong = 0xC018_2101;
        const CONTINUE: u32 = 1;
        let (value, error, flags) = match decision {
            Decision::Refuse => (0, -EPERM, 0),
            Decision::Done => (0, 0, 0),
            Decision::Opened { file, flags } if let Ok(descriptor) = self.hand_over(held, &file, flags) => {
                (descriptor.into(), 0, 0)
            }
            Decision::Proceed | Decision::Opened { .. } => (0, 0, CONTINUE),
        };
        let ruling = Ruling { id: held.id, value, error, flags };
        // SAFETY: `Ruling` has the size that the request names.
        unsafe { c::ioctl(self.fd(), SEND, &raw const ruling) };
    }

    /// Returns the file's descriptor in the caller. It needs Linux 5.9.
    fn hand_over(&self, held: &Held, file: &File, flags: u32) -> Result<c_int> {
        const ADD_DESCRIPTOR: c_ulong = 0x4018_2103;
        let addition = Addition { id: held.id, flags: 0, source: file.as_raw_fd(), target: 0, target_flags: flags };
        // SAFETY: `Addition` has the size that the request names.
        check(unsafe { c::ioctl(self.fd(), ADD_DESCRIPTOR, &raw const addition) })
    }

    fn fd(&self) -> c_int {
        self.0.as_raw_fd()
    }
}
