//! A baseline's `agentBinary`: where Desktop has staged the agent, and its digest.

use crate::agent::{published_checksum, sha256_of};
use cowork_core::Note;
use cowork_core::baseline::version_key;
use cowork_core::json::present;
use cowork_core::settings::Settings;
use serde_json::{Value, json};
use std::path::Path;

const NATIVE_PROGRAM: &str = "claude.app/Contents/MacOS/claude";

pub async fn describe(
    support: &Path,
    version: &str,
    site: Option<String>,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Value {
    let shown = |path: &Path| match settings.home().ok().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    };
    let staged = support.join(format!("claude-code-vm/{version}/claude"));
    let folders = std::fs::read_dir(support.join("claude-code")).into_iter().flatten().flatten();
    let native = folders
        .filter(|folder| folder.path().join(NATIVE_PROGRAM).is_file())
        .max_by_key(|folder| version_key(&folder.file_name().to_string_lossy()))
        .map(|folder| shown(&folder.path().join(NATIVE_PROGRAM)));
    let measured = sha256_of(&staged).ok();
    let published = published_checksum(site.as_deref(), version, "linux-arm64", settings).await;
    let agrees = measured
        .as_ref()
        .map(|measured| published.as_ref().map_or(json!("unknown"), |published| json!(published == measured)));
    let doubts = [
        native.is_none().then(|| "Desktop has staged no agent for macOS".to_owned()),
        measured.is_none().then(|| format!("Desktop has not staged {}", staged.display())),
        published.as_ref().err().map(|error| format!("the agent's digest is not checked: {error}")),
        (agrees == Some(false.into()))
            .then(|| format!("{} is not the file that Anthropic published", staged.display())),
    ];
    notes.extend(doubts.into_iter().flatten().map(Note::Warning));
    let digest = measured
        .map(|digest| (digest, "measured-local"))
        .or(published.ok().map(|digest| (digest, "official-manifest")));
    let (sha256, provenance) = digest.unzip();
    present(json!({
        "stagedPath": shown(&staged), "format": "elf-aarch64", "nativeStagedPath": native, "sha256": sha256,
        "shaProvenance": provenance, "manifestChecksumMatch": agrees, "releaseBaseUrl": site,
    }))
}
