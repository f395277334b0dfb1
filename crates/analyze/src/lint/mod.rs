//! `lint`: all that the loader would refuse in a scenario, and checks that cannot do what they seem to.

mod checks;
mod wording;

use crate::Finding;
use crate::Severity::*;
use crate::Unsaved;
use crate::files::has_extension;
use crate::finding::{Findings, NOWHERE, Position};
use cowork_plan::yaml::Document;
use cowork_plan::{conflicts, targets};
use cowork_types::assertions::Assertion;
use cowork_types::baseline::Baseline;
use cowork_types::error::Kind;
use cowork_types::input::shapes::OneOrMany;
use cowork_types::input::strict::IssueKind;
use cowork_types::input::strict::{self, Issue};
use cowork_types::scenario::Scenario;
use cowork_types::settings::Settings;
use cowork_types::tier::{Lane, OnUnanswered};
use cowork_types::views::lint::Lint;
use cowork_types::{Result, pattern};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MAX_ISSUES: usize = 200;

/// One scenario, as far as it can be read.
struct LintedScenario<'a> {
    document: &'a Document,
    /// Each entry of `assert`, less the keys that do not load.
    entries: Vec<Assertion>,
    baseline: &'a Baseline,
    found: Findings<'a>,
}

impl LintedScenario<'_> {
    fn at(&self, path: &str) -> Position {
        self.document.position(path, true).unzip()
    }

    fn lanes(&self) -> Vec<Lane> {
        let named = OneOrMany::<Lane>::deserialize(&self.document.value["lane"]);
        named.map_or(vec![Lane::Local], |lanes| lanes.items().to_vec())
    }
}

/// The scenarios in a folder, each with its document if the search has parsed it.
/// A buffer counts if it looks like one, or if its file on disk does.
fn scenarios_in(dir: &Path, unsaved: &Unsaved, settings: &Settings) -> Result<BTreeMap<PathBuf, Option<Document>>> {
    let found = targets::scenarios(dir, settings)?;
    let is_scenario = |(file, text): &(PathBuf, &str)| {
        let is_yaml = has_extension(file, &["yaml", "yml"]) && !found.staged.contains(file);
        is_yaml
            && Document::parse(file, text)
                .map_or(!found.sessions.contains(file), |it| targets::looks_like_scenario(&it.value))
    };
    let buffers = Vec::from_iter(unsaved.beneath(dir).into_iter().filter(is_scenario).map(|(file, _)| (file, None)));
    let on_disk = found.scenarios.into_iter().map(|(file, loaded)| {
        let document = loaded.ok().filter(|_| !unsaved.has(&file)).map(|loaded| loaded.document);
        (file, document)
    });
    Ok(on_disk.chain(buffers).collect())
}

pub fn scenarios(given: &[PathBuf], unsaved: &Unsaved, settings: &Settings) -> Result<Lint> {
    let (mut all, baseline) = (Vec::new(), cowork_plan::baselines::load("latest", &Settings::default())?);
    for target in given {
        let files = match target.is_dir() {
            true => scenarios_in(target, unsaved, settings)?,
            false => [(target.clone(), None)].into(),
        };
        let is_empty = files.is_empty();
        for (file, document) in files {
            let mut found = Findings { file: &file, all: &mut all };
            match unsaved.read(&file, "scenario") {
                Ok(text) => check(found, &text, document, &baseline),
                Err(error) => {
                    let fix = error.hint.unwrap_or("Name a scenario, or a folder of them.".into());
                    found.add(
                        Error,
                        if unsaved.is_file(&file) { "parse" } else { "not-found" },
                        NOWHERE,
                        error.message,
                        fix,
                    );
                }
            }
        }
        if is_empty {
            Findings { file: target, all: &mut all }.add(
                Error,
                "no-scenarios",
                NOWHERE,
                "it holds no scenario",
                "A scenario has a `prompt:`.",
            );
        }
    }
    Ok(Lint::new(all))
}

