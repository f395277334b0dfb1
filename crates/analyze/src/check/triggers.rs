//! Plausible events for a plugin's hooks.

use crate::package::HookEntry;
use cowork_types::evidence::declared::Hook;
use serde_json::{Value, json};

const NOTE: &str = "{{outputs}}/note.md";

/// By the event and the tool, in an order in which each call can work.
fn turns() -> [(&'static str, Value); 8] {
    [
        ("Write", json!({"write": {"path": NOTE, "content": "A first draft.\n"}})),
        ("Read", json!({"read": NOTE})),
        ("Edit", json!({"tool": "Edit", "input": {"file_path": NOTE, "old_string": "first", "new_string": "second"}})),
        ("Bash", json!({"bash": "echo hello"})),
        ("Glob", json!({"tool": "Glob", "input": {"pattern": "*.md"}})),
        ("Grep", json!({"tool": "Grep", "input": {"pattern": "draft"}})),
        ("Agent", json!({"agent": {"prompt": "Say hello.", "turns": ["Hello."]}})),
        (
            "TaskCreate",
            json!({"tool": "TaskCreate", "input": {"subject": "Review", "description": "Review the draft."}}),
        ),
    ]
}

/// The scripted tool that makes it fire. Empty if any conversation does, and `None` if a script cannot.
pub fn tool_for(hook: &Hook) -> Option<&'static str> {
    match hook.event.as_str() {
        "UserPromptSubmit" | "Stop" => Some(""),
        "SessionStart" => hook.fits("SessionStart:startup").then_some(""),
        "SubagentStart" | "SubagentStop" => hook.fits(&format!("{}:general-purpose", hook.event)).then_some("Agent"),
        "TaskCreated" => Some("TaskCreate"),
        "PreToolUse" | "PostToolUse" => {
            turns().map(|(tool, _)| tool).into_iter().find(|tool| hook.fits(&format!("{}:{tool}", hook.event)))
        }
        _ => None,
    }
}

/// A script's turns that make these hooks fire, with an answer for those that ask a model.
pub fn script(hooks: &[&Hook]) -> Vec<Value> {
    let mut tools = Vec::from_iter(hooks.iter().filter_map(|hook| tool_for(hook)));
    tools.extend(tools.iter().any(|tool| ["Read", "Edit"].contains(tool)).then_some("Write"));
    let asks = hooks.iter().any(|hook| hook.asks_a_model() && !hook.is_conditional && tool_for(hook).is_some());
    let calls = turns().into_iter().filter(|(tool, _)| tools.contains(tool)).map(|(_, turn)| turn);
    asks.then(|| json!({"hook": {"ok": true}})).into_iter().chain(calls).collect()
}

/// What a hook that the agent has not run is given on stdin. `folder` holds `note.md` and `transcript.jsonl`.
pub fn input(HookEntry { declared, .. }: &HookEntry, folder: &str) -> Value {
    let named =
        declared.matcher.iter().flat_map(|it| cowork_types::pattern!(r"[\w-]+").find(it)).map(|it| it.as_str()).next();
    let as_a_call = Hook { event: "PreToolUse".into(), ..declared.clone() };
    let tool = tool_for(&as_a_call).or(named).unwrap_or("Bash");
    json!({
        "session_id": "check", "transcript_path": format!("{folder}/transcript.jsonl"), "cwd": folder, "permission_mode": "default",
        "hook_event_name": declared.event, "tool_name": tool, "tool_use_id": "toolu_check", "tool_response": {},
        "tool_input": {"command": "echo hello", "file_path": format!("{folder}/note.md"), "content": "A draft."},
        "prompt": "Hello.", "message": "Hello.", "error": "It failed.", "reason": "other", "source": named.unwrap_or("startup"),
        "trigger": "auto", "custom_instructions": "", "stop_hook_active": false, "last_assistant_message": "Done.",
    })
}
