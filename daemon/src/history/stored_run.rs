//! What the hub would say of a run that has ended, from its run dir.

use cowork_plan::fs::{MAX_RECORD_BYTES, read_text};
use cowork_proto::v1;
use cowork_proto::v1::run_status::State;
use cowork_store::review::Recording;
use cowork_store::run_dir::results::{self, has_passed};
use cowork_store::run_dir::{RunDir, host_loop_places, layout, status};
use cowork_types::error::Context;
use cowork_types::evidence::ending::Mishap;
use cowork_types::json::{self, name_of, to_value};
use cowork_types::result::RunResult;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result, file_names};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// Only the last turn counts. An earlier one's pass says nothing of a turn that has no result.
pub fn read(run_id: &str, dir: &RunDir, scrubber: &Scrubber) -> Result<v1::GetRunResponse> {
    layout::require_current(dir)?;
    let turn = layout::turns(dir).last().copied().unwrap_or(1);
    let file = dir.turn(turn).join(file_names::RESULT);
    let text = read_text(&file, "the result", MAX_RECORD_BYTES).map_err(|error| Error::runtime(error.message))?;
    let result_json = scrubber.line(&text).into_owned();
    let stored: Value = json::parse(&result_json).cannot_path("read", &file)?;
    let result = RunResult::deserialize(&stored).cannot_path("read", &file)?;

    let places = host_loop_places(dir);
    let shown = |text: &str| {
        let text = scrubber.text(text);
        places.as_ref().map_or_else(|| text.to_string(), |places| places.for_display(&text))
    };
    let finished = v1::RunFinished {
        pass: has_passed(&stored),
        result_json,
        transcript: shown(&transcript(dir, turn)),
        stopped: stopped(&result).map(Into::into),
        reply: result.evidence.final_message.as_deref().map(shown),
        result: Some((&result).into()),
    };

    let in_ms = |time: Timestamp| time.as_millisecond().unsigned_abs();
    let (ended, status_file) = (layout::modified(&file).map_or(0, in_ms), status::read(dir).ok());
    let started = status_file.as_ref().and_then(|status| status.started_at.as_ref()?.parse().ok()).map(in_ms);
    let status = v1::RunStatus {
        run_id: run_id.into(),
        state: State::Finished.into(),
        project: result.project.unwrap_or_default(),
        scenario: result.scenario,
        run_dir: dir.0.to_string_lossy().into(),
        label: result.run_label,
        // A chat writes no status.
        started_at_unix_ms: started.unwrap_or(ended.saturating_sub(result.duration_ms.unwrap_or_default())),
        updated_at_unix_ms: ended,
        ended_at_unix_ms: Some(ended),
        tool_counts: result.evidence.tool_counts.into_option().into_iter().flatten().collect(),
        subagents: result.evidence.subagents.seen().len() as u64,
        pass: Some(finished.pass),
        failure: finished.stopped.clone(),
        status_json: status_file.map(|status| scrubber.line(&to_value(status).to_string()).into()).unwrap_or_default(),
        ..v1::RunStatus::default()
    };
    Ok(v1::GetRunResponse { status: Some(status), finished: Some(finished) })
}

fn transcript(dir: &RunDir, turn: u64) -> String {
    let in_events = || {
        let recorded = Recording::open(&dir.0.to_string_lossy(), &Settings::default(), &mut Vec::new()).ok()?;
        Some(Vec::from_iter(recorded.said()).join("\n"))
    };
    results::transcript(dir, turn).or_else(in_events).unwrap_or_default()
}

fn stopped(result: &RunResult) -> Option<Error> {
    let why = || match (&result.unanswered_gate, result.evidence.mishap) {
        (Some(gate), _) => Error { hint: gate.hint.clone(), ..Error::unanswered(&gate.message) },
        (None, Some(Mishap::Cancelled)) => Error::cancelled(),
        (None, Some(mishap)) => Error::runtime(format!("the run was cut short by {}", name_of(mishap))),
        (None, None) => Error::runtime("the run was stopped before it had finished"),
    };
    (result.partial == Some(true)).then(why)
}
