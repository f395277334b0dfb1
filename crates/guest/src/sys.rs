//! The system calls that `std` lacks. All of the guest's `unsafe` is here, in `seccomp`, `fake_root`, `footprint`, `pod` and `archive`.

use std::ffi::{CString, OsStr, c_char, c_int, c_long, c_ulong, c_void};
use std::io::{Error, Result};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

pub const O_PATH: c_int = 0o10000000;
pub const MS_RDONLY: c_ulong = 1;
pub const MS_NOSUID: c_ulong = 2;
pub const MS_NODEV: c_ulong = 4;
pub const MS_NOEXEC: c_ulong = 8;
pub const MS_REMOUNT: c_ulong = 32;
pub const MS_BIND: c_ulong = 0x1000;
pub const MS_REC: c_ulong = 0x4000;
pub const MS_PRIVATE: c_ulong = 0x40000;
pub const SIGKILL: c_int = 9;
const SIGTERM: c_int = 15;
const SIGCHLD: c_long = 17;

#[cfg(target_arch = "x86_64")]
mod number {
    pub const CAPSET: std::ffi::c_long = 126;
    pub const CLONE: std::ffi::c_long = 56;
    pub const PIVOT_ROOT: std::ffi::c_long = 155;
    pub const KEYCTL: std::ffi::c_long = 250;
    pub const O_NOFOLLOW: u64 = 0o400000;
}
#[cfg(target_arch = "aarch64")]
mod number {
    pub const CAPSET: std::ffi::c_long = 91;
    pub const CLONE: std::ffi::c_long = 220;
    pub const PIVOT_ROOT: std::ffi::c_long = 41;
    pub const KEYCTL: std::ffi::c_long = 219;
    pub const O_NOFOLLOW: u64 = 0o100000;
}

pub mod c {
    use super::{c_char, c_int, c_long, c_ulong, c_void};
    unsafe extern "C" {
        pub safe fn geteuid() -> u32;
        pub safe fn getegid() -> u32;
        pub safe fn unshare(flags: c_int) -> c_int;
        pub safe fn setsid() -> c_int;
        pub safe fn fchdir(fd: c_int) -> c_int;
        pub safe fn dup2(from: c_int, to: c_int) -> c_int;
        pub fn sendmsg(fd: c_int, message: *const super::Message, flags: c_int) -> isize;
        pub fn recvmsg(fd: c_int, message: *mut super::Message, flags: c_int) -> isize;
        pub safe fn setresuid(real: u32, effective: u32, saved: u32) -> c_int;
        pub safe fn setresgid(real: u32, effective: u32, saved: u32) -> c_int;
        pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
        pub safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
        pub fn close(fd: c_int) -> c_int;
        pub fn syscall(number: c_long, ...) -> c_long;
        pub fn prctl(option: c_int, ...) -> c_int;
        pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
        pub fn setgroups(count: usize, groups: *const u32) -> c_int;
        pub fn sethostname(name: *const c_char, len: usize) -> c_int;
        pub fn setrlimit(resource: c_int, limits: *const [u64; 2]) -> c_int;
        pub fn sigprocmask(how: c_int, set: *const [u64; 16], old: *mut [u64; 16]) -> c_int;
        pub fn sigwait(set: *const [u64; 16], signal: *mut c_int) -> c_int;
        pub fn umount2(target: *const c_char, flags: c_int) -> c_int;
        pub fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
        pub fn waitid(kind: c_int, id: u32, info: *mut c_void, options: c_int) -> c_int;
        pub fn mount(
            source: *const c_char,
            target: *const c_char,
            kind: *const c_char,
            flags: c_ulong,
            data: *const c_char,
        ) -> c_int;
    }
}

