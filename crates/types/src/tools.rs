//! The names of the agent's tools, of Cowork's servers and of our hooks.

use crate::pattern;

/// The one host whose TLS the proxy ends.
pub const MODEL_HOST: &str = "api.anthropic.com";
pub const PRESENT_FILES: &str = "mcp__cowork__present_files";
pub const ALLOW_DELETE: &str = "mcp__cowork__allow_cowork_file_delete";
pub const REQUEST_FOLDER: &str = "mcp__cowork__request_cowork_directory";
/// These widen what the run may do, so the user is asked in every permission mode.
pub const ACCESS_TOOLS: [&str; 2] = [ALLOW_DELETE, REQUEST_FOLDER];
/// The agent's own tool, and the only way by which a file reaches the user on the cloud lane.
pub const SEND_FILE: &str = "SendUserFile";
/// The server by which the cloud lane reaches the user's computer.
pub const DEVICE_SERVER: &str = "remote-devices";
pub const DEVICE_BASH: &str = "mcp__remote-devices__device_bash";
pub const DEVICE_STAGE: &str = "mcp__remote-devices__device_stage_files";
pub const DEVICE_COMMIT: &str = "mcp__remote-devices__device_commit_files";
pub const DEVICE_ALLOW_DELETE: &str = "mcp__remote-devices__device_request_delete_permission";
pub const DEVICE_REQUEST_FOLDER: &str = "mcp__remote-devices__device_request_folder_access";
/// Those that need no permission.
pub const DEVICE_TOOLS: [&str; 6] = [
    "mcp__remote-devices__list_devices",
    "mcp__remote-devices__get_device_info",
    "mcp__remote-devices__device_list_dir",
    DEVICE_STAGE,
    DEVICE_COMMIT,
    DEVICE_BASH,
];
/// In the order of [`ACCESS_TOOLS`], whose work they do on the cloud lane.
pub const DEVICE_ACCESS_TOOLS: [&str; 2] = [DEVICE_ALLOW_DELETE, DEVICE_REQUEST_FOLDER];
pub const WEB_FETCH: &str = "mcp__workspace__web_fetch";
pub const WORKSPACE_BASH: &str = "mcp__workspace__bash";
pub const ASK_USER: &str = "AskUserQuestion";
/// In the order of the path gate's matcher.
pub const FILE_TOOLS: [&str; 6] = ["Read", "Write", "Edit", "Glob", "Grep", "MultiEdit"];
pub const WRITING_TOOLS: [&str; 3] = ["Write", "Edit", "MultiEdit"];
/// What the model is told when a decider denies with no message.
pub const DENIED_BY_DECIDER: &str = "denied (external)";
pub const BACKGROUND_HOOK: &str = "cowork-task-bg-block";
pub const PATH_GATE_HOOK: &str = "hostloop-path-gate";
pub const RULES_HOOK: &str = "scenario-rules";
pub const ASK_HOOK: &str = "cowork-always-ask";
pub const CONNECTOR_HOOK: &str = "cowork-connector-calls";
pub const STOP_HOOK: &str = "scenario-stop-on-skill";
pub const SENT_HOOK: &str = "cowork-sent-files";

/// Whether this MCP server is one of Cowork's own, which the daemon serves.
pub fn is_own_server(name: &str) -> bool {
    ["cowork", "skills", "plugins", "workspace", DEVICE_SERVER].contains(&name)
}

/// The one of [`ACCESS_TOOLS`] that this tool is, or stands for on the cloud lane.
pub fn as_access_tool(tool: &str) -> Option<&'static str> {
    let mut pairs = ACCESS_TOOLS.into_iter().zip(DEVICE_ACCESS_TOOLS);
    pairs.find(|(local, remote)| [*local, *remote].contains(&tool)).map(|(local, _)| local)
}

/// The agent's own tool for which this one stands in.
pub fn replaced_tool(tool: &str) -> Option<&'static str> {
    [(WORKSPACE_BASH, "Bash"), (WEB_FETCH, "WebFetch")].into_iter().find(|(name, _)| *name == tool).map(|(_, own)| own)
}

/// A tool's name, and those that it had before.
pub fn tool_spellings(tool: &str) -> impl Iterator<Item = &str> {
    let legacy: &[&str] = match tool {
        "Agent" => &["Task"],
        "TaskStop" => &["KillShell", "KillBash"],
        "TaskOutput" => &["AgentOutputTool", "BashOutputTool", "AgentOutput", "BashOutput"],
        "ListAgents" => &["ListPeers"],
        "SendUserMessage" => &["Brief"],
        "ListMcpResourcesTool" => &["ListMcpResources"],
        "ReadMcpResourceTool" => &["ReadMcpResource"],
        "ReadMcpResourceDirTool" => &["ReadMcpResourceDir"],
        _ => &[],
    };
    std::iter::once(tool).chain(legacy.iter().copied())
}

/// The agent takes a prompt that starts with a path for text.
pub fn command_in(prompt: &str) -> Option<&str> {
    let name = pattern!(r"^/([A-Za-z0-9_:-]+)(?:\s|$)").captures(prompt)?.get(1)?.as_str();
    let folders = ["sessions", "tmp", "mnt", "home", "usr", "etc", "var", "opt", "root", "bin", "dev", "proc", "Users"];
    Some(name).filter(|name| !folders.contains(name))
}

pub fn is_vm_path(path: &str) -> bool {
    path == "/sessions" || path.starts_with("/sessions/")
}

/// The folders of the `SKILL.md` files that a call reads out, with a file tool or the shell.
pub fn skill_files_read<'a>(tool: &str, input: &'a serde_json::Value) -> Vec<&'a str> {
    let text = |key: &str| input[key].as_str().unwrap_or_default();
    let paths = match replaced_tool(tool).unwrap_or(tool) {
        "Read" => vec![text("file_path")],
        "Bash" => pattern!(r"\b(?:cat|head|sed|less|more|nl)\s[^|;&>\n]*")
            .find_iter(text("command"))
            .map(|it| it.as_str())
            .collect(),
        _ => Vec::new(),
    };
    let folders = paths.into_iter().flat_map(|text| pattern!(r#"([^/"'\s]+)/SKILL\.md\b"#).captures_iter(text));
    folders.filter_map(|found| Some(found.get(1)?.as_str())).collect()
}
