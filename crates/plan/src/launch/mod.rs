//! How the agent is started for one run: its command line, its environment and the first frame that it reads.

mod cloud;
mod fence;
pub mod options;
pub mod places;
pub mod prompts;

use crate::Plan;
use crate::cloud::MCP_CONFIG_DIR;
use crate::mounts::{Mount, MountKind};
use cowork_types::cloud::CLOUD;
use cowork_types::json::name_of;
use cowork_types::session::PermissionMode;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::{Lane, Tier};
use cowork_types::tools::{
    ACCESS_TOOLS, ASK_HOOK, ASK_USER, BACKGROUND_HOOK, CONNECTOR_HOOK, DEVICE_ACCESS_TOOLS, DEVICE_SERVER,
    DEVICE_TOOLS, FILE_TOOLS, PATH_GATE_HOOK, PRESENT_FILES, SEND_FILE, SENT_HOOK, STOP_HOOK, WEB_FETCH,
    WORKSPACE_BASH, replaced_tool, tool_spellings,
};
use indexmap::IndexMap;
use options::LaunchContext;
use places::Places;
use serde::Serialize;
use serde_json::{Value, json};

pub const AGENT_PATH: &str = "/usr/local/bin/claude";
/// In the agent's config dir.
pub const HISTORY_FILE: &str = "resumed.jsonl";
const DEFAULT_THINKING_TOKENS: u64 = 31_999;
/// At `hostloop` these would run code on the host.
const HOST_ONLY_TOOLS: [&str; 6] = ["Bash", "WebFetch", "NotebookEdit", "REPL", "JavaScript", "PowerShell"];
const INHERITED: [Var; 7] = [Var::Path, Var::Home, Var::LoginName, Var::Shell, Var::User, Var::Term, Var::AgentTempDir];
/// The others name places that a sandbox lacks.
const INHERITED_WHEN_CONFINED: [Var; 3] = [Var::LoginName, Var::User, Var::Term];
const INHERITED_AT_PROTOCOL: [Var; 7] =
    [Var::Language, Var::TempDir, Var::ClaudeConfigDir, Var::ConfigHome, Var::CacheHome, Var::CertFile, Var::HttpProxy];

/// The back end adds the proxy, the certificate authority and the credential's placeholder to `env`.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    pub session_root: String,
    pub cwd: String,
    pub argv: Vec<String>,
    pub env: IndexMap<String, String>,
    /// The body of the `initialize` control request.
    pub initialize: Value,
    /// Those in its `--settings`.
    #[serde(skip)]
    pub permissions: Option<Value>,
    #[serde(skip)]
    pub places: Places,
}

impl Plan {
    pub fn launch(&self, launch_context: &LaunchContext, settings: &Settings) -> Launch {
        let places = Places::new(self, launch_context);
        Launch {
            cwd: match self.tier {
                _ if self.cloud.is_some() => places.root.clone(),
                Tier::Protocol => places.mnt.clone(),
                Tier::Hostloop => places.empty_folder.clone().unwrap_or(places.of("outputs")),
                _ => self.baseline.mount_layout.cwd.replace("{sessionId}", &launch_context.session_id),
            },
            argv: self.argv(launch_context, &places),
            env: self.env(launch_context, &places, settings),
            initialize: self.initialize(launch_context, &places),
            permissions: self.permissions(launch_context, &places),
            session_root: places.root.clone(),
            places,
        }
    }

