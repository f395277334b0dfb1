//! Finds Anthropic's agent binary, which is never bundled: the caller's own, Desktop's, our cache's, or a download.

mod npm;
mod release_site;

use crate::blocking;
use cowork_core::baseline::Baseline;
use cowork_core::error::Context;
use cowork_core::settings::{Settings, Var};
use cowork_core::{Error, Note, Result};
use cowork_proto::v1::Download;
use sha2::{Digest, Sha256};
use std::fs::{self, File, Permissions, TryLockError};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// The sandbox is Linux, whatever the host is.
const PLATFORM: &str = if IS_ARM { "linux-arm64" } else { "linux-x64" };
const MAX_AGENT_BYTES: u64 = 2 << 30;

pub enum Progress {
    Note(Note),
    Download(Download),
}

type Report<'a> = &'a (dyn Fn(Progress) + Sync);

/// One download: the sources write the agent to `scratch/claude`, having checked it against their own digest.
struct Fetch<'a> {
    version: &'a str,
    scratch: &'a Path,
    settings: &'a Settings,
    report: Report<'a>,
}

impl Fetch<'_> {
    fn target(&self) -> PathBuf {
        self.scratch.join("claude")
    }

    fn progress(&self, received_bytes: u64, total_bytes: Option<u64>) {
        (self.report)(Progress::Download(Download {
            what: format!("agent {}", self.version),
            received_bytes,
            total_bytes,
        }));
    }
}

pub async fn resolve(baseline: &Baseline, settings: &Settings, report: Report<'_>) -> Result<PathBuf> {
    // A baseline pins only the linux-arm64 file.
    let pin = baseline.agent_binary.sha256.as_deref().filter(|_| IS_ARM && !settings.is(Var::VerifyAgentSha, "0"));
    let verify = |path: &Path, is_binding: bool| match pin
        .map(|pin| expect_digest::<Sha256>(path, pin, |digest| hex::encode(digest)))
    {
        Some(Err(error)) if is_binding => Err(error),
        Some(Err(error)) => {
            report(Progress::Note(Note::Warning(error.message)));
            Ok(())
        }
        _ => Ok(()),
    };
    if let Some(written) = settings.get(Var::AgentBinary) {
        let path = settings.path(written, &settings.cwd)?;
        let name = Var::AgentBinary.name();
        let unusable = |why: String| {
            Error::runtime(format!("{name} is {}, which {why}", path.display()))
                .hint(format!("Point it at the {PLATFORM} agent, or unset it and cowork downloads one."))
        };
        let real = path.canonicalize().map_err(|error| unusable(format!("cannot be opened: {error}")))?;
        let is_runnable = real.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if !is_runnable || is_for_another_machine(&real) {
            return Err(unusable(format!("is no program that runs on {PLATFORM}")));
        }
        return verify(&real, false).map(|()| real);
    }
    let staged = baseline.agent_binary.staged_path.as_ref().and_then(|path| settings.path(path, &settings.cwd).ok());
    if let Some(staged) = staged.filter(|path| path.is_file() && !is_for_another_machine(path)) {
        return verify(&staged, baseline.agent_binary.sha_provenance.as_deref() == Some("measured-local"))
            .map(|()| staged);
    }

    let version = &baseline.agent_version;
    let dir = settings.cache_dir()?.join(format!("agents/{version}-{PLATFORM}"));
    let cached = dir.join("claude");
    if cached.is_file() {
        return Ok(cached);
    }
    let _lock = lock(&dir, report).await?;
    if !cached.is_file() {
        // Only the lock's holder uses this folder, so whatever is there was left by a download that died.
        let _ = fs::remove_dir_all(dir.join("partial"));
        let scratch =
            tempfile::Builder::new().prefix("partial").rand_bytes(0).tempdir_in(&dir).cannot_path("write in", &dir)?;
        let fetch = Fetch { version, scratch: scratch.path(), settings, report };
        report(Progress::Note(Note::Notice(format!(
            "[agent] downloading Anthropic's agent {version} for {PLATFORM}, once"
        ))));
        if settings.get(Var::AgentReleaseUrl).is_some() || !npm::download(&fetch).await? {
            release_site::download(&fetch).await?;
        }
        verify(&fetch.target(), true)?;
        let installed = fs::set_permissions(fetch.target(), Permissions::from_mode(0o755))
            .and_then(|()| fs::rename(fetch.target(), &cached));
        installed.cannot_path("write", &cached)?;
    }
    Ok(cached)
}

/// A file lock, since daemons with different state folders can share one cache.
async fn lock(dir: &Path, report: Report<'_>) -> Result<File> {
    let file = fs::create_dir_all(dir).and_then(|()| File::create(dir.join("lock"))).cannot_path("write in", dir)?;
    let mut notice = Some(Note::Notice("[agent] another run is downloading the agent; waiting for it".into()));
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).cannot_path("lock", dir),
            Err(TryLockError::WouldBlock) => notice.take().map(Progress::Note).into_iter().for_each(report),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// A macOS program, or an ELF file for another processor.
fn is_for_another_machine(path: &Path) -> bool {
    const OUR_MACHINE: u8 = if IS_ARM { 0xb7 } else { 0x3e };
    let mut header = [0; 19];
    let _ = File::open(path).and_then(|mut file| file.read_exact(&mut header));
    header.starts_with(b"\xcf\xfa\xed\xfe") || (header.starts_with(b"\x7fELF") && header[18] != OUR_MACHINE)
}

fn expect_digest<D: Digest + std::io::Write>(
    path: &Path,
    expected: &str,
    spell: impl Fn(&[u8]) -> String,
) -> Result<()> {
    let mut digest = D::new();
    blocking(|| std::io::copy(&mut File::open(path)?, &mut digest)).cannot_path("read", path)?;
    match spell(&digest.finalize()) {
        actual if actual == expected => Ok(()),
        actual => Err(Error::boundary(format!("{} has the digest {actual}, and should have {expected}", path.display()))
            .hint("It is damaged, or it is not Anthropic's agent. Try again, or set COWORK_AGENT_BINARY to a copy that you trust.")),
    }
}
