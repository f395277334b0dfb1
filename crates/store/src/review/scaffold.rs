//! `scaffold` from a recording: a scenario that asks the same of a real model, and expects what this run did.

use super::Recording;
use crate::cassette::Cassette;
use crate::cassette::replay::Playback;
use crate::{locate, rerun};
use cowork_plan::fs::{check_replaceable, head, write_output};
use cowork_plan::yaml;
use cowork_types::json::{Fields, merged, present};
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result, rules};
use serde_json::{Value, json};
use std::path::Path;

/// The recording's turns as a `model_script`. Its paths start from the folder of `out`, or else from the caller's.
pub fn scripted(target: &str, out: Option<&Path>, settings: &Settings, notes: &mut Vec<Note>) -> Result<String> {
    let [recording] = &locate::recordings(target, None, settings, notes)?[..] else {
        return Err(Error::usage(format!("{target} holds several cassettes; name one")));
    };
    let base = out.map_or(settings.cwd.clone(), |out| settings.absolute(out).with_file_name(""));
    rerun::scaffold::script(&Cassette::open(recording)?, &base, settings, notes)
}

/// An earlier scaffold may have been edited since, so without `force` only the very same text is replaced.
pub fn write(out: &Path, yaml: &str, force: bool) -> Result<()> {
    check_replaceable(out, "scaffold", force, |file| head(file, yaml.len() as u64 + 1) == yaml)?;
    write_output(out, yaml)
}

pub fn scenario(recorded: &Recording) -> Result<String> {
    recorded.require_turns()?;
    let result = &recorded.result;
    let mut answers = indexmap::IndexMap::new();
    for asked in recorded.asked() {
        let given =
            asked.questions.iter().filter_map(|question| Some((question, asked.answers?.text(&question.question)?)));
        given.for_each(|(question, answer)| {
            _ = answers.entry(question.title()).or_insert_with(|| rules::giving(question, answer))
        });
    }
    let is_whole = result.is_object() && result["partial"] != true;
    let dispatches = result.list("subagents").len();
    let checks = (result.list("artifacts").iter().map(|artifact| json!({"file_exists": artifact["path"]})))
        .chain((dispatches > 0).then(|| json!({"dispatch_count_max": dispatches})))
        .chain([json!({"result": result["result"]})]);
    let rules =
        answers.iter().map(|(title, rule)| merged([rule.clone(), json!({"when_question": rules::escape(title)})]));
    let kept = recorded.dir().and_then(|dir| Cassette::open(&dir.0).ok());
    let of_cassette = |cassette| rerun::connectors::as_mocks(cassette, &Playback::new(cassette).ok()?.evidence);
    let mocks = recorded.cassette().or(kept.as_ref()).and_then(of_cassette);
    let fields = present(json!({
        "baseline": "latest",
        "fidelity": result.text("fidelity").unwrap_or("container"),
        "lane": result.text("lane").filter(|lane| *lane != "local"),
        "session": mocks.map(|mocks| json!({"mcp": {"mocks": mocks}})),
        "prompt": result.text("prompt").unwrap_or("Write the prompt here."),
        "answers": (!answers.is_empty()).then(|| Value::from_iter(rules)),
        "assert": Value::from_iter(checks.filter(|_| is_whole)),
    }));
    let remarks = [
        (true, "Made from a run. Add to the `session` what it needs, and keep the checks that matter."),
        (!is_whole, "The run did not finish, so nothing is asserted."),
        (is_whole && !result["artifacts"].is_array(), "Its files were not recorded, so none is asserted."),
        (
            answers.values().any(|rule| rule.text("answer").is_some_and(|answer| answer.contains(", "))),
            "An answer holds \", \". If that was several choices, write them as a list.",
        ),
    ];
    let header: String =
        remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| format!("# {remark}\n")).collect();
    Ok(header + &yaml::to_yaml(&fields)?)
}
