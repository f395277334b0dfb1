//! How a package's hooks have fared: in the agent's run, or else started by hand on a made-up event.

use super::messages::{tidy, users_prerequisite};
use super::stage::{ROOT, Staged};
use cowork_analyze::check::triggers;
use cowork_analyze::package::{Found, HookEntry, Package};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::ending::Mishap;
use cowork_types::evidence::faults::{Code, quote};
use cowork_types::json::Fields;
use cowork_types::skill_rules::*;
use cowork_types::tier::Lane;
use cowork_verdict::fold::faults::hooks::{is_deliberate, never_fired};
use serde_json::{Value, json};

/// Those that the agent is sure to have run.
pub fn fired<'a>(package: &'a Package, evidence: &Evidence) -> Vec<&'a HookEntry> {
    let declared =
        Declared { hooks: package.hooks.iter().map(|hook| hook.declared.clone()).collect(), ..Declared::default() };
    let frames = evidence.context_events.seen().iter().filter_map(|event| event.data.as_ref()?.text("hook_name"));
    let (idle, names) = (never_fired(&declared, evidence), std::collections::HashSet::<_>::from_iter(frames));
    let has_run = |hook: &&HookEntry| {
        hook.declared.is_reported()
            && !idle.contains(&&hook.declared)
            && names.iter().any(|name| hook.declared.fits(name))
    };
    package.hooks.iter().filter(has_run).collect()
}

fn failed(package: &Package, hook: &HookEntry, message: &str, found: &mut Found) {
    let needs_network = cowork_types::pattern!(
        r"(?i)\b403\b|proxy|tunnel|ENOTFOUND|EAI_AGAIN|could not resolve|name resolution|user_config"
    )
    .is_match(message);
    let (rule, why) = match users_prerequisite(package, message) {
        Some(name) => (&NOT_CHECKED, format!("the {} hook needs {name} on the user's computer", hook.declared.event)),
        None if needs_network => {
            (&NOT_CHECKED, format!("it needs the network or the user's settings: {}", tidy(message)))
        }
        None => (&HOOK_FAILED, tidy(message)),
    };
    found.add(rule, &hook.file, hook.line, why);
}

/// Says whether the run's time ran out in one.
pub fn hung(package: &Package, evidence: &Evidence, found: &mut Found) -> bool {
    let frames = Vec::from_iter(evidence.context_events.seen().iter().filter_map(|event| event.data.as_ref()));
    let is_open =
        |frame: &&&Value| frames.iter().all(|it| it["subtype"] != "hook_response" || it["hook_id"] != frame["hook_id"]);
    let open = frames
        .iter()
        .filter(|frame| frame["subtype"] == "hook_started")
        .rfind(is_open)
        .and_then(|frame| frame.text("hook_name"));
    let hook = open
        .filter(|_| evidence.mishap == Some(Mishap::Timeout))
        .and_then(|name| package.hooks.iter().find(|it| it.declared.fits(name)));
    hook.map(|hook| {
        found.add(&HOOK_FAILED, &hook.file, hook.line, format!("a {} hook did not end", hook.declared.event))
    })
    .is_some()
}

/// Returns those that are still to be tried.
pub fn examine<'a>(package: &'a Package, evidence: &Evidence, lane: Lane, found: &mut Found) -> Vec<&'a HookEntry> {
    let (fired, mut left) = (fired(package, evidence), Vec::new());
    for fault in evidence.faults.iter().filter(|fault| fault.code == Code::HookError) {
        let fitting = || package.hooks.iter().filter(|hook| fault.names.iter().any(|name| hook.declared.fits(name)));
        let hook = fitting().find(|hook| fault.names.contains(&hook.declared.label)).or_else(|| fitting().next());
        hook.into_iter().for_each(|hook| failed(package, hook, &fault.message, found));
    }
    for hook in package.hooks.iter().filter(|hook| !fired.iter().any(|it| std::ptr::eq(*it, *hook))) {
        let HookEntry { file, line, declared, .. } = hook;
        if lane == Lane::Remote && declared.fits("SessionStart:startup") {
            found.add(
                &HOOK_NOT_IN_CLOUD,
                file,
                *line,
                "in the cloud this SessionStart hook does not fire for a new task",
            );
        } else if declared.kind != "command" {
            found.add(
                &NOT_CHECKED,
                file,
                *line,
                format!("the {} hook is of type `{}`, and needs a model or a service", declared.event, declared.kind),
            );
        } else if hook.command().is_some()
            && !found.all.iter().any(|it| it.line == Some(*line as u64) && it.file == package.shown(file))
        {
            left.push(hook);
        }
    }
    left
}

/// As a command for the probe.
pub fn by_hand(hook: &HookEntry, staged: &Staged) -> Value {
    let env = json!({"CLAUDE_PLUGIN_ROOT": staged.in_sandbox(), "CLAUDE_PLUGIN_DATA": format!("{ROOT}/data"), "CLAUDE_PROJECT_DIR": ROOT});
    json!({"argv": ["bash", "-c", hook.command()], "env": env, "input": triggers::input(hook, ROOT).to_string()})
}

pub fn judge_by_hand(package: &Package, hook: &HookEntry, end: &Value, found: &mut Found) {
    let said = ["stderr", "stdout"].iter().filter_map(|key| end.text(key)).find(|text| !text.trim().is_empty());
    match end["exit_code"].as_i64() {
        None => {
            _ = found.add(
                &NOT_CHECKED,
                &hook.file,
                hook.line,
                format!("{} had not ended when it was stopped", hook.declared),
            )
        }
        Some(0) => {}
        Some(_) if is_deliberate(end, &[ROOT]) => {}
        Some(code) => failed(
            package,
            hook,
            &format!("{} failed with exit code {code}: {}", hook.declared, quote(said.unwrap_or("no output"))),
            found,
        ),
    }
}
