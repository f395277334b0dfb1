//! What a namespace sandbox takes from the Linux system that it starts on, which is the host or a virtual machine.

use crate::SANDBOX_UID;
use crate::layout::Step;
use std::path::{Path, PathBuf};

pub const TMP_SIZE: &str = "size=1g";
/// Those whose entries a sandbox takes over one by one when it starts.
pub const LISTED_FOLDERS: [&str; 2] = ["/etc", LOCAL_BIN];
const LOCAL_BIN: &str = "/usr/local/bin";
const HOST_BIN: &str = "/.cowork/host-bin";
const SYSTEM_FOLDERS: [&str; 8] = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix"];
/// The parts of `/etc` that programs need, by prefix. The rest describes the host, and can hold its secrets.
#[rustfmt::skip]
const SYSTEM_CONFIG: [&str; 16] = [
    "ca-certificates", "crypto-policies", "debian_version", "fonts", "ld.so.", "libreoffice", "locale.alias", "localtime",
    "magic", "mime.types", "os-release", "papersize", "perl", "protocols", "services", "terminfo",
];
/// Those that only the host's own programs need.
const PROGRAM_CONFIG: [&str; 5] = ["ImageMagick", "alternatives", "ghostscript", "java", "python"];
pub const HOSTS: &str = "127.0.0.1 localhost cowork\n::1 localhost\n";
const TLS_CONFIG: [&str; 7] = [
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/ca-bundle.pem",
    "ssl/openssl.cnf",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/cert.pem",
];

/// `/etc/passwd` and `/etc/group` for a sandbox in which `ubuntu` has these ids.
pub fn accounts((uid, gid): (u32, u32)) -> [(&'static str, String); 2] {
    let nobody = "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin";
    [
        ("passwd", format!("root:x:0:0::/:/bin/bash\nubuntu:x:{uid}:{gid}::/tmp:/bin/bash\n{nobody}\n")),
        ("group", format!("root:x:0:\nubuntu:x:{gid}:\nnogroup:x:65534:\n")),
    ]
}

/// The uid and gid outside that `ubuntu` stands for: the caller's own, unless that is root.
pub fn owner(caller: (u32, u32)) -> (u32, u32) {
    if caller.0 == 0 { (SANDBOX_UID, SANDBOX_UID) } else { caller }
}

/// Before Linux 5.14 a limit would count the user's processes outside the sandbox too.
pub fn counts_processes_per_namespace() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    release.split(['.', '-']).take(2).map(|part| part.parse().unwrap_or(0)).ge([5u32, 14])
}

pub fn kernel(at: &str, kind: &str, options: &str) -> Step {
    Step::Kernel { at: at.into(), kind: kind.into(), options: options.into() }
}

/// The host's file or folder at the same place, or its link as a link.
fn mirror(path: PathBuf) -> Option<Step> {
    match path.read_link() {
        Ok(target) => Some(Step::Symlink { at: path, target }),
        Err(_) => path.exists().then(|| Step::ReadOnly { at: path.clone(), source: path }),
    }
}

fn children(dir: &str) -> impl Iterator<Item = std::fs::DirEntry> {
    std::fs::read_dir(dir).into_iter().flatten().flatten()
}

fn host_programs() -> Vec<Step> {
    let mut steps: Vec<_> = SYSTEM_FOLDERS.iter().map(|name| Path::new("/").join(name)).filter_map(mirror).collect();
    // The agent belongs in /usr/local/bin, which is the host's and read-only, so that folder is rebuilt from links.
    if Path::new(LOCAL_BIN).is_dir() {
        steps.push(Step::ReadOnly { at: HOST_BIN.into(), source: LOCAL_BIN.into() });
    }
    steps.push(Step::Empty { at: LOCAL_BIN.into() });
    steps.extend(children(LOCAL_BIN).filter(|entry| entry.file_name() != "claude").map(|entry| {
        let target = entry.path().read_link().unwrap_or_else(|_| Path::new(HOST_BIN).join(entry.file_name()));
        Step::Symlink { at: entry.path(), target }
    }));
    steps
}

pub fn steps(has_host_programs: bool) -> Vec<Step> {
    let mut steps = if has_host_programs { host_programs() } else { Vec::new() };
    let is_needed = |entry: &std::fs::DirEntry| {
        let mut prefixes = SYSTEM_CONFIG.iter().chain(PROGRAM_CONFIG.iter().filter(|_| has_host_programs));
        prefixes.any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
    };
    let config = children("/etc")
        .filter(is_needed)
        .map(|entry| entry.path())
        .chain(TLS_CONFIG.map(|name| Path::new("/etc").join(name)));
    steps.push(Step::Empty { at: "/etc".into() });
    steps.extend(config.filter_map(mirror));

    let network =
        [("hosts", HOSTS.to_owned()), ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".to_owned())];
    let files = accounts((SANDBOX_UID, SANDBOX_UID)).into_iter().chain(network);
    steps.extend(files.map(|(name, content)| Step::File { at: Path::new("/etc").join(name), content: content.into() }));

    steps.push(Step::Empty { at: "/dev".into() });
    let devices = ["null", "zero", "full", "random", "urandom", "tty"].map(|name| Path::new("/dev").join(name));
    steps.extend(
        devices.into_iter().filter(|path| path.exists()).map(|path| Step::Writable { at: path.clone(), source: path }),
    );
    let links =
        [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")];
    steps.extend(links.map(|(name, target)| Step::Symlink { at: Path::new("/dev").join(name), target: target.into() }));
    steps.extend([
        kernel("/dev/pts", "devpts", "newinstance,ptmxmode=0666"),
        kernel("/dev/shm", "tmpfs", "size=64m,mode=1777"),
        kernel("/tmp", "tmpfs", &format!("{TMP_SIZE},mode=1777")),
        kernel("/proc", "proc", ""),
    ]);
    steps
}
