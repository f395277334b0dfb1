//! The frames that the agent is sent.

use serde_json::{Value, json};

pub const INITIALIZE_ID: &str = "init-1";

pub fn initialize_frame(request: &Value) -> Value {
    json!({"type": "control_request", "request_id": INITIALIZE_ID, "request": request})
}

pub fn mcp_status_frame(request_id: &str) -> Value {
    json!({"type": "control_request", "request_id": request_id, "request": {"subtype": "mcp_status"}})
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
