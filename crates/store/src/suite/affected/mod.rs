//! `--changed`: which tests the changes in a git work tree can affect. When in doubt, a test runs.

mod changes;
mod scope;

use super::inputs::{Inputs, real};
use crate::rerun::{self, Composed};
use changes::{Changes, around, within};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::file_names::{CASSETTE_ENDING, REDACTION_POLICY};
use cowork_types::job::NotRun;
use cowork_types::json::to_value;
use cowork_types::paths::name;
use cowork_types::rules::tools::may_allow;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;
use cowork_types::tools::{DEVICE_REQUEST_FOLDER, REQUEST_FOLDER};
use cowork_types::{Note, Result};
use scope::{Mentions, skill_of};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// A scenario on its lanes, or a recording.
pub struct Candidate {
    name: String,
    /// From the caller's directory.
    file: PathBuf,
    inputs: Inputs,
    /// Why it may depend on more than `inputs`.
    doubt: Option<&'static str>,
    /// Its `skills`, unless a real model is free to pick others.
    scope: Vec<String>,
    /// All that it says and does.
    text: String,
}

impl Candidate {
    fn new(file: &ScenarioFile, calls: Option<String>, settings: &Settings) -> Self {
        let (scenario, session) = (&file.scenario, file.session(settings).ok().map(|(session, _)| session));
        let is_played = calls.is_some() || scenario.model_script.is_some();
        let text = format!("{}{}{}", to_value(scenario), to_value(&session), calls.unwrap_or_default());
        let is_unconfined = scenario.fidelity == Some(Tier::Protocol) || scenario.allow_host_hooks == Some(true);
        let may_connect = [REQUEST_FOLDER, DEVICE_REQUEST_FOLDER]
            .iter()
            .any(|tool| text.contains(tool) || may_allow(&scenario.answers, tool));
        let doubt = match &session {
            None => Some("its session does not load"),
            Some(it) if it.mcp.config.is_some() && is_unconfined => Some("its MCP servers run with no sandbox"),
            Some(it) if it.folders_on_request.is_empty() && may_connect => Some("it may connect any folder"),
            Some(_) => None,
        };
        Self {
            name: scenario.name.clone(),
            file: file.document.file.clone(),
            inputs: Inputs::of_scenario(file, settings),
            doubt,
            scope: if is_played { scenario.skills.clone() } else { Vec::new() },
            text,
        }
    }

    pub fn of_scenario(file: &ScenarioFile, settings: &Settings) -> Self {
        Self::new(&file.on_every_lane(), None, settings)
    }

    pub fn of_recording(path: &Path, options: &rerun::Options, settings: &Settings) -> Self {
        let Ok(Composed { cassette, source, file }) = rerun::compose(path, options, settings) else {
            let (name, doubt) = (path.to_string_lossy().into(), Some("it does not load"));
            return Self {
                name,
                file: path.into(),
                inputs: Inputs::default(),
                doubt,
                scope: Vec::new(),
                text: String::new(),
            };
        };
        let calls = cassette.data.events.iter().filter(|line| line.contains("\"tool_use\""));
        let mut candidate = Self { file: path.into(), ..Self::new(&file, Some(calls.cloned().collect()), settings) };
        let Inputs { own, data, .. } = &mut candidate.inputs;
        // A kept run is a folder, and a source that was deleted has changed too.
        own.push(settings.absolute(path));
        own.extend(crate::cassette::drift::recorded_source(&cassette));
        own.extend(source.as_ref().map(|source| settings.absolute(&source.document.file)));
        data.extend(source.iter().flat_map(ScenarioFile::schema_files).map(|schema| settings.absolute(&schema)));
        data.extend(options.baseline.iter().map(PathBuf::from).filter(|baseline| baseline.is_absolute()));
        candidate
    }
}

enum Reason {
    Changed,
    Doubt(String),
}

/// Tells the affected tests of a suite from the others.
pub struct Filter<'a> {
    settings: &'a Settings,
    changes: Changes,
    /// The real paths of the suite's scenarios, sessions and cassettes.
    tests: HashSet<PathBuf>,
    /// A file that bears on every test has changed.
    affects_all: bool,
    /// By the plugin's folder.
    mentions: RefCell<HashMap<PathBuf, Option<Mentions>>>,
}

impl<'a> Filter<'a> {
    /// `suite` is whole, so that a test is judged alike in every shard. The repository is the one that holds `targets`.
    pub fn new(
        since: &str,
        targets: &[PathBuf],
        suite: &[Candidate],
        settings: &'a Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let target = targets.first().map(|target| settings.absolute(target)).filter(|target| target.exists());
        let dir = target.as_deref().and_then(|target| target.ancestors().find(|path| path.is_dir()));
        let changes = Changes::read(dir.unwrap_or(&settings.cwd), since, settings)?;
        if since == "HEAD" && changes.changed.is_empty() && settings.get(Var::Ci).is_some() {
            let advice = "a fresh checkout never differs from HEAD; name the base, as in `--changed origin/main`";
            notes.push(Note::Warning(advice.into()));
        }
        let dotenv = cowork_plan::environment::dotenv_files(settings);
        let affects_all = changes.changed.iter().any(|path| dotenv.contains(path) || path.ends_with(REDACTION_POLICY));
        let tests = suite.iter().flat_map(|test| &test.inputs.own).map(|path| real(path)).collect();
        Ok(Self { settings, changes, tests, affects_all, mentions: RefCell::default() })
    }

