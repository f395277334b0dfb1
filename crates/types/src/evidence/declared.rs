//! What the staged plugins and skills declare. The agent's reports leave this out, so a run logs it beside them.

use crate::pattern;
use crate::tools::tool_spellings;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Declared {
    pub hooks: Vec<Hook>,
    pub servers: Vec<Server>,
    /// The ids of the skills with `user-invocable: false`, which the agent loads and does not list.
    pub hidden_skills: Vec<String>,
    /// The id of each skill whose `name` is not its folder's, by that name.
    pub aliases: IndexMap<String, String>,
    /// The `tools` of each of the plugins' agents that lists any, by its type.
    pub agent_tools: IndexMap<String, Vec<String>>,
    /// Why a file was of no use, where the agent passes over it in silence.
    pub unreadable: Vec<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    /// The plugin, or the skill whose front matter holds it.
    pub owner: String,
    pub event: String,
    pub matcher: Option<String>,
    /// `command`, `http`, `mcp_tool`, `prompt` or `agent`
    pub kind: String,
    /// The start of its command or prompt.
    pub label: String,
    /// It needs more than its matcher to fire: an `if`, or its skill.
    pub is_conditional: bool,
    /// It has `onFailure: block`, on an event where that counts.
    pub blocks_on_failure: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Server {
    pub plugin: String,
    /// `plugin:<plugin>:<server>`, as the agent has it.
    pub name: String,
    /// What starts it. A remote server has none.
    pub program: Option<String>,
    /// It downloads its code, or relays to a remote server.
    pub needs_network: bool,
    /// A value that the user has to supply.
    pub needs: Option<String>,
    /// What is wrong with its entry.
    pub flaw: Option<String>,
}

/// The agent runs the hooks of these events and prints nothing of it.
#[rustfmt::skip]
const UNREPORTED_EVENTS: [&str; 14] = [
    "SessionEnd", "Notification", "StopFailure", "PreCompact", "PostCompact", "ConfigChange", "DirectoryAdded",
    "Elicitation", "ElicitationResult", "CwdChanged", "FileChanged", "InstructionsLoaded", "WorktreeCreate",
    "WorktreeRemove",
];

impl Hook {
    pub fn asks_a_model(&self) -> bool {
        ["prompt", "agent"].contains(&self.kind.as_str())
    }

    pub fn is_reported(&self) -> bool {
        !self.asks_a_model() && !UNREPORTED_EVENTS.contains(&self.event.as_str())
    }

    /// Whether it fits a name that the agent reports: `<event>`, or `<event>:<what the matcher is tried on>`.
    pub fn fits(&self, reported: &str) -> bool {
        let (event, subject) = reported.split_once(':').map_or((reported, None), |(event, rest)| (event, Some(rest)));
        let matcher = self.matcher.as_deref().filter(|matcher| !["", "*"].contains(matcher));
        let accepts = |(matcher, subject): (&str, &str)| {
            tool_spellings(subject).chain(crate::tools::replaced_tool(subject)).any(|name| {
                match pattern!(r"^[a-zA-Z0-9_|, -]+$").is_match(matcher) {
                    true => matcher.split(['|', ',']).any(|listed| listed.trim() == name),
                    false => crate::js::is_match_with_case(matcher, name) == Ok(true),
                }
            })
        };
        event == self.event && matcher.zip(subject).is_none_or(accepts)
    }
}

impl std::fmt::Display for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let matcher = self.matcher.as_ref().map(|matcher| format!(" (matcher `{matcher}`)")).unwrap_or_default();
        write!(f, "the {} hook `{}`{matcher} of {}", self.event, self.label, self.owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_is_a_list_of_exact_names_or_a_pattern_that_minds_case() {
        for (matcher, reported, expected) in [
            ("bash", "PreToolUse:Bash", false),
            ("Edit|Write", "PreToolUse:Write", true),
            ("Edit, Write", "PreToolUse:NotebookEdit", false),
            ("mcp__.*", "PreToolUse:mcp__crm__send", true),
            ("MCP__.*", "PreToolUse:mcp__crm__send", false),
            ("Task", "PreToolUse:Agent", true),
            ("Bash", "PreToolUse:mcp__workspace__bash", true),
            ("*", "PreToolUse:Read", true),
            ("*", "PostToolUse:Read", false),
        ] {
            let hook = Hook { event: "PreToolUse".into(), matcher: Some(matcher.into()), ..Hook::default() };
            assert_eq!(hook.fits(reported), expected, "{matcher} on {reported}");
        }
    }
}
