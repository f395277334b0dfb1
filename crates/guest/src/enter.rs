//! Builds the native sandbox out of Linux namespaces, and becomes its PID 1.

use crate::layout::{Layout, Step};
use crate::{EXIT_NO_NAMESPACES, GUEST_PATH, SANDBOX_UID, sys, system};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{Error, ErrorKind, Read, Result, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// A tmpfs is mounted here, in the private mount namespace, for the next two.
const ASSEMBLY: &str = "/tmp";
const NEW_ROOT: &str = "/tmp/root";
/// Where the volume is, until its folders have been mounted.
const VOLUME: &str = "/tmp/volume";
/// The run's limit on writes decides how much it holds.
const VOLUME_OPTIONS: &str = "mode=755,size=1024g";

fn doing(what: impl std::fmt::Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format!("cannot {what}: {error}"))
}

/// Returns the exit code. With `serve` false it stops once the sandbox stands.
/// With `has_file_access`, which only root can ask for, it opens every file that is mounted, as root would.
pub fn enter(layout: &Layout, serve: bool, has_file_access: bool) -> Result<u8> {
    sys::close_inherited()?;
    let child = match isolate(system::owner(sys::own_ids()), has_file_access) {
        Ok(child) => child,
        Err(error) => {
            eprintln!("{error}");
            return Ok(EXIT_NO_NAMESPACES);
        }
    };
    if let Some(pid) = child {
        return Ok(ExitStatus::from_raw(sys::wait_for(pid)?).code().map_or(1, |code| code as u8));
    }
    if has_file_access {
        sys::keep_capabilities()?;
    }
    let system = if serve { system::steps(layout.has_host_programs) } else { Vec::new() };
    let volume = build_root(&root_first([system, layout.steps.clone()].concat()))?;
    sys::raise_loopback().map_err(doing("raise the loopback interface"))?;
    sys::set_hostname("cowork")?;
    let _ = sys::join_empty_keyring();
    if layout.max_processes > 0 && system::counts_processes_per_namespace() {
        // This fails only when the user's own limit is lower already.
        let _ = sys::limit_processes(layout.max_processes);
    }
    if has_file_access {
        // Some of root's files there command the kernel.
        make_read_only(Path::new("/proc"), true)?;
        sys::pass_on_file_access().map_err(doing("keep access to root's files"))?;
    }
    sys::forbid_privilege_gain()?;
    sys::die_with_parent()?;
    if !serve {
        return Ok(0);
    }
    // The exec drops the capabilities that the new user namespace granted.
    let Some(volume) = volume else { return Err(exec("serve")) };
    std::env::set_current_dir(path_of(&volume))?;
    Err(exec("serve-volume"))
}

/// In a rootless engine's container, root is the caller. This gives that user the name and the rights of `ubuntu`.
pub fn demote() -> Result<u8> {
    sys::unshare_users().map_err(doing("create a user namespace"))?;
    map_ids("self", SANDBOX_UID, (0, 0))?;
    Err(exec("serve"))
}

/// Outside it is still the sandbox's user. Its capabilities count only for that user's own files, and not for the mounts.
pub fn as_root(program: &OsStr, args: &[OsString]) -> Result<u8> {
    let user = sys::own_ids();
    // In a pod, `fake_root` has seen to it.
    if user.0 != 0 {
        sys::unshare_users().map_err(doing("create the user namespace in which the cloud lane is root"))?;
        map_ids("self", 0, user)?;
    }
    Err(doing(format_args!("start {}", program.display()))(Command::new(program).args(args).exec()))
}

fn exec(mode: &str) -> Error {
    doing("start the guest")(Command::new(GUEST_PATH).arg(mode).exec())
}

fn map_ids(process: &str, inside: u32, (uid, gid): (u32, u32)) -> Result<()> {
    let maps = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{inside} {uid} 1")),
        ("gid_map", format!("{inside} {gid} 1")),
    ];
    maps.into_iter().try_for_each(|(name, content)| {
        fs::write(format!("/proc/{process}/{name}"), content).map_err(doing(format_args!("write {name}")))
    })
}

