//! A baseline: how one release of Claude Desktop starts the agent. Only what a run reads is typed.

use crate::json::{self, Fields, is_truthy};
use crate::scenario::Tier;
use crate::settings::Settings;
use crate::text::{MAX_CONFIG_BYTES, listing, read_text};
use crate::{Error, Result};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::{Path, PathBuf};

macro_rules! shipped {
    ($($version:literal),* $(,)?) => {
        &[$((concat!("desktop-", $version), include_str!(concat!("../../baselines/desktop-", $version, ".json")))),*]
    };
}

/// Oldest first.
const SHIPPED: &[(&str, &str)] =
    shipped!["1.11847.5", "1.32352.0", "1.32885.1", "1.34493.1", "1.40609.1", "1.44121.1", "1.46388.3", "1.46388.4"];

const HOST_LOOP_GATE: &str = "1143815894";
const SUGGEST_SKILLS_GATE: &str = "245679952";
const PROACTIVE_SUGGEST_GATE: &str = "1598976391";
const RUNTIME_CONFIG_GATE: &str = "1978029737";

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub app_version: String,
    pub agent_version: String,
    #[serde(default)]
    pub agent_binary: AgentBinary,
    pub mount_layout: MountLayout,
    pub network: Network,
    /// Without it a baseline serves only the `protocol` tier.
    pub spawn: Option<Spawn>,
    #[serde(default)]
    require_full_vm_sandbox: Value,
    #[serde(default)]
    provenance: Provenance,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentBinary {
    pub staged_path: Option<String>,
    /// The macOS program, which Desktop runs at `hostloop`.
    pub native_staged_path: Option<String>,
    pub format: Option<String>,
    /// Of the linux-arm64 file.
    pub sha256: Option<String>,
    pub sha_provenance: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MountLayout {
    pub session_root: String,
    pub cwd: String,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    pub allow_domains: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spawn {
    pub setting_sources: Option<Vec<String>>,
    pub permission_mode: Option<String>,
    pub max_thinking_tokens: Option<Value>,
    pub effort_default: Option<String>,
    effort_by_model: IndexMap<String, EffortLevels>,
    effort_regex_default: Option<EffortLevels>,
    pub tools: Vec<String>,
    pub allowed_tools: Vec<String>,
    pub env: IndexMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct EffortLevels {
    pattern: String,
    effort_levels: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Provenance {
    gates: IndexMap<String, Value>,
}

/// How `web_fetch` behaves when it is Desktop, and not the agent, that fetches.
#[derive(Debug, Clone, Copy)]
pub struct FetchConfig {
    /// How long, in milliseconds, and how many fetches are remembered.
    pub dedup: Option<(u64, usize)>,
}

impl Spawn {
    /// The efforts that a model offers. `None` means that any is accepted.
    pub fn effort_levels(&self, model: &str) -> Option<&[String]> {
        let by_pattern = || {
            self.effort_regex_default.as_ref().filter(|entry| crate::js::is_match(&entry.pattern, model) == Ok(true))
        };
        self.effort_by_model.get(model).or_else(by_pattern).map(|entry| entry.effort_levels.as_slice())
    }
}

pub fn version_key(version: &str) -> Vec<u64> {
    version.split('.').map(|segment| segment.parse().unwrap_or(0)).collect()
}

pub fn is_version(text: &str) -> bool {
    crate::pattern!(r"^[0-9][0-9A-Za-z.+-]*$").is_match(text)
}

/// A baseline that can be loaded.
pub struct Named {
    pub name: String,
    /// `None` for one that is built in.
    pub file: Option<PathBuf>,
    built_in: &'static str,
}

impl Named {
    fn of_file(path: PathBuf) -> Self {
        Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into(), file: Some(path), built_in: "" }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self
            .file
            .as_ref()
            .map_or(Ok(self.built_in.into()), |path| read_text(path, "baseline", MAX_CONFIG_BYTES))?;
        json::parse(&text).map_err(|error| self.invalid(&json::explain(&error)))
    }

    fn invalid(&self, why: &str) -> Error {
        let shown = self.file.as_ref().map_or(self.name.clone(), |path| path.display().to_string());
        Error::usage(format!("the baseline {shown} is not valid: {why}"))
    }

    pub fn document(&self) -> Result<Value> {
        self.parse()
    }
}

/// The built-in ones and the user's own, which outrank them, with the newest Desktop last.
pub fn all(settings: &Settings) -> Result<Vec<Named>> {
    let folder = settings.baselines_dir().ok().filter(|folder| folder.is_dir());
    let own = folder.map(|folder| crate::paths::files_in(&folder, &[".json"])).transpose()?;
    let built_in = SHIPPED.iter().map(|(name, built_in)| Named { name: (*name).into(), file: None, built_in });
    let mut all: Vec<_> = own.into_iter().flatten().map(Named::of_file).chain(built_in).collect();
    all.sort_by_key(|named| (named.name.strip_prefix("desktop-").map(version_key), named.name.clone()));
    all.dedup_by(|later, earlier| later.name == earlier.name);
    Ok(all)
}

pub fn find(name: &str, settings: &Settings) -> Result<Named> {
    if Path::new(name).is_absolute() {
        return Ok(Named::of_file(name.into()));
    }
    let (all, bare) = (all(settings)?, name.strip_suffix(".json").unwrap_or(name));
    let known = listing(all.iter().rev().map(|named| &named.name));
    all.into_iter().rfind(|named| name == "latest" || named.name == bare).ok_or_else(|| {
        Error::usage(format!("there is no baseline named {name:?}"))
            .hint(format!("Use latest, one of {known}, or the absolute path of a baseline file."))
    })
}

/// All of its file, and not only what a run reads.
pub fn document(name: &str, settings: &Settings) -> Result<Value> {
    find(name, settings)?.document()
}

impl Baseline {
    pub fn load(name: &str, settings: &Settings) -> Result<Self> {
        let found = find(name, settings)?;
        let baseline: Self = found.parse()?;
        // These two end up in a download's address and in a mount point.
        if !is_version(&baseline.agent_version) {
            return Err(found.invalid(&format!("agentVersion {:?} is not a version", baseline.agent_version)));
        }
        if !crate::pattern!(r"^/sessions/\{sessionId\}(/mnt)?$").is_match(&baseline.mount_layout.session_root) {
            return Err(found.invalid("mountLayout.sessionRoot is not /sessions/{sessionId}"));
        }
        Ok(baseline)
    }

    /// Before this release, folders and plugins were mounted at other paths.
    pub fn has_legacy_layout(&self) -> bool {
        version_key(&self.app_version) < version_key("1.14271")
    }

    fn gate(&self, id: &str) -> Option<&Value> {
        let is_it = |key: &str| !key.starts_with('$') && key.rsplit(':').next() == Some(id);
        self.provenance.gates.iter().find(|(key, _)| is_it(key)).map(|(_, gate)| gate)
    }

    fn is_on(&self, id: &str) -> Option<bool> {
        self.gate(id).map(|gate| match gate.as_str() {
            Some(prose) => crate::pattern!("(?i)^(on|true|force)").is_match(prose),
            None => is_truthy(&gate["on"]),
        })
    }

    /// The tier that runs, which differs from `tier` only for `cowork`.
    pub fn effective_tier(&self, tier: Tier, settings: &Settings) -> Tier {
        let force_host_loop = settings.is(crate::settings::Var::ForceHostLoop, "1");
        match tier {
            Tier::Cowork if self.require_full_vm_sandbox == true => Tier::Container,
            Tier::Cowork if force_host_loop || self.is_on(HOST_LOOP_GATE) == Some(true) => Tier::Hostloop,
            Tier::Cowork => Tier::Container,
            other => other,
        }
    }

    pub fn suggests_skills(&self) -> bool {
        self.is_on(SUGGEST_SKILLS_GATE).unwrap_or(true)
    }

    pub fn suggests_proactively(&self) -> bool {
        self.is_on(PROACTIVE_SUGGEST_GATE).unwrap_or(false)
    }

    /// `None` when the agent's own `WebFetch` is used.
    pub fn web_fetch(&self) -> Option<FetchConfig> {
        let gate = self.gate(RUNTIME_CONFIG_GATE)?;
        let config = &gate["value"];
        let in_prose = |flag: &str| {
            gate.as_str().or(gate.text("value")).is_some_and(|prose| prose.contains(&format!("{flag}=true")))
        };
        let dedup = is_truthy(&config["coworkWebFetchDedup"]).then(|| {
            let entries = config["coworkWebFetchDedupMaxEntries"].as_u64().unwrap_or(100);
            (config["coworkWebFetchDedupTtlMs"].as_u64().unwrap_or(900_000), entries as usize)
        });
        (is_truthy(&config["coworkWebFetchViaApi"]) || in_prose("coworkWebFetchViaApi"))
            .then_some(FetchConfig { dedup })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_baseline_file_is_shipped_in_version_order() {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../baselines");
        let files = crate::paths::files_in(&dir, &[".json"]).unwrap();
        let mut versions: Vec<_> = files
            .iter()
            .map(|file| Baseline::load(file.to_str().unwrap(), &Settings::default()).unwrap().app_version)
            .collect();
        versions.sort_by_key(|version| version_key(version));
        let names: Vec<_> = versions.iter().map(|version| format!("desktop-{version}")).collect();
        assert_eq!(names, SHIPPED.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    }

    #[test]
    fn latest_resolves_cowork_to_the_host_loop() {
        let latest = Baseline::load("latest", &Settings::default()).unwrap();
        assert_eq!((latest.app_version.as_str(), latest.agent_version.as_str()), ("1.46388.4", "2.1.260"));
        assert_eq!(latest.effective_tier(Tier::Cowork, &Settings::default()), Tier::Hostloop);
        assert!(Baseline::load("../desktop-1.46388.4", &Settings::default()).is_err());
    }
}
