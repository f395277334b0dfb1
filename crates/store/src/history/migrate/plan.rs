//! Decides where each legacy file belongs, or refuses. Nothing is touched here.

use super::{Op, read, samples};
use crate::run_dir::RunDir;
use crate::run_dir::layout::{self, Marker};
use cowork_types::paths::name;
use cowork_types::{Error, Result, file_names};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) struct Planner<'a> {
    dir: &'a RunDir,
    /// By turn and name, where each file's content is now: in place, or at the source of a planned move.
    pub files: BTreeMap<(u64, String), PathBuf>,
    pub ops: Vec<Op>,
}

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

impl Planner<'_> {
    pub fn occupant(&self, turn: u64, name: &str) -> Option<&PathBuf> {
        self.files.get(&(turn, name.to_owned()))
    }

    pub fn turns(&self) -> Vec<u64> {
        let mut turns: Vec<_> = self.files.keys().map(|(turn, _)| *turn).chain(layout::turns(self.dir)).collect();
        turns.sort_unstable();
        turns.dedup();
        turns
    }

    pub fn target(&self, turn: u64, name: &str) -> PathBuf {
        self.dir.turn(turn).join(name)
    }

    fn has_twin(&self, file: &Marker, turn: u64) -> Result<bool> {
        self.occupant(turn, &file.name).map_or(Ok(false), |other| Ok(read(other)? == read(&file.path)?))
    }

    pub fn place(&mut self, file: &Marker, turn: u64) -> Result<()> {
        if self.has_twin(file, turn)? {
            self.ops.push(Op::Delete { path: file.path.clone() });
        } else if self.files.insert((turn, file.name.clone()), file.path.clone()).is_none() {
            self.ops.push(Op::Move { from: file.path.clone(), to: self.target(turn, &file.name) });
        } else {
            return Err(Error::runtime(format!("{} differs from turn {turn}'s {}", name(&file.path), file.name)));
        }
        Ok(())
    }

    fn place_root_file(&mut self, file: &Marker, own_turn: u64, stamp: Option<u64>) -> Result<()> {
        if self.has_twin(file, own_turn)? {
            return self.place(file, own_turn);
        }
        let free =
            std::iter::once(own_turn).chain(self.turns()).find(|turn| self.occupant(*turn, &file.name).is_none());
        match (free, stamp) {
            (None, _) => Err(Error::runtime(format!("every turn has a {} already, and this one differs", file.name))),
            (Some(turn), Some(stamp)) if turn != stamp => {
                Err(Error::runtime(format!("{} says that it is turn {stamp}'s, and only {turn} lacks one", file.name)))
            }
            (Some(turn), _) => self.place(file, turn),
        }
    }
}
