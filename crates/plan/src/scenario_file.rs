//! Loads scenarios, sessions and answer policies.

use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::yaml::Document;
use crate::{conflicts, json_schema};
use cowork_types::assertions::{Assertion, Check};
use cowork_types::input::shapes::TextOr;
use cowork_types::input::strict::Issue;
use cowork_types::rules::Rule;
use cowork_types::scenario::{Execution, INLINE_SESSION, Scenario};
use cowork_types::session::Session;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::{Error, Note, Result, json};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// A scenario that has loaded, with the file that it came from.
#[derive(Clone)]
pub struct ScenarioFile {
    pub scenario: Scenario,
    pub document: Document,
    pub notes: Vec<Note>,
    /// An absolute folder that stands in for the session's one local plugin.
    pub plugin_dir: Option<String>,
    /// The lanes that the file names, and its assertions for all of them. `scenario` has only those of its lane.
    pub named_lanes: Vec<Lane>,
    pub(crate) all_assertions: Vec<Assertion>,
    /// For one that came out of a recording: the folder of the file that it was first written in.
    pub origin: Option<PathBuf>,
}

impl ScenarioFile {
    pub fn load(file: &Path) -> Result<Self> {
        Self::read(Document::load(file, "scenario")?)
    }

    /// For a caller in another directory. Messages still name the file as it was written.
    pub fn load_in(cwd: &Path, file: &Path, content: Option<&str>) -> Result<Self> {
        let read = || read_text(&cwd.join(file), "scenario", MAX_CONFIG_BYTES);
        // YAML forbids some characters that JSON allows.
        if let Some(value) = content.and_then(|text| json::parse(text).ok()) {
            return Self::read_in(cwd, Document::of_value(file, value));
        }
        Self::read_in(cwd, Document::parse(file, &content.map_or_else(read, |text| Ok(text.to_owned()))?)?)
    }

    pub fn read(document: Document) -> Result<Self> {
        Self::read_in(Path::new(""), document)
    }

    fn read_in(cwd: &Path, document: Document) -> Result<Self> {
        let reading = document.read(issues)?;
        let mut notes: Vec<_> =
            reading.misleading_patterns().map(|issue| Note::Warning(document.describe(&issue))).collect();
        let mut scenario = reading.value;
        for (index, check) in
            scenario.assert.iter().enumerate().flat_map(|(index, entry)| entry.0.iter().map(move |it| (index, it)))
        {
            let issue = check
                .flaw()
                .map(|why| Issue::at(format!("assert[{index}].{}", check.key().name), why).fix("it will fail"));
            notes.extend(issue.map(|issue| Note::Warning(document.describe(&issue))));
        }
        let dir = cwd.join(&document.file).with_file_name("");
        json_schema::inline(&mut scenario.assert, &dir).map_err(|issue| Error::usage(document.describe(&issue)))?;
        if scenario.name.is_empty() {
            let name = document.file.file_name().unwrap_or_default().to_string_lossy();
            scenario.name = name.strip_suffix(".yaml").or(name.strip_suffix(".yml")).unwrap_or(&name).to_owned();
        }
        if scenario.fidelity.is_none() {
            let file = document.file.display();
            notes.push(Note::Warning(format!(
                "{file}: no `fidelity:` is given, so it runs at `container`; `fidelity: cowork` is closer to Desktop"
            )));
        }
        let (named_lanes, all_assertions) = (scenario.lane.items().to_vec(), scenario.assert.clone());
        let file = Self { scenario, document, notes, plugin_dir: None, named_lanes, all_assertions, origin: None };
        Ok(if let [only] = file.named_lanes[..] { file.on_lane(only) } else { file })
    }

    /// The scenario as it runs on one lane, which need not be one that it names.
    #[must_use]
    pub fn on_lane(mut self, lane: Lane) -> Self {
        self.scenario.lane = TextOr::Short(lane);
        self.scenario.assert = self.all_assertions.iter().filter(|entry| entry.is_for(lane)).cloned().collect();
        self
    }

