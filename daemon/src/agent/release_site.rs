//! Downloads the agent from Anthropic's release site, or a mirror of it.

use super::MAX_AGENT_BYTES;
use super::expect_digest;
use super::fetch::Fetch;
use super::pin::PINNED_PLATFORM;
use crate::upstream::Upstream;
use cowork_plan::agent_binary::RELEASE_SITE;
use cowork_types::error::Context;
use cowork_types::json::Fields;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result};
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio::io::AsyncWriteExt;

const STALL_LIMIT: Duration = Duration::from_secs(60);

/// The caller's mirror outranks Anthropic's site.
pub fn of_published_builds(settings: &Settings) -> &str {
    settings.get(Var::AgentReleaseUrl).unwrap_or(RELEASE_SITE)
}

async fn get(site: &str, path: &str, settings: &Settings) -> Result<reqwest::Response> {
    let builder = Upstream::new(settings).builder()?.redirect(reqwest::redirect::Policy::default());
    let client = builder.read_timeout(STALL_LIMIT).build().cannot("set up HTTP")?;
    let response = client.get(format!("{}/{path}", site.trim_end_matches('/'))).send().await;
    response.and_then(reqwest::Response::error_for_status).cannot("download the agent")
}

async fn manifest(site: &str, version: &str, settings: &Settings) -> Result<Value> {
    let response = get(site, &format!("{version}/manifest.json"), settings).await?;
    let text = response.text().await.cannot("download the agent's manifest")?;
    serde_json::from_str(&text).cannot("read the agent's manifest")
}

fn checksum(manifest: &Value, version: &str, platform: &str) -> Result<String> {
    let unlisted = || Error::runtime(format!("the manifest of agent {version} has no checksum for {platform}"));
    manifest["platforms"][platform].string("checksum").ok_or_else(unlisted)
}

/// `site` is where a release of Desktop says that its agent is. The caller's mirror outranks it.
pub async fn published_checksum(
    site: Option<&str>,
    version: &str,
    platform: &str,
    settings: &Settings,
) -> Result<String> {
    let site = settings.get(Var::AgentReleaseUrl).or(site).unwrap_or(RELEASE_SITE);
    checksum(&manifest(site, version, settings).await?, version, platform)
}

/// Returns the digest of the same release's file for the platform that baselines pin, if the manifest lists it.
pub async fn download(fetch: &Fetch<'_>, site: &str) -> Result<Option<String>> {
    let manifest = manifest(site, fetch.version, fetch.settings).await?;
    let expected = checksum(&manifest, fetch.version, fetch.platform)?;
    let program = format!("{}/{}/claude", fetch.version, fetch.platform);
    let (mut response, target) = (get(site, &program, fetch.settings).await?, fetch.target());
    let mut file = tokio::fs::File::create(&target).await.cannot_path("write", &target)?;
    let (total, mut received, mut last_report) = (response.content_length(), 0, Instant::now());
    while let Some(chunk) = response.chunk().await.cannot("download the agent")? {
        received += chunk.len() as u64;
        if received > MAX_AGENT_BYTES {
            return Err(Error::runtime("the agent's download is larger than the limit of 2 GiB"));
        }
        file.write_all(&chunk).await.cannot_path("write", &target)?;
        if last_report.elapsed() > Duration::from_millis(200) {
            fetch.progress(received, total);
            last_report = Instant::now();
        }
    }
    file.flush().await.and(file.sync_all().await).cannot_path("write", &target)?;
    fetch.progress(received, total);
    expect_digest::<sha2::Sha256>(&target, &expected, |digest| hex::encode(digest))?;
    Ok(checksum(&manifest, fetch.version, PINNED_PLATFORM).ok())
}
