//! Gets Anthropic's agent binary ready for a run: checks the one that is here, or downloads it.

mod candidate;
mod download;
mod fetch;
mod npm;
mod pin;
mod release_site;

pub use release_site::published_checksum;

use crate::blocking;
use crate::progress::{Progress, Report};
use cowork_plan::agent_binary::{
    HOST_PLATFORM, Location, PLATFORM, cache_path, candidate_url, locate, locate_for_host,
};
use cowork_plan::fs::write_atomically;
use cowork_types::baseline::Baseline;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::sha256_hex;
use cowork_types::tier::Tier;
use cowork_types::{Category, Error, Note, Result};
use download::{install, release_digest};
use pin::{Origin, PINNED_PLATFORM, Pin};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_AGENT_BYTES: u64 = 2 << 30;
/// Behind a firewall each try at a candidate takes as long as the connection's time-out, so runs seldom make another.
const RETRY_CANDIDATE_AFTER: Duration = Duration::from_secs(86_400);

struct Wanted<'a> {
    version: &'a str,
    platform: &'static str,
    pin: Option<Pin<'a>>,
    retry_candidate_after: Duration,
    settings: &'a Settings,
    report: Report<'a>,
}

pub async fn resolve(baseline: &Baseline, tier: Tier, settings: &Settings, report: Report<'_>) -> Result<PathBuf> {
    Wanted::new(baseline, tier, settings, report).resolve(baseline, tier).await
}

/// For `cowork agent fetch`, which always tries the baseline's release candidate again.
pub async fn fetch(baseline: &Baseline, settings: &Settings, report: Report<'_>) -> Result<PathBuf> {
    let wanted = Wanted::new(baseline, Tier::Container, settings, report);
    Wanted { retry_candidate_after: Duration::ZERO, ..wanted }.resolve(baseline, Tier::Container).await
}

impl<'a> Wanted<'a> {
    fn new(baseline: &'a Baseline, tier: Tier, settings: &'a Settings, report: Report<'a>) -> Self {
        let (version, platform) =
            (&*baseline.agent_version, if tier.runs_on_host() { HOST_PLATFORM } else { PLATFORM });
        let is_pinned = tier != Tier::Protocol && !settings.is(Var::VerifyAgentSha, "0");
        let sha256 = baseline.agent_binary.sha256.as_deref().filter(|_| is_pinned);
        let pin = sha256.map(|sha256| Pin { sha256, version, is_of_this_file: platform == PINNED_PLATFORM });
        Self { version, platform, pin, retry_candidate_after: RETRY_CANDIDATE_AFTER, settings, report }
    }

    async fn resolve(&self, baseline: &Baseline, tier: Tier) -> Result<PathBuf> {
        let location = blocking(|| match tier.runs_on_host() {
            true => locate_for_host(baseline, self.settings, tier),
            false => locate(baseline, self.settings),
        })?;
        let is_measured = baseline.agent_binary.sha_provenance.as_deref() == Some("measured-local");
        let (path, origin) = match (location, candidate_url(baseline)) {
            (Location::Staged(path), _) if is_measured => (path, Origin::Staged),
            (Location::Chosen(path) | Location::Staged(path), _) => (path, Origin::Chosen),
            (Location::Cached(path), Some(_)) => (path, Origin::Candidate),
            (Location::Absent { cache }, Some(url)) => self.candidate_or_published(url, cache).await?,
            (Location::Cached(cache) | Location::Absent { cache }, None) => {
                install(self, &cache, None, Origin::Published).await?;
                (cache, Origin::Published)
            }
        };
        let Some(pin) = &self.pin else { return Ok(path) };
        let digest = match origin {
            Origin::Chosen | Origin::Staged => pin.is_of_this_file.then(|| sha256_of(&path)).transpose()?,
            _ => release_digest(&path),
        };
        let warning = digest.map(|digest| pin.check(&digest, origin)).transpose()?.flatten();
        warning.map(Progress::Note).into_iter().for_each(self.report);
        Ok(path)
    }

    /// Many networks reach only an npm mirror, and candidates are not on npm. The published build is then the nearest.
    async fn candidate_or_published(&self, url: &str, cache: PathBuf) -> Result<(PathBuf, Origin)> {
        let why = match self.install_candidate(url, &cache).await {
            Ok(()) => return Ok((cache, Origin::Candidate)),
            Err(error) if error.category == Category::Runtime => error.message,
            Err(error) => return Err(error),
        };
        let (version, published) = (self.version, cache_path(self.version, self.platform, None, self.settings)?);
        let lack = format!(
            "the baseline's Desktop staged a release candidate of agent {version}, which is not to be had ({why})"
        );
        let installed = install(self, &published, None, Origin::PublishedInstead).await;
        installed
            .map_err(|error| Error { message: format!("{lack}, and nor is a published build: {error}"), ..error })?;
        // Some candidates are published unchanged.
        if self.pin.as_ref().is_none_or(|pin| release_digest(&published).as_deref() != Some(pin.sha256)) {
            (self.report)(Progress::Note(Note::Warning(format!(
                "{lack}. The published build of that number takes its place, and may differ; `cowork agent fetch` with the baseline's name tries again"
            ))));
        }
        Ok((published, Origin::PublishedInstead))
    }

    async fn install_candidate(&self, url: &str, cache: &Path) -> Result<()> {
        let site = candidate::site(url, self.settings.get(Var::AgentReleaseUrl))?;
        let failure = cache.with_file_name(format!("failure-{:.16}", sha256_hex(&site)));
        let published = cache_path(self.version, self.platform, None, self.settings)?;
        let recent_failure = blocking(|| {
            let age = failure.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            (published.is_file() && age < self.retry_candidate_after)
                .then(|| fs::read_to_string(&failure).unwrap_or_default())
        });
        recent_failure.map_or(Ok(()), |why| Err(Error::runtime(why)))?;
        let installed = install(self, cache, Some(&site), Origin::Candidate).await;
        if let Some(error) = installed.as_ref().err().filter(|error| error.category == Category::Runtime) {
            let _ = blocking(|| write_atomically(&failure, &error.message));
        }
        installed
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
            .hint("The download is not the file that its source lists. Try again, or set COWORK_AGENT_BINARY to a copy that you trust.")),
    }
}
