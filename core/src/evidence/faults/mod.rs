//! What the agent reports as broken in a plugin, whatever the scenario asserts.

pub mod hooks;
mod servers;

use super::declared::Declared;
use super::trail::Trail;
use super::{Evidence, unless_empty};
use crate::json::Fields;
use crate::pattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The subtypes of the `system` lines that we add to the agent's, so that a recording holds all that its verdict needs.
pub const DECLARED_LINE: &str = "cowork_declared";
pub const SERVERS_LINE: &str = "cowork_servers";
/// Where the host loop's `outputs` is, and whether its shell rewrites plugins' paths.
pub const HOST_LOOP_LINE: &str = "cowork_host_loop";
pub const FAULT_LINE: &str = "cowork_fault";

/// How much of the agent's message a fault quotes.
const QUOTED_CHARS: usize = 600;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub code: Code,
    pub message: String,
    /// What a waiver may call the hook or server.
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
pub(crate) fn quote(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.len() > QUOTED_CHARS {
        true => {
            let (head, tail) = (QUOTED_CHARS / 3, line.len() - QUOTED_CHARS * 2 / 3);
            format!("{} … {}", &line[..line.floor_char_boundary(head)], &line[line.ceil_char_boundary(tail)..])
        }
        false => line,
    }
}

pub(super) fn derive(trail: &Trail, declared: &Declared, evidence: &mut Evidence) {
    let mut faults = indexmap::IndexSet::new();
    faults.extend(trail.init.iter().flat_map(|init| &init.plugin_errors).map(of_plugin));
    faults.extend(declared.unreadable.iter().map(|why| Fault::new(Code::PluginError, why.clone())));
    faults.extend(hooks::failed(trail, declared));
    faults.extend(servers::derive(trail, declared, evidence));
    faults.extend(super::skills::faults(trail, declared));
    faults.extend(trail.system_events(FAULT_LINE).filter_map(|line| Fault::deserialize(line).ok()));
    evidence.faults = unless_empty(faults.into_iter().collect());
}

fn of_plugin(error: &Value) -> Fault {
    let [plugin, kind, message] = ["plugin", "type", "message"].map(|key| error.text(key).unwrap_or_default());
    let lacks_value = pattern!("(?i)missing environment variable|user.?config|needs? config").is_match(message);
    match kind.starts_with("mcp") && (lacks_value || kind.contains("duplicate")) {
        true => {
            Fault::new(Code::McpServerUntested, format!("an MCP server of {plugin} was not tested: {}", quote(message)))
        }
        false => Fault::new(Code::PluginError, format!("the agent could not load all of {plugin}: {}", quote(message))),
    }
}
