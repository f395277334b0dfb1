//! Reads a run's `status.json`, and says whether anything still updates it.

use super::results::has_passed;
use super::{RunDir, layout};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::settings::{Settings, Var};
use cowork_types::views::status::{State, Status};
use cowork_types::{Error, Result, file_names, json};
use jiff::Timestamp;
use std::time::Duration;

pub fn read(dir: &RunDir) -> Result<Status> {
    let file = dir.join(file_names::STATUS);
    let text = read_text(&file, "the status", MAX_CONFIG_BYTES).map_err(|error| Error::runtime(error.message))?;
    let invalid = || Error::runtime(format!("{} is not a run's status", file.display()));
    let mut status = json::parse(&text).ok().and_then(Status::of_file).ok_or_else(invalid)?;
    // `cowork-harness` keeps the verdict only in the result.
    if let Some(turn) = layout::turns(dir).last().filter(|_| status.state == State::Done && status.pass.is_none()) {
        status.set_pass(has_passed(&dir.result(*turn)));
    }
    Ok(status)
}

/// How long until a running status counts as stale. `None` for one that has ended.
pub fn freshness(status: &Status, settings: &Settings) -> Result<Option<Duration>> {
    let limit = settings.duration(Var::StatusStale, 3 * settings.status_interval()?.as_millis() as u64)?;
    let updated = status.updated_at.parse::<Timestamp>().ok();
    let age = updated.map_or(limit, |then| Timestamp::now().duration_since(then).try_into().unwrap_or_default());
    Ok((status.state == State::Running).then(|| limit.saturating_sub(age)))
}

pub fn is_running(dir: &RunDir, settings: &Settings) -> bool {
    let is_fresh = |left: Option<Duration>| left.is_some_and(|left| !left.is_zero());
    read(dir).is_ok_and(|status| freshness(&status, settings).map_or(true, is_fresh))
}

/// How long to wait for a status that cannot be read: one that is being written, or one that is yet to come.
pub fn wait_limit(dir: &RunDir, settings: &Settings) -> Result<Duration> {
    match dir.join(file_names::STATUS).exists() {
        true => settings.duration(Var::StatusCorruptTimeout, 30_000),
        false => settings.duration(Var::StatusFirstSeenTimeout, 60_000),
    }
}
