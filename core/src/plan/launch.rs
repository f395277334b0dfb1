//! How the agent is started for one run: its command line, its environment and the first frame that it reads.

use super::{Plan, prompts};
use crate::agent::{BACKGROUND_HOOK, PRESENT_FILES, WEB_FETCH};
use crate::json::name_of;
use crate::scenario::Lane;
use crate::settings::{Settings, Var};
use indexmap::IndexMap;
use jiff::Zoned;
use serde::Serialize;
use serde_json::{Value, json};

pub const AGENT_PATH: &str = "/usr/local/bin/claude";
const DEFAULT_THINKING_TOKENS: u64 = 31_999;

/// What differs from one run of a plan to the next.
#[derive(Debug, Clone)]
pub struct Occasion {
    pub session_id: String,
    /// In the sandbox's time zone.
    pub now: Zoned,
    /// An IANA name.
    pub time_zone: String,
}

impl Occasion {
    /// `now` is in the machine's time zone, which the caller's `TZ` outranks.
    pub fn new(session_id: &str, now: Zoned, settings: &Settings) -> Self {
        let callers = settings.get(Var::TimeZone).and_then(|name| now.in_tz(name.trim_start_matches(':')).ok());
        let now = callers.unwrap_or(now);
        Self {
            session_id: session_id.to_owned(),
            time_zone: now.time_zone().iana_name().unwrap_or("UTC").to_owned(),
            now,
        }
    }
}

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
}

impl Plan {
    pub fn launch(&self, occasion: &Occasion) -> Launch {
        let root = format!("/sessions/{}", occasion.session_id);
        Launch {
            cwd: self.baseline.mount_layout.cwd.replace("{sessionId}", &occasion.session_id),
            argv: self.argv(occasion, &root),
            env: self.env(occasion, &root),
            initialize: self.initialize(occasion, &root),
            session_root: root,
        }
    }

    /// The MCP servers that live in the daemon.
    pub fn servers(&self) -> Vec<&'static str> {
        let cowork = (self.scenario.lane == Lane::Local).then_some("cowork");
        let workspace = self.baseline.web_fetch().map(|_| "workspace");
        [cowork, Some("skills"), Some("plugins"), workspace].into_iter().flatten().collect()
    }

    /// Whether `suggest_skills` is served, and if so whether in its proactive form.
    pub fn skill_suggestions(&self) -> Option<bool> {
        let skills = &self.session.skills;
        let is_proactive = skills.proactive_suggest_enabled.unwrap_or(self.baseline.suggests_proactively());
        skills.suggest_enabled.unwrap_or(self.baseline.suggests_skills()).then_some(is_proactive)
    }

    fn argv(&self, occasion: &Occasion, root: &str) -> Vec<String> {
        let (session, spawn) = (&self.session, &self.spawn);
        let mut argv = vec![AGENT_PATH.to_owned(), "-p".into(), "--verbose".into()];
        let mut flag = |name: &str, values: Vec<String>| {
            if !values.is_empty() {
                argv.push(name.to_owned());
                argv.extend(values);
            }
        };
        let one = |value: &str| vec![value.to_owned()];
        flag("--input-format", one("stream-json"));
        flag("--output-format", one("stream-json"));
        flag("--permission-prompt-tool", one("stdio"));
        let mode = session.permission_mode.map(name_of).or(spawn.permission_mode.clone());
        flag("--permission-mode", one(mode.as_deref().unwrap_or("default")));
        flag(
            "--setting-sources",
            one(&spawn.setting_sources.as_ref().map_or("user".into(), |sources| sources.join(","))),
        );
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

        let swaps_fetch = self.baseline.web_fetch().is_some();
        let disallowed = if swaps_fetch { one("WebFetch") } else { Vec::new() };
        flag("--disallowedTools", disallowed.clone());
        flag("--append-system-prompt", one(&prompts::render(prompts::MAIN, self, occasion, root)));
        flag("--model", self.model.iter().cloned().collect());
        flag("--mcp-config", self.mcp_config.iter().map(|_| format!("{root}/mnt/.claude/mcp.json")).collect());
        for mount in self.mounts.iter().filter(|mount| mount.kind.is_plugin()) {
            flag("--plugin-dir", one(&format!("{root}/mnt/{}", mount.at)));
        }
        let tools = |built_in: &[String], web_fetch: bool| {
            let served = [
                (self.scenario.lane == Lane::Local).then_some(PRESENT_FILES),
                web_fetch.then_some(WEB_FETCH),
                Some("mcp__skills__list_skills"),
                self.skill_suggestions().map(|_| "mcp__skills__suggest_skills"),
                Some("mcp__plugins__list_plugins"),
                Some("mcp__plugins__search_plugins"),
                Some("mcp__plugins__suggest_plugin_install"),
            ];
            let kept = built_in.iter().filter(|tool| !disallowed.contains(tool)).cloned();
            kept.chain(served.into_iter().flatten().map(str::to_owned)).collect()
        };
        flag("--tools", tools(&spawn.tools, swaps_fetch));
        flag("--allowedTools", tools(&spawn.allowed_tools, false));
        argv
    }

    fn env(&self, occasion: &Occasion, root: &str) -> IndexMap<String, String> {
        let own = [
            ("CLAUDE_CONFIG_DIR", format!("{root}/mnt/.claude")),
            ("HOME", root.to_owned()),
            ("CLAUDE_CODE_HOST_PLATFORM", (if cfg!(target_os = "macos") { "darwin" } else { "linux" }).to_owned()),
            ("TZ", occasion.time_zone.clone()),
        ];
        let mut env = self.spawn.env.clone();
        env.extend(
            own.into_iter().chain(self.session.agent_env.variables()).map(|(name, value)| (name.to_owned(), value)),
        );
        env
    }

    fn initialize(&self, occasion: &Occasion, root: &str) -> Value {
        let mut request = json!({
            "subtype": "initialize",
            "appendSubagentSystemPrompt": prompts::render(prompts::SUBAGENT, self, occasion, root),
            // Without this, what a nested sub-agent does is not logged at all.
            "forwardSubagentText": true,
            "sdkMcpServers": self.servers(),
            "hooks": {"PreToolUse": [{"matcher": "Task", "hookCallbackIds": [BACKGROUND_HOOK]}]},
        });
        if self.baseline.web_fetch().is_some() {
            request["toolAliases"] = json!({"WebFetch": WEB_FETCH});
        }
        request
    }
}
