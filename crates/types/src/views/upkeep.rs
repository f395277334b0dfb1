//! `prune` and `migrate-run-dir`: the upkeep of a runs root.

use crate::Error;
use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pruning {
    pub dry_run: bool,
    pub removed: Vec<String>,
    pub kept: usize,
    pub other_projects: usize,
    pub no_project: usize,
    /// One for each run dir that could not be removed.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    pub dry_run: bool,
    pub migrated: Vec<String>,
    pub refused: Vec<Refusal>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Refusal {
    pub path: String,
    pub message: String,
}

/// What became of one run dir, or of the journal of one interrupted migration.
#[derive(Debug)]
pub enum MigrationStep {
    WouldFinish {
        journal: String,
    },
    Finished {
        journal: String,
    },
    /// Its run dir is gone.
    Dropped {
        journal: String,
    },
    Migrated {
        dir: String,
        moves: Vec<String>,
    },
    Refused(Refusal),
}
