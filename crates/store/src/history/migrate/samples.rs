//! Resource samples, which a legacy file may hold for more than one turn. They are placed by their times.

use super::planner::Planner;
use super::{Op, modified_ms, read};
use crate::run_dir::layout::Marker;
use cowork_types::paths::name;
use cowork_types::{Error, Result, file_names};
use serde_json::Value;
use std::collections::BTreeSet;

fn lines(content: &[u8]) -> impl Iterator<Item = (&[u8], Option<f64>)> {
    let filled = content.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    filled.map(|line| (line, serde_json::from_slice::<Value>(line).ok().and_then(|sample| sample["ts"].as_f64())))
}

/// The samples up to the boundary, and the rest with those that have no time.
pub(super) fn split(content: &[u8], boundary_ms: f64) -> [Vec<u8>; 2] {
    let mut halves = [Vec::new(), Vec::new()];
    for (line, time) in lines(content) {
        halves[usize::from(time.is_none_or(|time| time > boundary_ms))].extend(line.iter().chain(b"\n"));
    }
    halves
}

pub(super) fn place(planner: &mut Planner, file: &Marker, own_turn: u64) -> Result<()> {
    let refuse = |why: &str| Error::runtime(format!("the samples in {} {why}", name(&file.path)));
    let (content, turns) = (read(&file.path)?, planner.turns());
    if lines(&content).next().is_none() {
        return planner.place(file, own_turn);
    }
    let end_of = |turn: &u64| modified_ms(planner.occupant(*turn, file_names::RESULT)?);
    let ends: Vec<_> = turns.iter().map(end_of).collect();
    // The last turn takes whatever is left, so its own end does not matter.
    let last = turns.len().saturating_sub(1);
    let owner = |time: f64| {
        let first_open = ends[..last].iter().rposition(|end| end.is_some_and(|end| end < time)).map_or(0, |at| at + 1);
        let is_clear = first_open == last || ends[first_open].is_some();
        is_clear.then_some(first_open).ok_or_else(|| refuse("may belong to a turn that has no result to date it"))
    };
    let owners = lines(&content).filter_map(|(_, time)| time).map(owner).collect::<Result<BTreeSet<_>>>()?;
    let is_run = |at: &usize| {
        let has = |name| turns.get(*at).is_some_and(|turn| planner.occupant(*turn, name).is_some());
        has(file_names::RESULT) || has(file_names::RUN_LOG)
    };
    match Vec::from_iter(owners).as_slice() {
        [] => Err(refuse("have no times")),
        owners if !owners.iter().all(is_run) => {
            Err(refuse("fall in a turn that has neither a transcript nor a result"))
        }
        [only] => planner.place(file, turns[*only]),
        [low, high] if low + 1 == *high => {
            let [to_low, to_high] = [low, high].map(|at| planner.target(turns[*at], &file.name));
            for turn in [turns[*low], turns[*high]] {
                if planner.files.insert((turn, file.name.clone()), file.path.clone()).is_some() {
                    return Err(refuse(&format!("reach into turn {turn}, which has samples of its own")));
                }
            }
            let boundary_ms = ends[*low].unwrap_or_default();
            planner.ops.push(Op::Split { from: file.path.clone(), boundary_ms, to_low, to_high });
            Ok(())
        }
        _ => Err(refuse("span more than two turns in a row")),
    }
}
