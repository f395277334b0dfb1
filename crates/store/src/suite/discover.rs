//! A project's tests, with their positions, for an editor or a program that picks what to run.

use super::watched::cassette_of;
use crate::cassette::{Cassette, drift};
use cowork_plan::fs::{MAX_CONFIG_BYTES, head};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::targets;
use cowork_types::file_names::CASSETTE_ENDING;
use cowork_types::location::Location;
use cowork_types::paths::name;
use cowork_types::result::assertion::as_written;
use cowork_types::scenario::spends;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Its paths are absolute.
#[derive(Default)]
pub struct Discovered {
    pub is_cassette: bool,
    pub name: String,
    pub file: PathBuf,
    pub prompt: Option<Location>,
    /// Each entry on one line, and its place.
    pub assertions: Vec<(String, Option<Location>)>,
    pub spends: bool,
    /// A scenario's cassette, or a cassette's scenario.
    pub counterpart: Option<PathBuf>,
    pub error: Option<Error>,
}

fn unloaded(file: &Path, error: Error) -> Discovered {
    let name = name(file).trim_end_matches(CASSETTE_ENDING).trim_end_matches(".yaml").trim_end_matches(".yml").into();
    Discovered { name, error: Some(error), ..Discovered::default() }
}

fn of_scenario(file: &ScenarioFile, settings: &Settings) -> Discovered {
    Discovered {
        name: file.scenario.name.clone(),
        prompt: file.location("prompt", settings),
        assertions: file.entries().map(|(entry, path)| (as_written(&entry), file.location(&path, settings))).collect(),
        spends: spends(&file.scenario),
        counterpart: cassette_of(file, settings).map(|cassette| settings.absolute(&cassette)),
        ..Discovered::default()
    }
}

fn of_cassette(cassette: Cassette) -> Discovered {
    let counterpart = drift::source(&cassette).filter(|source| !source.is_found_by_name).map(|source| source.file);
    Discovered { name: cassette.name().into(), counterpart, ..Discovered::default() }
}

/// Drops the YAML at the top of a project that only a folder of tests would take for a scenario.
pub fn retain_certain(tests: &mut Vec<Discovered>) {
    tests.retain(|test| {
        let is_doubtful = !test.is_cassette && test.error.is_some();
        !is_doubtful || targets::is_scenario_in_project(&test.file, &head(&test.file, MAX_CONFIG_BYTES))
    });
}

/// The scenarios by path, and then the cassettes. One that does not load is listed too.
pub fn tests(targets: &[PathBuf], settings: &Settings, notes: &mut Vec<Note>) -> Result<Vec<Discovered>> {
    let mut all = BTreeMap::new();
    for written in targets {
        let target = settings.absolute(written);
        if !target.exists() {
            return Err(Error::usage(format!("there is no file or folder at {}", written.display())));
        }
        let is_cassette = target.is_file() && target.extension().is_some_and(|extension| extension == "json");
        if !is_cassette {
            for (file, loaded) in targets::scenarios(&target, settings)?.scenarios {
                let test = loaded.map_or_else(|error| unloaded(&file, error), |it| of_scenario(&it, settings));
                all.insert((false, file), test);
            }
        }
        if is_cassette || target.is_dir() {
            for file in targets::cassettes(&target, settings, notes)? {
                let test = Cassette::load(&file).map_or_else(|error| unloaded(&file, error), of_cassette);
                all.insert((true, file), test);
            }
        }
    }
    Ok(all.into_iter().map(|((is_cassette, file), test)| Discovered { is_cassette, file, ..test }).collect())
}
