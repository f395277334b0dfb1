//! Text in a scenario that does not mean what it seems to.

use super::LintedScenario;
use crate::Severity::*;
use crate::finding::{Findings, on_line};
use cowork_types::json::Fields;
use cowork_types::pattern;
use serde_json::Value;
use std::collections::BTreeSet;

const FOLDERS: [&str; 14] =
    ["outputs", "mnt", "tmp", "home", "users", "var", "etc", "usr", "bin", "dev", "opt", "workspace", "root", "srv"];

/// On the raw text, since such an escape often makes the YAML invalid.
pub fn double_quoted_patterns(text: &str, found: &mut Findings) {
    let odd_backslashes = pattern!(concat!(
        r"^\s*(?:-\s*)?(?:matches|(?:transcript|tool_result)_(?:not_)?matches|when_question|question_asked|subagent_dispatched|hook_blocked",
        r#"|reference_read|no_observed_reference_access)\s*:\s*"(?:[^"\\]|\\\\)*\\[^\\]"#
    ));
    for (number, _) in (1..).zip(text.lines()).filter(|(_, line)| odd_backslashes.is_match(line)) {
        found.add(
            Warn,
            "regex-double-quoted",
            on_line(number),
            "in double quotes YAML takes the backslash, and the pattern never sees it",
            "Use single quotes.",
        );
    }
}

pub fn doubled_backslashes(linted: &mut LintedScenario, path: &str, source: &str) {
    if let Some(found) = pattern!(r"(?:^|[^\\])\\(\\\.|\\[dwsbDWSB](?-u:\b))").captures(source) {
        let message =
            format!("`\\{}` matches a real backslash, so a negative check with this pattern cannot fail", &found[1]);
        linted.found.add(
            Warn,
            "regex-doubled-backslash",
            linted.at(path),
            message,
            format!("Outside double quotes, write `{}`.", &found[1]),
        );
    }
}

pub fn examine(linted: &mut LintedScenario) {
    let scenario = &linted.document.value;
    if scenario.get("fidelity").is_none() {
        linted.found.add(
            Warn,
            "fidelity-defaulted",
            linted.at(""),
            "no tier is named, so it runs at `container`",
            "Add `fidelity: cowork`, which is how Desktop runs the agent.",
        );
    }
    let prompt = scenario.text("prompt").filter(|prompt| !prompt.trim_start().starts_with('/')).unwrap_or_default();
    let words = pattern!(r#"[\s(\[{"']/(\S+)"#).captures_iter(prompt).filter_map(|found| found.get(1));
    let is_command = |word: &&str| {
        pattern!(r"(?-u)^[A-Za-z][\w-]*(:[A-Za-z][\w-]*)?$").is_match(word)
            && !FOLDERS.contains(&word.to_lowercase().as_str())
    };
    for command in words
        .map(|word| word.as_str().trim_end_matches(|c| ".,;:!?)]}\"'".contains(c)))
        .filter(is_command)
        .collect::<BTreeSet<_>>()
    {
        let message = format!("/{command} is a command only at the start of a prompt; here it is prose");
        linted.found.add(Warn, "prompt-slash-not-leading", linted.at("prompt"), message, "Move it to the start.");
    }
    let is_position =
        |choice: &Value| choice.as_str().is_some_and(|choice| pattern!("^(first|[0-9]+)$").is_match(choice));
    if let Some(index) = scenario
        .list("answers")
        .iter()
        .position(|rule| is_position(&rule["choose"]) || rule.list("choose").iter().any(is_position))
    {
        let position = linted.at(&format!("answers[{index}].choose"));
        linted.found.add(
            Info,
            "positional-choose-order",
            position,
            "a model may list the options in another order",
            "Choose by label, if the labels are fixed.",
        );
    }
}
