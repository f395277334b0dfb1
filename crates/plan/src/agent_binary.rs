//! Where Anthropic's agent binary is, which is never bundled: the caller's own, Desktop's, or our cache's.

use cowork_types::baseline::Baseline;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;
use cowork_types::{Error, Result};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub const RELEASE_SITE: &str = "https://downloads.claude.ai/claude-code-releases";
pub const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// The sandbox is Linux, whatever the host is.
pub const PLATFORM: &str = if IS_ARM { "linux-arm64" } else { "linux-x64" };
/// That of an agent which runs outside the sandbox.
pub const HOST_PLATFORM: &str = match (cfg!(target_os = "macos"), IS_ARM) {
    (false, _) => PLATFORM,
    (true, true) => "darwin-arm64",
    (true, false) => "darwin-x64",
};

pub enum Location {
    Chosen(PathBuf),
    Staged(PathBuf),
    Cached(PathBuf),
    /// `cache` is where a download belongs.
    Absent {
        cache: PathBuf,
    },
}

pub fn locate(baseline: &Baseline, settings: &Settings) -> Result<Location> {
    if let Some(written) = settings.get(Var::AgentBinary) {
        let path = settings.path(written, &settings.cwd)?;
        let unusable = |why: String| {
            Error::runtime(format!("{} is {}, which {why}", Var::AgentBinary.name(), path.display()))
                .hint(format!("Point it at the {PLATFORM} agent, or unset it and cowork downloads one."))
        };
        let real = path.canonicalize().map_err(|error| unusable(format!("cannot be opened: {error}")))?;
        return if runs_here(&real) {
            Ok(Location::Chosen(real))
        } else {
            Err(unusable(format!("is no program that runs on {PLATFORM}")))
        };
    }
    let staged = baseline.agent_binary.staged_path.as_ref().and_then(|path| settings.path(path, &settings.cwd).ok());
    if let Some(staged) = staged.filter(|path| runs_here(path)) {
        return Ok(Location::Staged(staged));
    }
    in_cache(baseline, settings, PLATFORM)
}

/// For `protocol`, which takes the `claude` on PATH, and for `hostloop`, which wants the baseline's version.
pub fn locate_for_host(baseline: &Baseline, settings: &Settings, tier: Tier) -> Result<Location> {
    if let Some(written) = settings.get(Var::HostAgentBinary) {
        let path = settings.path(written, &settings.cwd)?;
        let unusable =
            Error::runtime(format!("{} is {}, which is no program", Var::HostAgentBinary.name(), path.display()))
                .hint(format!("Point it at the {HOST_PLATFORM} agent, or unset it and cowork downloads one."));
        return if is_program(&path) { Ok(Location::Chosen(path)) } else { Err(unusable) };
    }
    let is_chosen = HOST_PLATFORM == PLATFORM && settings.get(Var::AgentBinary).is_some();
    let installed = settings.on_path("claude").find(|path| is_program(path));
    let staged = baseline.agent_binary.native_path_for(if IS_ARM { "arm64" } else { "x64" });
    let staged = staged.and_then(|path| settings.path(&path, &settings.cwd).ok());
    match (installed.filter(|_| tier == Tier::Protocol && !is_chosen), staged.filter(|path| is_program(path))) {
        (Some(installed), _) => Ok(Location::Chosen(installed)),
        _ if HOST_PLATFORM == PLATFORM => locate(baseline, settings),
        (_, Some(staged)) => Ok(Location::Staged(staged)),
        _ => in_cache(baseline, settings, HOST_PLATFORM),
    }
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Where Desktop got its agent, unless that is the place of the published builds.
pub fn candidate_url(baseline: &Baseline) -> Option<&str> {
    let url = baseline.agent_binary.release_base_url.as_deref()?.trim().trim_end_matches('/');
    (!url.is_empty() && url != RELEASE_SITE).then_some(url)
}

/// A release candidate has the number of a published build, so it is kept apart by its address.
pub fn cache_path(version: &str, platform: &str, candidate_url: Option<&str>, settings: &Settings) -> Result<PathBuf> {
    let suffix = candidate_url.map(|url| format!("-{:.16}", cowork_types::text::sha256_hex(url))).unwrap_or_default();
    Ok(settings.cache_dir()?.join(format!("agents/{version}-{platform}{suffix}/claude")))
}

fn in_cache(baseline: &Baseline, settings: &Settings, platform: &str) -> Result<Location> {
    let cache = cache_path(&baseline.agent_version, platform, candidate_url(baseline), settings)?;
    Ok(if cache.is_file() { Location::Cached(cache) } else { Location::Absent { cache } })
}

/// Not a macOS program, and not an ELF file for another processor.
fn runs_here(path: &Path) -> bool {
    const OUR_MACHINE: u8 = if IS_ARM { 0xb7 } else { 0x3e };
    if !is_program(path) {
        return false;
    }
    let mut header = [0; 19];
    let _ = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header));
    !header.starts_with(b"\xcf\xfa\xed\xfe") && (!header.starts_with(b"\x7fELF") || header[18] == OUR_MACHINE)
}
