//! A baseline's `agentBinary`: where Desktop has staged the agent, and its digest.

use crate::agent::{published_checksum, sha256_of};
use cowork_types::baseline::version_key;
use cowork_types::json::present;
use cowork_types::settings::Settings;
use cowork_types::{Note, pattern};
use serde_json::{Map, Value, json};
use std::io::Read;
use std::path::{Path, PathBuf};

const NATIVE_PROGRAM: &str = "claude.app/Contents/MacOS/claude";

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// The folders that hold the newest staged agent for macOS, with the one to use last. Since Desktop 2.19675.0 each
/// build has a folder of its own inside that of its version.
fn native_folders(support: &Path) -> Vec<PathBuf> {
    let of_version = |version: &PathBuf| {
        let mut builds = Vec::from_iter(children(version).filter(|folder| is_build(folder)));
        builds.sort_by_cached_key(|build| (build.metadata().and_then(|it| it.modified()).ok(), build.clone()));
        let folders = [version.clone()].into_iter().chain(builds);
        Vec::from_iter(folders.filter(|folder| folder.join(NATIVE_PROGRAM).is_file()))
    };
    let mut versions = Vec::from_iter(children(&support.join("claude-code")));
    versions.sort_by_cached_key(|version| version_key(&name_of(version)));
    versions.iter().rev().map(of_version).find(|folders| !folders.is_empty()).unwrap_or_default()
}

fn is_build(folder: &Path) -> bool {
    pattern!("^[0-9a-f]{12}$").is_match(&name_of(folder))
}

/// By the header of a Mach-O file.
fn processor_of(program: &Path) -> Option<&'static str> {
    let mut header = [0; 8];
    std::fs::File::open(program).and_then(|mut file| file.read_exact(&mut header)).ok()?;
    match &header {
        b"\xcf\xfa\xed\xfe\x0c\0\0\x01" => Some("arm64"),
        b"\xcf\xfa\xed\xfe\x07\0\0\x01" => Some("x64"),
        _ => None,
    }
}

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
    let folders = native_folders(support);
    let native = folders.last().map(|folder| shown(&folder.join(NATIVE_PROGRAM)));
    let builds = folders.iter().filter(|folder| is_build(folder));
    let builds: Map<_, _> = builds
        .filter_map(|build| Some((processor_of(&build.join(NATIVE_PROGRAM))?.into(), name_of(build).into())))
        .collect();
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
        "stagedPath": shown(&staged), "format": "elf-aarch64", "nativeStagedPath": native,
        "nativeBuilds": (!builds.is_empty()).then_some(builds), "sha256": sha256,
        "shaProvenance": provenance, "manifestChecksumMatch": agrees, "releaseBaseUrl": site,
    }))
}