/// A capability counts only for files whose owner is mapped, so each id stands for itself.
fn map_every_id(pid: i32) -> Result<()> {
    ["uid_map", "gid_map"].into_iter().try_for_each(|name| {
        let range = |line: &str| {
            let mut numbers = line.split_whitespace();
            numbers.next().zip(numbers.last()).map(|(first, count)| format!("{first} {first} {count}\n"))
        };
        let ranges: String = fs::read_to_string(format!("/proc/self/{name}"))?.lines().filter_map(range).collect();
        fs::write(format!("/proc/{pid}/{name}"), ranges).map_err(doing(format_args!("write {name}")))
    })
}

/// Forks. The parent gets the child's pid; the child gets `None` once its ids are mapped.
fn isolate(owner: (u32, u32), maps_every_id: bool) -> Result<Option<i32>> {
    if sys::own_ids().0 == 0 {
        // Refused to a root that is itself mapped from an ordinary user, and then has no group to lose.
        let _ = sys::drop_supplementary_groups();
    }
    let (mut mapped, mut announce) = std::io::pipe()?;
    let Some(pid) = sys::fork_into_namespaces().map_err(doing("create namespaces"))? else {
        drop(announce);
        if mapped.read_exact(&mut [0]).is_err() {
            std::process::exit(1);
        }
        let none = OsStr::new("");
        sys::mount(none, Path::new("/"), none, sys::MS_REC | sys::MS_PRIVATE, none)
            .map_err(doing("mount inside a user namespace"))?;
        return Ok(None);
    };
    if maps_every_id { map_every_id(pid) } else { map_ids(&pid.to_string(), SANDBOX_UID, owner) }?;
    announce.write_all(&[1])?;
    Ok(Some(pid))
}

fn path_of(open: &File) -> PathBuf {
    format!("/proc/self/fd/{}", open.as_raw_fd()).into()
}

/// A step for `/` makes a folder the root, which the system is mounted on. That folder has the `/tmp` too.
fn root_first(mut steps: Vec<Step>) -> Vec<Step> {
    if let Some(index) = steps.iter().position(|step| place(step) == Path::new("/")) {
        steps[..=index].rotate_right(1);
        steps.retain(|step| !matches!(step, Step::Kernel { at, .. } if at == Path::new("/tmp")));
    }
    steps
}

/// Returns the volume, if a step asks for one. No path leads to it any more.
fn build_root(steps: &[Step]) -> Result<Option<File>> {
    // Opened first: after the change of user, a root caller's folders can no longer be crossed.
    let sources = steps.iter().map(open_source).collect::<Result<Vec<_>>>()?;
    sys::become_user(SANDBOX_UID).map_err(doing("become the sandbox user"))?;
    let root = Path::new(NEW_ROOT);
    mount_empty(ASSEMBLY.as_ref()).and_then(|()| mount_empty(root))?;
    let needs_volume = steps.iter().any(|step| matches!(step, Step::Volume { .. }));
    let volume = needs_volume.then(|| mount_volume(VOLUME.as_ref())).transpose().map_err(doing("make the volume"))?;
    for (step, mut source) in steps.iter().zip(sources) {
        if let Step::Volume { folder, .. } = step {
            let folder = Path::new(VOLUME).join(folder);
            source = Some(fs::create_dir_all(&folder).and_then(|()| File::open(&folder))?);
        }
        let at = place(step);
        let target = root.join(at.strip_prefix("/").unwrap_or(at));
        // What the sandbox's user cannot reach needs no cover.
        let is_closed = target.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        if is_closed && matches!(step, Step::ReadOnly { .. }) {
            continue;
        }
        apply(step, source, &target).map_err(doing(format_args!("set up {}", at.display())))?;
    }
    std::env::set_current_dir(root)?;
    sys::pivot_here().map_err(doing("switch to the sandbox's root"))?;
    std::env::set_current_dir("/")?;
    seal(steps).map(|()| volume)
}

