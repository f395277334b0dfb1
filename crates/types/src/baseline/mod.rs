//! A baseline: how one release of Claude Desktop starts the agent. Only what a run reads is typed.

pub mod behaviour;

use crate::json::{Fields, is_truthy};
use crate::settings::Settings;
use crate::tier::Tier;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const HOST_LOOP_GATE: &str = "1143815894";
const SUGGEST_SKILLS_GATE: &str = "245679952";
const RUNTIME_CONFIG_GATE: &str = "1978029737";

#[derive(Debug, Clone, Deserialize, Serialize)]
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
    pub host_loop_fence: Option<Fence>,
    #[serde(default)]
    pub require_full_vm_sandbox: Value,
    #[serde(default)]
    pub provenance: Provenance,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentBinary {
    pub staged_path: Option<String>,
    /// The macOS program, which Desktop runs at `hostloop`.
    pub native_staged_path: Option<String>,
    /// By processor, `arm64` or `x64`: the name of the folder in that path which holds its build.
    #[serde(default)]
    pub native_builds: IndexMap<String, String>,
    pub format: Option<String>,
    /// Of the linux-arm64 file.
    pub sha256: Option<String>,
    pub sha_provenance: Option<String>,
    /// Where Desktop got it. A release candidate has a place of its own, and the number of a published build.
    pub release_base_url: Option<String>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MountLayout {
    pub session_root: String,
    pub cwd: String,
    #[serde(default)]
    mounts: Vec<MountRow>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct MountRow {
    name: String,
    mode: String,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fence {
    min_cli: String,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    pub allow_domains: Vec<String>,
    web_fetch_vendor_deny: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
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

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct EffortLevels {
    pattern: String,
    effort_levels: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Provenance {
    pub gates: IndexMap<String, Value>,
    /// Every variable in Desktop's code, set or not. By it `sync` knows a new one.
    #[serde(rename = "spawnEnvKeys")]
    spawn_env_keys: Value,
}

/// How `web_fetch` behaves when it is Desktop, and not the agent, that fetches.
#[derive(Debug, Clone, Copy)]
pub struct FetchConfig {
    /// How long, in milliseconds, and how many fetches are remembered.
    pub dedup: Option<(u64, usize)>,
}

impl AgentBinary {
    /// `native_staged_path` on a Mac with this processor, which need not be that of the Mac that was described.
    pub fn native_path_for(&self, processor: &str) -> Option<String> {
        let path = self.native_staged_path.as_deref()?;
        let described = self.native_builds.values().find(|build| path.split('/').any(|folder| folder == *build));
        let Some(described) = described else { return Some(path.into()) };
        Some(path.replace(&format!("/{described}/"), &format!("/{}/", self.native_builds.get(processor)?)))
    }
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

/// A gate is written as `name:id`, or as its id alone.
pub fn gate_id(key: &str) -> &str {
    key.rsplit(':').next().unwrap_or(key)
}

pub fn is_version(text: &str) -> bool {
    crate::pattern!(r"^[0-9][0-9A-Za-z.+-]*$").is_match(text)
}

impl Baseline {
    /// As if its file left every rule to the table of releases.
    pub fn without_own_rules(&self) -> Self {
        let mut plain = Self { host_loop_fence: None, ..self.clone() };
        plain.mount_layout.mounts.clear();
        plain.network.web_fetch_vendor_deny = None;
        plain
    }

    fn gate(&self, id: &str) -> Option<&Value> {
        let is_it = |key: &str| !key.starts_with('$') && gate_id(key) == id;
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
