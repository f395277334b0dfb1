//! What a run on the cloud lane has delivered, and which of that lane's differences it has met.

use super::event_log::EventLog;
use cowork_types::cloud::{CLOUD, CLOUD_LINE, CloudRun};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::Declared;
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::text::listing;
use cowork_types::tools::{DEVICE_SERVER, SEND_FILE};
use serde::Deserialize;

pub(super) fn derive(log: &EventLog, declared: &Declared, evidence: &mut Evidence) {
    let run = log.system_events(CLOUD_LINE).last().and_then(|line| CloudRun::deserialize(line).ok());
    evidence.cloud = run.map(|run| CloudRun { differences: differences(log, declared, &run), ..run });
}

/// What the container's own tools were given, and what they and its hooks have answered. The device has a local session's paths.
fn texts(log: &EventLog) -> Vec<String> {
    let in_container = log.all_calls().filter(|call| !call.name.contains(DEVICE_SERVER));
    let texts = in_container.flat_map(|call| {
        [call.input.to_string()].into_iter().chain(log.result(call.id.as_deref()).map(|result| result.text.clone()))
    });
    texts.chain(log.system_events("hook_response").filter_map(|frame| frame.string("stderr"))).collect()
}

fn differences(log: &EventLog, declared: &Declared, run: &CloudRun) -> Vec<String> {
    let (texts, errors) = (texts(log), || log.results.iter().filter(|result| result.is_error));
    let has_failed_on = |sign: &regex::Regex| errors().any(|result| sign.is_match(&result.text));
    let is_missing = pattern!("(?i)no such file|not exist|not found|ENOENT|can't open");
    let has_missed = |place: &str| errors().any(|it| it.text.contains(place) && is_missing.is_match(&it.text));
    let early = run.early_skill.as_ref().map(|skill| {
        let literal = (!skill.unexpanded.is_empty())
            .then(|| format!(", and the model reads {} as written", listing(&skill.unexpanded)));
        format!(
            "the first message invokes {} before the container exists, so its base directory, {}/{0}, is missing{}. \
             Have the skill look for its files under {}/plugins",
            skill.id,
            CLOUD.missing_skill_folders,
            literal.unwrap_or_default(),
            CLOUD.config,
        )
    });
    let has_started = |event: &String| log.system_events("hook_started").any(|frame| frame["hook_event"] == *event);
    let mut late_hooks = declared.hooks.iter().filter(|hook| CLOUD.hooks_only_on_resume.contains(&hook.event));
    let late_hook = late_hooks.find(|hook| !has_started(&hook.event));
    let found = [
        texts.iter().any(|text| pattern!(r"(^|[^\w/.])/sessions\b|\bmnt/(outputs|uploads)\b").is_match(text)).then(|| {
            format!(
                "there is no /sessions, and so no mnt/outputs or mnt/uploads. The agent works in {}; have it give a \
                 script its paths",
                CLOUD.cwd
            )
        }),
        early,
        late_hook.map(|hook| format!("{hook} fires only when a session is resumed")),
        has_failed_on(pattern!("No such tool available: mcp__cowork__"))
            .then(|| format!("there is no present_files, nor any tool of its server. {SEND_FILE} delivers files")),
        has_failed_on(pattern!("No such tool available: mcp__workspace__bash")).then(|| "the shell is Bash".into()),
        has_failed_on(pattern!("No such tool available: mcp__plugin_")).then(|| {
            format!("a plugin's MCP server runs on the user's computer, as mcp__{DEVICE_SERVER}__<server>__<tool>")
        }),
        has_missed(&CLOUD.staged_files).then(|| {
            format!(
                "a file of a connected folder is in the container only once it is staged (`stage:` in a script), and \
                 uploads are where they were seen on {}",
                run.uploads
            )
        }),
    ];
    found.into_iter().flatten().collect()
}
