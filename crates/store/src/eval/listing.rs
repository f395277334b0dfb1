//! A project's eval cases, with their positions, for an editor or a program that picks what to run.

use super::discover::{Found, Suite, entries_key};
use super::formats::{Loaded, Test, load_suites};
use super::subject::Subjects;
use cowork_plan::yaml::Document;
use cowork_types::Error;
use cowork_types::eval::Refusal;
use cowork_types::eval::options::Options;
use cowork_types::input::strict::item_path;
use cowork_types::location::Location;
use cowork_types::paths::name;
use cowork_types::settings::Settings;
use std::path::{Path, PathBuf};

/// Its paths are absolute.
pub struct ListedCase {
    pub id: String,
    /// What an eval must be pointed at to find it.
    pub target: PathBuf,
    pub name: String,
    pub title: String,
    pub suite: PathBuf,
    pub location: Location,
    pub error: Option<Error>,
}

fn location(file: &Path, position: Option<(u64, u64)>) -> Location {
    let (line, column) = position.unwrap_or_default();
    Location { file: file.to_string_lossy().into(), line, column }
}

fn of_suite(suite: &Suite, subjects: &mut Subjects) -> Vec<ListedCase> {
    let mut loaded = Loaded::default();
    load_suites(std::slice::from_ref(suite), subjects, &mut loaded);
    let (suite, document) = match suite {
        Suite::Cases(folder, _) => (folder, None),
        Suite::Json(file) => (file, Document::load(file, "the suite").ok()),
    };
    let position = |entry: Option<usize>| {
        let document = document.as_ref()?;
        document.position(&item_path(entries_key(&document.value).unwrap_or_default(), entry?), true)
    };
    let listed = |Test { case, entry, .. }: Test| ListedCase {
        title: case.title(),
        location: location(&case.file, position(entry)),
        id: case.id,
        target: case.file,
        name: case.name,
        suite: suite.clone(),
        error: None,
    };
    let refused = |(index, Refusal { file, why }): (usize, Refusal)| {
        let mut written = super::discover::CASE_FILES.iter().map(|name| file.join(name));
        ListedCase {
            id: format!("{}!{index}", file.display()),
            name: name(&file).into(),
            title: name(&file).into(),
            suite: suite.clone(),
            location: location(&written.find(|file| file.is_file()).unwrap_or(file.clone()), None),
            error: Some(Error::usage(why)),
            target: file,
        }
    };
    loaded.tests.into_iter().map(listed).chain(loaded.refused.into_iter().enumerate().map(refused)).collect()
}

/// One that does not load is listed too.
pub fn cases(projects: &[PathBuf], settings: &Settings) -> Vec<ListedCase> {
    let (options, mut suites) = (Options::default(), Vec::new());
    for folder in projects.iter().filter_map(|project| settings.absolute(project).canonicalize().ok()) {
        let found = Found::in_project(&folder).suites;
        suites.extend(Vec::from_iter(found.into_iter().filter(|suite| !suites.contains(suite))));
    }
    let mut subjects = Subjects::new(&options, settings);
    suites.iter().flat_map(|suite| of_suite(suite, &mut subjects)).collect()
}
