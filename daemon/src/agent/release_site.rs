//! Downloads the agent from Anthropic's release site, or a mirror of it.

use super::{Fetch, MAX_AGENT_BYTES, expect_digest};
use crate::upstream::Upstream;
use cowork_core::error::Context;
use cowork_core::json::Fields;
use cowork_core::settings::{Settings, Var};
use cowork_core::{Category, Error, Result};
use std::time::{Duration, Instant};
use tokio::io::AsyncWriteExt;

pub const DEFAULT_URL: &str = "https://downloads.claude.ai/claude-code-releases";
const STALL_LIMIT: Duration = Duration::from_secs(60);

pub async fn download(fetch: &Fetch<'_>) -> Result<()> {
    fetch_and_check(fetch).await.map_err(|error| match error.category {
        Category::Runtime => {
            error.hint("Check the network, or set COWORK_AGENT_BINARY to a copy of the agent that you have.")
        }
        _ => error,
    })
}

/// `site` is where a release of Desktop says that its agent is. The caller's mirror outranks it.
async fn get(site: Option<&str>, path: &str, settings: &Settings) -> Result<reqwest::Response> {
    let site = settings.get(Var::AgentReleaseUrl).or(site).unwrap_or(DEFAULT_URL).trim_end_matches('/');
    let builder = Upstream::new(settings).builder()?.redirect(reqwest::redirect::Policy::default());
    let client = builder.read_timeout(STALL_LIMIT).build().cannot("set up HTTP")?;
    let response = client.get(format!("{site}/{path}")).send().await;
    response.and_then(reqwest::Response::error_for_status).cannot("download the agent")
}

pub async fn published_checksum(
    site: Option<&str>,
    version: &str,
    platform: &str,
    settings: &Settings,
) -> Result<String> {
    let manifest = get(site, &format!("{version}/manifest.json"), settings).await?;
    let manifest = manifest.text().await.cannot("download the agent's manifest")?;
    let manifest: serde_json::Value = serde_json::from_str(&manifest).cannot("read the agent's manifest")?;
    let unlisted = || Error::runtime(format!("the manifest of agent {version} has no checksum for {platform}"));
    manifest["platforms"][platform].string("checksum").ok_or_else(unlisted)
}

async fn fetch_and_check(fetch: &Fetch<'_>) -> Result<()> {
    let checksum = published_checksum(None, fetch.version, fetch.platform, fetch.settings).await?;
    let program = format!("{}/{}/claude", fetch.version, fetch.platform);
    let (mut response, target) = (get(None, &program, fetch.settings).await?, fetch.target());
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
    expect_digest::<sha2::Sha256>(&target, &checksum, |digest| hex::encode(digest))
}
