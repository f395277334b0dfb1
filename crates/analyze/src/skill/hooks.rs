//! Hooks that the agent will not load or fire, and those that assume the shell's place.

use super::install::read_json;
use super::tools::{ELSEWHERE, OFFERED};
use crate::package::{Found, HookEntry, MANIFEST, Package, line_of, may_hold_hooks};
use cowork_plan::catalog::hooks::EVENTS;
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use serde_json::Value;

#[rustfmt::skip]
const FIELDS: [&str; 22] = [
    "type", "command", "args", "if", "shell", "timeout", "onFailure", "statusMessage", "once", "async", "asyncRewake",
    "rewakeMessage", "rewakeSummary", "cloud", "prompt", "model", "continueOnBlock", "server", "tool", "input", "url", "headers",
];
pub const TOOL_EVENTS: [&str; 5] =
    ["PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied"];

pub fn examine(package: &Package, found: &mut Found) {
    let usual = ["hooks.json", ".claude-plugin/hooks.json", ".claude-plugin/hooks/hooks.json", "hooks/hook.json"];
    let astray = usual.into_iter().filter(|file| package.hook_files.is_empty() && package.files.contains(*file));
    let asked = package.scope.as_deref().filter(|file| may_hold_hooks(file));
    let mut files = indexmap::IndexSet::<&str>::from_iter(package.hook_files.iter().map(String::as_str));
    for file in
        astray.inspect(|file| _ = found.add(&HOOKS_JSON_MISPLACED, file, 1, "the agent does not look for hooks here"))
    {
        files.insert(file);
    }
    for file in files
        .into_iter()
        .chain(asked.filter(|file| !package.hook_files.iter().any(|it| it == file) && !usual.contains(file)))
    {
        if file == MANIFEST {
            let inline = [&package.manifest["hooks"]]
                .into_iter()
                .chain(package.manifest.list("hooks"))
                .filter(|it| it.is_object());
            inline.for_each(|hooks| shapes(file, &package.read(file).unwrap_or_default(), hooks, found));
        } else if let Some((text, document)) = read_json(package, file, &HOOKS_JSON_INVALID, found) {
            if package.mark_of(file).is_some() {
                found.add(
                    &HOOKS_JSON_INVALID,
                    file,
                    1,
                    "it starts with a byte-order mark, and the agent then loads none of its hooks",
                );
            } else if document.get("hooks").is_none() && EVENTS.iter().any(|event| document.get(event).is_some()) {
                found.add(&HOOKS_JSON_INVALID, file, 1, "its events are not inside a `hooks` object").fix =
                    "Write {\"hooks\": {…}} around them.".into();
            }
            shapes(file, &text, &document, found);
        }
    }
    for page in package.pages.iter().filter(|page| page.fields["hooks"].is_object()) {
        shapes(&page.path, &page.text, &page.fields["hooks"], found);
    }
    for hook in &package.hooks {
        matcher(hook, found);
        on_the_host(package, hook, found);
    }
}

fn shapes(file: &str, text: &str, document: &Value, found: &mut Found) {
    let events = document.get("hooks").unwrap_or(document).as_object().into_iter().flatten();
    for (event, groups) in events.filter(|(key, _)| !["description", "modules", "$schema"].contains(&key.as_str())) {
        let line = line_of(text, &format!("\"{event}\"")).max(line_of(text, &format!("{event}:")));
        if !EVENTS.contains(&event.as_str()) {
            found.add_near(
                (&HOOK_EVENT_UNKNOWN, file, line),
                format!("{event} is no hook event, so it never fires"),
                (event, EVENTS),
            );
            continue;
        } else if groups.as_array().is_none_or(|groups| groups.iter().any(|group| !group["hooks"].is_array())) {
            found.add(
                &HOOK_ENTRY_INVALID,
                file,
                line,
                format!("{event} must be a list of entries that each have a list of `hooks`"),
            );
        }
        for hook in groups.as_array().into_iter().flatten().flat_map(|group| group.list("hooks")) {
            let needed = match hook.text("type").unwrap_or_default() {
                "command" => "command",
                "prompt" | "agent" => "prompt",
                "http" => "url",
                "mcp_tool" => "tool",
                _ => "",
            };
            let problems = [
                (needed.is_empty(), "has no `type` of command, prompt, agent, http or mcp_tool".into()),
                (hook.text(needed).is_none(), format!("has no `{needed}`")),
                (hook.get("timeout").is_some_and(|it| !it.is_number()), "has a `timeout` that is no number".to_owned()),
            ];
            if let Some((_, why)) = problems.iter().find(|(applies, _)| *applies) {
                found.add(&HOOK_ENTRY_INVALID, file, line, format!("a {event} hook {why}"));
            }
            let is_unknown = |key: &&String| !FIELDS.contains(&key.as_str()) && *key != "allowedEnvVars";
            for key in hook.as_object().into_iter().flat_map(|fields| fields.keys()).filter(is_unknown) {
                let why = format!(
                    "users report that Cowork refuses a hook with a field that it does not know, such as `{key}`"
                );
                found.add(&HOOK_FIELD_UNKNOWN, file, line_of(text, &format!("\"{key}\"")).max(line), why);
            }
        }
    }
}

