//! Finds the run that an argument means: a path, an id, or a part of an id or of a scenario's name.

use crate::history;
use crate::history::project::ProjectFilter;
use cowork_types::json::Fields;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result, file_names};
use std::path::{Path, PathBuf};

pub fn is_run_dir(path: &Path) -> bool {
    path.join(file_names::EVENTS).is_file()
}

/// Among several candidates, the newest is taken, with a warning. Only a path or a whole id reaches another project's run.
pub fn run(argument: &str, settings: &Settings, notes: &mut Vec<Note>) -> Result<PathBuf> {
    run_in(ProjectFilter::new(settings, false), argument, settings, notes)
}

pub fn run_in(
    mut project: ProjectFilter,
    argument: &str,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<PathBuf> {
    let path = settings.absolute(argument.as_ref());
    if let Some(dir) =
        path.ancestors().take(1 + usize::from(path.ends_with(file_names::EVENTS))).find(|dir| is_run_dir(dir))
    {
        return Ok(dir.to_owned());
    }
    let root = settings.runs_root()?;
    let children = |dir: &Path| dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut known: Vec<_> = children(&root).flat_map(|dir| children(&dir)).map(|dir| (dir, String::new())).collect();
    known.extend(history::rows(&root).filter_map(|row| Some((row.text("outDir")?.into(), row.string("scenario")?))));
    let names_it = |dir: &Path| dir.iter().rev().take(2).any(|name| name.to_string_lossy().contains(argument));
    let is_exact = known.iter().any(|(dir, _)| dir.ends_with(argument) && is_run_dir(dir));
    known.retain(|(dir, scenario)| {
        (if is_exact { dir.ends_with(argument) } else { names_it(dir) || scenario.contains(argument) })
            && is_run_dir(dir)
    });
    let mut found: Vec<_> = known.into_iter().map(|(dir, _)| dir).collect();
    let written = |dir: &Path| dir.join(file_names::EVENTS).metadata().and_then(|file| file.modified()).ok();
    found.sort_by_cached_key(|dir| (std::cmp::Reverse(written(dir)), dir.clone()));
    found.dedup();
    let (own, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|dir| project.admits_run(dir));
    if let Some(other) = others.first().filter(|_| own.is_empty() && !is_exact) {
        return Err(Error::usage(format!("{argument} fits no run of this project"))
            .hint(format!("Give another project's run by its whole id or its path, such as {}.", other.display())));
    }
    let found = if own.is_empty() { others } else { own };
    if found.len() > 1 {
        let ids = found.iter().map(|dir| dir.file_name().unwrap_or_default().to_string_lossy());
        notes.push(Note::Warning(format!("{argument} fits several runs, and the newest is taken: {}", listing(ids))));
    }
    found.into_iter().next().ok_or_else(|| {
        Error::usage(format!("{argument} is no file, and no run in {}", root.display()))
            .hint("Give a path, or the id that ends the run's `[status]` line.")
    })
}
