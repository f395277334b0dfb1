//! A grader of `claude plugin eval` as an assertion.

use super::contained;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_plan::yaml::Document;
use cowork_types::assertions::arguments::CallPattern;
use cowork_types::focus::RunText;
use cowork_types::input::shapes::{Text, TextOr, Valid};
use cowork_types::input::strict::Issue;
use cowork_types::json::{name_of, present};
use cowork_types::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Regex,
    ToolUsed,
    ToolOrder,
    FileExists,
    Llm,
    Baseline,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    WithOnly,
    Both,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FileTarget {
    source: FileWord,
    path: Text,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FileWord {
    File,
}

type Target = TextOr<RunText, FileTarget>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "type")]
    kind: Kind,
    name: Option<Text>,
    weight: Option<Valid<f64>>,
    arm: Option<Arm>,
    pattern: Option<String>,
    flags: Option<String>,
    target: Option<Target>,
    #[serde(rename = "match")]
    mode: Option<String>,
    tool: Option<Text>,
    input_match: Option<String>,
    min: Option<u64>,
    max: Option<u64>,
    before: Option<TextOr<Text, CallPattern>>,
    after: Option<TextOr<Text, CallPattern>>,
    path: Option<Text>,
    exists: Option<bool>,
    criteria: Option<String>,
    focus: Option<Target>,
    baseline_file: Option<Text>,
}

impl Kind {
    /// Those that it needs, and those that it may have. The body of its file may stand for the first of them all.
    fn keys(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Regex => (&["pattern"], &["flags", "target", "match"]),
            Self::ToolUsed => (&["tool"], &["input_match", "min", "max"]),
            Self::ToolOrder => (&["before", "after"], &[]),
            Self::FileExists => (&["path"], &["exists"]),
            Self::Llm => (&["criteria"], &["focus"]),
            Self::Baseline => (&["criteria", "baseline_file"], &[]),
        }
    }
}

pub struct Grader {
    pub name: Option<String>,
    pub weight: f64,
    pub arm: Option<Arm>,
    pub assertion: Value,
    /// With no `arm`, these cannot pass without the plugin.
    pub names_skill_tool: bool,
    pub reads_mocks: bool,
    /// Its entry in `aggregate-result.json`, less its name.
    pub export: Value,
}

fn issues(written: &Written, fields: &Value, body: &str) -> Vec<Issue> {
    let (needed, optional) = written.kind.keys();
    let is_known = |key: &str| [needed, optional, &["type", "name", "weight", "arm"]].concat().contains(&key);
    let keys = fields.as_object().into_iter().flat_map(|fields| fields.keys());
    let foreign = keys
        .filter(|key| !is_known(key))
        .map(|key| Issue::at(key, format!("a `{}` grader has no such key", name_of(written.kind))));
    let is_given = |key: &str| {
        (["pattern", "criteria"].contains(&key) && !body.is_empty()) || fields.get(key).is_some_and(|value| value != "")
    };
    let missing =
        needed.iter().filter(|key| !is_given(key)).map(|key| Issue::at("type", format!("such a grader needs `{key}`")));
    let bad_mode = count(written.mode.as_deref())
        .is_err()
        .then(|| Issue::at("match", "it is `contains`, `not_contains` or `count:N`"));
    foreign.chain(missing).chain(bad_mode).collect()
}

fn count(mode: Option<&str>) -> Result<Option<u64>, ()> {
    match mode {
        None | Some("contains") => Ok(None),
        Some("not_contains") => Ok(Some(0)),
        Some(other) => other.strip_prefix("count:").and_then(|count| count.trim().parse().ok()).map(Some).ok_or(()),
    }
}

/// `dirs` are the case's folder, and the one that its files must lie in.
pub fn read(document: &Document, body: &str, [case, limit]: [&Path; 2], judge: &str) -> Result<Grader> {
    let it: Written = document.read(|written| issues(written, &document.value, body))?.value;
    let text = it.pattern.as_deref().or(it.criteria.as_deref()).filter(|text| !text.is_empty()).unwrap_or(body);
    let target = it.target.or(it.focus).unwrap_or(TextOr::Short(RunText::LastMessage));
    let focus = match &target {
        TextOr::Short(text) => json!(text),
        TextOr::Long(FileTarget { path, .. }) => json!({"file": path}),
    };
    let judged = |focus, reference: Option<String>| json!({"rubric": [text], "focus": focus, "reference": reference, "votes": 3, "judge_model": judge});
    let [before, after] = [it.before, it.after].map(|call| call.map(|call| call.pattern()));
    let (key, argument, config) = match it.kind {
        Kind::Regex => (
            "text_matches",
            json!({"in": focus, "pattern": text, "flags": it.flags, "count": count(it.mode.as_deref()).unwrap_or_default()}),
            Some(
                json!({"target": target, "pattern": text, "flags": it.flags.unwrap_or_default(), "match": it.mode.unwrap_or("contains".into())}),
            ),
        ),
        Kind::ToolUsed => {
            ("tool_used", json!({"tool": it.tool, "input_match": it.input_match, "min": it.min, "max": it.max}), None)
        }
        Kind::ToolOrder => ("tool_order", json!({"before": before, "after": after}), None),
        Kind::FileExists => ("file_created", json!({"path": it.path, "exists": it.exists.unwrap_or(true)}), None),
        Kind::Llm => ("semantic_matches", judged(focus, None), Some(json!({"criteria": text, "focus": target}))),
        Kind::Baseline => {
            let file = contained(it.baseline_file.as_deref().unwrap_or_default(), &[case], limit)?;
            let reference =
                Some(read_text(&file, "the baseline", MAX_CONFIG_BYTES)?).filter(|text| !text.trim().is_empty());
            let reference =
                reference.ok_or_else(|| Error::usage(format!("the baseline {} is empty", file.display())))?;
            (
                "semantic_matches",
                judged(json!(RunText::Trace), Some(reference)),
                Some(json!({"baseline_file": it.baseline_file, "criteria": text})),
            )
        }
    };
    let (argument, weight, is_judged) =
        (present(argument), it.weight.map_or(1.0, |weight| *weight), key == "semantic_matches");
    let markdown = Some(body).filter(|body| is_judged && !body.is_empty());
    Ok(Grader {
        name: it.name.map(|name| name.to_string()),
        weight,
        arm: it.arm,
        names_skill_tool: it.tool.is_some_and(|tool| &*tool == "Skill"),
        reads_mocks: matches!(target, TextOr::Short(RunText::MockCalls)),
        export: present(
            json!({"type": it.kind, "weight": weight, "graderMarkdown": markdown, "config": config.unwrap_or(argument.clone())}),
        ),
        assertion: json!({key: argument}),
    })
}
