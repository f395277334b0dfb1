//! Which of the plugins' hooks crashed, and which never fired.
//!
//! The agent names a hook only by its event and tool, so each report is traced back to the hooks that were declared.

use crate::fold::event_log::EventLog;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::{Declared, Hook};
use cowork_types::evidence::faults::{Code, Fault, quote};
use cowork_types::json::{self, Fields};
use cowork_types::pattern;
use serde_json::Value;
use std::collections::{HashMap, HashSet};

fn name(frame: &Value) -> &str {
    frame.text("hook_name").or(frame.text("hook_event")).unwrap_or("unnamed")
}

/// The hooks that start on one event are announced together, in the order in which they are declared.
fn batches<'a>(frames: impl Iterator<Item = &'a Value>) -> Vec<Vec<&'a Value>> {
    let frames: Vec<_> = frames.collect();
    let is_start = |frame: &Value| frame["subtype"] == "hook_started";
    let runs = frames.chunk_by(|a, b| is_start(a) && is_start(b) && name(a) == name(b));
    runs.filter(|run| is_start(run[0])).map(<[_]>::to_vec).collect()
}

fn fitting<'a>(declared: &'a Declared, reported: &str) -> Vec<&'a Hook> {
    declared.hooks.iter().filter(|hook| hook.is_reported() && hook.fits(reported)).collect()
}

/// The declared hook behind each `hook_id`, where that is certain.
fn identify<'a>(log: &'a EventLog, declared: &'a Declared) -> HashMap<&'a str, &'a Hook> {
    let (mut known, mut by_name) = (HashMap::new(), HashMap::new());
    for batch in batches(log.system.iter().map(|(_, frame)| frame)) {
        let all: &Vec<_> = by_name.entry(name(batch[0])).or_insert_with(|| fitting(declared, name(batch[0])));
        let hooks: Vec<_> = all.iter().filter(|hook| all.len() == batch.len() || !hook.is_conditional).collect();
        let is_one_list = hooks.iter().all(|hook| (&hook.owner, &hook.kind) == (&hooks[0].owner, &hooks[0].kind));
        if hooks.len() == batch.len() && is_one_list {
            known.extend(batch.iter().zip(hooks).filter_map(|(frame, hook)| Some((frame.text("hook_id")?, *hook))));
        }
    }
    known
}

pub(super) fn failed(log: &EventLog, declared: &Declared) -> Vec<Fault> {
    let known = identify(log, declared);
    let plugin_dirs: Vec<_> = log.init.iter().flat_map(|init| &init.plugins).filter_map(|it| it.text("path")).collect();
    let fault = |(index, (subtype, frame)): (usize, &(String, Value))| {
        // The agent cancels a background hook as it exits, and a permission hook when the user answers first.
        let is_outrun = log.system_at_end.is_some_and(|end| index >= end) || frame["hook_event"] == "PermissionRequest";
        let how = match frame.text("outcome").filter(|_| subtype == "hook_response")? {
            "cancelled" if !is_outrun => "timed out".to_owned(),
            "error" if !is_deliberate(frame, &plugin_dirs) => match frame["exit_code"].as_i64() {
                Some(code) if code != 0 => format!("failed with exit code {code}"),
                _ => "failed".into(),
            },
            _ => return None,
        };
        let said = ["stderr", "stdout"].iter().filter_map(|key| frame.text(key)).find(|text| !text.trim().is_empty());
        let suspects = match frame.text("hook_id").and_then(|id| known.get(id)) {
            Some(hook) => vec![*hook],
            None => suspects(declared, name(frame), said.unwrap_or_default()),
        };
        let blocks = !suspects.is_empty() && suspects.iter().all(|hook| hook.blocks_on_failure == Some(true));
        let how = if blocks { format!("{how}, which its `onFailure` makes a block") } else { how };
        Some(crash(name(frame), &suspects, &how, said))
    };
    log.system.iter().enumerate().filter_map(fault).collect()
}

/// Those that fit the name, or of those the ones whose script the message mentions.
fn suspects<'a>(declared: &'a Declared, reported: &str, said: &str) -> Vec<&'a Hook> {
    let is_prompt = said.contains("-type hooks are not supported");
    let all =
        Vec::from_iter(declared.hooks.iter().filter(|hook| hook.asks_a_model() == is_prompt && hook.fits(reported)));
    let named = Vec::from_iter(all.iter().copied().filter(|hook| scripts(&hook.label).any(|file| said.contains(file))));
    if named.is_empty() { all } else { named }
}

fn scripts(command: &str) -> impl Iterator<Item = &str> {
    pattern!(r"[\w-]+(\.[\w-]+)*\.[a-z]{1,4}\b").find_iter(command).map(|found| found.as_str())
}

