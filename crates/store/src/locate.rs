//! Finds the run or the cassettes that an argument means. A run goes by a path, an id, or a part of an id or of a
//! scenario's name.

use crate::history;
use crate::history::project::ProjectFilter;
use crate::run_dir::{RunDir, layout};
use cowork_types::json::Fields;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::views::status::Live;
use cowork_types::{Error, Note, Result, file_names, pattern};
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

/// The id of the run that a target names by its id or its run dir. `None` for any other path.
pub fn run_id(target: &str) -> Option<&str> {
    let path = Path::new(target);
    let id = if is_run_dir(path) { path.file_name()?.to_str()? } else { Some(target).filter(|_| !path.exists())? };
    pattern!(r"^(local_[0-9a-z]+|sess-[\w-]+(~[0-9]+)?)$").is_match(id).then_some(id)
}

/// The run dir with exactly this id in the runs root. Among pinned sessions of one name, the project's newest is taken.
pub fn by_id(id: &str, settings: &Settings) -> Result<Option<RunDir>> {
    let (mut project, is_a_name) =
        (ProjectFilter::new(settings, false), Path::new(id).file_name() == Some(id.as_ref()));
    let dirs = layout::scenario_folders(&settings.runs_root()?).into_iter().map(|folder| RunDir(folder.join(id)));
    Ok(dirs
        .filter(|dir| is_a_name && dir.0.is_dir())
        .max_by_key(|dir| (project.admits_run(&dir.0), layout::created_at(dir))))
}

/// As [`run_in`], but a folder also stands for the project's newest run up to two levels below it.
pub fn run_with_status(
    project: &ProjectFilter,
    target: &str,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<PathBuf> {
    let (dir, mut project) = (settings.absolute(target.as_ref()), project.clone());
    let has_status = |dir: &Path| dir.join(file_names::STATUS).exists();
    if !dir.is_dir() {
        return run_in(project, target, settings, notes);
    } else if has_status(&dir) {
        return Ok(dir);
    }
    let below = children(&dir).flat_map(|child| children(&child).chain([child]));
    let mut runs: Vec<_> = below.filter(|run| has_status(run)).collect();
    runs.sort_by_cached_key(|run| layout::created_at(&RunDir(run.clone())));
    match runs.iter().rfind(|run| project.admits_run(run)) {
        Some(run) => Ok(run.clone()),
        None if runs.is_empty() => Ok(dir),
        None => Err(Error::usage(format!("{} holds no run from this project", dir.display()))
            .hint("Pass --all-projects to see the other projects' runs.")),
    }
}

/// Which of the runs that are under way a target names.
pub fn running(runs: &[Live], project: &ProjectFilter, target: &str, settings: &Settings) -> Option<usize> {
    let by_id = runs.iter().position(|run| run.run_id == target);
    // Two projects may pin the same id, and then it means this project's session.
    let is_own =
        |at: &usize| !target.starts_with(file_names::PINNED_PREFIX) || project.clone().admits(Some(&runs[*at].project));
    by_id.filter(is_own).or_else(|| {
        let Ok(dir) = run_with_status(project, target, settings, &mut Vec::new()) else { return by_id };
        let real = dir.canonicalize().ok()?;
        let is_there = |dir: &String| Path::new(dir).canonicalize().is_ok_and(|other| other == real);
        runs.iter().position(|run| run.run_dir.as_ref().is_some_and(is_there))
    })
}

/// The cassettes that a target names. `session` stands in for one cassette's session, so it rules out a folder.
pub fn cassettes(
    target: &Path,
    session: Option<&Path>,
    allows_empty: bool,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Vec<PathBuf>> {
    if !target.exists() {
        return Err(Error::usage(format!("there is no cassette or folder at {}", target.display())));
    } else if let Some(session) = session.filter(|session| !session.is_file()) {
        return Err(Error::usage(format!("--session: {} is not a file", session.display())));
    } else if session.is_some() && target.is_dir() {
        return Err(Error::usage("--session is for one cassette, and not for a folder"));
    }
    let files = cowork_plan::targets::cassettes(target, settings, notes)?;
    if files.is_empty() && !allows_empty {
        return Err(Error::usage(format!("{} holds no *{} file", target.display(), file_names::CASSETTE_ENDING)));
    }
    Ok(files)
}

/// The cassettes that a target names, or the one run dir.
pub fn recordings(
    target: &str,
    session: Option<&Path>,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Vec<PathBuf>> {
    let path = Path::new(target);
    let is_run = is_run_dir(path) || path.ends_with(file_names::EVENTS);
    if !is_run && (path.exists() || target.ends_with(".json")) {
        return cassettes(path, session, false, settings, notes);
    }
    Ok(vec![run(target, settings, notes)?])
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
