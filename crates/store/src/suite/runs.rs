//! What a job in the mode `run` is to run: scenarios, or one scenario on each cell of a matrix.

use super::affected::Candidate;
use super::spending::Planned;
use super::{Selection, no_scenario};
use cowork_plan::matrix::{self, Matrix};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::{Overrides, Plan, targets};
use cowork_types::job::{Cell, NotRun, Variant};
use cowork_types::scenario::spends;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::{Error, Note, Result};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

pub const DEFAULT_MAX_CELLS: u16 = 16;

pub struct MatrixOptions {
    pub file: PathBuf,
    pub max_cells: usize,
    pub allows_truncation: bool,
}

pub struct Test {
    /// On its one lane.
    pub file: ScenarioFile,
    /// In a matrix, and for a scenario that runs on both lanes.
    pub cell: Option<Cell>,
}

pub struct Suite {
    pub tests: Vec<Test>,
    /// How many cells the matrix has, which may be more than are run.
    pub matrix_cells: Option<usize>,
    pub not_run: Vec<NotRun>,
}

/// Each is named from the caller's directory. One that does not load refuses them all.
pub fn scenarios(targets: &[PathBuf], settings: &Settings, notes: &mut Vec<Note>) -> Result<Vec<ScenarioFile>> {
    let (mut files, mut seen, mut names) = (Vec::new(), HashSet::new(), HashMap::new());
    for target in targets {
        let found =
            targets::scenarios(&settings.cwd.join(target), settings).map_err(|it| settings.shorten_error(it))?;
        notes.extend(found.notes().iter().map(|note| settings.shorten_note(note)));
        if found.scenarios.is_empty() {
            return Err(no_scenario(target));
        }
        for (path, loaded) in found.scenarios.into_iter().filter(|(path, _)| seen.insert(settings.absolute(path))) {
            let mut file = loaded.map_err(|error| settings.shorten_error(error))?;
            file.document.file = settings.shown(&path);
            file.notes = file.notes.iter().map(|note| settings.shorten_note(note)).collect();
            files.push(file);
        }
    }
    for ScenarioFile { scenario, document, .. } in &files {
        notes.extend(names.insert(&scenario.name, &document.file).map(|other| {
            let (other, file, name) = (other.display(), document.file.display(), &scenario.name);
            Note::Warning(format!(
                "{other} and {file} are both called {name}, so `stats` and `prune` take them for one; give one a `name:`"
            ))
        }));
    }
    Ok(files)
}

impl Suite {
    pub fn new(
        targets: &[PathBuf],
        files: Vec<ScenarioFile>,
        (selection, lanes): (Selection, &[Lane]),
        matrix: Option<&MatrixOptions>,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let describe = |file: &ScenarioFile| Candidate::of_scenario(file, settings);
        let (files, not_run) = selection.apply((targets, files), describe, settings, notes)?;
        let Some(options) = matrix else {
            let tests = files.iter().flat_map(|file| Test::on_lanes(file, lanes));
            return Ok(Self { tests: tests.collect(), matrix_cells: None, not_run });
        };
        let mut matrix =
            Matrix::load(&settings.cwd.join(&options.file), settings).map_err(|it| settings.shorten_error(it))?;
        let [file] = files.as_slice() else {
            let named = cowork_types::text::listing(targets.iter().map(|target| target.to_string_lossy()));
            return Err(Error::usage(format!("--matrix takes one scenario, and {named} holds {}", files.len())));
        };
        let on_lanes = file.on_lanes(if lanes.is_empty() { &matrix.lanes } else { lanes });
        if on_lanes.len() > 1 || !matrix.lanes.is_empty() {
            matrix.lanes = on_lanes.iter().map(|file| file.scenario.lane()).collect();
        }
        let (count, most) = (matrix.cell_count(), options.max_cells);
        if most < count {
            let fails = ", so it fails; raise --max-cells, or pass --allow-truncated-matrix";
            let fails = if options.allows_truncation { "" } else { fails };
            notes.push(Note::Warning(format!("only {most} of the matrix's {count} cells run{fails}")));
        }
        // Lanes change fastest.
        let cells = matrix.cells().take(most).zip(on_lanes.iter().cycle());
        let tests = cells.map(|(cell, file)| Test { file: file.clone(), cell: Some(cell) });
        Ok(Self { tests: tests.collect(), matrix_cells: Some(count), not_run })
    }

    pub fn planned(&self, targets: &[PathBuf], times: u32, settings: &Settings) -> Planned {
        let tests = self.tests.iter().map(|test| (&*test.file.document.file, spends(&test.file.scenario)));
        Planned { not_run: self.not_run.clone(), ..Planned::new(targets, tests, times, settings) }
    }
}

impl Test {
    fn on_lanes(file: &ScenarioFile, lanes: &[Lane]) -> Vec<Self> {
        let files = file.on_lanes(lanes);
        let has_both = files.len() > 1;
        let test = |file: ScenarioFile| {
            let variant = Variant { lane: Some(file.scenario.lane()), ..Variant::default() };
            Self { file, cell: has_both.then_some(Cell { model: None, variant }) }
        };
        files.into_iter().map(test).collect()
    }

    /// The outer error is one of the matrix, and the inner one of this scenario or cell alone.
    pub fn resolve(&self, overrides: &Overrides, settings: &Settings) -> Result<Result<Plan>> {
        let (mut file, cell) = (self.file.clone(), self.cell.clone().unwrap_or_default());
        matrix::apply(&cell.variant, &mut file, settings)?;
        file.session(settings)?;
        let overrides = Overrides { model: cell.model.or(overrides.model.clone()), ..overrides.clone() };
        Ok(Plan::resolve(&file, &overrides, settings))
    }
}