fn crash(reported: &str, suspects: &[&Hook], how: &str, said: Option<&str>) -> Fault {
    let mut names = indexmap::IndexSet::new();
    let who = match suspects {
        [hook] => {
            names.extend(scripts(&hook.label).chain([hook.label.as_str()]));
            hook.to_string()
        }
        _ => format!("a {reported} hook"),
    };
    names.extend([reported, reported.split(':').next().unwrap_or_default()]);
    let said = said.map(|text| format!(": {}", quote(text))).unwrap_or_default();
    let names = names.into_iter().map(str::to_owned).collect();
    Fault { code: Code::HookError, message: format!("{who} {how}{said}"), names }
}

/// Exit code 2 blocks, and is also what Python and the shell give when they cannot run a script.
pub fn is_deliberate(frame: &Value, plugin_dirs: &[&str]) -> bool {
    let stderr = frame.text("stderr").unwrap_or_default().trim();
    let never_ran = pattern!(concat!(
        r"^(\S*python[\d.]*: can't open file |(\S*/)?(ba|da|z)?sh: (-c: )?(line )?\d+: |Can't open perl script ",
        r"|error: Failed to spawn|Failed to run: |Hook JSON output validation failed|usage: (?s:.*)\n\S+: error: )"
    ));
    let is_own_scripts_error = stderr.lines().any(|line| {
        plugin_dirs.iter().any(|dir| line.starts_with(dir)) && pattern!(r"^[^:]+: (line )?\d+: ").is_match(line)
    });
    let reply: Value = json::parse(frame.text("stdout").unwrap_or_default()).unwrap_or_default();
    let specific = &reply["hookSpecificOutput"];
    let replies_no = reply["decision"] == "block"
        || reply["continue"] == false
        || matches!(specific.text("permissionDecision"), Some("deny" | "ask"))
        || specific["decision"]["behavior"] == "deny";
    let blocks = frame["exit_code"] == 2 || (replies_no && frame["exit_code"] != 0);
    blocks && !never_ran.is_match(stderr) && !is_own_scripts_error
}

/// The agent tells of a failed `SessionEnd` hook only on its stderr.
pub fn at_session_end(stderr: &str, declared: &Declared) -> Vec<Fault> {
    let of_report = |report: &str| {
        let (command, said) = report.split_once("] failed: ")?;
        let mut hooks = Vec::from_iter(declared.hooks.iter().filter(|hook| hook.event == "SessionEnd"));
        if hooks.len() > 1 {
            hooks.retain(|hook| command.starts_with(hook.label.trim_end_matches('…')));
        }
        Some(crash("SessionEnd", &hooks, "failed", Some(said)))
    };
    stderr.split("SessionEnd hook [").skip(1).filter_map(of_report).collect()
}

/// The hooks that the agent would have reported, and that are sure not to have run.
pub fn never_fired<'a>(declared: &'a Declared, evidence: &Evidence) -> Vec<&'a Hook> {
    let frames = evidence.context_events.seen().iter().filter_map(|event| event.data.as_ref());
    let sizes: HashSet<_> = batches(frames).iter().map(|batch| (name(batch[0]), batch.len())).collect();
    let mut idle = Vec::from_iter(declared.hooks.iter().filter(|hook| hook.is_reported()));
    for (reported, size) in sizes {
        let fitting = fitting(declared, reported);
        let certain = fitting.iter().filter(|hook| !hook.is_conditional).count();
        idle.retain(|hook| match fitting.contains(hook) {
            true => hook.is_conditional && size == certain,
            // The agent knows names for a tool that we may not.
            false => !fitting.is_empty() || reported.split(':').next() != Some(&hook.event),
        });
    }
    idle
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_block_is_told_from_a_script_that_could_not_run() {
        for (code, stdout, stderr, expected) in [
            (2, "", "Not in this folder.", true),
            (2, "", "", true),
            (2, "", "/work/a.sh: line 3: syntax error near unexpected token", true),
            (2, "", "No such file: write the plan first", true),
            (1, r#"{"decision": "block"}"#, "", true),
            (1, "", "Not in this folder.", false),
            (0, r#"{"decision": "block", "reason": 1}"#, "Hook JSON output validation failed", false),
            (2, "", "python3: can't open file '/p/a.py': [Errno 2] No such file or directory", false),
            (2, "", "sh: 0: cannot open /p/a.sh: No such file", false),
            (2, "", "/bin/sh: 1: Syntax error: \"fi\" unexpected", false),
            (2, "", "/p/hooks/a.sh: 2: set: Illegal option -o pipefail", false),
            (2, "", "usage: a.py [-h] mode\na.py: error: the following arguments are required: mode", false),
        ] {
            let frame = json!({"exit_code": code, "stdout": stdout, "stderr": stderr});
            assert_eq!(is_deliberate(&frame, &["/p"]), expected, "{frame}");
        }
    }
}
