//! The arguments of the keys about calls, hooks and what the model was sent.

use crate::evidence::activity::HookDecision;
use crate::input::shapes::{OneOrMany, Regex, Text, TextOr, ToolGlob, Valid, Validate};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

pub type Called = TextOr<ToolGlob, Box<Valid<CallQuery>>>;
pub type NotCalled = TextOr<ToolGlob, Box<Valid<UncountedCall>>>;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallQuery {
    pub tool: OneOrMany<ToolGlob>,
    /// A regex for each of these fields. A field that is no text is matched as JSON.
    pub input: Option<IndexMap<String, Value>>,
    /// A regex for any one field.
    pub input_any: Option<Valid<Regex>>,
    pub result: Option<ResultQuery>,
    /// The default is `main`, or `subagent` beside `subagent_type`.
    pub scope: Option<AgentScope>,
    /// For the type or the description of the sub-agent that made the call.
    pub subagent_type: Option<Valid<Regex>>,
    pub count: Option<Valid<Count>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentScope {
    Main,
    Subagent,
    Any,
}

impl Validate for CallQuery {
    fn problem(&self) -> Option<&'static str> {
        let mut patterns = self.input.iter().flatten().filter_map(|(_, wanted)| wanted.as_str());
        if patterns.any(|source| crate::js::check_regex(source, crate::js::flags_for(source)).is_err()) {
            return Some(
                "a text under `input` is no regex; put a backslash before each `(`, `[` or `*` that is meant as such",
            );
        }
        let is_idle = self.subagent_type.is_some() && self.scope == Some(AgentScope::Main);
        is_idle.then_some("`subagent_type` fits no call of `scope: main`")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct UncountedCall(pub CallQuery);

impl Validate for UncountedCall {
    fn problem(&self) -> Option<&'static str> {
        self.0
            .count
            .as_ref()
            .map(|_| "it takes no `count`; use `tool_called` with `count: {max: N}`")
            .or(self.0.problem())
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResultQuery {
    pub matches: Option<Valid<Regex>>,
    pub not_matches: Option<Valid<Regex>>,
    pub is_error: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Count {
    /// The default is 1, or 0 beside `max: 0`.
    pub min: Option<u64>,
    pub max: Option<u64>,
}

impl Count {
    pub const NONE: Self = Self { min: None, max: Some(0) };

    pub fn least(self) -> u64 {
        self.min.unwrap_or(self.max.unwrap_or(1).min(1))
    }
}

impl Validate for Count {
    fn problem(&self) -> Option<&'static str> {
        match self.max {
            None if self.min == Some(0) => Some("`min: 0` with no `max` cannot fail"),
            max => max.filter(|max| *max < self.least()).map(|_| "`min` is above `max`"),
        }
    }
}

impl std::fmt::Display for Count {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.least(), self.max) {
            (min, None) => write!(f, "at least {min}"),
            (min, Some(max)) if min == max => write!(f, "{min}"),
            (min, Some(max)) => write!(f, "{min} to {max}"),
        }
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookScope {
    pub event: Text,
    pub tool: Option<ToolGlob>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookBlocks {
    pub event: Text,
    pub tool: Option<ToolGlob>,
    pub via: Option<BlockedBy>,
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BlockedBy {
    Exit2,
    Json,
    Any,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookDecisions {
    pub event: Text,
    pub decision: HookDecision,
    pub tool: Option<ToolGlob>,
    pub min: Option<u64>,
    pub max: Option<u64>,
}

impl Validate for HookBlocks {
    fn problem(&self) -> Option<&'static str> {
        Count { min: self.min, max: self.max }.problem()
    }
}

impl Validate for HookDecisions {
    fn problem(&self) -> Option<&'static str> {
        Count { min: self.min, max: self.max }.problem()
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookOutput {
    pub event: Text,
    pub stream: Option<Stream>,
    pub text: Option<Text>,
    pub matches: Option<Valid<Regex>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
    Any,
}

impl Validate for HookOutput {
    fn problem(&self) -> Option<&'static str> {
        (self.text.is_some() == self.matches.is_some()).then_some("it needs exactly one of `text` and `matches`")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Matches {
    pub matches: Valid<Regex>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OptionCount {
    pub matches: Valid<Regex>,
    pub exactly: Option<u64>,
    pub min: Option<u64>,
    pub max: Option<u64>,
    pub when_question: Option<Regex>,
    pub case_sensitive: Option<bool>,
}

impl OptionCount {
    pub fn count(&self) -> Count {
        Count { min: self.exactly.or(self.min).or(Some(0)), max: self.exactly.or(self.max) }
    }
}

impl Validate for OptionCount {
    fn problem(&self) -> Option<&'static str> {
        let is_ambiguous = self.exactly.is_some() == self.min.or(self.max).is_some();
        is_ambiguous.then_some("it needs either `exactly`, or `min` or `max`").or(self.count().problem())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedGates {
    #[serde(default)]
    pub include_permissions: bool,
}
