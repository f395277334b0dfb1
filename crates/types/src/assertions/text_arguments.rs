//! The arguments of the keys that the graders of other tools' eval suites become.

use crate::focus::Focus;
use crate::input::shapes::{Glob, Text, TextOr};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextQuery {
    #[serde(rename = "in")]
    pub focus: Focus,
    /// Unlike the other keys' regexes, it minds case unless `flags` has `i`.
    pub pattern: String,
    pub flags: Option<String>,
    /// Exactly this many matches. The default is one or more.
    pub count: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallPattern {
    /// The exact name.
    pub tool: Text,
    /// A regex on the input as JSON. It minds case.
    pub input_match: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolUse {
    /// The exact name.
    pub tool: Text,
    /// A regex on the input as JSON. It minds case.
    pub input_match: Option<String>,
    /// The default is 1, even beside `max: 0`.
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolOrder {
    pub before: TextOr<Text, CallPattern>,
    pub after: TextOr<Text, CallPattern>,
}

impl TextOr<Text, CallPattern> {
    pub fn pattern(&self) -> CallPattern {
        match self {
            Self::Short(tool) => CallPattern { tool: tool.clone(), input_match: None },
            Self::Long(pattern) => pattern.clone(),
        }
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFile {
    /// From `outputs` or the scratchpad. `*` and `?` stop at a slash, and `**` does not.
    pub path: Glob,
    /// The default is `true`.
    pub exists: Option<bool>,
}
