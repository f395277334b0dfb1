//! The scenarios and cassettes that a file or folder argument names, in its subfolders too.

use crate::fs::{MAX_CONFIG_BYTES, files_in, head};
use crate::scenario_file::ScenarioFile;
use crate::yaml::Document;
use cowork_types::file_names::{self, CASSETTE_ENDING};
use cowork_types::paths::name;
use cowork_types::settings::Settings;
use cowork_types::text::{listing, nearest};
use cowork_types::{Error, Note, Result, pattern};
use serde_json::Value;
use std::cell::LazyCell;
use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

pub const DRAFT_ENDING: &str = ".yaml.draft";
const YAML: [&str; 2] = [".yaml", ".yml"];

/// Whether a file that was found in the folder `target` lies in one of its subfolders.
pub fn is_in_subfolder(file: &Path, target: &Path) -> bool {
    file.strip_prefix(target).is_ok_and(|within| within.components().count() > 1)
}

/// A run dir holds copies of what its scenario staged.
fn is_searched(folder: &Path) -> bool {
    let is_run = folder.join(file_names::EVENTS).is_file() && folder.join(file_names::TIMELINE).is_file();
    !name(folder).starts_with('.') && name(folder) != "node_modules" && !is_run
}

/// Sorted. Links are followed, but not to a folder that is searched already or that holds `target`.
fn files_below(target: &Path, endings: &[&str]) -> Result<Vec<PathBuf>> {
    let unreadable = |folder: &Path, error| Error::usage(format!("cannot list {}: {error}", folder.display()));
    let real = |folder: &Path| folder.canonicalize().map_err(|error| unreadable(folder, error));
    let mut seen: HashSet<_> = real(target)?.ancestors().skip(1).map(Path::to_owned).collect();
    let (mut files, mut folders) = (Vec::new(), VecDeque::from([target.to_owned()]));
    while let Some(folder) = folders.pop_front() {
        if !seen.insert(real(&folder)?) {
            continue;
        }
        // Reading a pipe would never end. A link that leads nowhere stays, to be reported.
        files.extend(files_in(&folder, endings)?.into_iter().filter(|file| file.is_file() || !file.exists()));
        let entries = folder.read_dir().map_err(|error| unreadable(&folder, error))?.flatten();
        let mut inner: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        inner.sort();
        // Links come last, so that a folder is found under its own name.
        for path in inner.into_iter().filter(|path| is_searched(path)) {
            if path.is_symlink() { folders.push_back(path) } else { folders.push_front(path) }
        }
    }
    files.sort();
    Ok(files)
}

/// The scenarios that a path names, and the YAML files beside them that are passed over.
#[derive(Default)]
pub struct Found {
    pub scenarios: Vec<(PathBuf, Result<ScenarioFile>)>,
    /// Sessions and other YAML that is no scenario.
    pub sessions: Vec<PathBuf>,
    /// Those that look like scenarios, and are another scenario's input.
    pub staged: Vec<PathBuf>,
    /// Those of `init` that still need their author.
    pub drafts: Vec<PathBuf>,
}

impl Found {
    /// Names what was passed over.
    pub fn notes(&self) -> Vec<Note> {
        let notes = [passed_over(&self.sessions, "no scenario"), passed_over(&self.staged, "staged by a scenario")];
        let draft = |file: &PathBuf| {
            Note::Warning(format!("not run: {} is a draft; finish it, and drop `.draft`", file.display()))
        };
        notes.into_iter().flatten().chain(self.drafts.iter().map(draft)).collect()
    }
}

fn passed_over(files: &[PathBuf], why: &str) -> Option<Note> {
    let names = listing(files.iter().map(|file| file.to_string_lossy()));
    match files.len() {
        0 => None,
        1 => Some(Note::Notice(format!("{names} is {why}, and is passed over"))),
        count => Some(Note::Notice(format!("{count} files are passed over, since each is {why}: {names}"))),
    }
}

