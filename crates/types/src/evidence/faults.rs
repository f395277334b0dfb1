//! What was broken in a plugin, whatever the scenario asserts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The subtypes of the `system` lines that we add to the agent's, so that a recording holds all that its verdict needs.
pub const DECLARED_LINE: &str = "cowork_declared";
pub const SERVERS_LINE: &str = "cowork_servers";
/// Where the host loop's `outputs` is, and whether its shell rewrites plugins' paths.
pub const HOST_LOOP_LINE: &str = "cowork_host_loop";
/// A `host` that was refused to a hook or a server of the host loop.
pub const REFUSED_LINE: &str = "cowork_refused";
pub const FAULT_LINE: &str = "cowork_fault";
/// How much of the agent's message a fault quotes.
const QUOTED_CHARS: usize = 600;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub code: Code,
    pub message: String,
    /// What a waiver may call the hook, the server or the file. For a mock: its server and its tool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

/// Each is the code of a signal in the verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    PluginError,
    HookError,
    McpServerError,
    McpServerUntested,
    CommandError,
    UnknownSkill,
    ModelScript,
    IdleCheck,
    MockError,
    CorruptArtifact,
}

impl Fault {
    pub fn new(code: Code, message: String) -> Self {
        Self { code, message, names: Vec::new() }
    }

    pub fn is_warning(&self) -> bool {
        matches!(self.code, Code::McpServerUntested | Code::UnknownSkill)
    }
}

/// The end of a long message is where a program says what went wrong.
pub fn quote(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.len() > QUOTED_CHARS {
        true => {
            let (head, tail) = (QUOTED_CHARS / 3, line.len() - QUOTED_CHARS * 2 / 3);
            format!("{} … {}", &line[..line.floor_char_boundary(head)], &line[line.ceil_char_boundary(tail)..])
        }
        false => line,
    }
}
