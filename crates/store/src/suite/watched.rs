//! The tests that `watch` was pointed at, and the files that each depends on.

use super::inputs::{Inputs, real};
use crate::cassette::{Cassette, destination, drift};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::targets;
use cowork_types::Note;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Test {
    /// The scenario to run, or the cassette to rerun. Absolute.
    pub file: PathBuf,
    /// For a scenario. A cassette has its own.
    pub lane: Option<Lane>,
    pub kind: Kind,
    /// Real paths, of files and folders.
    pub inputs: Vec<PathBuf>,
    /// It calls a real model.
    pub spends: bool,
}

/// What tells a test from the others.
pub type Key = (PathBuf, Option<Lane>);

impl Test {
    pub fn key(&self) -> Key {
        (self.file.clone(), self.lane)
    }
}

#[derive(Clone)]
pub enum Kind {
    Run,
    /// With the scenario whose assertions and session it takes.
    Rerun(Option<PathBuf>),
}

/// The cassette that was recorded from a scenario, if it is in one of the usual places.
pub fn cassette_of(file: &ScenarioFile, settings: &Settings) -> Option<PathBuf> {
    let (usual, dir) = (destination::default_path(file), settings.cwd.join(file.dir()));
    let places = [settings.cwd.join(&usual), dir.join("..").join(&usual), dir.join(usual.file_name()?)];
    let own = settings.cwd.join(&file.document.file).canonicalize().ok();
    // A namesake in another folder may have the same default path.
    let is_its_own = |place: &PathBuf| {
        let source = Cassette::load(place).ok().and_then(|cassette| drift::recorded_source(&cassette));
        source.filter(|source| source.exists()).is_none_or(|source| source.canonicalize().ok() == own)
    };
    places.into_iter().filter(|place| place.is_file()).find(is_its_own)
}

pub struct Finder<'a> {
    pub settings: &'a Settings,
    pub may_spend: bool,
    /// They outrank each scenario's own.
    pub lanes: Vec<Lane>,
}

impl Finder<'_> {
    /// A file that does not load is a test all the same: running it reports why, and saving it runs it again.
    pub fn tests(&self, targets: &[PathBuf], notes: &mut Vec<Note>) -> Vec<Test> {
        let mut tests = Vec::<Test>::new();
        for target in &Vec::from_iter(targets.iter().map(|target| self.settings.cwd.join(target))) {
            let is_cassette = target.extension().is_some_and(|extension| extension == "json");
            let cassettes = if is_cassette {
                vec![target.clone()]
            } else {
                let found = target.is_dir().then(|| targets::cassettes(target, self.settings, notes));
                found
                    .and_then(|found| found.map_err(|error| notes.push(Note::Warning(error.message))).ok())
                    .unwrap_or_default()
            };
            let scenarios = (!is_cassette)
                .then(|| targets::scenarios(target, self.settings))
                .into_iter()
                .flatten()
                .flat_map(|found| found.scenarios);
            for (file, loaded) in scenarios {
                let each = loaded.map_or(vec![None], |it| it.on_lanes(&self.lanes).into_iter().map(Some).collect());
                tests.extend(each.into_iter().filter_map(|loaded| self.of_scenario(file.clone(), loaded, notes)));
            }
            tests.extend(cassettes.into_iter().filter_map(|file| self.of_cassette(file)));
        }
        let mut seen = std::collections::HashSet::new();
        tests.retain(|test| seen.insert((self.settings.absolute(&test.file), test.lane)));
        tests
    }

    fn of_scenario(&self, file: PathBuf, loaded: Option<ScenarioFile>, notes: &mut Vec<Note>) -> Option<Test> {
        let mut inputs = self.inputs_of(&file, loaded.as_ref());
        let lane = loaded.as_ref().map(|loaded| loaded.scenario.lane());
        let spends =
            self.may_spend && loaded.as_ref().is_some_and(|loaded| cowork_types::scenario::spends(&loaded.scenario));
        let Some(live) = loaded.filter(|loaded| loaded.scenario.model_script.is_none() && !self.may_spend) else {
            return Some(Test { spends, lane, ..self.test(file, Kind::Run, inputs) });
        };
        let Some(cassette) = cassette_of(&live, self.settings) else {
            let why = "has neither a `model_script` nor a cassette, so it is left out; record it, or pass --live";
            let lane = lane.filter(|lane| live.named_lanes != [*lane]).map(|lane| format!(" [{lane}]"));
            notes.push(Note::Warning(format!("{}{} {why}", file.display(), lane.unwrap_or_default())));
            return None;
        };
        inputs.push(cassette.clone());
        Some(self.test(cassette, Kind::Rerun(Some(file)), inputs))
    }

    fn of_cassette(&self, file: PathBuf) -> Option<Test> {
        let (mut inputs, mut scenario) = (vec![file.clone()], None);
        if let Ok(cassette) = Cassette::load(&file) {
            if !self.lanes.is_empty() && !self.lanes.contains(&cassette.lane()) {
                return None;
            }
            scenario = drift::source(&cassette).filter(|source| !source.is_found_by_name).map(|source| source.file);
            inputs.extend(match &scenario {
                Some(source) => self.inputs_of(source, ScenarioFile::load(source).ok().as_ref()),
                None => Inputs::of_cassette(&cassette, self.settings).read().cloned().collect(),
            });
        }
        Some(self.test(file, Kind::Rerun(scenario), inputs))
    }

    fn test(&self, file: PathBuf, kind: Kind, inputs: Vec<PathBuf>) -> Test {
        Test {
            file,
            lane: None,
            kind,
            spends: false,
            inputs: inputs.iter().map(|input| real(&self.settings.absolute(input))).collect(),
        }
    }

    fn inputs_of(&self, file: &Path, loaded: Option<&ScenarioFile>) -> Vec<PathBuf> {
        loaded.map_or(vec![file.to_owned()], |it| Inputs::of_scenario(it, self.settings).read().cloned().collect())
    }
}
