//! Decides where each legacy file belongs, or refuses. Nothing is touched here.

use super::planner::Planner;
use super::{Op, samples};
use crate::run_dir::RunDir;
use crate::run_dir::layout;
use cowork_types::paths::name;
use cowork_types::{Error, Result, file_names};
use std::collections::BTreeMap;

/// Empty when there is nothing to migrate.
pub fn plan(dir: &RunDir) -> Result<Vec<Op>> {
    let (markers, turns) = (layout::markers(dir), layout::turns(dir));
    let mut planner = Planner { dir, files: BTreeMap::new(), ops: Vec::new() };
    for turn in &turns {
        let entries = dir.turn(*turn).read_dir().into_iter().flatten().flatten();
        planner.files.extend(entries.map(|entry| ((*turn, name(&entry.path()).into()), entry.path())));
    }
    let mut names = markers.iter().map(|marker| &marker.name).chain(planner.files.keys().map(|(_, name)| name));
    if markers.is_empty() {
        return Ok(Vec::new());
    } else if !names.any(|name| name.starts_with("run.")) {
        return Err(Error::runtime("it has no run.jsonl, so its turns cannot be told apart"));
    } else if let Some(link) = markers.iter().find(|marker| marker.path.is_symlink()) {
        return Err(Error::runtime(format!("{} is a link", name(&link.path))));
    }

    let stamp = dir.json(file_names::RESULT)["turn"].as_u64().filter(|turn| *turn > 0);
    let root_turn = match turns.last() {
        None => markers.iter().filter_map(|marker| marker.turn).max().unwrap_or(0) + 1,
        Some(&highest) => (stamp.filter(|turn| *turn <= highest))
            .or_else(|| (1..highest).find(|turn| turns.binary_search(turn).is_err()))
            .unwrap_or(highest),
    };
    let (sampled, others): (Vec<_>, Vec<_>) = markers.iter().partition(|marker| marker.name == file_names::RESOURCES);
    for (archive, turn) in others.iter().filter_map(|marker| Some((marker, marker.turn?))) {
        planner.place(archive, turn)?;
    }
    for file in others.iter().filter(|marker| marker.turn.is_none()) {
        let stamp = stamp.filter(|_| file.name == file_names::RESULT && !turns.is_empty());
        planner.place_root_file(file, root_turn, stamp)?;
    }
    sampled.iter().try_for_each(|file| samples::place(&mut planner, file, file.turn.unwrap_or(root_turn)))?;
    Ok(planner.ops)
}
