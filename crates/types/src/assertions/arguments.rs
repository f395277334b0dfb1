//! The arguments of the keys that take a mapping.

pub use super::call_arguments::*;
pub use super::file_arguments::*;
pub use super::text_arguments::*;

use crate::evidence::records::DenialSource;
use crate::input::shapes::{Regex, Text, ToolGlob, Valid, Validate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QuestionOptions {
    pub when_question: Option<Regex>,
    pub equals: Option<Vec<String>>,
    pub contains: Option<Vec<String>>,
    pub order: Option<Order>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Exact,
    Any,
}

impl Validate for QuestionOptions {
    fn problem(&self) -> Option<&'static str> {
        (self.equals.is_some() == self.contains.is_some()).then_some("it needs exactly one of `equals` and `contains`")
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QuestionContext {
    pub when_question: Option<Regex>,
    pub matches: Valid<Regex>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    pub tool: Option<ToolGlob>,
    pub path_matches: Option<Regex>,
    pub source: Option<DenialSource>,
    pub agent_scope: Option<AgentScope>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillTool {
    pub skill: Regex,
    pub tool: Regex,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskStatus {
    #[serde(rename = "match")]
    pub selector: Regex,
    pub status: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    #[serde(rename = "match")]
    pub selector: Option<Regex>,
    pub contains: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileWrite {
    pub path: Option<Text>,
    pub path_suffix: Option<Text>,
    pub tool: Option<ToolGlob>,
}

impl Validate for FileWrite {
    fn problem(&self) -> Option<&'static str> {
        (self.path.is_none() && self.path_suffix.is_none()).then_some("it needs `path` or `path_suffix`")
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Health {
    #[serde(rename = "type")]
    pub selector: Option<Regex>,
    pub delivered: Option<bool>,
    pub path: Option<Text>,
    pub path_suffix: Option<Text>,
    pub no_vm_paths: Option<bool>,
}
