//! Moves a run's files from its top level into `turns/`, under a journal, so that an interruption loses nothing.

pub mod plan;
mod planner;
pub mod runs_root;
mod samples;

use crate::run_dir::RunDir;
use crate::run_dir::layout::{self, MIGRATING};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text, write_atomically};
use cowork_types::error::Context;
use cowork_types::paths::name;
use cowork_types::{Error, Result, json};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Op {
    Move {
        from: PathBuf,
        to: PathBuf,
    },
    /// Its twin is in place.
    Delete {
        path: PathBuf,
    },
    /// Resource samples up to the boundary go to one turn, and the rest to the next.
    Split {
        from: PathBuf,
        boundary_ms: f64,
        to_low: PathBuf,
        to_high: PathBuf,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journal {
    out_dir: PathBuf,
    identity: Identity,
    ops: Vec<Op>,
    /// `prune` ranks by these.
    dir_mtimes: BTreeMap<PathBuf, f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    ino: u64,
    birthtime_ms: f64,
}

fn milliseconds(time: std::io::Result<SystemTime>) -> Option<f64> {
    Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64() * 1000.0)
}

fn modified_ms(path: &Path) -> Option<f64> {
    milliseconds(path.metadata().and_then(|found| found.modified()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot_path("read", path)
}

impl Identity {
    fn of(dir: &Path) -> std::io::Result<Self> {
        let found = dir.metadata()?;
        Ok(Self { ino: found.ino(), birthtime_ms: milliseconds(found.created()).unwrap_or_default() })
    }

    fn is(&self, other: &Self) -> bool {
        self.ino == other.ino && (self.birthtime_ms - other.birthtime_ms).abs() < 1.0
    }
}

impl Op {
    fn source(&self) -> &Path {
        let (Self::Move { from: path, .. } | Self::Delete { path } | Self::Split { from: path, .. }) = self;
        path
    }

    fn targets(&self) -> Vec<&Path> {
        match self {
            Self::Move { to, .. } => vec![to],
            Self::Delete { .. } => Vec::new(),
            Self::Split { to_low, to_high, .. } => vec![to_low, to_high],
        }
    }

    /// One whose source is gone has been done.
    fn apply(&self) -> Result<()> {
        let source = self.source();
        if !source.exists() {
            return Ok(());
        }
        let contents = match self {
            Self::Split { boundary_ms, .. } => samples::split(&read(source)?, *boundary_ms).into(),
            _ => vec![read(source)?],
        };
        for (target, content) in self.targets().into_iter().zip(contents) {
            fs::create_dir_all(target.parent().unwrap_or(target)).cannot_path("create the folder of", target)?;
            if target.exists() && read(target)? != content {
                return Err(Error::runtime(format!("{} exists, with other content", target.display())));
            } else if let Self::Move { .. } = self {
                fs::rename(source, target).cannot_path("move", source)?;
                return Ok(());
            }
            write_atomically(target, &String::from_utf8_lossy(&content))?;
        }
        fs::remove_file(source).cannot_path("remove", source)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = |path: &Path| format!("turns/{}/{}", name(path.parent().unwrap_or(path)), name(path));
        match self.targets().into_iter().map(place).collect::<Vec<_>>().join(" and ") {
            nowhere if nowhere.is_empty() => write!(f, "{} is a duplicate, and goes", name(self.source())),
            targets => write!(f, "{} → {targets}", name(self.source())),
        }
    }
}

/// Those in one scenario's folder under `.migrating`.
pub fn journals(folder: &Path) -> Vec<PathBuf> {
    cowork_plan::fs::files_in(folder, &[".json"]).unwrap_or_default()
}

pub fn journal_of(runs_root: &Path, dir: &RunDir) -> PathBuf {
    runs_root.join(MIGRATING).join(&*name(dir.0.parent().unwrap_or(&dir.0))).join(format!("{}.json", name(&dir.0)))
}

pub fn apply(runs_root: &Path, dir: &RunDir, ops: Vec<Op>) -> Result<()> {
    let dated = [dir.0.clone(), dir.join("turns")].into_iter().chain(layout::folders(&dir.join("turns")));
    let journal = Journal {
        out_dir: dir.0.clone(),
        identity: Identity::of(&dir.0).cannot_path("read", &dir.0)?,
        dir_mtimes: dated.filter_map(|path| modified_ms(&path).map(|time| (path, time))).collect(),
        ops,
    };
    let file = journal_of(runs_root, dir);
    fs::create_dir_all(file.parent().unwrap_or(&file)).cannot_path("create the folder of", &file)?;
    write_atomically(&file, &serde_json::to_string(&journal).cannot_path("write", &file)?)?;
    journal.finish(&file)
}

/// Finishes an interrupted migration. Says whether its run dir was still there.
pub fn resume(runs_root: &Path, file: &Path) -> Result<bool> {
    let malformed = |why: &str| {
        Error::runtime(format!("the journal {} is malformed: {why}", file.display()))
            .hint("Look at its run dir, and then remove the journal.")
    };
    let text = read_text(file, "the journal", MAX_CONFIG_BYTES)?;
    let journal: Journal = json::parse(&text).map_err(|error| malformed(&json::explain(&error)))?;
    if !Identity::of(&journal.out_dir).is_ok_and(|now| now.is(&journal.identity)) {
        return remove_journal(file).map(|()| false);
    }
    let is_inside =
        |path: &Path| path.starts_with(&journal.out_dir) && path.components().all(|part| part != Component::ParentDir);
    let paths = journal.ops.iter().flat_map(|op| op.targets().into_iter().chain([op.source()]));
    let is_ours = journal.out_dir.canonicalize().ok().zip(runs_root.canonicalize().ok());
    if !is_ours.is_some_and(|(dir, root)| dir.starts_with(root)) || !paths.into_iter().all(is_inside) {
        return Err(malformed("it names a file outside its run dir, or outside this runs root"));
    }
    journal.finish(file).map(|()| true)
}

impl Journal {
    fn finish(&self, file: &Path) -> Result<()> {
        self.ops.iter().try_for_each(Op::apply)?;
        for (dir, ms) in self.dir_mtimes.iter().filter(|(dir, _)| dir.starts_with(&self.out_dir) && dir.is_dir()) {
            let time = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(ms / 1000.0).unwrap_or_default());
            let restored = File::open(dir).and_then(|dir| dir.set_modified(time.unwrap_or(UNIX_EPOCH)));
            restored.cannot_path("restore the time of", dir)?;
        }
        remove_journal(file)
    }
}

fn remove_journal(file: &Path) -> Result<()> {
    fs::remove_file(file).cannot_path("remove", file)?;
    // Its folders go too, if they are empty.
    file.ancestors().skip(1).take(2).for_each(|folder| drop(fs::remove_dir(folder)));
    Ok(())
}

#[cfg(test)]
mod tests;
