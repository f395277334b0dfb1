//! Names the text of a run that a grader reads.

use crate::input::shapes::{Text, TextOr};
use crate::json::name_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Focus = TextOr<RunText, WorkspaceText>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunText {
    /// The final reply.
    LastMessage,
    /// The agent's messages, one line of JSON each.
    Trace,
    /// The paths that the run created, one to a line.
    Files,
    /// The calls of mocked tools with their results, one line of JSON each.
    MockCalls,
    /// The prompt, each step in short, and the files that the run wrote.
    Run,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkspaceText {
    /// It is looked for in `outputs`, and then in the scratchpad.
    pub file: Text,
}

impl std::fmt::Display for Focus {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Short(text) => f.write_str(&name_of(text)),
            Self::Long(WorkspaceText { file }) => f.write_str(file),
        }
    }
}
