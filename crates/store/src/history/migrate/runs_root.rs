//! Migrates a whole runs root: first what was interrupted, and then each run dir in the legacy layout.

use super::{apply, journal_of, journals, plan, resume};
use crate::run_dir::RunDir;
use crate::run_dir::layout::{self, MIGRATING};
use cowork_types::paths::name;
use cowork_types::text::listing;
use cowork_types::views::upkeep::{Migration, MigrationStep, Refusal};
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};

/// `scenario` names the one folder to look in. `on_step` hears of each step once it is done.
pub fn migrate(
    root: &Path,
    scenario: Option<&str>,
    is_dry_run: bool,
    mut on_step: impl FnMut(&MigrationStep),
) -> Result<Migration> {
    let is_chosen = |folder: &&PathBuf| scenario.is_none_or(|wanted| name(folder) == wanted);
    let scenarios = layout::scenario_folders(root);
    if let Some(unknown) = scenario.filter(|_| !scenarios.iter().any(|folder| is_chosen(&folder))) {
        return Err(Error::usage(format!("{} has no scenario folder {unknown}", root.display()))
            .hint(format!("It has: {}.", listing(scenarios.iter().map(|folder| name(folder))))));
    }
    let interrupted = layout::folders(&root.join(MIGRATING));
    let resumed = interrupted.iter().filter(is_chosen).flat_map(|folder| journals(folder));
    let dirs = scenarios.iter().filter(is_chosen).flat_map(|folder| layout::folders(folder)).map(RunDir);
    let legacy = dirs.filter(|dir| !layout::markers(dir).is_empty() && !journal_of(root, dir).exists());
    let steps =
        resumed.map(|file| finish(root, &file, is_dry_run)).chain(legacy.map(|dir| convert(root, &dir, is_dry_run)));
    let mut migration = Migration { dry_run: is_dry_run, ..Migration::default() };
    for step in steps {
        on_step(&step);
        match step {
            MigrationStep::Migrated { dir, .. } => migration.migrated.push(dir),
            MigrationStep::Refused(refusal) => migration.refused.push(refusal),
            MigrationStep::WouldFinish { .. } | MigrationStep::Finished { .. } | MigrationStep::Dropped { .. } => {}
        }
    }
    Ok(migration)
}

fn finish(root: &Path, file: &Path, is_dry_run: bool) -> MigrationStep {
    let journal = file.to_string_lossy().into();
    match (!is_dry_run).then(|| resume(root, file)) {
        None => MigrationStep::WouldFinish { journal },
        Some(Ok(true)) => MigrationStep::Finished { journal },
        Some(Ok(false)) => MigrationStep::Dropped { journal },
        Some(Err(error)) => MigrationStep::Refused(Refusal { path: journal, message: error.message }),
    }
}

fn convert(root: &Path, dir: &RunDir, is_dry_run: bool) -> MigrationStep {
    let path = dir.0.to_string_lossy().into();
    let done = plan::plan(dir).and_then(|ops| {
        let moves = ops.iter().map(ToString::to_string).collect();
        if is_dry_run { Ok(moves) } else { apply(root, dir, ops).map(|()| moves) }
    });
    match done {
        Ok(moves) => MigrationStep::Migrated { dir: path, moves },
        Err(error) => MigrationStep::Refused(Refusal { path, message: error.message }),
    }
}