pub fn scenarios(target: &Path, settings: &Settings) -> Result<Found> {
    if !target.is_dir() {
        return Ok(Found { scenarios: vec![(target.to_owned(), ScenarioFile::load(target))], ..Found::default() });
    }
    let mut found = Found::default();
    for file in files_below(target, &[&YAML[..], &[DRAFT_ENDING]].concat())? {
        if name(&file).ends_with(DRAFT_ENDING) {
            found.drafts.push(file);
            continue;
        }
        let document = Document::load(&file, "scenario");
        let is_scenario = match (&document, is_in_subfolder(&file, target)) {
            (Ok(document), false) => looks_like_scenario(&document.value),
            (Ok(document), true) => is_clearly_scenario(&document.value),
            (Err(_), false) => true,
            (Err(_), true) => may_be_broken_scenario(&file),
        };
        match is_scenario {
            true => found.scenarios.push((file, document.and_then(ScenarioFile::read))),
            false => found.sessions.push(file),
        }
    }
    let staging = Staging::of(&found, settings);
    let is_staged = |(file, loaded): &mut (PathBuf, Result<ScenarioFile>)| {
        let is_only_a_prompt = loaded.as_ref().is_ok_and(|loaded| {
            let mut keys = loaded.document.value.as_object().into_iter().flat_map(|fields| fields.keys());
            keys.all(|key| key == "prompt" || key == "name")
        });
        staging.holds(file, is_only_a_prompt && is_in_subfolder(file, target))
    };
    found.staged = found.scenarios.extract_if(.., is_staged).map(|(file, _)| file).collect();
    Ok(found)
}

/// The file itself, or the cassettes in a folder. There may be none.
pub fn cassettes(target: &Path, settings: &Settings, notes: &mut Vec<Note>) -> Result<Vec<PathBuf>> {
    if !target.is_dir() {
        return Ok(vec![target.to_owned()]);
    }
    let mut files = files_below(target, &[CASSETTE_ENDING])?;
    if files.iter().any(|file| is_in_subfolder(file, target)) {
        let staging = Staging::of(&scenarios(target, settings)?, settings);
        let is_staged = |file: &mut PathBuf| is_in_subfolder(file, target) && staging.holds(file, false);
        notes.extend(passed_over(&Vec::from_iter(files.extract_if(.., is_staged)), "staged by a scenario"));
    }
    Ok(files)
}

/// Each scenario with one file or folder that it stages, as real paths.
struct Staging(Vec<(PathBuf, PathBuf)>);

impl Staging {
    fn of(found: &Found, settings: &Settings) -> Self {
        let mut pairs = Vec::new();
        for (file, loaded) in &found.scenarios {
            // A session that does not load is reported when its scenario runs.
            let session = loaded.as_ref().ok().and_then(|loaded| loaded.session(settings).ok());
            let Some((mut session, base)) = session else { continue };
            (session.trusted_folders, session.hidden) = (Vec::new(), Vec::new());
            let real = session.paths_mut().filter_map(|path| settings.path(path, &base).ok()?.canonicalize().ok());
            let file = LazyCell::new(|| file.canonicalize().ok());
            pairs.extend(real.filter_map(|staged| Some((file.clone()?, staged))));
        }
        // A file that is only another's input stages nothing.
        let all = Self(pairs);
        Self(all.0.iter().filter(|(file, _)| !all.holds_real(file, false)).cloned().collect())
    }

    /// A skill may keep its tests in its own folder. So a folder that holds its scenario hides only what `may_be_data`.
    fn holds(&self, file: &Path, may_be_data: bool) -> bool {
        !self.0.is_empty() && file.canonicalize().is_ok_and(|file| self.holds_real(&file, may_be_data))
    }

    fn holds_real(&self, file: &Path, may_be_data: bool) -> bool {
        let mut around = self.0.iter().filter(|(_, staged)| file.starts_with(staged));
        around.any(|(scenario, staged)| may_be_data || !scenario.starts_with(staged))
    }
}

fn is_scenario_key(key: &str) -> bool {
    nearest(key, ["prompt", "assert", "assertions", "fidelity", "model_script"]).is_some()
        || ["session", "expect_denied", "on_unanswered", "lane", "timeout_ms", "baseline"].contains(&key)
}

/// Any key of a scenario's own, or anything close to `prompt`, makes it one, so that a typo is reported and not skipped.
pub fn looks_like_scenario(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.keys().any(|key| is_scenario_key(key)),
        Value::Array(items) => items.iter().any(|item| item.is_object() && looks_like_scenario(item)),
        _ => false,
    }
}

/// Subfolders hold other programs' YAML, where one key such as `assets` or `session` proves nothing.
fn is_clearly_scenario(value: &Value) -> bool {
    let Value::Object(fields) = value else {
        return value
            .as_array()
            .into_iter()
            .flatten()
            .any(|item| item["prompt"].is_string() && is_clearly_scenario(item));
    };
    let own = fields.keys().filter(|key| is_scenario_key(key) || ["answers", "skills"].contains(&key.as_str())).count();
    let foreign = fields.keys().filter(|key| *key != "name").count() - own;
    let has_prompt = fields.iter().any(|(key, text)| nearest(key, ["prompt"]).is_some() && text.is_string());
    ["model_script", "fidelity", "expect_denied", "on_unanswered"].iter().any(|key| fields.contains_key(*key))
        || (has_prompt && (own > 1 || foreign == 0))
        || (fields.contains_key("assert") && own > foreign)
}

