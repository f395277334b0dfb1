//! `scaffold` from a recording: a scenario that asks the same of a real model, and expects what this run did.

use super::Recording;
use cowork_plan::yaml;
use cowork_types::json::{Fields, merged, present};
use cowork_types::{Result, rules};
use serde_json::{Value, json};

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
    let fields = present(json!({
        "baseline": "latest",
        "fidelity": result.text("fidelity").unwrap_or("container"),
        "prompt": result.text("prompt").unwrap_or("Write the prompt here."),
        "answers": (!answers.is_empty()).then(|| Value::from_iter(rules)),
        "assert": Value::from_iter(checks.filter(|_| is_whole)),
    }));
    let remarks = [
        (true, "Made from a run. Add the `session` that it needs, and keep the checks that matter."),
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
