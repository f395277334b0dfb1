//! The back end that needs nothing installed: Linux namespaces, with the host's system folders read-only.

use super::{MAX_PROCESSES, Pipe, Spec, TMP_SIZE, accounts, owner};
use crate::recent::Recent;
use cowork_core::error::Context;
use cowork_core::{Error, Result};
use cowork_guest::layout::{Layout, Step};
use cowork_guest::{EXIT_NO_NAMESPACES, GUEST_PATH, SANDBOX_UID};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};

const SYSTEM_FOLDERS: [&str; 8] = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix"];
/// The parts of `/etc` that programs need, by prefix. The rest describes the host, and can hold its secrets.
#[rustfmt::skip]
const SYSTEM_CONFIG: [&str; 21] = [
    "ImageMagick", "alternatives", "ca-certificates", "crypto-policies", "debian_version", "fonts", "ghostscript", "java",
    "ld.so.", "libreoffice", "locale.alias", "localtime", "magic", "mime.types", "os-release", "papersize", "perl",
    "protocols", "python", "services", "terminfo",
];
const TLS_CONFIG: [&str; 7] = [
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/ca-bundle.pem",
    "ssl/openssl.cnf",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/cert.pem",
];
const ENVIRONMENT: [(&str, &str); 4] = [
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("LANG", "C.UTF-8"),
    ("IS_SANDBOX", "yes"),
    ("PYTHONUNBUFFERED", "1"),
];
const LOCAL_BIN: &str = "/usr/local/bin";
pub const LISTED_FOLDERS: [&str; 2] = ["/etc", LOCAL_BIN];
const HOST_BIN: &str = "/.cowork/host-bin";

#[derive(Clone)]
pub struct Native {
    guest: PathBuf,
}

impl Native {
    /// Builds an empty sandbox, so that a kernel's refusal is met before anything is downloaded or staged.
    pub async fn check(guest: &Path) -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Err(Error::runtime("the native sandbox needs Linux").hint("Use `--sandbox docker`."));
        }
        static WORKS: Recent<PathBuf, Native> = Recent::new();
        let native = Self { guest: guest.to_owned() };
        if let Some(native) = WORKS.get(&native.guest) {
            return Ok(native);
        }
        let layout = Layout { owner: owner(), max_processes: 0, steps: vec![kernel("/proc", "proc", "")] };
        let output = native.spawn("probe", &layout)?.wait_with_output().await.cannot_path("run", guest)?;
        let why = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(WORKS.keep(guest.to_owned(), native)),
            code => Err(Error::runtime(format!("the native sandbox cannot start: {}", why.trim())).hint(format!(
                "{} Or use Docker: run `cowork image build`, then pass `--sandbox docker`.",
                remedy(code == Some(EXIT_NO_NAMESPACES.into()), |name| std::fs::read_to_string(
                    Path::new("/proc/sys").join(name)
                )
                .ok())
            ))),
        }
    }

    fn spawn(&self, mode: &str, layout: &Layout) -> Result<Child> {
        let mut command = Command::new(&self.guest);
        command.arg(mode).args(layout.to_args()).env_clear().envs(ENVIRONMENT).current_dir("/").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        // Another thread's fork can briefly hold the guest's file open for writing, just after it was unpacked.
        for _ in 0..50 {
            match command.spawn() {
                Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                started => return started.cannot_path("run", &self.guest),
            }
        }
        command.spawn().cannot_path("run", &self.guest)
    }

    pub fn start(&self, spec: &Spec) -> Result<Pipe> {
        let mut steps = system_steps();
        steps.push(Step::ReadOnly { at: GUEST_PATH.into(), source: self.guest.clone() });
        steps.extend(spec.binds.iter().cloned().map(|bind| match bind.is_writable {
            true => Step::Writable { at: bind.at.into(), source: bind.source },
            false => Step::ReadOnly { at: bind.at.into(), source: bind.source },
        }));
        let max_processes = if spec.is_locked_down && counts_processes_per_namespace() { MAX_PROCESSES } else { 0 };
        let mut child = self.spawn("enter", &Layout { owner: owner(), max_processes, steps })?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (from_guest, to_guest) = pipes.ok_or_else(|| Error::internal("the guest has no pipes"))?;
        // The guest ends when its stdin closes, and its parent only after every process in the namespace.
        let teardown = async {
            let output = tokio::time::timeout(Duration::from_secs(10), child.wait_with_output()).await;
            output
                .ok()
                .and_then(Result::ok)
                .map(|output| String::from_utf8_lossy(&output.stderr).into_owned())
                .unwrap_or_default()
        };
        Ok(Pipe {
            container: None,
            from_guest: Box::new(from_guest),
            to_guest: Box::new(to_guest),
            teardown: Box::pin(teardown),
        })
    }
}

