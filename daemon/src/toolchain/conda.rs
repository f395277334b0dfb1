//! Downloads a part's packages from conda-forge, and checks each against its pin before it is unpacked.

use super::job::Job;
use super::{channel, unpack};
use crate::blocking;
use crate::upstream::Upstream;
use cowork_types::error::Context;
use cowork_types::{Category, Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use std::path::Path;
use std::time::Duration;
use tokio::io::AsyncWriteExt;

const STALL_LIMIT: Duration = Duration::from_secs(60);
const FILES_AT_ONCE: usize = 4;
const TRIES: usize = 2;

struct Package<'a> {
    /// Under the channel.
    path: &'a str,
    size: u64,
    sha256: &'a str,
}

impl<'a> Package<'a> {
    fn parse(pin: &'a str) -> Option<Self> {
        let mut words = pin.split(' ');
        Some(Self { path: words.next()?, size: words.next()?.parse().ok()?, sha256: words.next()? })
    }

    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

pub async fn install(job: &Job<'_>) -> Result<()> {
    let (pins, mirrors) = (job.pins()?, blocking(|| channel::addresses(job.settings))?);
    let packages = pins.iter().map(|pin| Package::parse(pin)).collect::<Option<Vec<_>>>();
    let mut packages = packages.ok_or_else(|| Error::internal("a built-in pin is malformed"))?;
    packages.sort_by_key(|package| std::cmp::Reverse(package.size));
    let builder = Upstream::new(job.settings).builder()?.redirect(reqwest::redirect::Policy::default());
    let client = builder.read_timeout(STALL_LIMIT).build().cannot("set up HTTP")?;
    let work = Vec::from_iter(packages.iter().map(|package| install_one(job, package, &mirrors, &client)));
    stream::iter(work).buffer_unordered(FILES_AT_ONCE).try_collect().await
}

async fn install_one(
    job: &Job<'_>,
    package: &Package<'_>,
    mirrors: &[url::Url],
    client: &reqwest::Client,
) -> Result<()> {
    let archive = job.scratch.join(package.name());
    let mut outcome = Ok(());
    for mirror in mirrors.iter().cycle().take(mirrors.len() * TRIES) {
        outcome = download(job, package, mirror, client, &archive).await;
        if !outcome.as_ref().is_err_and(|error| error.category == Category::Runtime) {
            break;
        }
    }
    outcome?;
    let (part, tree) = (job.part, job.tree());
    let unpacked = tokio::task::spawn_blocking(move || unpack::package(&archive, &tree, part));
    unpacked.await.map_err(std::io::Error::other).flatten().cannot(format!("unpack {}", package.name()))
}

async fn download(
    job: &Job<'_>,
    package: &Package<'_>,
    mirror: &url::Url,
    client: &reqwest::Client,
    to: &Path,
) -> Result<()> {
    // A mirror's address may hold a password or a token, so only its host is shown.
    let doing = format!("download {} from {}", package.name(), mirror.host_str().unwrap_or_default());
    let response = client.get(format!("{mirror}{}", package.path)).send().await;
    let response = response.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url).cannot(&doing)?;
    let mut file =
        tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::create(to).await.cannot_path("write", to)?);
    let (mut digest, mut received) = (Sha256::new(), 0);
    while received <= package.size
        && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url).cannot(&doing)?
    {
        received += chunk.len() as u64;
        job.meter.add(chunk.len());
        digest.update(&chunk);
        file.write_all(&chunk).await.cannot_path("write", to)?;
    }
    file.flush().await.cannot_path("write", to)?;
    match hex::encode(digest.finalize()) {
        actual if actual == package.sha256 => Ok(()),
        actual => Err(Error::boundary(format!(
            "{} has the digest {actual}, and its pin is {}",
            package.name(),
            package.sha256
        ))
        .hint("Your mirror or proxy sent another file than the pinned one. Nothing of it was installed.")),
    }
}
