//! The session: what the user has connected, installed and allowed before the prompt is sent.

use crate::connectors::Mocks;
use crate::input::shapes::{AllowedHost, ExactHost, Text, text_or_null};
use crate::input::shapes::{TextOr, True};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::num::NonZeroU64;

/// Paths are relative to the file that holds the session.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Session {
    /// The model's name. `--model` outranks it.
    pub model: Option<String>,
    /// How hard the model thinks.
    pub effort: Option<Effort>,
    /// On unless set to `false`.
    pub extended_thinking: Option<bool>,
    /// The user's name in the system prompt.
    pub account_name: Option<String>,
    /// The agent's own limit on turns.
    pub agent_max_turns: Option<NonZeroU64>,
    pub permission_mode: Option<PermissionMode>,
    /// With `none`, nobody is there to answer a question or a permission.
    pub answer_channel: Option<AnswerChannel>,
    /// Whether a permission request that no rule covers is allowed (`cowork`) or denied (`strict`).
    pub permission_parity: Parity,
    /// Folders that the user has connected. A run gets copies, except at `hostloop`.
    pub folders: Vec<Folder>,
    /// Folders that the user connects only when the agent asks, and a rule allows it. A run gets copies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folders_on_request: Vec<Text>,
    /// A scheduled task. No user is there, so the agent has no `AskUserQuestion`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scheduled: bool,
    pub projects: Vec<Project>,
    /// Files, read-only under `mnt/uploads`.
    pub uploads: Vec<Text>,
    /// What the folder in which the agent starts holds by then.
    pub scratchpad: Option<Scratchpad>,
    /// A transcript of the agent's, as `.jsonl`. The prompt is its next turn.
    pub history: Option<Text>,
    /// Files and folders of the plugins and skills that the agent does not get, such as their tests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<Text>,
    /// Tools that the agent is not offered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disallowed_tools: Vec<Text>,
    /// It follows Cowork's own additions to the system prompt.
    pub append_system_prompt: Option<Text>,
    pub trusted_folders: Vec<Text>,
    pub auto_mount_folders: bool,
    /// The plugins that are installed.
    pub plugins: Plugins,
    /// The skills that are installed without a plugin.
    pub skills: Skills,
    /// MCP servers, and the mocks that stand in for connectors.
    pub mcp: Mcp,
    /// The hosts that the sandbox may reach.
    pub egress: Egress,
    /// What the agent may fetch without asking.
    pub web_fetch: WebFetch,
    /// What makes a cassette stale.
    pub staleness: Staleness,
    /// The agent's variables.
    pub agent_env: AgentEnv,
    pub debug: Debugging,
    /// Picks among the ways in which the cloud lane has been seen to behave.
    #[serde(skip_serializing_if = "CloudVariants::is_usual")]
    pub cloud: CloudVariants,
}

/// Whether an entry of `plugins.marketplaces` is a URL and not a path.
pub fn is_remote(marketplace: &str) -> bool {
    marketplace.contains("://") || marketplace.starts_with("git@")
}

impl Session {
    /// The folders that hold its skills, as they are written.
    pub fn skill_sources(&self) -> impl Iterator<Item = &str> {
        let Plugins { local_plugins, remote_plugins, local_marketplaces, .. } = &self.plugins;
        [&self.skills.local, local_plugins, remote_plugins, local_marketplaces]
            .into_iter()
            .flatten()
            .map(|path| &**path)
    }

