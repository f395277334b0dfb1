//! `status`

use super::table;
use crate::text::line;
use cowork_types::json::name_of;
use cowork_types::views::status::{Latest, OneRun, Running, Status};

/// Its id, scenario, state, age and number of calls.
fn cells(status: &Status) -> [String; 5] {
    let mut state = status.live.as_ref().map_or_else(|| name_of(status.state), |live| live.phase.replace('_', " "));
    state.extend(status.live.iter().flat_map(|live| &live.open_gates).map(|number| format!(" (gate {number})")));
    state.extend(status.pass.map(|pass| if pass { ", PASS" } else { ", FAIL" }));
    let (seconds, calls) =
        (status.elapsed_ms / 1000, status.tool_counts.values().copied().fold(0, u64::saturating_add));
    [line(&status.run_id), line(&status.scenario), line(&state), format!("{seconds} s"), format!("{calls} call(s)")]
}

pub fn one(run: &OneRun) -> Vec<String> {
    let stale = if run.stale { "; STALE: nothing has updated it, so its process has probably died" } else { "" };
    vec![cells(&run.status).join("  ") + stale]
}

pub fn running(running: &Running) -> Vec<String> {
    let row = |status: &Status| cells(status).into_iter().chain([line(&status.project)]).collect();
    table(&["RUN", "SCENARIO", "STATE", "AGE", "TOOLS", "PROJECT"], running.runs.iter().map(row))
}

pub fn latest(latest: &Latest) -> Vec<String> {
    let word = latest.pass().map_or("no verdict", |pass| if pass { "PASS" } else { "FAIL" });
    vec![line(&format!("{} ({}, {word})", latest.out_dir, latest.created_at))]
}
