//! The hooks that a plugin or skill declares, and those that will not run the way their author expects.

use crate::mounts::Mount;
use crate::mounts::staged::{MANIFEST, read_staged};
use cowork_types::evidence::declared::Hook;
use cowork_types::json::{self, Fields};
use cowork_types::paths::normalize;
use cowork_types::text::{excerpt, listing, nearest};
use cowork_types::{Note, pattern};
use serde_json::Value;
use std::path::Path;

#[rustfmt::skip]
pub const EVENTS: [&str; 33] = [
    "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Notification", "UserPromptSubmit",
    "UserPromptExpansion", "SessionStart", "SessionEnd", "Stop", "StopFailure", "SubagentStart", "SubagentStop",
    "PreCompact", "PostCompact", "PreModelSwitch", "PostModelSwitch", "PermissionRequest", "PermissionDenied", "Setup",
    "TeammateIdle", "TaskCreated", "TaskCompleted", "Elicitation", "ElicitationResult", "ConfigChange",
    "WorktreeCreate", "WorktreeRemove", "InstructionsLoaded", "CwdChanged", "FileChanged", "DirectoryAdded",
    "MessageDisplay",
];

const NEVER_BLOCKED_BY_FAILURE: [&str; 4] = ["Stop", "SubagentStop", "TaskCompleted", "TeammateIdle"];

fn read_json(mount: &Mount, path: &str) -> Option<Value> {
    json::parse(&read_staged(mount, path.as_ref())?).ok()
}

/// The manifest's `hooks`: the hooks themselves, the path of their file, or a list of both.
pub(crate) fn in_manifest(mount: &Mount) -> Vec<Value> {
    match read_json(mount, MANIFEST).unwrap_or_default().get("hooks") {
        Some(Value::Array(sources)) => sources.clone(),
        source => Vec::from_iter(source.cloned()),
    }
}

pub fn are_declared(mount: &Mount) -> bool {
    mount.kind.is_plugin() && (mount.delivers("hooks/hooks.json".as_ref()) || !in_manifest(mount).is_empty())
}

fn by_event(file: &Value) -> impl Iterator<Item = (&String, &Value)> {
    file.get("hooks").unwrap_or(file).as_object().into_iter().flatten()
}

/// The events that a hooks file names.
pub fn events(file: &Value) -> impl Iterator<Item = &str> {
    by_event(file).map(|(event, _)| event.as_str())
}

/// Those of a hooks file, or of the `hooks` in front matter.
pub fn listed(file: &Value, owner: &str, is_in_a_skill: bool) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for (event, groups) in by_event(file).filter(|(event, _)| EVENTS.contains(&event.as_str())) {
        for group in groups.as_array().into_iter().flatten() {
            // The agent passes over a hook that is not inside a group's `hooks`.
            let astray = Some(group).filter(|group| group.get("hooks").is_none());
            hooks.extend(group.list("hooks").iter().chain(astray).map(|hook| {
                Hook {
                    owner: owner.into(),
                    event: event.clone(),
                    matcher: group.string("matcher"),
                    kind: hook.string("type").unwrap_or_default(),
                    label: label(hook),
                    blocks_on_failure: (hook["onFailure"] == "block"
                        && !NEVER_BLOCKED_BY_FAILURE.contains(&event.as_str()))
                    .then_some(true),
                    is_conditional: is_in_a_skill
                        || astray.is_some()
                        || hook.get("if").is_some()
                        || hook["once"] == true,
                }
            }));
        }
    }
    hooks
}

/// A label goes into recordings, and a webhook's URL is a secret.
fn label(hook: &Value) -> String {
    let written = ["command", "prompt", "url", "tool"].iter().find_map(|key| hook.text(key));
    let words = written.into_iter().chain(hook.list("args").iter().filter_map(Value::as_str)).collect::<Vec<_>>();
    excerpt(&pattern!(r#"https?://[^\s"']+"#).replace_all(&words.join(" "), "<url>"), 160)
}

pub(super) fn of_plugin(mount: &Mount, plugin: &str) -> Vec<Hook> {
    let sources = std::iter::once("hooks/hooks.json".into()).chain(in_manifest(mount));
    let files = sources.filter_map(|source: Value| match source.as_str() {
        Some(path) => read_json(mount, path),
        None => Some(source),
    });
    let mut hooks: Vec<Hook> = Vec::new();
    for hook in files.flat_map(|file| listed(&file, plugin, false)) {
        hooks.extend((!hooks.contains(&hook)).then_some(hook));
    }
    hooks
}

pub fn findings(mount: &Mount) -> Vec<Note> {
    let (mut notes, named) = (Vec::new(), in_manifest(mount));
    for path in ["hooks.json", "hooks/hooks.json", ".claude-plugin/hooks.json"] {
        let Some(file) = read_json(mount, path) else { continue };
        let place = mount.source.join(path).display().to_string();
        let is_named = named.iter().filter_map(Value::as_str).any(|named| normalize(named.as_ref()) == Path::new(path));
        if !path.starts_with("hooks/") && !is_named {
            notes.push(Note::Warning(format!(
                "[hooks-json-misplaced] {place}: the agent looks for hooks in hooks/hooks.json"
            )));
        }
        for name in events(&file).filter(|name| !EVENTS.contains(name)) {
            let near = nearest(name, EVENTS).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            notes.push(Note::Warning(format!(
                "[hook-event-unknown] {place}: {name} is no hook event, so it never fires{near}"
            )));
        }
    }
    let hooks = of_plugin(mount, mount.name());
    let unreported = hooks.iter().filter(|hook| !hook.is_reported() && !hook.asks_a_model());
    let events: indexmap::IndexSet<_> = unreported.map(|hook| &hook.event).collect();
    notes.extend((!events.is_empty()).then(|| {
        let (plugin, events) = (mount.name(), listing(events));
        Note::Notice(format!(
            "[hooks] {plugin}: the agent does not report its {events} hooks, so assert on what they do"
        ))
    }));
    notes
}