pub fn check(result: impl Into<c_long>) -> Result<c_int> {
    match result.into() {
        -1 => Err(Error::last_os_error()),
        value => Ok(value as c_int),
    }
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

fn prctl(option: c_int, value: c_ulong) -> Result<()> {
    let unused: c_ulong = 0;
    // SAFETY: the options used in this file take one integer and no pointer.
    check(unsafe { c::prctl(option, value, unused, unused, unused) }).map(drop)
}

pub fn own_ids() -> (u32, u32) {
    (c::geteuid(), c::getegid())
}

pub fn unshare_users() -> Result<()> {
    const CLONE_NEWUSER: c_int = 0x1000_0000;
    check(c::unshare(CLONE_NEWUSER)).map(drop)
}

/// Forks into new user, mount, pid, network, IPC, UTS and cgroup namespaces. The child gets `None`.
/// The caller must have one thread.
pub fn fork_into_namespaces() -> Result<Option<c_int>> {
    const NAMESPACES: c_long =
        0x1000_0000 | 0x2_0000 | 0x2000_0000 | 0x4000_0000 | 0x800_0000 | 0x400_0000 | 0x200_0000;
    let none = null_mut::<c_void>();
    // SAFETY: with no stack given, clone is a fork, and no other thread can hold a lock across it.
    let pid = check(unsafe { c::syscall(number::CLONE, NAMESPACES | SIGCHLD, none, none, none, none) })?;
    Ok((pid != 0).then_some(pid))
}

pub fn mount(source: impl AsRef<OsStr>, target: &Path, kind: &OsStr, flags: c_ulong, data: &OsStr) -> Result<()> {
    let (source, target, kind, data) = (c_string(source)?, c_string(target)?, c_string(kind)?, c_string(data)?);
    // SAFETY: all four are NUL-terminated and outlive the call.
    check(unsafe { c::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, data.as_ptr()) }).map(drop)
}

/// What is open in the mount stays usable.
fn detach(point: &Path) -> Result<()> {
    const MNT_DETACH: c_int = 2;
    let point = c_string(point)?;
    // SAFETY: `point` is NUL-terminated and outlives the call.
    check(unsafe { c::umount2(point.as_ptr(), MNT_DETACH) }).map(drop)
}

/// Makes the working directory the root, and detaches the old one.
pub fn pivot_here() -> Result<()> {
    let here = c".".as_ptr();
    // SAFETY: `here` is a static C string.
    check(unsafe { c::syscall(number::PIVOT_ROOT, here, here) }).and_then(|_| detach(".".as_ref()))
}

/// Opens a file to read it. A path that leads out of `folder` fails with `EXDEV`, and a link with `ELOOP`. It needs Linux 5.6.
pub fn open_beneath(folder: &std::fs::File, path: &str) -> Result<std::fs::File> {
    const OPENAT2: c_long = 437;
    const O_NONBLOCK: u64 = 0o4000;
    const O_CLOEXEC: u64 = 0o2000000;
    const RESOLVE_BENEATH: u64 = 8;
    let (path, how) = (c_string(path)?, [O_NONBLOCK | O_CLOEXEC | number::O_NOFOLLOW, 0, RESOLVE_BENEATH]);
    let folder = c_long::from(folder.as_raw_fd());
    // SAFETY: `how` has the layout of `struct open_how`, and the descriptor that is returned is new.
    unsafe {
        let fd = check(c::syscall(OPENAT2, folder, path.as_ptr(), how.as_ptr(), size_of_val(&how)))?;
        Ok(std::fs::File::from_raw_fd(fd))
    }
}

pub fn drop_supplementary_groups() -> Result<()> {
    // SAFETY: an empty list is never read.
    check(unsafe { c::setgroups(0, null()) }).map(drop)
}

pub fn become_user(id: u32) -> Result<()> {
    check(c::setresgid(id, id, id))?;
    check(c::setresuid(id, id, id)).map(drop)
}

pub fn set_hostname(name: &str) -> Result<()> {
    // SAFETY: the pointer and length are those of one string.
    check(unsafe { c::sethostname(name.as_ptr().cast(), name.len()) }).map(drop)
}

pub fn raise_loopback() -> Result<()> {
    const AF_INET: c_int = 2;
    const SOCK_DGRAM: c_int = 2;
    const SIOCSIFFLAGS: c_ulong = 0x8914;
    const IFF_UP: u16 = 1;
    let mut request = [0u8; 40];
    request[..2].copy_from_slice(b"lo");
    request[16..18].copy_from_slice(&IFF_UP.to_ne_bytes());
    let fd = check(c::socket(AF_INET, SOCK_DGRAM, 0))?;
    // SAFETY: the descriptor is new, and `request` has the size and layout of `struct ifreq`.
    unsafe {
        let socket = OwnedFd::from_raw_fd(fd);
        check(c::ioctl(socket.as_raw_fd(), SIOCSIFFLAGS, request.as_ptr())).map(drop)
    }
}

pub fn limit_processes(count: u32) -> Result<()> {
    const RLIMIT_NPROC: c_int = 6;
    // SAFETY: `struct rlimit` is two 64-bit integers on both architectures.
    check(unsafe { c::setrlimit(RLIMIT_NPROC, &[count.into(); 2]) }).map(drop)
}

