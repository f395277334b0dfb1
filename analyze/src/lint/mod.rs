//! `lint`: all that the loader would refuse in a scenario, and checks that cannot do what they seem to.

mod checks;
mod wording;

use crate::finding::{Findings, NOWHERE, Position};
use crate::{Finding, Severity::*};
use cowork_core::assertions::{Assertion, conflicts};
use cowork_core::baseline::Baseline;
use cowork_core::input::{Document, Issue, strict};
use cowork_core::scenario::{Lane, OnUnanswered, Scenario};
use cowork_core::settings::Settings;
use cowork_core::text::{MAX_CONFIG_BYTES, read_text};
use cowork_core::{Result, pattern};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const MAX_ISSUES: usize = 200;

/// One scenario, as far as it can be read.
struct Sheet<'a> {
    document: &'a Document,
    /// Each entry of `assert`, less the keys that do not load.
    entries: Vec<Assertion>,
    baseline: &'a Baseline,
    found: Findings<'a>,
}

impl Sheet<'_> {
    fn at(&self, path: &str) -> Position {
        self.document.position(path, true).unzip()
    }
}

pub fn scenarios(targets: &[PathBuf], settings: &Settings) -> Result<Vec<Finding>> {
    let (mut all, baseline) = (Vec::new(), Baseline::load("latest", &Settings::default())?);
    for target in targets {
        let files = match target.is_dir() {
            true => {
                cowork_core::targets::scenarios(target, settings)?.scenarios.into_iter().map(|(file, _)| file).collect()
            }
            false => vec![target.clone()],
        };
        for file in &files {
            let mut found = Findings { file, all: &mut all };
            match read_text(file, "scenario", MAX_CONFIG_BYTES) {
                Ok(text) => check(found, &text, &baseline),
                Err(error) => {
                    let fix = error.hint.unwrap_or("Name a scenario, or a folder of them.".into());
                    found.add(Error, if file.is_file() { "parse" } else { "not-found" }, NOWHERE, error.message, fix);
                }
            }
        }
        if files.is_empty() {
            Findings { file: target, all: &mut all }.add(
                Error,
                "no-scenarios",
                NOWHERE,
                "it holds no scenario",
                "A scenario has a `prompt:`.",
            );
        }
    }
    Ok(all)
}

pub fn text(file: &Path, text: &str) -> Result<Vec<Finding>> {
    let mut all = Vec::new();
    check(Findings { file, all: &mut all }, text, &Baseline::load("latest", &Settings::default())?);
    Ok(all)
}

fn check(mut found: Findings, text: &str, baseline: &Baseline) {
    let parsed = Document::parse(Path::new(""), text);
    wording::double_quoted_patterns(text, &mut found);
    match &parsed {
        Err(error) => {
            let parts = pattern!(r"(?s)^(?::(\d+):(\d+))?: (.*)").captures(&error.message);
            let part = |index| parts.as_ref().and_then(|parts| parts.get(index)).map(|part| part.as_str());
            let position = (part(1).and_then(|line| line.parse().ok()), part(2).and_then(|column| column.parse().ok()));
            found.add(
                Error,
                "parse",
                position,
                part(3).unwrap_or(&error.message),
                error.hint.as_deref().unwrap_or("Mend the YAML."),
            );
        }
        Ok(document) if !document.value.is_object() => {
            found.add(Error, "parse", NOWHERE, "it is not a mapping", "Write `prompt:` and `assert:` at the top level.")
        }
        Ok(document) => {
            let mut sheet = Sheet { document, entries: entries(&document.value["assert"]), baseline, found };
            load(&mut sheet);
            checks::examine(&mut sheet);
            wording::examine(&mut sheet);
        }
    }
}

fn entries(assert: &Value) -> Vec<Assertion> {
    let read = |entry: &Value| {
        let keys = entry.as_object().into_iter().flatten();
        Assertion(
            keys.filter_map(|(key, value)| strict::read::<Assertion>(&json!({key: value})).ok())
                .flat_map(|read| read.value.0)
                .collect(),
        )
    };
    match assert {
        Value::Array(entries) => entries.iter().map(read).collect(),
        Value::Object(_) => vec![read(assert)],
        _ => Vec::new(),
    }
}

fn rule_of(issue: &Issue, document: &Value) -> &'static str {
    let is_enum = pattern!(
        r"^(fidelity|execution|lane|on_unanswered|answers\[\d+\]\.(decide|else|grant)|assert\[\d+\]\.(result|path_denied\.(source|agent_scope)|question_options\.order))$"
    );
    match issue.path.as_str() {
        "assertions" if document.get("assert").is_none() => "assertions-key",
        path if issue.is_about_key && document.get(path).is_some() => "unknown-top-key",
        path if issue.is_about_key && pattern!(r"^assert\[\d+\]\.[^.]*$").is_match(path) => "unknown-assert-key",
        path if is_enum.is_match(path) && document["execution"] != "cloud-describe" => "enum-value-invalid",
        path if path.ends_with(".replay_protocol_fidelity") => "authored-replay-fidelity",
        _ if issue.message.contains("`lane: remote`") => "lane-remote-incompatible-key",
        _ => "invalid-scenario",
    }
}

fn load(sheet: &mut Sheet) {
    let (document, mut value) = (sheet.document, sheet.document.value.clone());
    // Without it the reading would end before the rest is looked at.
    let lacks_prompt = !value["prompt"].is_string();
    let written = std::mem::replace(&mut value["prompt"], "".into());
    let (reading, mut issues) = strict::read_past_issues::<Scenario>(&value, MAX_ISSUES);
    if issues.len() == MAX_ISSUES {
        issues.push(Issue::at("", format!("only the first {MAX_ISSUES} faults are listed")));
    }
    issues.extend(lacks_prompt.then(|| {
        Issue::at("prompt", if written.is_null() { "it is required" } else { "expected text; put it in quotes" })
    }));
    issues.extend(conflicts::at_load(&sheet.entries, Lane::deserialize(&value["lane"]).unwrap_or_default()));
    if let Some(reading) = &reading {
        issues.extend(
            reading
                .value
                .issues()
                .into_iter()
                .filter(|issue| !issue.path.starts_with("assert["))
                .chain(reading.broken_patterns()),
        );
        let asks = reading.value.on_unanswered == Some(OnUnanswered::Prompt);
        issues.extend(asks.then(|| Issue::at("on_unanswered", "`prompt` needs a person at the terminal; use `wait`")));
        for issue in reading.misleading_patterns() {
            let text = issue.to_string();
            let (message, fix) = text.rsplit_once("; ").unwrap_or_default();
            sheet.found.add(Warn, "regex-other-dialect", sheet.at(&issue.path), message, fix);
        }
        for note in cowork_core::rules::shadowed(&reading.value.answers, &[]) {
            let (cowork_core::Note::Warning(text) | cowork_core::Note::Notice(text)) = note;
            let (message, fix) = text.rsplit_once("; ").unwrap_or_default();
            let position = sheet.at(message.split(' ').next().unwrap_or_default());
            sheet.found.add(Warn, "answer-shadowed", position, message, fix);
        }
        reading.patterns.iter().for_each(|(path, source)| wording::doubled_backslashes(sheet, path, source));
    }
    for issue in issues {
        let (position, text) = (document.position(&issue.path, issue.is_about_key).unzip(), issue.to_string());
        let (message, fix) =
            text.rsplit_once("; ").unwrap_or((&text, "`cowork run` refuses the file until this is mended"));
        sheet.found.add(Error, rule_of(&issue, &document.value), position, message, fix);
    }
}