    /// With the assertions of all lanes, to learn what it may need. It is not to be run.
    #[must_use]
    pub fn on_every_lane(&self) -> Self {
        let mut file = self.clone();
        file.scenario.assert.clone_from(&self.all_assertions);
        file
    }

    /// Changes each check, on every lane.
    #[must_use]
    pub fn with_checks(mut self, change: impl FnMut(&mut Check)) -> Self {
        self.scenario.assert.iter_mut().chain(&mut self.all_assertions).flat_map(|entry| &mut entry.0).for_each(change);
        self
    }

    /// For a lane that it does not name, and so was not checked against when it was read.
    pub(crate) fn refuse_what_its_lane_lacks(&self) -> Result<()> {
        let issues = conflicts::at_load(&self.all_assertions, self.scenario.lane.items());
        issues.first().map_or(Ok(()), |issue| Err(Error::usage(self.document.describe(issue))))
    }

    /// One for each of `lanes` or, if there are none, for each that it names.
    pub fn on_lanes(&self, lanes: &[Lane]) -> Vec<Self> {
        let lanes = indexmap::IndexSet::<_>::from_iter(if lanes.is_empty() { &self.named_lanes } else { lanes });
        lanes.into_iter().map(|lane| self.clone().on_lane(*lane)).collect()
    }

    /// Absolute.
    pub fn fixture_dir(&self, settings: &Settings) -> Result<Option<PathBuf>> {
        let folder = self.scenario.workspace_fixture.as_ref().map(|written| settings.path(written, self.dir()));
        Ok(folder.transpose()?.map(|folder| settings.absolute(&folder)))
    }

    /// The files whose content now stands in its `artifact_json` checks.
    pub fn schema_files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.document.value["assert"].as_array().into_iter().flatten();
        entries.filter_map(|entry| Some(self.dir().join(entry["artifact_json"]["schema"]["file"].as_str()?)))
    }

    pub fn dir(&self) -> &Path {
        self.document.file.parent().unwrap_or(Path::new(""))
    }

    /// The session file's path, unless the session is inline.
    pub fn session_file(&self, settings: &Settings) -> Result<Option<PathBuf>> {
        match &self.scenario.session {
            TextOr::Short(path) if path != INLINE_SESSION => settings.path(path, self.dir()).map(Some),
            _ => Ok(None),
        }
    }

    /// The session, and the folder that its relative paths start from.
    pub fn session(&self, settings: &Settings) -> Result<(Session, PathBuf)> {
        let (mut session, base) = match (&self.scenario.session, self.session_file(settings)?) {
            (_, Some(file)) => (load_session(&file)?, file.parent().unwrap_or(&file).to_owned()),
            (TextOr::Long(session), _) => ((**session).clone(), self.dir().to_owned()),
            _ => (Session::default(), self.dir().to_owned()),
        };
        let Some(other) = &self.plugin_dir else { return Ok((session, base)) };
        let refuse = |why: String| {
            Error::usage(format!("{other} cannot stand in for the plugin of {}: {why}", self.scenario.name))
        };
        match session.plugins.local_plugins.as_mut_slice() {
            [own] if settings.path(own, &base)?.file_name() == Path::new(other).file_name() => {
                *own = other.clone().try_into().map_err(Error::usage)?
            }
            [own] => {
                return Err(refuse(format!("its folder's name is not that of {own}, and a mount is named after it")));
            }
            all => return Err(refuse(format!("`local_plugins` must have one entry, and has {}", all.len()))),
        }
        Ok((session, base))
    }
}

pub fn issues(scenario: &Scenario) -> Vec<Issue> {
    let mut issues = conflicts::at_load(&scenario.assert, scenario.lane.items());
    if let [first, rest @ ..] = scenario.lane.items()
        && (rest.len() > 1 || rest.contains(first))
    {
        issues.push(Issue::at("lane", "a lane is named twice").fix("write `[local, remote]`"));
    }
    for (index, metric) in scenario.metrics.iter().enumerate() {
        let is_second = scenario.metrics[..index].iter().any(|other| other.id == metric.id);
        issues.extend(is_second.then(|| Issue::at(format!("metrics[{index}].id"), "another metric has this id")));
    }
    if scenario.execution == Execution::CloudDescribe {
        issues.push(Issue::at("execution", "`cloud-describe` is reserved").fix("use `local`"));
    }
    if scenario.model_script.as_ref().is_some_and(Vec::is_empty) {
        issues.push(Issue::at("model_script", "the script needs at least one turn"));
    }
    issues
}