/// Leaves the caller's session keyring behind. Fails on a kernel without keyrings.
pub fn join_empty_keyring() -> Result<()> {
    const JOIN_SESSION_KEYRING: c_long = 1;
    // SAFETY: a null name asks for an anonymous keyring.
    check(unsafe { c::syscall(number::KEYCTL, JOIN_SESSION_KEYRING, null::<c_char>()) }).map(drop)
}

pub fn die_with_parent() -> Result<()> {
    const PR_SET_PDEATHSIG: c_int = 1;
    prctl(PR_SET_PDEATHSIG, SIGKILL as c_ulong)
}

pub fn forbid_dumping() -> Result<()> {
    const PR_SET_DUMPABLE: c_int = 4;
    prctl(PR_SET_DUMPABLE, 0)
}

pub fn forbid_privilege_gain() -> Result<()> {
    const PR_CAPBSET_DROP: c_int = 24;
    const PR_SET_NO_NEW_PRIVS: c_int = 38;
    // The first failure is the end of this kernel's list of capabilities.
    let _ = (0..64).try_for_each(|capability| prctl(PR_CAPBSET_DROP, capability));
    prctl(PR_SET_NO_NEW_PRIVS, 1)
}

/// Keeps a change of user from taking the capabilities away. The exec still does.
pub fn keep_capabilities() -> Result<()> {
    const PR_SET_SECUREBITS: c_int = 28;
    const NO_SETUID_FIXUP: c_ulong = 4;
    prctl(PR_SET_SECUREBITS, NO_SETUID_FIXUP)
}

/// Lets every later program open files whatever their permission bits.
pub fn pass_on_file_access() -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CAP_DAC_OVERRIDE: c_ulong = 1;
    const CAP_SETPCAP: c_ulong = 8;
    const PR_CAP_AMBIENT: c_int = 47;
    const RAISE: c_ulong = 2;
    // The second is needed until the exec, to empty the bounding set.
    let (passed, held) = (1u32 << CAP_DAC_OVERRIDE, 1u32 << CAP_DAC_OVERRIDE | 1 << CAP_SETPCAP);
    let (header, sets, unused) = ([VERSION_3, 0], [held, held, passed, 0, 0, 0], c_ulong::default());
    // SAFETY: the arrays have the layouts of the header and of two sets of effective, permitted and inheritable bits.
    unsafe {
        check(c::syscall(number::CAPSET, header.as_ptr(), sets.as_ptr()))?;
        check(c::prctl(PR_CAP_AMBIENT, RAISE, CAP_DAC_OVERRIDE, unused, unused)).map(drop)
    }
}

pub fn adopt_orphans() -> Result<()> {
    const PR_SET_CHILD_SUBREAPER: c_int = 36;
    prctl(PR_SET_CHILD_SUBREAPER, 1)
}

fn child_and_stop_signals() -> [u64; 16] {
    let mut set = [0; 16];
    set[0] = 1 << (SIGCHLD - 1) | 1 << (SIGTERM - 1);
    set
}

/// Keeps SIGCHLD and SIGTERM for [`is_told_to_stop`].
pub fn hold_signals() -> Result<()> {
    const SIG_BLOCK: c_int = 0;
    // SAFETY: the set has the size of `sigset_t`, and the old one is not asked for.
    check(unsafe { c::sigprocmask(SIG_BLOCK, &child_and_stop_signals(), null_mut()) }).map(drop)
}

/// Blocks until SIGTERM comes, or a child ends.
pub fn is_told_to_stop() -> bool {
    let mut signal = 0;
    // SAFETY: the set has the size of `sigset_t`, and `signal` is a live integer.
    unsafe { c::sigwait(&child_and_stop_signals(), &mut signal) };
    signal == SIGTERM
}

/// Closes every descriptor above stderr. Call it before anything is opened.
pub fn close_inherited() -> Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<c_int> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { c::close(fd) };
    }
    Ok(())
}

/// Kills every other process of the sandbox. Only PID 1 may: anywhere else it would reach the user's own.
pub fn kill_all() {
    if std::process::id() == 1 {
        c::kill(-1, SIGKILL);
    }
}

pub fn kill_group(leader: u32) {
    c::kill(-(leader as c_int), SIGKILL);
}

