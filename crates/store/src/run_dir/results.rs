//! Reads a run's stored results.

use super::{RunDir, layout};
use cowork_plan::fs::{MAX_RECORD_BYTES, read_text};
use cowork_types::assertions::Assertion;
use cowork_types::json::Fields;
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::{Error, Result, file_names, json};
use cowork_verdict::judge::EvidenceSource;
use serde::Deserialize;
use serde_json::Value;
use std::path::Path;

pub(crate) fn unusable(dir: &RunDir, why: impl std::fmt::Display) -> Error {
    Error::runtime(format!("cannot use the run {}: {why}", dir.0.display()))
}

pub(crate) fn read_json(file: &Path) -> Result<Value, String> {
    let text = read_text(file, "the run's file", MAX_RECORD_BYTES).map_err(|error| error.message)?;
    json::parse(&text).map_err(|error| format!("{}: {}", file.display(), json::explain(&error)))
}

/// The numbers of a run's turns, of which there is at least one.
pub(crate) fn turns(dir: &RunDir) -> Result<Vec<u64>> {
    dir.0.read_dir().map_err(|error| unusable(dir, error))?;
    layout::require_current(dir)?;
    let turns = layout::turns(dir);
    if turns.is_empty() {
        return Err(unusable(dir, "it holds no finished run").hint("Give the folder that the `[status]` line named."));
    }
    Ok(turns)
}

pub fn latest_result(dir: &RunDir) -> Result<RunResult> {
    let turn = dir.turn(turns(dir)?.into_iter().max().unwrap_or(1));
    let stored = read_json(&turn.join(file_names::RESULT)).map_err(|why| unusable(dir, why))?;
    RunResult::deserialize(stored).map_err(|error| unusable(dir, format_args!("its result.json is not valid: {error}")))
}

/// Whether a stored result passes. A chat has no verdict, and older releases of `cowork-harness` stored none.
pub fn has_passed(stored: &Value) -> bool {
    let judged = || {
        let mut result = RunResult::deserialize(stored).ok()?;
        let read = |entry: &AssertionResult| cowork_types::input::strict::read::<Assertion>(&entry.assertion).ok();
        let assertions: Vec<_> = result.assertions.iter().filter_map(read).map(|reading| reading.value).collect();
        cowork_verdict::judge::conclude(&mut result, &assertions, EvidenceSource::Live);
        Some(result.verdict.pass)
    };
    match stored["verdict"]["pass"].as_bool() {
        Some(pass) => pass,
        None if stored["mode"] == "chat" => stored["result"] == "success",
        None => judged().unwrap_or(false),
    }
}

/// The main agent's words in one turn. `None` if its `run.jsonl` has none, as a chat writes no such file.
pub fn transcript(dir: &RunDir, turn: u64) -> Option<String> {
    let lines = RunDir(dir.turn(turn)).lines(file_names::RUN_LOG).ok()?;
    let mut entries = lines.iter().filter_map(|line| json::parse::<Value>(line).ok());
    entries.rfind(|entry| entry["t"] == "transcript")?.string("text")
}
