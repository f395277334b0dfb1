//! The tools that a skill, a command or an agent names.

use crate::package::{Found, Package, Page};
use cowork_types::connectors::{plain_name, tool_prefix};
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::text::listing;
use cowork_types::views::check::PartKind;
use serde_json::Value;

#[rustfmt::skip]
pub const OFFERED: [&str; 21] = [
    "Agent", "AskUserQuestion", "Bash", "Edit", "Glob", "Grep", "Read", "Skill", "Task", "TaskCreate", "TaskGet", "TaskList",
    "TaskStop", "TaskUpdate", "ToolSearch", "WebFetch", "WebSearch", "Write", "SendUserFile", "ListMcpResourcesTool",
    "ReadMcpResourceTool",
];
/// Claude Code has these, or had them.
#[rustfmt::skip]
pub const ELSEWHERE: [&str; 34] = [
    "Artifact", "BashOutput", "Brief", "CronCreate", "CronDelete", "CronList", "EnterPlanMode", "EnterWorktree", "ExitPlanMode",
    "ExitWorktree", "JavaScript", "KillBash", "KillShell", "LS", "LSP", "ListAgents", "Monitor", "MultiEdit", "NotebookEdit",
    "NotebookRead", "PowerShell", "PushNotification", "REPL", "RemoteTrigger", "ScheduleWakeup", "SendMessage", "SendUserMessage",
    "SlashCommand", "TaskOutput", "TeamCreate", "TeamDelete", "TodoRead", "TodoWrite", "Workflow",
];

/// Each without its rule, such as `(git:*)`.
fn listed(value: &Value) -> Vec<String> {
    let items = value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str);
    let text = Vec::from_iter(items).join(",");
    let bare = pattern!(r"\((?:[^()]|\([^()]*\))*\)").replace_all(&text, "");
    pattern!(r"[A-Za-z][\w*.:-]*").find_iter(&bare).map(|name| name.as_str().into()).collect()
}

/// The MCP tools that its text names, each with its line.
pub fn connector_tools(page: &Page) -> impl Iterator<Item = (usize, &str)> {
    let names = |line| pattern!(r"\bmcp__[\w-]+?__[\w*-]*[A-Za-z0-9*]").find_iter(line).map(|name| name.as_str());
    (1..).zip(page.text.lines()).flat_map(move |(number, line)| names(line).map(move |name| (number, name)))
}

pub fn examine(package: &Package, page: &Page, found: &mut Found) {
    for key in ["allowed-tools", "tools", "disallowedTools", "disallowed-tools"]
        .into_iter()
        .filter(|_| page.kind != PartKind::Reference)
    {
        let (names, line) = (listed(&page.fields[key]), page.line_of_key(key));
        let is_read = key != "tools" || page.kind == PartKind::Agent;
        let is_unknown = |name: &&String| {
            is_read && !name.starts_with("mcp__") && !OFFERED.iter().chain(&ELSEWHERE).any(|it| it == name)
        };
        for name in names.iter().filter(is_unknown) {
            found.add_near(
                (&TOOL_UNKNOWN, &page.path, line),
                format!("`{key}` names {name}, which is no tool"),
                (name, OFFERED),
            );
        }
        let absent = Vec::from_iter(names.iter().filter(|name| ELSEWHERE.contains(&name.as_str())));
        if key == "tools" && is_read && !absent.is_empty() {
            found.add(&TOOL_NOT_OFFERED, &page.path, line, format!("Cowork does not offer {}", listing(absent)));
        }
    }
    let (own, mut seen) = (format!("mcp__plugin_{}_", plain_name(&package.name)), std::collections::HashSet::new());
    let head = page.text.len() - page.body().len();
    let last_of_head = crate::package::line_at(&page.text, head);
    for (line, name) in connector_tools(page).filter(|_| !page.teaches) {
        let server = name["mcp__".len()..].split("__").next().unwrap_or_default();
        let prefixes = Vec::from_iter(package.servers.iter().map(|server| tool_prefix(&server.declared.name)));
        if prefixes.iter().any(|prefix| name.starts_with(prefix)) || !seen.insert(server) {
            continue;
        }
        // A model makes sense of a short name in prose. A list must have the whole one.
        let meant = package.servers.iter().find(|it| plain_name(&it.key) == server && line < last_of_head);
        if let Some(prefix) =
            meant.map(|it| tool_prefix(&it.declared.name)).filter(|prefix| !page.text[..head].contains(prefix))
        {
            let why =
                format!("{name} is no tool, because the tools of a plugin's server have the plugin's name in theirs");
            found.add(&TOOL_UNKNOWN, &page.path, line, why).fix = format!("Start the name with {prefix}.");
        } else if name.starts_with(&own) && package.manifest.text("name").is_some() {
            let why = format!("{name} is a tool of a server that the plugin does not declare");
            found.add_near(
                (&TOOL_UNKNOWN, &page.path, line),
                why,
                (&format!("mcp__{server}__"), prefixes.iter().map(String::as_str)),
            );
        }
    }
}