    /// Every host path in it, as written.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let Plugins { config_dir, marketplaces, local_marketplaces, local_plugins, remote_plugins, .. } =
            &mut self.plugins;
        let lists = [
            &mut self.uploads,
            &mut self.hidden,
            &mut self.trusted_folders,
            &mut self.folders_on_request,
            &mut self.skills.local,
            local_marketplaces,
            local_plugins,
            remote_plugins,
        ];
        let connected = self
            .folders
            .iter_mut()
            .map(|folder| &mut folder.from)
            .chain(self.projects.iter_mut().map(|project| &mut project.from));
        let local = marketplaces.iter_mut().filter(|entry| !is_remote(entry));
        let mocks = if let Some(TextOr::Short(folder)) = &mut self.mcp.mocks { Some(folder) } else { None };
        lists
            .into_iter()
            .flatten()
            .chain(connected)
            .chain(local)
            .chain(config_dir)
            .chain(&mut self.mcp.config)
            .chain(mocks)
            .chain(&mut self.mcp.mock_overrides)
            .chain(&mut self.history)
            .chain(self.scratchpad.iter_mut().flat_map(|it| it.files.values_mut().chain(&mut it.script)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
    /// The same as `xhigh`.
    Extra,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    Default,
    AcceptEdits,
    Plan,
    BypassPermissions,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Parity {
    #[default]
    Cowork,
    Strict,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    pub from: Text,
    #[serde(default)]
    pub mode: Mode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Read-only.
    R,
    /// Writable, but nothing may be deleted.
    #[default]
    Rw,
    /// Writable, deletes included.
    Rwd,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scratchpad {
    /// By its path in the scratchpad: the file or folder to copy there.
    pub files: IndexMap<String, Text>,
    /// A Bash file. It then runs there, in a sandbox of its own.
    pub script: Option<Text>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub uuid: Text,
    pub from: Text,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plugins {
    /// The agent's config directory. Null means a fresh one for each run.
    #[serde(deserialize_with = "text_or_null")]
    #[schemars(extend("x-nullable" = true))]
    pub config_dir: Option<Text>,
    /// Only written to the agent's settings; never fetched.
    pub marketplaces: Vec<Text>,
    /// Folders with a `.claude-plugin/marketplace.json`. Only the plugins in `enabled` are mounted.
    pub local_marketplaces: Vec<Text>,
    /// `plugin` or `plugin@marketplace`.
    pub enabled: Vec<Text>,
    /// Plugin folders, or folders with a bare `SKILL.md`.
    pub local_plugins: Vec<Text>,
    /// Plugin folders, mounted as Cowork mounts an organisation's plugins.
    pub remote_plugins: Vec<Text>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skills {
    /// Skill folders, offered as the user's own.
    pub local: Vec<Text>,
    pub suggest_enabled: Option<bool>,
    pub proactive_suggest_enabled: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    /// A JSON file with `mcpServers`. They run where the agent does.
    #[serde(deserialize_with = "text_or_null")]
    #[schemars(extend("x-nullable" = true))]
    pub config: Option<Text>,
    pub enabled: Vec<String>,
    /// A folder of `<server>/<tool>.md`, or the same by server and tool.
    pub mocks: Option<Mocks>,
    /// A second such folder, whose files outrank those of `mocks`.
    pub mock_overrides: Option<Text>,
    /// No server starts that has no mock.
    pub only_mocks: Option<True>,
    /// The model that plays a mock of `type: agent`. The default is the judge's.
    pub mock_model: Option<Text>,
    /// Lets a scripted run reach every remote server, or these.
    pub allow_real_servers: Option<TextOr<True, Vec<Text>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AnswerChannel {
    None,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Egress {
    /// Hosts to add to Cowork's allow-list: `host`, `*.suffix` or `*`. Only one that is named exactly may be local.
    pub extra_allow: Vec<AllowedHost>,
    /// Allows every public host.
    pub unrestricted: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WebFetch {
    /// Hosts that `web_fetch` may read without asking.
    pub approved_domains: Vec<ExactHost>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Staleness {
    /// Paths to leave out of a cassette's skill hash.
    pub hash_ignore: Vec<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentEnv {
    pub subagent_model: Option<String>,
    pub tool_search: Option<ToolSearch>,
    pub disable_experimental_betas: Option<bool>,
    /// Variables for the agent, its hooks and its shell. Each name starts with `EVAL_`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub set: IndexMap<String, String>,
    /// Variables of yours that the agent and its hooks get: those named `EVAL_…` anywhere, and others at `hostloop` and `protocol`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passthrough: Vec<Text>,
}

/// No program gives such a name a meaning, so a test may set it.
pub fn is_test_variable(name: &str) -> bool {
    crate::pattern!("^EVAL_[A-Z0-9_]*$").is_match(name)
}

impl AgentEnv {
    pub fn variables(&self) -> Vec<(&str, String)> {
        let betas = (self.disable_experimental_betas == Some(true)).then(|| "1".to_owned());
        let all = [
            ("CLAUDE_CODE_SUBAGENT_MODEL", self.subagent_model.clone()),
            ("ENABLE_TOOL_SEARCH", self.tool_search.map(crate::json::name_of)),
            ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", betas),
        ];
        let own = self.set.iter().map(|(name, value)| (name.as_str(), value.clone()));
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(own).collect()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolSearch {
    Auto,
    Off,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Debugging {
    /// Overrides `extended_thinking`.
    pub max_thinking_tokens: Option<NonZeroU64>,
    pub thinking_display: Option<ThinkingDisplay>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingDisplay {
    Summarized,
    Omitted,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CloudVariants {
    /// The day whose upload paths to imitate, such as `2026-09-21`. The default is the latest.
    pub uploads: Option<Text>,
    /// What becomes of a skill that the first message invokes. The default is `unexpanded`.
    pub first_message: Option<FirstMessage>,
}

impl CloudVariants {
    fn is_usual(&self) -> bool {
        self.uploads.is_none() && self.first_message.is_none()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FirstMessage {
    /// Its variables stay as written, and its base directory is missing.
    Unexpanded,
    /// It loads as it would later in the session.
    Expanded,
}
