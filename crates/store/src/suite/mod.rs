//! The tests that a command's targets name. Paths start at the caller's directory, which need not be this process's.

pub mod affected;
pub mod discover;
pub mod inputs;
pub mod preview;
pub mod recording;
pub mod runs;
pub mod spending;
pub mod watched;

use crate::locate;
use affected::{Candidate, Filter};
use cowork_plan::targets;
use cowork_types::file_names::{CASSETTE_ENDING, EVENTS};
use cowork_types::job::NotRun;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result, pattern};
use std::path::{Path, PathBuf};

/// Such a path means another file to each process, and so to the daemon.
pub fn is_descriptor(path: &Path) -> bool {
    pattern!(r"^/(dev/std(in|out|err)|(dev|proc/self)/fd/[0-9]+)$").is_match(&path.to_string_lossy())
}

/// The cassettes that a target names. `session` stands in for one cassette's session, so it rules out a folder.
pub fn cassettes(
    target: &Path,
    session: Option<&Path>,
    allows_empty: bool,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Vec<PathBuf>> {
    let (path, mut found) = (settings.cwd.join(target), Vec::new());
    if !path.exists() {
        return Err(Error::usage(format!("there is no cassette or folder at {}", target.display())));
    } else if let Some(session) = session.filter(|session| !settings.cwd.join(session).is_file()) {
        return Err(Error::usage(format!("--session: {} is not a file", session.display())));
    } else if !path.is_dir() {
        return Ok(vec![target.to_owned()]);
    } else if session.is_some() {
        return Err(Error::usage("--session is for one cassette, and not for a folder"));
    }
    let files = targets::cassettes(&path, settings, &mut found).map_err(|error| settings.shorten_error(error))?;
    notes.extend(found.iter().map(|note| settings.shorten_note(note)));
    if files.is_empty() && !allows_empty {
        return Err(Error::usage(format!("{} holds no *{CASSETTE_ENDING} file", target.display())));
    }
    Ok(files.iter().map(|file| target.join(file.strip_prefix(&path).unwrap_or(file))).collect())
}

/// The cassettes that a target names, or the one run dir.
pub fn recordings(
    target: &str,
    session: Option<&Path>,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Vec<PathBuf>> {
    let path = settings.cwd.join(target);
    let is_run = locate::is_run_dir(&path) || path.ends_with(EVENTS);
    match !is_run && (path.exists() || target.ends_with(".json")) {
        true => cassettes(target.as_ref(), session, false, settings, notes),
        false => Ok(vec![locate::run(target, settings, notes)?]),
    }
}

/// Every `count`th file, starting with the `index`th, from 1.
#[derive(Debug, Clone, Copy)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// An empty shard is an error, since it would pass with nothing checked.
    pub fn take<T>(shard: Option<Self>, all: Vec<T>) -> Result<Vec<T>> {
        let (Some(Self { index, count }), total) = (shard, all.len()) else { return Ok(all) };
        if !(1..=count).contains(&index) {
            return Err(Error::usage(format!("shard {index}/{count} must be I/N, with I from 1 to N")));
        } else if index > total {
            return Err(Error::usage(format!("shard {index}/{count} is empty: there are only {total} file(s)"))
                .hint("Use fewer shards."));
        }
        Ok(all.into_iter().skip(index - 1).step_by(count).collect())
    }
}

/// Which of the tests that its targets name a job runs.
#[derive(Debug, Clone, Copy)]
pub struct Selection<'a> {
    pub shard: Option<Shard>,
    /// A branch, tag or commit.
    pub changed_since: Option<&'a str>,
}

impl Selection<'_> {
    /// Also names those of the shard that no change affects. The shard is taken first, so that a test stays in its shard.
    pub fn apply<T>(
        self,
        (targets, all): (&[PathBuf], Vec<T>),
        describe: impl Fn(&T) -> Candidate,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<(Vec<T>, Vec<NotRun>)> {
        let Some(since) = self.changed_since else { return Ok((Shard::take(self.shard, all)?, Vec::new())) };
        let suite = Vec::from_iter(all.iter().map(describe));
        let filter = Filter::new(since, targets, &suite, settings, notes)?;
        Ok(filter.split(Shard::take(self.shard, all.into_iter().zip(suite).collect())?, notes))
    }
}

fn no_scenario(target: &Path) -> Error {
    Error::usage(format!("{} holds no scenario", target.display())).hint("A scenario has a `prompt:`.")
}
