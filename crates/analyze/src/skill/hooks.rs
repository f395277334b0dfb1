//! Hooks, which in the host loop run on the host and not beside the shell.

use crate::Severity::*;
use crate::files;
use crate::finding::{Findings, on_line};
use cowork_plan::catalog::hooks::{EVENTS, events};
use cowork_types::text::nearest;
use cowork_types::{json, pattern};

pub fn names_plugin_root(text: &str) -> bool {
    pattern!(r"\$\{?CLAUDE_PLUGIN_ROOT(?-u:\b)").is_match(text)
}

pub fn command(number: usize, line: &str, found: &mut Findings) {
    for (_, [command]) in
        pattern!(r#""command"\s*:\s*"((?:[^"\\]|\\.)*)""#).captures_iter(line).map(|found| found.extract())
    {
        if names_plugin_root(command) {
            let message = "this hook gets the host's path of the plugin, which is no use to the shell";
            found.add(
                Warn,
                "plugin-root-in-vm-bash",
                on_line(number),
                message,
                "Do not hand that path on to a skill's commands.",
            );
        }
        let writes = [
            (pattern!(r"\bexport\s+\w+="), "a variable that it exports"),
            (pattern!(r#"(>|\btee\s+(-\S+\s+)*)[\s\\"']*/tmp/"#), "a file that it writes in /tmp"),
        ];
        for (_, what) in writes.iter().filter(|(shape, _)| shape.is_match(command)) {
            found.add(
                Warn,
                "hook-host-side-write",
                on_line(number),
                format!("a hook runs on the host, so the shell never sees {what}"),
                "Do that in the skill's own commands.",
            );
        }
    }
}

pub fn file(text: &str, found: &mut Findings) {
    (1..).zip(text.lines()).for_each(|(number, line)| command(number, line, found));
    let document = match json::parse(text) {
        Ok(document) => document,
        Err(error) => {
            return found.add(
                Warn,
                "hooks-json-invalid",
                on_line(error.line()),
                json::explain(&error),
                "None of its hooks runs until it is valid JSON.",
            );
        }
    };
    if found.file.ends_with("hooks.json") && files::name(&found.file.with_file_name(".")) != "hooks" {
        found.add(
            Warn,
            "hooks-json-misplaced",
            on_line(1),
            "the agent does not look for hooks here",
            "Move it to hooks/hooks.json in the plugin.",
        );
    }
    for event in events(&document).filter(|event| *event != "PreToolUse") {
        let position =
            on_line(text.lines().position(|line| line.contains(&format!("\"{event}\""))).unwrap_or_default() + 1);
        match EVENTS.contains(&event) {
            true => found.add(
                Info,
                "hook-event-not-served",
                position,
                format!("the agent runs {event} itself, and no assertion sees it"),
                "Assert on what it does.",
            ),
            false => {
                let fix = nearest(event, EVENTS).map_or("Remove it.".into(), |near| format!("Did you mean {near}?"));
                found.add(
                    Error,
                    "hook-event-unknown",
                    position,
                    format!("{event} is no hook event, so it never fires"),
                    fix,
                );
            }
        }
    }
}
