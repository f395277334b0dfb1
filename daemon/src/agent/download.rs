//! Downloads one build of the agent into the cache, once.

use super::fetch::Fetch;
use super::pin::{Origin, PINNED_PLATFORM};
use super::{Progress, Report, Wanted, npm, release_site, sha256_of};
use crate::blocking;
use cowork_plan::fs::write_atomically;
use cowork_types::error::Context;
use cowork_types::settings::Var;
use cowork_types::{Category, Error, Note, Result};
use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

/// Beside a cached agent: the digest by which a baseline knows its release.
const DIGEST_FILE: &str = "linux-arm64.sha256";

/// The digest of the linux-arm64 file of a cached agent's release, where its source told us.
pub fn release_digest(cached: &Path) -> Option<String> {
    blocking(|| fs::read_to_string(cached.with_file_name(DIGEST_FILE))).ok()
}

/// Does nothing if the agent is there. With no `site` it gets the published build. One that the pin refuses is not kept.
pub async fn install(wanted: &Wanted<'_>, cached: &Path, site: Option<&str>, origin: Origin) -> Result<()> {
    if blocking(|| cached.is_file()) {
        return Ok(());
    }
    let (&Wanted { version, platform, settings, report, .. }, dir) = (wanted, cached.with_file_name(""));
    let _lock = lock(&dir, report).await?;
    if blocking(|| cached.is_file()) {
        return Ok(());
    }
    // Only the lock's holder uses this folder, so whatever is there was left by a download that died.
    let make_scratch = || {
        let _ = fs::remove_dir_all(dir.join("partial"));
        tempfile::Builder::new().prefix("partial").rand_bytes(0).tempdir_in(&dir)
    };
    let scratch = blocking(make_scratch).cannot_path("write in", &dir)?;
    let fetch = Fetch { version, platform, scratch: scratch.path(), settings, report };
    let what = if site.is_some() { "the baseline's own build of agent" } else { "Anthropic's agent" };
    report(Progress::Note(Note::Notice(format!("[agent] downloading {what} {version} for {platform}, once"))));
    let listed = match site {
        Some(site) => release_site::download(&fetch, site).await,
        None => published(&fetch).await,
    };
    let target = fetch.target();
    blocking(|| {
        let (_scratch, listed) = (scratch, listed?);
        if let Some(digest) = if platform == PINNED_PLATFORM { Some(sha256_of(&target)?) } else { listed } {
            wanted.pin.iter().try_for_each(|pin| pin.check(&digest, origin).map(drop))?;
            write_atomically(&dir.join(DIGEST_FILE), &digest)?;
        }
        let installed =
            fs::set_permissions(&target, Permissions::from_mode(0o755)).and_then(|()| fs::rename(&target, cached));
        installed.cannot_path("write", cached)
    })
}

/// Through npm, unless the caller has none or names a mirror, and failing that from the release site.
async fn published(fetch: &Fetch<'_>) -> Result<Option<String>> {
    let mut npm_failure = String::new();
    if fetch.settings.get(Var::AgentReleaseUrl).is_none() {
        match npm::download(fetch).await {
            Ok(true) => return Ok(None),
            Ok(false) => {}
            Err(error) if error.category != Category::Runtime => return Err(error),
            Err(error) => {
                (fetch.report)(Progress::Note(Note::Notice(format!("[agent] {error}; trying the release site"))));
                npm_failure = format!(". Before that, {error}");
            }
        }
    }
    let downloaded = release_site::download(fetch, release_site::of_published_builds(fetch.settings)).await;
    downloaded.map_err(|error| match error.category {
        Category::Runtime => Error::runtime(format!("{error}{npm_failure}")).hint(
            "Check the network and npm's settings. Or set COWORK_AGENT_RELEASE_URL to a mirror of the release site, \
             or COWORK_AGENT_BINARY to a copy of the agent that you have.",
        ),
        _ => error,
    })
}

/// A file lock, since daemons with different state folders can share one cache.
async fn lock(dir: &Path, report: Report<'_>) -> Result<File> {
    let file = blocking(|| fs::create_dir_all(dir).and_then(|()| File::create(dir.join("lock"))))
        .cannot_path("write in", dir)?;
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
