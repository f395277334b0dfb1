//! The status of a run that no daemon has in hand, from its `status.json`.

use super::exit_of;
use crate::Context;
use crate::folder_events::FolderEvents;
use crate::output::{Exit, VERSION};
use crate::terminal::write_json;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_report::text::line;
use cowork_store::history::project::{self, ProjectFilter};
use cowork_store::run_dir::results::has_passed;
use cowork_store::run_dir::{RunDir, layout};
use cowork_types::json::{self, Fields, present};
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result, file_names};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// `dir` itself if it has a status, or else the project's newest run up to two levels below it.
pub fn newest_within(dir: &Path, mut project: ProjectFilter) -> Result<PathBuf> {
    let children = |dir: &Path| dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let has_status = |dir: &Path| dir.join(file_names::STATUS).exists();
    if has_status(dir) {
        return Ok(dir.to_owned());
    }
    let below = children(dir).flat_map(|child| children(&child).chain([child]));
    let mut runs: Vec<_> = below.filter(|run| has_status(run)).collect();
    runs.sort_by_cached_key(|run| layout::created_at(&RunDir(run.clone())));
    match runs.iter().rfind(|run| project.admits_run(run)) {
        Some(run) => Ok(run.clone()),
        None if runs.is_empty() => Ok(dir.to_owned()),
        None => Err(Error::usage(format!("{} holds no run from this project", dir.display()))
            .hint("Pass --all-projects to see the other projects' runs.")),
    }
}

fn read(dir: &Path) -> Result<Value> {
    let file = dir.join(file_names::STATUS);
    let text = read_text(&file, "the status", MAX_CONFIG_BYTES).map_err(|error| Error::runtime(error.message))?;
    let is_valid = |status: &Value| {
        matches!(status.text("state"), Some("running" | "done" | "error"))
            && status.text("updatedAt").is_some_and(|time| !time.is_empty())
            && status["toolCounts"].is_object()
            && status["subagentCount"].is_number()
    };
    let invalid = || Error::runtime(format!("{} is not a run's status", file.display()));
    let mut status: Value = json::parse(&text).ok().filter(is_valid).ok_or_else(invalid)?;
    // `cowork-harness` keeps the verdict only in the result.
    let run = RunDir(dir.into());
    if let Some(turn) = layout::turns(&run).last().filter(|_| status["state"] == "done" && status["pass"].is_null()) {
        status["pass"] = has_passed(&run.result(*turn)).into();
    }
    Ok(status)
}

/// How long until a running status counts as stale. `None` for one that has ended.
fn freshness(status: &Value, settings: &Settings) -> Result<Option<Duration>> {
    let limit = settings.duration(Var::StatusStale, 3 * settings.status_interval()?.as_millis() as u64)?;
    let updated = status.text("updatedAt").and_then(|time| time.parse::<Timestamp>().ok());
    let age = updated.map_or(limit, |then| Timestamp::now().duration_since(then).try_into().unwrap_or_default());
    Ok((status["state"] == "running").then(|| limit.saturating_sub(age)))
}

pub fn is_running(dir: &Path, settings: &Settings) -> bool {
    read(dir)
        .is_ok_and(|status| freshness(&status, settings).map_or(true, |left| left.is_some_and(|left| !left.is_zero())))
}

pub fn latest_for(context: &Context, scenario: &str, project: ProjectFilter) -> Result<Exit> {
    let (dir, created) = project::latest_for(&context.settings.runs_root()?, scenario, project)?;
    let last_turn = layout::turns(&dir).last().map(|turn| dir.result(*turn));
    let (verdict, created) = (last_turn.unwrap_or_default()["verdict"].take(), format!("{created:.3}"));
    if !context.output.is_json {
        let word = verdict["pass"].as_bool().map_or("no verdict", |pass| if pass { "PASS" } else { "FAIL" });
        context.output.say(&line(&format!("{} ({created}, {word})", dir.0.display())));
    }
    let found = json!({
        "version": VERSION, "scenario": scenario, "outDir": dir.0.to_string_lossy(), "createdAt": created, "verdict": verdict,
    });
    context.output.own(true, present(found));
    Ok(Exit::OK)
}

pub fn show(context: &Context, dir: &Path) -> Result<Exit> {
    match read(dir) {
        Ok(status) => Ok(super::show(context, &status, freshness(&status, &context.settings)? == Some(Duration::ZERO))),
        Err(error) => Ok(context.output.failure(&error).min(Exit::FAILED)),
    }
}

pub async fn follow(context: &Context, dir: &Path) -> Result<Exit> {
    let (settings, events) = (&context.settings, FolderEvents::watch(dir)?);
    let (mut last, mut troubled_since) = (Value::Null, None);
    loop {
        match read(dir) {
            Ok(status) => {
                let left = freshness(&status, settings)?;
                let is_heard =
                    status["updatedAt"] == last["updatedAt"] && status["state"] == last["state"] || write_json(&status);
                let Some(left) = left.filter(|left| is_heard && !left.is_zero()) else {
                    return Ok(exit_of(&status, left == Some(Duration::ZERO)));
                };
                (last, troubled_since) = (status, None);
                let _ = timeout(left, events.changed()).await;
            }
            Err(error) => {
                let limit = match dir.join(file_names::STATUS).exists() {
                    true => settings.duration(Var::StatusCorruptTimeout, 30_000)?,
                    false => settings.duration(Var::StatusFirstSeenTimeout, 60_000)?,
                };
                if timeout_at(*troubled_since.get_or_insert_with(Instant::now) + limit, events.changed()).await.is_err()
                {
                    return Ok(context.output.failure(&error).min(Exit::FAILED));
                }
            }
        }
    }
}
