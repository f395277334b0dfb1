//! Says when a plugin's hooks will not run the way their author expects.

use super::Mount;
use super::catalog::{MANIFEST, read_staged};
use crate::evidence::Evidence;
use crate::text::{listing, nearest};
use crate::{Note, json};
use serde_json::Value;
use std::collections::{BTreeSet, HashSet};

#[rustfmt::skip]
pub const EVENTS: [&str; 33] = [
    "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Notification", "UserPromptSubmit",
    "UserPromptExpansion", "SessionStart", "SessionEnd", "Stop", "StopFailure", "SubagentStart", "SubagentStop",
    "PreCompact", "PostCompact", "PreModelSwitch", "PostModelSwitch", "PermissionRequest", "PermissionDenied", "Setup",
    "TeammateIdle", "TaskCreated", "TaskCompleted", "Elicitation", "ElicitationResult", "ConfigChange",
    "WorktreeCreate", "WorktreeRemove", "InstructionsLoaded", "CwdChanged", "FileChanged", "DirectoryAdded",
    "MessageDisplay",
];

fn read_json(mount: &Mount, path: &str) -> Option<Value> {
    json::parse(&read_staged(mount, path.as_ref())?).ok()
}

/// The manifest's `hooks`: the hooks themselves, or the path of their file.
fn in_manifest(mount: &Mount) -> Option<Value> {
    read_json(mount, MANIFEST)?.get("hooks").cloned()
}

pub fn are_declared(mount: &Mount) -> bool {
    mount.kind.is_plugin() && (mount.delivers("hooks/hooks.json".as_ref()) || in_manifest(mount).is_some())
}

/// The events that a hooks file names.
pub fn events(file: &Value) -> impl Iterator<Item = &str> {
    file.get("hooks").unwrap_or(file).as_object().into_iter().flat_map(|events| events.keys().map(String::as_str))
}

/// Names each event for which a plugin has a hook, when the agent ran none.
pub fn unfired(mounts: &[Mount], evidence: &Evidence) -> Vec<Note> {
    let started = evidence.context_events.iter().flatten().filter(|event| event.subtype == "hook_started");
    let fired: HashSet<_> = started.filter_map(|event| event.data.as_ref()?["hook_event"].as_str()).collect();
    let of_plugin = |mount: &Mount| {
        let inline = in_manifest(mount);
        let named = inline.as_ref().and_then(|path| read_json(mount, path.as_str()?));
        let files: Vec<_> = [read_json(mount, "hooks/hooks.json"), named, inline].into_iter().flatten().collect();
        let idle: BTreeSet<_> =
            files.iter().flat_map(events).filter(|event| EVENTS.contains(event) && !fired.contains(event)).collect();
        (!idle.is_empty()).then(|| {
            Note::Notice(format!("[hooks] {} has a hook that never fired, for {}", mount.name(), listing(idle)))
        })
    };
    mounts.iter().filter(|mount| are_declared(mount)).filter_map(of_plugin).collect()
}

pub fn findings(mount: &Mount) -> Vec<Note> {
    let mut notes = Vec::new();
    for path in ["hooks.json", "hooks/hooks.json", ".claude-plugin/hooks.json"] {
        let Some(Ok(file)) = read_staged(mount, path.as_ref()).map(|text| json::parse::<Value>(&text)) else {
            continue;
        };
        let place = mount.source.join(path).display().to_string();
        if !path.starts_with("hooks/") {
            notes.push(Note::Warning(format!(
                "[hooks-json-misplaced] {place}: the agent looks for hooks in hooks/hooks.json"
            )));
        }
        let (known, unknown): (Vec<_>, Vec<_>) = events(&file).partition(|name| EVENTS.contains(name));
        for name in unknown {
            let near = nearest(name, EVENTS).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            notes.push(Note::Warning(format!(
                "[hook-event-unknown] {place}: {name} is no hook event, so it never fires{near}"
            )));
        }
        let unserved: Vec<_> = known.into_iter().filter(|name| *name != "PreToolUse").collect();
        if !unserved.is_empty() {
            let events = listing(unserved);
            notes.push(Note::Notice(format!(
                "[hook-event-not-served] {place}: the agent runs {events} itself, and no assertion sees them"
            )));
        }
    }
    notes
}
