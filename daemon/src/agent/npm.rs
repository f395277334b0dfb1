//! Downloads the agent's package through the caller's `npm`, which knows their mirror and their proxy.

use super::MAX_AGENT_BYTES;
use super::expect_digest;
use super::fetch::Fetch;
use base64::Engine;
use cowork_types::error::Context;
use cowork_types::text::excerpt;
use cowork_types::{Error, Result};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

/// `false` when the caller has no `npm`.
pub async fn download(fetch: &Fetch<'_>) -> Result<bool> {
    let package = format!("@anthropic-ai/claude-code-{}@{}", fetch.platform, fetch.version);
    let Some(integrity) = npm(fetch, &["view", &package, "dist.integrity"]).await? else { return Ok(false) };
    let Some(expected) = integrity.strip_prefix("sha512-") else {
        return Err(failed(&format!("it lists no digest for {package}")));
    };

    // npm reports no progress, but it writes what it receives into its cache.
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let files = || walkdir::WalkDir::new(fetch.scratch.join("cache")).into_iter().flatten();
            let largest = crate::blocking(|| files().filter_map(|file| Some(file.metadata().ok()?.len())).max());
            fetch.progress(largest.unwrap_or(0), None);
        }
    };
    let pack = ["pack", &package, "--ignore-scripts"];
    let packed = tokio::select! { packed = npm(fetch, &pack) => packed?, never = watch => never };
    let tarball = fetch.scratch.join(packed.unwrap_or_default());
    expect_digest::<sha2::Sha512>(&tarball, expected, |digest| {
        base64::engine::general_purpose::STANDARD.encode(digest)
    })?;
    crate::blocking(|| unpack(&tarball, &fetch.target())).cannot_path("unpack", &tarball)?;
    Ok(true)
}

/// The last line that npm printed.
async fn npm(fetch: &Fetch<'_>, args: &[&str]) -> Result<Option<String>> {
    let output = tokio::process::Command::new("npm")
        .args(args)
        .args(["--cache=cache", "--pack-destination=.", "--json=false", "--loglevel=error", "--no-update-notifier"])
        .current_dir(fetch.scratch)
        .env_clear()
        .envs(crate::blocking(|| cowork_plan::environment::for_npm(fetch.settings)))
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await;
    match output {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(failed(&error.to_string())),
        Ok(output) if !output.status.success() => Err(failed(&excerpt(&String::from_utf8_lossy(&output.stderr), 400))),
        Ok(output) => {
            Ok(Some(String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default().trim().to_owned()))
        }
    }
}

fn failed(why: &str) -> Error {
    Error::runtime(format!("npm could not download the agent: {why}"))
}

fn unpack(tarball: &Path, target: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(tarball)?));
    for entry in archive.entries()? {
        let entry = entry?;
        if entry.path()? == Path::new("package/claude") && entry.size() <= MAX_AGENT_BYTES {
            let mut file = File::create(target)?;
            return io::copy(&mut entry.take(MAX_AGENT_BYTES), &mut file).and_then(|_| file.sync_all());
        }
    }
    Err(io::Error::other("it holds no agent"))
}