fn matcher(HookEntry { file, line, declared, .. }: &HookEntry, found: &mut Found) {
    let Some(matcher) = declared.matcher.as_deref().filter(|matcher| !["", "*"].contains(matcher)) else { return };
    let known = match declared.event.as_str() {
        event if TOOL_EVENTS.contains(&event) => [&OFFERED[..], &ELSEWHERE].concat(),
        "SessionStart" => vec!["startup", "resume", "clear", "compact", "fork"],
        "PreCompact" | "PostCompact" => vec!["manual", "auto"],
        _ => return,
    };
    let fits_one = known.iter().any(|name| declared.fits(&format!("{}:{name}", declared.event)));
    let is_list = pattern!(r"^[a-zA-Z0-9_|, -]+$").is_match(matcher);
    let mut names = matcher
        .split(['|', ','])
        .map(str::trim)
        .filter(|name| is_list && !known.contains(name) && !name.starts_with("mcp__"));
    // Beside a name that fits, one that is near none is meant for another program.
    if let Some(name) =
        names.find(|name| !fits_one || cowork_types::text::nearest(name, known.iter().copied()).is_some())
    {
        let why = format!("the {} hook never fires for `{name}`, because nothing has that name", declared.event);
        found.add_near((&HOOK_MATCHER_IDLE, file, *line), why, (name, known.iter().copied()));
    } else if !fits_one && !matcher.contains("__") && !matcher.contains("mcp") {
        found.add(
            &HOOK_MATCHER_IDLE,
            file,
            *line,
            format!("the matcher `{matcher}` fits nothing, so the hook never fires"),
        );
    }
}

fn on_the_host(package: &Package, hook: &HookEntry, found: &mut Found) {
    let (command, HookEntry { file, line, declared, .. }) = (hook.command().unwrap_or_default(), hook);
    let writes = [
        (pattern!(r"\bexport\s+\w+=[^;&]*$"), "a variable that it exports"),
        (pattern!(r#"(>|\btee\s+(-\S+\s+)*)[\s"']*/tmp/"#), "a file that it writes in /tmp"),
    ];
    for (_, what) in writes.iter().filter(|(shape, _)| shape.is_match(&command)) {
        found.add(
            &HOOK_HOST_SIDE_WRITE,
            file,
            *line,
            format!("a hook runs on the user's computer, so the shell never sees {what}"),
        );
    }
    if pattern!(r#"^[^"']*\$\{?CLAUDE_PLUGIN_ROOT"#).is_match(&command) {
        found.add(&HOOK_ROOT_UNQUOTED, file, *line, "the plugin's root is not in quotes, and may hold a space");
    }
    let calls = package
        .calls
        .iter()
        .filter(|call| call.file == *file && call.line == *line && TOOL_EVENTS.contains(&&*declared.event));
    for script in
        calls.filter_map(|call| package.script(&call.script)).filter(|it| !it.text.contains("workspace__bash"))
    {
        let test =
            pattern!(r#"(?i:tool_?name)["'\])}]*\s*[!=]==?\s*["']Bash["']|(?i:\$\{?tool(_name)?)\}?"? = "Bash""#)
                .find(&script.text);
        if let Some(test) = test {
            let why =
                "it compares the tool's name with `Bash`, and in a local session the name is `mcp__workspace__bash`";
            found.add(&HOOK_SHELL_NAME, &script.path, crate::package::line_at(&script.text, test.start()), why);
        }
    }
}
