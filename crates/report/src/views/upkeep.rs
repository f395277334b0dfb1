//! `prune` and `migrate-run-dir`

use super::lines;
use cowork_types::views::upkeep::{Migration, MigrationStep, Pruning, Refusal};

pub fn pruning(Pruning { dry_run, removed, kept, other_projects, no_project, .. }: &Pruning) -> Vec<String> {
    let verb = if *dry_run { "would remove" } else { "removed" };
    let mut texts = Vec::from_iter(removed.iter().map(|dir| format!("{verb} {dir}")));
    texts.push(format!("{verb} {} run dir(s), and kept {kept}", removed.len()));
    if other_projects + no_project > 0 {
        texts.push(format!(
            "{other_projects} run(s) of other projects, and {no_project} that name no project, are left alone; \
             --all-projects prunes them too"
        ));
    }
    lines(texts)
}

fn migrate_verb(is_dry_run: bool) -> &'static str {
    if is_dry_run { "would migrate" } else { "migrated" }
}

/// `is_verbose` shows each file's move.
pub fn migration_step(step: &MigrationStep, is_dry_run: bool, is_verbose: bool) -> Vec<String> {
    lines(match step {
        MigrationStep::WouldFinish { journal } => vec![format!("would finish the migration in {journal}")],
        MigrationStep::Finished { journal } => vec![format!("finished the migration in {journal}")],
        MigrationStep::Dropped { journal } => vec![format!("dropped {journal}, whose run dir is gone")],
        MigrationStep::Refused(Refusal { path, message }) => vec![format!("refused {path}: {message}")],
        MigrationStep::Migrated { dir, moves } => {
            let moves = moves.iter().filter(|_| is_verbose).map(|one| format!("  {one}"));
            [format!("{} {dir}", migrate_verb(is_dry_run))].into_iter().chain(moves).collect()
        }
    })
}

pub fn migration(Migration { dry_run, migrated, refused }: &Migration) -> Vec<String> {
    let next = if *dry_run && !migrated.is_empty() { "; pass --write to do it" } else { "" };
    vec![format!("{} {} run dir(s), and refused {}{next}", migrate_verb(*dry_run), migrated.len(), refused.len())]
}
