//! Each call and each run of a hook, whole. They are read from the event log, so `result.json` does not repeat them.

use super::records::Origin;
use crate::input::shapes::{OneOrMany, Text};
use crate::json::{self, Fields, name_of};
use crate::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::num::NonZeroU64;

#[derive(Debug, Clone)]
pub struct ToolCall {
    pub id: Option<String>,
    pub tool: String,
    /// As the model wrote it.
    pub input: Value,
    pub origin: Origin,
    /// The type and the description of the sub-agent that made it.
    pub made_by: Vec<String>,
    /// For a connector's tool: what the server was sent once the hooks had run, and its answer unless that was an error.
    pub exchange: Option<(Value, Value)>,
}

/// What the agent reports of a hook of a plugin's or a skill's.
#[derive(Debug, Clone)]
pub struct HookRun {
    pub event: String,
    /// What its matcher was tried on, such as the tool.
    pub subject: Option<String>,
    pub exit_code: Option<i64>,
    /// `success`, `error` or `cancelled`
    pub outcome: String,
    pub stdout: String,
    pub stderr: String,
    /// It failed, and may be one that blocks when it does.
    pub is_unsure: bool,
}

impl HookRun {
    pub const SUBTYPE: &str = "hook_response";

    pub fn of(frame: &Value) -> Self {
        let [event, outcome, stdout, stderr] =
            ["hook_event", "outcome", "stdout", "stderr"].map(|key| frame.string(key).unwrap_or_default());
        let subject = frame.text("hook_name").and_then(|name| Some(name.split_once(':')?.1.to_owned()));
        Self { event, subject, exit_code: frame["exit_code"].as_i64(), outcome, stdout, stderr, is_unsure: false }
    }

    pub fn name(&self) -> String {
        self.subject.as_ref().map_or(self.event.clone(), |subject| format!("{}:{subject}", self.event))
    }

    pub fn has_exit_2(&self) -> bool {
        self.exit_code == Some(2)
    }

    pub fn has_failed(&self) -> bool {
        self.outcome != "success" && !self.has_exit_2()
    }

    fn reply(&self) -> Value {
        json::parse(self.stdout.trim()).ok().filter(|_| self.outcome == "success").unwrap_or_default()
    }

    pub fn decision(&self) -> Option<HookDecision> {
        let reply = self.reply();
        let (own, general) = (&reply["hookSpecificOutput"], &reply["decision"]);
        let said = match self.event.as_str() {
            _ if self.has_exit_2() => return Some(HookDecision::Deny),
            "PreToolUse" | "PreModelSwitch" => own.get("permissionDecision").unwrap_or(general),
            "PermissionRequest" => &own["decision"]["behavior"],
            _ => general,
        };
        HookDecision::deserialize(said).ok().map(HookDecision::plain)
    }

    pub fn blocks(&self) -> bool {
        self.decision() == Some(HookDecision::Deny)
    }

    pub fn ends_the_turn(&self) -> bool {
        self.reply()["continue"] == false
    }

    /// How it ended, and the start of what it printed.
    pub fn summary(&self) -> String {
        let how = match (self.decision(), self.exit_code) {
            (Some(decision), _) => name_of(decision),
            _ if self.ends_the_turn() => "ends the turn".into(),
            (_, Some(code)) if code != 0 => format!("exit {code}"),
            _ => self.outcome.clone(),
        };
        let said = [&self.stderr, &self.stdout].into_iter().find(|text| !text.trim().is_empty());
        said.map_or(how.clone(), |text| format!("{how}: {}", excerpt(text, 200)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookDecision {
    Allow,
    /// The same as `allow`.
    Approve,
    Deny,
    /// The same as `deny`.
    Block,
    Ask,
    Defer,
}

impl HookDecision {
    #[must_use]
    pub fn plain(self) -> Self {
        match self {
            Self::Approve => Self::Allow,
            Self::Block => Self::Deny,
            other => other,
        }
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandLine {
    pub run: Text,
    /// Files and folders that only this command gets, from the scenario's folder.
    pub files: Option<OneOrMany<Text>>,
    /// The default is two minutes.
    pub timeout_ms: Option<NonZeroU64>,
}

impl CommandLine {
    pub fn files(&self) -> &[Text] {
        self.files.as_ref().map_or(&[], OneOrMany::items)
    }
}

/// How the command of a `command_succeeds` ended.
#[derive(Debug, Clone)]
pub enum CommandEnd {
    Succeeded,
    /// With its exit and its output.
    Failed(String),
    /// It did not run, or not to its end.
    Unknown(String),
}
