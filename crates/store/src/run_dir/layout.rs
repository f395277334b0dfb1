//! What the folders of a runs root hold, and which run is the newest.

use super::RunDir;
use cowork_types::json::Fields;
use cowork_types::paths::name;
use cowork_types::{Error, Result, file_names, pattern};
use jiff::Timestamp;
use std::path::{Path, PathBuf};

pub const MIGRATING: &str = ".migrating";

/// A turn's file that lies at the top of its run dir, as they did before `turns/`.
#[derive(Debug, Clone)]
pub struct Marker {
    pub path: PathBuf,
    /// Its name in a turn's folder.
    pub name: String,
    /// The turn that an archive's name gives.
    pub turn: Option<u64>,
}

/// Sorted. A link is no folder here.
pub fn folders(dir: &Path) -> Vec<PathBuf> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders: Vec<_> = real.map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

/// No slug begins with a dot.
pub fn scenario_folders(runs_root: &Path) -> Vec<PathBuf> {
    folders(runs_root).into_iter().filter(|dir| !name(dir).starts_with('.')).collect()
}

pub fn modified(path: &Path) -> Option<Timestamp> {
    path.symlink_metadata().ok()?.modified().ok()?.try_into().ok()
}

/// In rising order.
pub fn turns(dir: &RunDir) -> Vec<u64> {
    let number = |folder: &PathBuf| name(folder).parse::<u32>().ok().filter(|turn| turn.to_string() == name(folder));
    let mut turns: Vec<_> = folders(&dir.join("turns")).iter().filter_map(number).map(u64::from).collect();
    turns.sort_unstable();
    turns
}

pub fn markers(dir: &RunDir) -> Vec<Marker> {
    let marker = |path: PathBuf| {
        let file = name(&path).into_owned();
        if [file_names::RESULT, file_names::RUN_LOG, file_names::TRACE, file_names::RESOURCES].contains(&file.as_str())
        {
            return Some(Marker { path, name: file, turn: None });
        }
        let archive = pattern!(r"^(result|run|trace|resources)\.turn-([0-9]{1,9})((?:\.retry-[0-9]+)?\.jsonl?)$");
        let (_, [stem, turn, ending]) = archive.captures(&file)?.extract();
        Some(Marker { name: format!("{stem}{ending}"), turn: turn.parse().ok(), path })
    };
    let entries = dir.0.read_dir().into_iter().flatten().flatten();
    let mut markers: Vec<_> = entries.filter_map(|entry| marker(entry.path())).collect();
    markers.sort_by(|a, b| a.path.cmp(&b.path));
    markers
}

pub fn require_current(dir: &RunDir) -> Result<()> {
    if markers(dir).is_empty() {
        return Ok(());
    }
    Err(Error::runtime(format!("the run {} has files in the legacy layout, from before turns/", dir.0.display()))
        .hint("Convert it with `cowork migrate-run-dir --write`."))
}

/// A folder's own time moves with every file that is put in it, so it is not used.
pub fn created_at(dir: &RunDir) -> Option<Timestamp> {
    let stated = |file, key| dir.json(file).text(key)?.parse().ok();
    stated(file_names::ORIGIN, "createdAt")
        .or_else(|| modified(&dir.turn(*turns(dir).last()?).join(file_names::RESULT)))
        .or_else(|| stated(file_names::STATUS, "startedAt"))
}
