//! Gets Anthropic's agent binary ready for a run: checks the one that is here, or downloads it.

mod npm;
mod release_site;

pub use release_site::published_checksum;

use crate::blocking;
use cowork_core::agent::binary::{HOST_PLATFORM, Location, PLATFORM, locate, locate_for_host};
use cowork_core::baseline::Baseline;
use cowork_core::error::Context;
use cowork_core::scenario::Tier;
use cowork_core::settings::{Settings, Var};
use cowork_core::{Error, Note, Result};
use cowork_proto::v1::Download;
use sha2::{Digest, Sha256};
use std::fs::{self, File, Permissions, TryLockError};

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_AGENT_BYTES: u64 = 2 << 30;

pub enum Progress {
    Note(Note),
    Download(Download),
}

type Report<'a> = &'a (dyn Fn(Progress) + Sync);

/// One download: the sources write the agent to `scratch/claude`, having checked it against their own digest.
struct Fetch<'a> {
    version: &'a str,
    platform: &'static str,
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

pub async fn resolve(baseline: &Baseline, tier: Tier, settings: &Settings, report: Report<'_>) -> Result<PathBuf> {
    let (platform, location) = match tier.runs_on_host() {
        true => (HOST_PLATFORM, locate_for_host(baseline, settings, tier)?),
        false => (PLATFORM, locate(baseline, settings)?),
    };
    // A baseline pins only the linux-arm64 file.
    let pin = baseline
        .agent_binary
        .sha256
        .as_deref()
        .filter(|_| platform == "linux-arm64" && tier != Tier::Protocol && !settings.is(Var::VerifyAgentSha, "0"));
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
    let cached = match location {
        Location::Chosen(path) => return verify(&path, false).map(|()| path),
        Location::Staged(path) => {
            return verify(&path, baseline.agent_binary.sha_provenance.as_deref() == Some("measured-local"))
                .map(|()| path);
        }
        Location::Cached(path) => return Ok(path),
        Location::Absent { cache } => cache,
    };
    let (version, dir) = (&baseline.agent_version, cached.with_file_name(""));
    let _lock = lock(&dir, report).await?;
    if !cached.is_file() {
        // Only the lock's holder uses this folder, so whatever is there was left by a download that died.
        let _ = fs::remove_dir_all(dir.join("partial"));
        let scratch =
            tempfile::Builder::new().prefix("partial").rand_bytes(0).tempdir_in(&dir).cannot_path("write in", &dir)?;
        let fetch = Fetch { version, platform, scratch: scratch.path(), settings, report };
        report(Progress::Note(Note::Notice(format!(
            "[agent] downloading Anthropic's agent {version} for {platform}, once"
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

fn digest_of<D: Digest + std::io::Write>(path: &Path) -> Result<Vec<u8>> {
    let mut digest = D::new();
    blocking(|| std::io::copy(&mut File::open(path)?, &mut digest)).cannot_path("read", path)?;
    Ok(digest.finalize().to_vec())
}

pub fn sha256_of(path: &Path) -> Result<String> {
    digest_of::<Sha256>(path).map(hex::encode)
}

fn expect_digest<D: Digest + std::io::Write>(
    path: &Path,
    expected: &str,
    spell: impl Fn(&[u8]) -> String,
) -> Result<()> {
    match spell(&digest_of::<D>(path)?) {
        actual if actual == expected => Ok(()),
        actual => Err(Error::boundary(format!("{} has the digest {actual}, and should have {expected}", path.display()))
            .hint("It is damaged, or it is not Anthropic's agent. Try again, or set COWORK_AGENT_BINARY to a copy that you trust.")),
    }
}