    /// Returns the tests that are to run, and names the others.
    pub fn split<T>(&self, tests: Vec<(T, Candidate)>, notes: &mut Vec<Note>) -> (Vec<T>, Vec<NotRun>) {
        let (mut affected, mut not_run) = (Vec::new(), Vec::new());
        for (test, candidate) in tests {
            match self.reason(&candidate) {
                Some(Reason::Changed) => affected.push(test),
                Some(Reason::Doubt(why)) => {
                    let name = &candidate.name;
                    notes.push(Note::Notice(format!("{name} runs, since git cannot tell if it is affected: {why}")));
                    affected.push(test);
                }
                None => not_run.push(NotRun { name: candidate.name, file: candidate.file.to_string_lossy().into() }),
            }
        }
        (affected, not_run)
    }

    fn reason(&self, test: &Candidate) -> Option<Reason> {
        if self.affects_all {
            return Some(Reason::Changed);
        }
        let (Inputs { own, skills, data, written, .. }, mut doubt) = (&test.inputs, test.doubt.map(str::to_owned));
        let others = own.iter().chain(data).chain(written.iter().filter(|folder| folder.exists()));
        let mut pending =
            Vec::from_iter(skills.iter().map(|it| (it.clone(), true)).chain(others.map(|it| (it.clone(), false))));
        let mut seen = HashSet::new();
        while let Some((input, is_plugin)) = pending.pop() {
            let (links, path) = follow(&input);
            if links.iter().chain([&path]).any(|path| around(&self.changes.changed, path).is_some())
                || within(&self.changes.changed, &path).any(|file| !is_plugin || self.reaches(test, &path, file))
            {
                return Some(Reason::Changed);
            }
            doubt = doubt.or_else(|| self.doubt_about(&path, &links, is_plugin));
            // A link in a plugin is staged as a link, and leads nowhere outside it.
            let inner = within(&self.changes.links, &path).filter(|link| !is_plugin && seen.insert((*link).clone()));
            pending.extend(inner.map(|link| (link.clone(), false)));
        }
        let missing =
            || skills.iter().chain(data).find(|input| !input.exists()).map(|input| self.settings.shown(input));
        doubt.or_else(|| Some(format!("{} is missing", missing()?.display()))).map(Reason::Doubt)
    }

    fn doubt_about(&self, path: &Path, links: &[PathBuf], is_plugin: bool) -> Option<String> {
        let (Changes { root, unseen, .. }, shown) = (&self.changes, |path| self.settings.shown(path));
        if !path.starts_with(root) {
            return Some(format!("{} is outside the repository", shown(path).display()));
        }
        // What git ignores in a plugin is not staged.
        let is_whole = !is_plugin || self.settings.is(Var::Gitset, "0");
        let inside = within(unseen, path).find(|file| is_whole || self.changes.assumed.contains(*file));
        let unseen = links.iter().map(PathBuf::as_path).chain([path]).find_map(|path| around(unseen, path)).or(inside);
        unseen.map(|file| format!("git ignores {}", shown(file).display()))
    }

    /// Whether a file in the folder of one of a test's plugins or skills bears on that test.
    fn reaches(&self, test: &Candidate, plugin: &Path, file: &Path) -> bool {
        let is_hidden = test.inputs.hidden.iter().any(|hidden| file.starts_with(real(hidden)));
        if is_hidden || self.tests.contains(file) || name(file).ends_with(CASSETTE_ENDING) {
            return false;
        }
        // The agent loads every SKILL.md as it starts.
        let skill = file.strip_prefix(plugin).ok().and_then(skill_of).filter(|_| !file.ends_with("SKILL.md"));
        let is_known = |name: &String| test.inputs.skills.iter().any(|root| root.join("skills").join(name).is_dir());
        let Some(skill) = skill.filter(|_| !test.scope.is_empty() && test.scope.iter().all(is_known)) else {
            return true;
        };
        let mut all = self.mentions.borrow_mut();
        let mentions = all.entry(plugin.into()).or_insert_with(|| Mentions::read(plugin, &self.tests));
        !plugin.join("skills").join(skill).is_dir()
            || mentions.as_ref().is_none_or(|mentions| mentions.reached_from(&test.text).contains(skill))
    }
}

/// Each link on the way to `path`, and where they lead. Any of them may have been pointed elsewhere.
fn follow(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let (mut links, mut reached, mut rest) = (Vec::new(), PathBuf::new(), path.to_owned());
    loop {
        let mut components = rest.components();
        match components.next() {
            None => return (links, reached),
            Some(Component::ParentDir) => drop(reached.pop()),
            Some(Component::CurDir) => {}
            Some(part) => reached.push(part),
        }
        rest = components.as_path().to_owned();
        if let Some(target) = reached.read_link().ok().filter(|_| links.len() < MAX_LINKS) {
            links.push(reached.clone());
            reached.pop();
            rest = target.join(rest);
        }
    }
}

#[cfg(test)]
mod tests;