fn remedy(lacks_namespaces: bool, sysctl: impl Fn(&str) -> Option<String>) -> String {
    let switches = [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel/unprivileged_userns_clone", "0", "1"),
        ("user/max_user_namespaces", "0", "15000"),
    ];
    match switches
        .iter()
        .find(|(name, off, _)| lacks_namespaces && sysctl(name).is_some_and(|value| value.trim() == *off))
    {
        Some((name, _, on)) => format!(
            "This system restricts user namespaces. Allow them with `sudo sysctl -w {}={on}`.",
            name.replace('/', ".")
        ),
        None => "It needs user namespaces and a /proc of its own. Inside a container, start that with `--privileged`."
            .into(),
    }
}

/// Before Linux 5.14 the limit would count the user's processes outside the sandbox too.
fn counts_processes_per_namespace() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    release.split(['.', '-']).take(2).map(|part| part.parse().unwrap_or(0)).ge([5u32, 14])
}

fn kernel(at: &str, kind: &str, options: &str) -> Step {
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

fn system_steps() -> Vec<Step> {
    let is_needed = |entry: &std::fs::DirEntry| {
        SYSTEM_CONFIG.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
    };
    let folders = SYSTEM_FOLDERS.iter().map(|name| Path::new("/").join(name));
    let config = children("/etc")
        .filter(is_needed)
        .map(|entry| entry.path())
        .chain(TLS_CONFIG.map(|name| Path::new("/etc").join(name)));
    let mut steps: Vec<_> = folders.chain(config).filter_map(mirror).collect();

    let network = [
        ("hosts", "127.0.0.1 localhost cowork\n::1 localhost\n".to_owned()),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".to_owned()),
    ];
    let files = accounts((SANDBOX_UID, SANDBOX_UID)).into_iter().chain(network);
    steps.extend(files.map(|(name, content)| Step::File { at: Path::new("/etc").join(name), content: content.into() }));

    // The agent belongs in /usr/local/bin, which is the host's and read-only, so that folder is rebuilt from links.
    if Path::new(LOCAL_BIN).is_dir() {
        steps.push(Step::ReadOnly { at: HOST_BIN.into(), source: LOCAL_BIN.into() });
    }
    steps.push(Step::Empty { at: LOCAL_BIN.into() });
    steps.extend(children(LOCAL_BIN).filter(|entry| entry.file_name() != "claude").map(|entry| {
        let target = entry.path().read_link().unwrap_or_else(|_| Path::new(HOST_BIN).join(entry.file_name()));
        Step::Symlink { at: entry.path(), target }
    }));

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

#[cfg(test)]
mod tests {
    #[test]
    fn ubuntus_restriction_is_named_with_its_switch() {
        let ubuntu = |name: &str| Some((if name.contains("max_user") { "63000\n" } else { "1\n" }).to_owned());
        assert!(super::remedy(true, ubuntu).contains("sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"));
        assert!(!super::remedy(false, ubuntu).contains("sysctl"));
    }
}