/// For a file that does not parse, as a template or a file of several documents does not.
fn may_be_broken_scenario(file: &Path) -> bool {
    let text = head(file, MAX_CONFIG_BYTES);
    text.is_empty() || names_scenario_key(&text)
}

fn names_scenario_key(text: &str) -> bool {
    pattern!(r#"(?m)(^|\A\s*|\A\s*\{(.*[,\s])?)["']?(prompt|assert|fidelity|model_script)["']?\s*:"#).is_match(text)
}

pub fn is_in_scenarios_folder(file: &Path) -> bool {
    file.parent().is_some_and(|folder| name(folder) == "scenarios")
}

/// For a YAML file that nobody has called a test, and that may be half written.
pub fn is_scenario_in_project(file: &Path, text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}');
    match Document::parse(file, text) {
        Ok(Document { value, .. }) => {
            is_clearly_scenario(&value) || (is_in_scenarios_folder(file) && looks_like_scenario(&value))
        }
        Err(_) => names_scenario_key(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scenarios found among `files`, with a `!` after each that does not load.
    fn found(files: &[(&str, &str)], links: &[(&str, &str)]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        let target = dir.path().join("suite");
        for (name, text) in files {
            crate::fs::write_output(&target.join(name), text).unwrap();
        }
        links.iter().for_each(|(name, to)| std::os::unix::fs::symlink(to, target.join(name)).unwrap());
        let describe = |(file, loaded): &(PathBuf, Result<_>)| {
            format!("{}{}", file.strip_prefix(&target).unwrap().display(), if loaded.is_ok() { "" } else { "!" })
        };
        scenarios(&target, &crate::testing::settings_in(dir.path(), &[]))
            .unwrap()
            .scenarios
            .iter()
            .map(describe)
            .collect()
    }

    #[test]
    fn a_session_among_scenarios_is_passed_over_and_a_typo_is_not() {
        let files =
            [("_session.yaml", "uploads: []\nskills: {local: []}"), ("a.yaml", "prompt: x"), ("b.yml", "promtp: x")];
        assert_eq!(found(&files, &[]), ["a.yaml", "b.yml!"]);
    }

    #[test]
    fn a_subfolder_yields_scenarios_even_broken_ones_and_no_other_yaml() {
        let files = [
            ("in/app.yaml", "name: app\nassets: [a.png]\nversion: 1"),
            ("in/chart.yaml", "kind: {{ .Kind }\n---\nspec:\n  prompt: x"),
            ("in/llm.yaml", "prompt: x\ntemperature: 1"),
            ("in/play.yaml", "- {name: a, assert: {that: b}}"),
            ("in/prompts.yaml", "prompts: [a, b]"),
            ("in/session.yaml", "skills: {local: []}"),
            ("in/deep/good.yaml", "prompt: x"),
            ("in/torn.yaml", "\u{feff}prompt: [x"),
            ("in/typo.yaml", "promt: x\nasert: []"),
            ("in/wordless.yaml", "assert: []"),
            (".hidden/a.yaml", "prompt: x"),
            ("node_modules/a/a.yaml", "prompt: x"),
        ];
        assert_eq!(found(&files, &[]), ["in/deep/good.yaml", "in/torn.yaml!", "in/typo.yaml!", "in/wordless.yaml!"]);
    }

    #[test]
    fn links_are_followed_once_and_never_upwards() {
        let files = [("z/a.yaml", "prompt: x"), ("../shared/b.yaml", "prompt: x"), ("../other/c.yaml", "prompt: x")];
        let links = [("again", "z"), ("z/loop", ".."), ("up", ".."), ("shared", "../shared"), ("self", "self")];
        assert_eq!(found(&files, &links), ["shared/b.yaml", "z/a.yaml"]);
    }

    #[test]
    fn what_is_staged_is_passed_over_but_not_the_tests_inside_their_own_skill() {
        let files = [
            ("a.yaml", "prompt: x\nsession: {folders: [from: data], uploads: [up/one.yaml]}"),
            ("data/b.yaml", "prompt: x\nsession: {folders: [from: ../up]}"),
            ("up/one.yaml", "prompt: x"),
            ("up/two.yaml", "prompt: x"),
            ("skill/assets/template.yaml", "prompt: x"),
            ("skill/tests/c.yaml", "prompt: x\nsession: {skills: {local: [..]}}"),
            ("skill/tests/more/d.yaml", "prompt: x\nassert: []"),
        ];
        assert_eq!(found(&files, &[]), ["a.yaml", "skill/tests/c.yaml", "skill/tests/more/d.yaml", "up/two.yaml"]);
    }
}