/// Blocks until some child has ended, without reaping it. Fails when there is no child.
pub fn await_any_exit() -> Result<()> {
    const WEXITED: c_int = 4;
    const WNOWAIT: c_int = 0x100_0000;
    let mut info = [0u64; 16];
    // SAFETY: `info` has the size and alignment of `siginfo_t`.
    check(unsafe { c::waitid(0, 0, info.as_mut_ptr().cast(), WEXITED | WNOWAIT) }).map(drop)
}

fn waitpid(pid: c_int, options: c_int) -> Result<(c_int, c_int)> {
    let mut status = 0;
    // SAFETY: `status` is a live integer.
    check(unsafe { c::waitpid(pid, &mut status, options) }).map(|pid| (pid, status))
}

pub fn wait_for(pid: c_int) -> Result<c_int> {
    waitpid(pid, 0).map(|(_, status)| status)
}

/// The pid and raw status of a child that has already ended.
pub fn reap_one() -> Option<(u32, c_int)> {
    const WNOHANG: c_int = 1;
    waitpid(-1, WNOHANG).ok().filter(|(pid, _)| *pid > 0).map(|(pid, status)| (pid as u32, status))
}

pub fn unlock_terminal(master: &std::fs::File) -> Result<()> {
    const TIOCSPTLCK: c_ulong = 0x4004_5431;
    let unlocked: c_int = 0;
    // SAFETY: the request reads one int.
    check(unsafe { c::ioctl(master.as_raw_fd(), TIOCSPTLCK, &raw const unlocked) }).map(drop)
}

pub fn set_terminal_size(terminal: &std::fs::File, rows: u16, columns: u16) -> Result<()> {
    const TIOCSWINSZ: c_ulong = 0x5414;
    let size = [rows, columns, 0, 0];
    // SAFETY: the request reads a `winsize`, which is four shorts.
    check(unsafe { c::ioctl(terminal.as_raw_fd(), TIOCSWINSZ, &raw const size) }).map(drop)
}

/// Starts it in a session of its own, whose controlling terminal is its stdin.
pub fn spawn_on_terminal(mut command: std::process::Command) -> Result<std::process::Child> {
    use std::os::unix::process::CommandExt;
    const TIOCSCTTY: c_ulong = 0x540E;
    // SAFETY: between fork and exec this makes two system calls, and neither takes a pointer.
    unsafe { command.pre_exec(|| check(c::setsid()).and_then(|_| check(c::ioctl(0, TIOCSCTTY, 0))).map(drop)) }.spawn()
}

/// `struct msghdr`
#[repr(C)]
pub struct Message {
    address: [usize; 2],
    /// One `struct iovec`.
    data: *mut [usize; 2],
    data_count: usize,
    control: *mut Descriptors,
    control_len: usize,
    flags: c_int,
}

/// `struct cmsghdr` for `SCM_RIGHTS`, with its data.
#[repr(C)]
pub struct Descriptors {
    len: usize,
    level_and_kind: [c_int; 2],
    descriptors: [c_int; 4],
}

/// They travel with one byte.
fn pass_descriptors(descriptors: [c_int; 4], pass: impl FnOnce(&mut Message) -> isize) -> Result<[c_int; 4]> {
    let (mut byte, len) = (0u8, size_of::<Descriptors>());
    let mut data = [&raw mut byte as usize, 1];
    let mut control = Descriptors { len, level_and_kind: [1, 1], descriptors };
    let mut message = Message {
        address: [0; 2],
        data: &raw mut data,
        data_count: 1,
        control: &raw mut control,
        control_len: len,
        flags: 0,
    };
    match check(pass(&mut message) as c_long)? {
        1 if message.control_len == len && control.len == len => Ok(control.descriptors),
        _ => Err(Error::other("the descriptors did not arrive")),
    }
}

pub fn send_descriptors(socket: &impl AsRawFd, descriptors: [c_int; 4]) -> Result<()> {
    // SAFETY: all that the message points to outlives the call.
    pass_descriptors(descriptors, |message| unsafe { c::sendmsg(socket.as_raw_fd(), message, 0) }).map(drop)
}

pub fn receive_descriptors(socket: &impl AsRawFd) -> Result<[OwnedFd; 4]> {
    const MSG_CMSG_CLOEXEC: c_int = 0x4000_0000;
    // SAFETY: all that the message points to outlives the call, and the descriptors that arrive are new.
    unsafe {
        let received = pass_descriptors([-1; 4], |message| c::recvmsg(socket.as_raw_fd(), message, MSG_CMSG_CLOEXEC))?;
        Ok(received.map(|descriptor| OwnedFd::from_raw_fd(descriptor)))
    }
}