fn mount_volume(target: &Path) -> Result<File> {
    fs::create_dir(target)?;
    sys::mount("tmpfs", target, "tmpfs".as_ref(), sys::MS_NOSUID | sys::MS_NODEV, VOLUME_OPTIONS.as_ref())?;
    File::open(target)
}

fn mount_empty(target: &Path) -> Result<()> {
    fs::create_dir_all(target)?;
    sys::mount("tmpfs", target, "tmpfs".as_ref(), sys::MS_NOSUID, "mode=755".as_ref())
}

fn place(step: &Step) -> &Path {
    let (Step::ReadOnly { at, .. }
    | Step::Writable { at, .. }
    | Step::Volume { at, .. }
    | Step::Symlink { at, .. }
    | Step::File { at, .. }
    | Step::Empty { at }
    | Step::Kernel { at, .. }) = step;
    at
}

fn open_source(step: &Step) -> Result<Option<File>> {
    let (Step::ReadOnly { source, .. } | Step::Writable { source, .. }) = step else { return Ok(None) };
    let file = OpenOptions::new().read(true).custom_flags(sys::O_PATH).open(source);
    file.map(Some).map_err(doing(format_args!("open {}", source.display())))
}

fn apply(step: &Step, source: Option<File>, target: &Path) -> Result<()> {
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    match (step, source) {
        (Step::Symlink { target: text, .. }, _) => symlink(text, target),
        (Step::File { content, .. }, _) => fs::write(target, content.as_encoded_bytes()),
        (Step::Empty { .. }, _) => mount_empty(target),
        (Step::Kernel { kind, options, .. }, _) => {
            fs::create_dir_all(target)?;
            let devices = if kind == "devpts" { 0 } else { sys::MS_NODEV };
            let programs = if kind == "tmpfs" { 0 } else { sys::MS_NOEXEC };
            sys::mount(kind, target, kind, sys::MS_NOSUID | devices | programs, options)
        }
        (_, source) => {
            let source = source.ok_or(ErrorKind::NotFound)?;
            if source.metadata()?.is_dir() {
                fs::create_dir_all(target)?;
            } else if !target.exists() {
                // One that exists may be the user's own, which is being covered.
                File::create(target)?;
            }
            let none = OsStr::new("");
            sys::mount(path_of(&source), target, none, sys::MS_BIND | sys::MS_REC, none)
        }
    }
}

/// Makes read-only every mount that no step asked to be writable, those nested in a host folder included.
fn seal(steps: &[Step]) -> Result<()> {
    let is_writable = |point: &Path| {
        steps.iter().any(|step| {
            matches!(step, Step::Writable { .. } | Step::Kernel { .. } | Step::Volume { is_writable: true, .. })
                && place(step) == point
        })
    };
    for line in fs::read("/proc/self/mountinfo")?.split(|byte| *byte == b'\n') {
        let mut fields = line.split(|byte| *byte == b' ').skip(4);
        let (Some(point), Some(options)) = (fields.next().map(unescape), fields.next()) else { continue };
        if is_writable(&point) {
            continue;
        }
        // The kernel refuses a remount that would clear the host's own `noexec`.
        let noexec = options.split(|byte| *byte == b',').any(|option| option == b"noexec");
        let sealed = make_read_only(&point, noexec);
        // A mount that cannot be reached from here cannot be written either.
        if sealed.is_err() && point.symlink_metadata().is_ok() {
            return sealed.map_err(doing(format_args!("make {} read-only", point.display())));
        }
    }
    Ok(())
}

fn make_read_only(point: &Path, noexec: bool) -> Result<()> {
    let flags = sys::MS_REMOUNT | sys::MS_BIND | sys::MS_RDONLY | sys::MS_NOSUID | sys::MS_NODEV;
    let none = OsStr::new("");
    sys::mount(none, point, none, flags | if noexec { sys::MS_NOEXEC } else { 0 }, none)
}

/// `mountinfo` writes spaces and backslashes as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    let mut rest = field;
    loop {
        rest = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                tail
            }
            [byte, tail @ ..] => {
                bytes.push(*byte);
                tail
            }
            [] => return OsString::from_vec(bytes).into(),
        }
    }
}
