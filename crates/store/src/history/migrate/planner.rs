//! The moves that are planned so far, and where they would leave each file.

use super::{Op, read};
use crate::run_dir::RunDir;
use crate::run_dir::layout::{self, Marker};
use cowork_types::paths::name;
use cowork_types::{Error, Result};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) struct Planner<'a> {
    pub dir: &'a RunDir,
    /// By turn and name, where each file's content is now: in place, or at the source of a planned move.
    pub files: BTreeMap<(u64, String), PathBuf>,
    pub ops: Vec<Op>,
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

    pub fn place_root_file(&mut self, file: &Marker, own_turn: u64, stamp: Option<u64>) -> Result<()> {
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