    /// The MCP servers that live in the daemon.
    pub fn servers(&self) -> Vec<&'static str> {
        let cowork = (self.scenario.lane() == Lane::Local).then_some("cowork");
        let device = self.cloud.as_ref().map(|_| DEVICE_SERVER);
        let all = [cowork, device, Some("skills"), Some("plugins"), self.swaps_fetch().then_some("workspace")];
        all.into_iter().flatten().filter(|_| self.tier != Tier::Protocol).collect()
    }

    /// Those by which the agent asks for more of the user's computer.
    fn access_tools(&self) -> &'static [&'static str] {
        match self.cloud {
            Some(_) => &DEVICE_ACCESS_TOOLS,
            None if self.servers().contains(&"cowork") => &ACCESS_TOOLS,
            None => &[],
        }
    }

    /// Whether `web_fetch` stands in for the agent's own tool.
    pub fn swaps_fetch(&self) -> bool {
        self.is_host_loop() || (self.tier != Tier::Protocol && self.baseline.web_fetch().is_some())
    }

    /// Whether `suggest_skills` is served, and if so whether in its proactive form.
    pub fn skill_suggestions(&self) -> Option<bool> {
        let skills = &self.session.skills;
        let is_proactive = skills.proactive_suggest_enabled.unwrap_or(self.behaviour.suggests_proactively);
        skills.suggest_enabled.unwrap_or(self.baseline.suggests_skills()).then_some(is_proactive)
    }

    fn argv(&self, launch_context: &LaunchContext, places: &Places) -> Vec<String> {
        let (session, spawn, is_cowork) = (&self.session, &self.spawn, self.tier != Tier::Protocol);
        let program = if self.tier.runs_on_host() { "claude" } else { AGENT_PATH };
        let mut argv = vec![program.to_owned(), "-p".into(), "--verbose".into()];
        argv.extend((!is_cowork).then(|| "--include-partial-messages".into()));
        // Only so can a run say which of them never fired.
        let has_hooks =
            !self.catalog.declared.hooks.is_empty() || self.mounts.iter().any(crate::catalog::hooks::are_declared);
        argv.extend(has_hooks.then(|| "--include-hook-events".into()));
        let mut flag = |name: &str, values: Vec<String>| {
            if !values.is_empty() {
                argv.push(name.to_owned());
                argv.extend(values);
            }
        };
        let one = |value: &str| vec![value.to_owned()];
        flag("--input-format", one("stream-json"));
        flag("--output-format", one("stream-json"));
        match session.answer_channel {
            Some(channel) => flag("--permission-prompts", one(&name_of(channel))),
            None => flag("--permission-prompt-tool", one("stdio")),
        }
        let usual_mode = self.cloud.as_ref().map(|_| CLOUD.permission_mode.clone()).or(spawn.permission_mode.clone());
        let mode = session.permission_mode.map(name_of).or(usual_mode);
        flag("--permission-mode", one(mode.as_deref().unwrap_or("default")));
        let sources = spawn.setting_sources.as_ref().map_or("user".into(), |sources| sources.join(","));
        flag("--setting-sources", Vec::from_iter(is_cowork.then_some(sources)));
        flag("--settings", Vec::from_iter(self.keeps_own_config.then(|| format!("{}/settings.json", places.config))));
        let permissions = self.permissions(launch_context, places);
        flag("--settings", Vec::from_iter(permissions.map(|rules| json!({"permissions": rules}).to_string())));
        flag("--effort", one(&self.effort));
        let usual_thinking =
            spawn.max_thinking_tokens.as_ref().and_then(Value::as_u64).unwrap_or(DEFAULT_THINKING_TOKENS);
        let thinking = (session.extended_thinking != Some(false)).then_some(usual_thinking);
        match session.debug.max_thinking_tokens.map(u64::from).or(thinking) {
            Some(tokens) => flag("--max-thinking-tokens", one(&tokens.to_string())),
            None => flag("--thinking", one("disabled")),
        }
        flag("--thinking-display", session.debug.thinking_display.iter().map(name_of).collect());
        flag("--max-turns", session.agent_max_turns.iter().map(ToString::to_string).collect());

        let mut disallowed = match self.tier {
            Tier::Hostloop => HOST_ONLY_TOOLS.map(String::from).into(),
            _ => Vec::from_iter(self.swaps_fetch().then(|| "WebFetch".to_owned())),
        };
        disallowed.extend(session.scheduled.then(|| ASK_USER.to_owned()));
        for tool in &session.disallowed_tools {
            let stand_in = [WORKSPACE_BASH, WEB_FETCH].into_iter().find(|name| replaced_tool(name) == Some(tool));
            disallowed.extend(tool_spellings(tool).chain(stand_in).map(str::to_owned));
        }
        disallowed.extend(places.empty_folder.iter().flat_map(|folder| fence::deny_rules(folder)));
        flag("--disallowedTools", disallowed.clone());
        let main = if self.cloud.is_some() { prompts::main_in_cloud() } else { prompts::MAIN.into() };
        let templates = [main.as_str()].into_iter().chain(self.is_host_loop().then_some(prompts::HOST_SHELL));
        let rendered = templates.map(|template| prompts::render(template, self, launch_context, places));
        let prompt = Vec::from_iter(rendered.chain(session.append_system_prompt.as_ref().map(ToString::to_string)));
        flag("--resume", Vec::from_iter(self.history.as_ref().map(|_| format!("{}/{HISTORY_FILE}", places.config))));
        flag("--append-system-prompt", one(&prompt.join("\n\n")));
        flag("--model", self.model.iter().cloned().collect());
        let mcp_dir = if self.cloud.is_some() { MCP_CONFIG_DIR } else { &places.config };
        flag("--mcp-config", self.mcp_config.iter().map(|_| format!("{mcp_dir}/mcp.json")).collect());
        for mount in self.mounts.iter().filter(|mount| mount.kind.is_plugin()) {
            flag("--plugin-dir", one(&places.of(&mount.at)));
        }
        let tools = |built_in: &[String], web_fetch: bool| {
            let served = [
                self.is_host_loop().then_some(WORKSPACE_BASH),
                (self.scenario.lane() == Lane::Local).then_some(PRESENT_FILES),
                web_fetch.then_some(WEB_FETCH),
                Some("mcp__skills__list_skills"),
                self.skill_suggestions().map(|_| "mcp__skills__suggest_skills"),
                Some("mcp__plugins__list_plugins"),
                Some("mcp__plugins__search_plugins"),
                Some("mcp__plugins__suggest_plugin_install"),
            ];
            let kept = built_in.iter().filter(|tool| !disallowed.contains(tool)).cloned();
            let in_cloud = [SEND_FILE].into_iter().chain(DEVICE_TOOLS).filter(|_| self.cloud.is_some());
            kept.chain(served.into_iter().flatten().chain(in_cloud).map(str::to_owned)).filter(|_| is_cowork).collect()
        };
        let access = self.access_tools().iter().map(ToString::to_string);
        flag("--tools", [tools(&spawn.tools, self.swaps_fetch()), access.collect()].concat());
        flag("--allowedTools", tools(&spawn.allowed_tools, self.swaps_fetch() && self.baseline.web_fetch().is_none()));
        argv
    }

    fn env(&self, launch_context: &LaunchContext, places: &Places, settings: &Settings) -> IndexMap<String, String> {
        let (inherited, mut env) = match self.tier {
            Tier::Protocol => ([INHERITED, INHERITED_AT_PROTOCOL].concat(), IndexMap::new()),
            Tier::Hostloop if self.confines_agent() => (INHERITED_WHEN_CONFINED.into(), self.spawn.env.clone()),
            Tier::Hostloop => (INHERITED.into(), self.spawn.env.clone()),
            _ => (Vec::new(), self.spawn.env.clone()),
        };
        let mut set = |name: &str, value: &str| drop(env.insert(name.to_owned(), value.to_owned()));
        for (var, value) in inherited.into_iter().filter_map(|var| Some((var, settings.get(var)?))) {
            set(var.name(), value);
        }
        if !self.keeps_own_config {
            set(Var::ClaudeConfigDir.name(), &places.config);
        }
        if !self.tier.runs_on_host() {
            set("HOME", &places.root);
        }
        if self.tier == Tier::Protocol {
            // Cowork has no background agents, and by default the agent starts them in a way that the hook cannot see.
            set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
            // Nor does it ask a model for a title, which a script or a tape has no answer to.
            set("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1");
        } else {
            set("CLAUDE_CODE_HOST_PLATFORM", if cfg!(target_os = "macos") { "darwin" } else { "linux" });
        }
        let (behaviour, is_scheduled) = (&self.behaviour, self.session.scheduled);
        for (name, is_set) in [
            ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", !behaviour.has_auto_memory),
            ("CLAUDE_CODE_HOST_SCHEDULED_RUN", is_scheduled),
            ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", is_scheduled && behaviour.scheduled_tasks_ignore_file_mentions),
        ] {
            if is_set {
                set(name, "1");
            }
        }
        if behaviour.tells_app_version && self.tier != Tier::Protocol {
            set("CLAUDE_CODE_DESKTOP_APP_VERSION", &self.baseline.app_version);
        }
        set("TZ", &launch_context.time_zone);
        if self.is_host_loop() {
            let paths = |is_wanted: fn(&Mount) -> bool| {
                Vec::from_iter(self.mounts.iter().filter(|mount| is_wanted(mount)).map(|mount| places.of(&mount.at)))
            };
            let (folders, plugins) =
                (paths(|mount| mount.kind == MountKind::Folder), paths(|mount| mount.kind.is_plugin()));
            if !folders.is_empty() {
                set("CLAUDE_CODE_WORKSPACE_HOST_PATHS", &folders.join("|"));
            }
            set("CLAUDE_PLUGIN_ROOT", if let [only] = plugins.as_slice() { only } else { "" });
        }
        self.session.agent_env.variables().into_iter().for_each(|(name, value)| set(name, &value));
        if self.cloud.is_some() {
            self.move_to_cloud(&mut env);
        }
        env
    }

    fn move_to_cloud(&self, env: &mut IndexMap<String, String>) {
        env.retain(|name, _| !CLOUD.unset.contains(name));
        env.extend(CLOUD.env.clone());
        let bypasses = self.session.permission_mode == Some(PermissionMode::BypassPermissions);
        let own = [
            Some(("HOME", &*CLOUD.home)),
            self.session.scheduled.then_some(("CLAUDE_CODE_ENTRYPOINT", &CLOUD.scheduled_entrypoint)),
            // `SendUserFile` would upload to the user's account. So it only checks the files, and our hook takes them.
            Some(("CLAUDE_CODE_ATTACHMENTS_BY_PATH", "1")),
            // The agent lets root skip permissions only with this value.
            bypasses.then_some(("IS_SANDBOX", "1")),
        ];
        env.extend(own.into_iter().flatten().map(|(name, value)| (name.into(), value.into())));
    }

    fn initialize(&self, launch_context: &LaunchContext, places: &Places) -> Value {
        let mut hooks = vec![json!({"matcher": "Task", "hookCallbackIds": [BACKGROUND_HOOK]})];
        hooks.extend(
            self.is_host_loop().then(|| json!({"matcher": FILE_TOOLS.join("|"), "hookCallbackIds": [PATH_GATE_HOOK]})),
        );
        let always_asks = json!({"matcher": self.access_tools().join("|"), "hookCallbackIds": [ASK_HOOK]});
        hooks.extend((!self.access_tools().is_empty()).then_some(always_asks));
        hooks.extend(cowork_types::rules::tools::hook_registration(&self.scenario.answers));
        let template = match self.cloud {
            Some(_) => prompts::CLOUD_SUBAGENT,
            None if self.is_host_loop() => prompts::HOST_SUBAGENT,
            None => prompts::SUBAGENT,
        };
        let for_subagents =
            (self.tier != Tier::Protocol).then(|| prompts::render(template, self, launch_context, places));
        let mut request = cowork_types::json::present(json!({
            "subtype": "initialize",
            "appendSubagentSystemPrompt": for_subagents,
            // Without this, what a nested sub-agent does is not logged at all.
            "forwardSubagentText": true,
            "sdkMcpServers": self.servers(),
            "hooks": {"PreToolUse": hooks},
        }));
        if self.is_host_loop() {
            request["toolAliases"]["Bash"] = WORKSPACE_BASH.into();
        }
        let watch =
            self.connectors.matcher().map(|matcher| json!({"matcher": matcher, "hookCallbackIds": [CONNECTOR_HOOK]}));
        let sent = self.cloud.as_ref().map(|_| json!({"matcher": SEND_FILE, "hookCallbackIds": [SENT_HOOK]}));
        let stop = self.scenario.stop_on_skill.as_ref().map(|_| json!({"hookCallbackIds": [STOP_HOOK]}));
        for (event, hooks) in
            [("PostToolUse", [sent, watch.clone(), stop]), ("PostToolUseFailure", [None, watch, None])]
        {
            if hooks.iter().any(Option::is_some) {
                request["hooks"][event] = hooks.into_iter().flatten().collect();
            }
        }
        if self.connectors.served().next().is_some() {
            let played = self.connectors.served().map(String::as_str);
            request["sdkMcpServers"] = played.chain(self.servers().into_iter().map(|own| own as &str)).collect();
        }
        if self.swaps_fetch() {
            request["toolAliases"]["WebFetch"] = WEB_FETCH.into();
        }
        request
    }
}