pub fn text(file: &Path, text: &str) -> Result<Vec<Finding>> {
    let mut all = Vec::new();
    check(Findings { file, all: &mut all }, text, None, &cowork_plan::baselines::load("latest", &Settings::default())?);
    Ok(all)
}

fn check(mut found: Findings, text: &str, document: Option<Document>, baseline: &Baseline) {
    let parsed = document.map_or_else(|| Document::parse(Path::new(""), text), Ok);
    wording::double_quoted_patterns(text, &mut found);
    match &parsed {
        Err(error) => {
            let (position, why) = match &error.kind {
                Kind::Syntax { position, why } => (position.unzip(), &**why),
                _ => (NOWHERE, &*error.message),
            };
            found.add(Error, "parse", position, why, error.hint.as_deref().unwrap_or("Mend the YAML."));
        }
        Ok(document) if !document.value.is_object() => {
            found.add(Error, "parse", NOWHERE, "it is not a mapping", "Write `prompt:` and `assert:` at the top level.")
        }
        Ok(document) => {
            let mut linted = LintedScenario { document, entries: entries(&document.value["assert"]), baseline, found };
            load(&mut linted);
            checks::examine(&mut linted);
            wording::examine(&mut linted);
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
    let path = issue.path.as_str();
    match issue.kind {
        _ if path == "assertions" && document.get("assert").is_none() => "assertions-key",
        IssueKind::UnknownKey if document.get(path).is_some() => "unknown-top-key",
        IssueKind::UnknownKey if pattern!(r"^assert\[\d+\]\.[^.]*$").is_match(path) => "unknown-assert-key",
        IssueKind::UnknownWord if !path.starts_with("session.") => "enum-value-invalid",
        IssueKind::ReplayOnly => "authored-replay-fidelity",
        IssueKind::WrongLane => "lane-remote-incompatible-key",
        _ => "invalid-scenario",
    }
}

fn load(linted: &mut LintedScenario) {
    let (document, mut value) = (linted.document, linted.document.value.clone());
    // Without it the reading would end before the rest is looked at.
    let lacks_prompt = !value["prompt"].is_string();
    let written = std::mem::replace(&mut value["prompt"], "".into());
    let (reading, mut issues) = strict::read_past_issues::<Scenario>(&value, MAX_ISSUES);
    if issues.len() == MAX_ISSUES {
        issues.push(Issue::at("", format!("only the first {MAX_ISSUES} faults are listed")));
    }
    issues.extend(lacks_prompt.then(|| match written.is_null() {
        true => Issue::at("prompt", "it is required"),
        false => Issue::at("prompt", "expected text").fix("put it in quotes"),
    }));
    issues.extend(conflicts::at_load(&linted.entries, &linted.lanes()));
    if let Some(reading) = &reading {
        issues.extend(
            cowork_plan::scenario_file::issues(&reading.value)
                .into_iter()
                .filter(|issue| !issue.path.starts_with("assert["))
                .chain(reading.broken_patterns()),
        );
        let asks = reading.value.on_unanswered == Some(OnUnanswered::Prompt);
        issues.extend(
            asks.then(|| Issue::at("on_unanswered", "`prompt` needs a person at the terminal").fix("use `wait`")),
        );
        let misleading = reading.misleading_patterns().map(|issue| ("regex-other-dialect", issue));
        let shadowed = cowork_types::rules::shadows::shadowed(&reading.value.answers, &[]).into_iter();
        for (rule, issue) in misleading.chain(shadowed.map(|issue| ("answer-shadowed", issue))) {
            linted.found.add(Warn, rule, linted.at(&issue.path), issue.problem(), issue.fix.unwrap_or_default());
        }
        reading.patterns.iter().for_each(|(path, source)| wording::doubled_backslashes(linted, path, source));
    }
    for issue in issues {
        let (position, message) = (document.position(&issue.path, issue.is_about_key()).unzip(), issue.problem());
        let fix = issue.fix.as_deref().unwrap_or("`cowork run` refuses the file until this is mended");
        linted.found.add(Error, rule_of(&issue, &document.value), position, message, fix);
    }
}
