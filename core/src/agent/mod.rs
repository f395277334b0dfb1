//! The agent's control protocol: the lines that it prints, the gates that it opens, and our replies.

pub mod binary;
pub mod channel;
pub mod choice;
pub mod decide;
pub mod event;
pub mod gate;
pub mod path_gate;
pub mod shell_paths;
pub mod stand_in;

use serde_json::{Value, json};

/// The one host whose TLS the proxy ends.
pub const MODEL_HOST: &str = "api.anthropic.com";
pub const PRESENT_FILES: &str = "mcp__cowork__present_files";
pub const ALLOW_DELETE: &str = "mcp__cowork__allow_cowork_file_delete";
pub const REQUEST_FOLDER: &str = "mcp__cowork__request_cowork_directory";
/// These widen what the run may do, so the user is asked in every permission mode.
pub const ACCESS_TOOLS: [&str; 2] = [ALLOW_DELETE, REQUEST_FOLDER];
pub const WEB_FETCH: &str = "mcp__workspace__web_fetch";
pub const WORKSPACE_BASH: &str = "mcp__workspace__bash";
pub const ASK_USER: &str = "AskUserQuestion";
/// In the order of the path gate's matcher.
pub const FILE_TOOLS: [&str; 6] = ["Read", "Write", "Edit", "Glob", "Grep", "MultiEdit"];
pub const WRITING_TOOLS: [&str; 3] = ["Write", "Edit", "MultiEdit"];
/// What the model is told when a decider denies with no message.
pub const DENIED_BY_DECIDER: &str = "denied (external)";
pub const INITIALIZE_ID: &str = "init-1";
pub const BACKGROUND_HOOK: &str = "cowork-task-bg-block";
pub const PATH_GATE_HOOK: &str = "hostloop-path-gate";
pub const RULES_HOOK: &str = "scenario-rules";
pub const ASK_HOOK: &str = "cowork-always-ask";

/// Whether this MCP server is one of Cowork's own, which the daemon serves.
pub fn is_own_server(name: &str) -> bool {
    ["cowork", "skills", "plugins", "workspace"].contains(&name)
}

/// The agent's own tool for which this one stands in.
pub fn replaced_tool(tool: &str) -> Option<&'static str> {
    [(WORKSPACE_BASH, "Bash"), (WEB_FETCH, "WebFetch")].into_iter().find(|(name, _)| *name == tool).map(|(_, own)| own)
}

pub fn initialize_frame(request: &Value) -> Value {
    json!({"type": "control_request", "request_id": INITIALIZE_ID, "request": request})
}

pub fn user_frame(text: &str) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": [{"type": "text", "text": text}]}})
}

pub fn reply_frame(request_id: &str, body: &Value) -> Value {
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": request_id, "response": body}})
}

pub fn error_frame(request_id: &str, error: &str) -> Value {
    json!({"type": "control_response", "response": {"subtype": "error", "request_id": request_id, "error": error}})
}

/// Merges `settings` into those of the agent's `--settings`.
pub fn settings_frame(request_id: &str, settings: &Value) -> Value {
    let request = json!({"subtype": "apply_flag_settings", "settings": settings});
    json!({"type": "control_request", "request_id": request_id, "request": request})
}

/// The reply to a hook by which the agent asks for permission, whatever its own rules say.
pub fn ask_reply() -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}})
}

/// Cowork's answer to a hook that we registered. One that we did not register blocks.
pub fn hook_reply(hook: &event::Hook, path_gate: Option<&path_gate::PathGate>) -> Value {
    let outcome = match (hook.callback_id.as_str(), path_gate) {
        (ASK_HOOK, _) => return ask_reply(),
        (BACKGROUND_HOOK, _) if crate::json::is_truthy(&hook.tool_input["run_in_background"]) => {
            Err("Background agents disabled".into())
        }
        (BACKGROUND_HOOK, _) => Ok(None),
        (PATH_GATE_HOOK, Some(gate)) => gate.check(hook.tool.as_deref().unwrap_or_default(), &hook.tool_input),
        _ => Err("No such hook is registered".into()),
    };
    match outcome {
        Ok(None) => json!({}),
        Ok(Some(input)) => json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": input}}),
        Err(reason) => json!({"decision": "block", "reason": reason}),
    }
}