pub fn load_session(file: &Path) -> Result<Session> {
    let document = Document::load(file, "session")?;
    if document.value.is_null() {
        return Ok(Session::default());
    }
    Ok(document.read(|_| Vec::new())?.value)
}

/// The rules of an `--answer-policy` file: a list, or a mapping with one under `answers`.
pub fn load_policy(file: &std::path::Path) -> Result<Vec<Rule>> {
    #[derive(Deserialize)]
    struct Policy {
        answers: Vec<Rule>,
    }
    let document = crate::yaml::Document::load(file, "answer policy")?;
    match document.value {
        Value::Object(_) => Ok(document.read::<Policy>(|_| Vec::new())?.value.answers),
        _ => Ok(document.read(|_| Vec::new())?.value),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::parse;

    #[track_caller]
    fn refused(text: &str, expected: &str) {
        let error = parse(text).err().expect("it loaded");
        assert!(error.message.contains(expected), "{}", error.message);
    }

    #[test]
    fn a_typo_is_placed_and_corrected() {
        refused("promt: hi", "s.yaml:1:1: unknown key `promt`; did you mean `prompt`?");
        refused(
            "prompt: x\nassert:\n  - tool_caled: Bash",
            "s.yaml:3:5: unknown key `tool_caled`; did you mean `tool_called`?",
        );
        refused(
            "prompt: x\nsession:\n  plugins: {local_plugin: [a]}",
            "s.yaml:3:13: unknown key `local_plugin`; did you mean `local_plugins`?",
        );
        refused("prompt: x\nmodel_script:\n  - bahs: ls", "s.yaml:3:5: unknown key `bahs`; did you mean `bash`?");
    }

    #[test]
    fn nothing_is_coerced() {
        refused("prompt: x\nanswers: [{when_question: a, choose: 2}]", "s.yaml:2:38: answers[0].choose: expected text");
        refused("prompt: x\nassert:", "s.yaml:2:1: assert: expected a list, found nothing");
        refused("prompt: x\ntimeout_ms:", "found nothing");
        refused("prompt: x\ntimeout_ms: '5'", "expected a whole number, 1 or more");
        refused("prompt: x\nsession: [a]", "found a list");
        refused("prompt: x\nassert: [{allow_stall: false}]", "only `true`");
        assert!(parse("prompt: x\nanswers: [{when_question: a, choose: Yes}]\ntimeout_ms: 1e3").is_ok());
    }

    #[test]
    fn patterns_and_predicates_are_checked_at_load() {
        refused("prompt: x\nassert: [{transcript_matches: '(?i)a'}]", "patterns ignore case already");
        refused("prompt: x\nanswers: [{when_question: '(', choose: a}]", "answers[0].when_question");
        refused("prompt: x\nanswers: [{when_tool: Bash, allow_if: 'a =='}]", "not a JavaScript expression");
        refused("prompt: x\nassert: [{tool_not_called: 'Bash|Read'}]", "looks like a regex");
    }

    #[test]
    fn every_issue_is_listed_once() {
        let error = parse("promt: x\nlane: far\nassert:\n  - max_turns: many\n  - {artifact_json: {artifat: a}}")
            .err()
            .unwrap();
        let hint = error.hint.unwrap();
        let places: Vec<_> = hint.lines().map(|line| line.split(": ").next().unwrap()).collect();
        assert_eq!(places, ["s.yaml:1:1", "s.yaml:2:7", "s.yaml:4:16", "s.yaml:5:22"]);
    }

    #[test]
    fn keys_of_later_releases_say_so() {
        refused("prompt: x\nlegs: []", "after 3.5");
        refused("prompt: x\nassert: [{semantic_pairwise: {}}]", "after 3.5");
        refused("prompt: x\nassert: [{tool_not_called: {tool: Bash, count: {max: 1}}}]", "takes no `count`");
    }
}
