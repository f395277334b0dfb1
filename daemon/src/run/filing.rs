//! Writes a run's status, and at its end the turn's files and the index row.

use super::{Finished, Run};
use cowork_core::evidence::records::RunOutcome;
use cowork_core::json::Fields;
use cowork_core::plan::tree::git_head;
use cowork_core::result::RunResult;
use cowork_core::run_dir::{self, RunDir, present, write_atomically};
use cowork_core::scrub::Scrubber;

use cowork_core::{Note, Result};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Instant;

/// `status.json`
#[derive(Clone)]
pub struct Status {
    path: PathBuf,
    started: Instant,
    constant: Value,
    scrubber: Scrubber,
}

impl Status {
    pub fn new(run: &Run) -> Self {
        let constant = json!({
            "schemaVersion": 1, "state": null, "pid": std::process::id(), "scenario": run.plan.scenario.name,
            "fidelity": run.plan.tier, "sessionId": run.order.run_id, "runLabel": run.order.label, "startedAt": crate::timestamp(),
        });
        Self {
            path: run.dir.join("status.json"),
            started: Instant::now(),
            constant,
            scrubber: run.reporter.scrubber.clone(),
        }
    }

    pub fn write(&self, state: &str, details: Value) -> Result<()> {
        let mut status = self.constant.clone();
        status["updatedAt"] = crate::timestamp().into();
        status["elapsedMs"] = json!(self.started.elapsed().as_millis() as u64);
        details.as_object().into_iter().flatten().for_each(|(key, value)| status[key] = value.clone());
        self.scrubber.value(&mut status);
        status["state"] = state.into();
        write_atomically(&self.path, &present(status).to_string())
    }

    /// For a run that ends with no result.
    pub fn abandon(&self) {
        let _ = self.write("error", json!({"toolCounts": {}, "subagentCount": 0}));
    }
}

pub fn file(run: &Run, status: &Status, mut result: RunResult) -> Result<Finished> {
    let scrubber = &run.reporter.scrubber;
    let (pass, has_succeeded) = (result.verdict.pass, result.evidence.result == RunOutcome::Success);
    let transcript = scrubber.text(&result.evidence.transcript.take().unwrap_or_default()).into_owned();
    let questions: Vec<_> =
        result.evidence.question_titles.iter().flatten().map(|title| scrubber.text(title).into_owned()).collect();
    let stored = result.into_stored(scrubber);

    let mut details = json!({"subagentCount": stored.list("subagents").len()});
    let on_error =
        ["errorSource", "resultErrorKind", "resultSubtype", "stderrLogPath"].into_iter().filter(|_| !has_succeeded);
    ["toolCounts", "result", "durationMs"]
        .into_iter()
        .chain(on_error)
        .for_each(|key| details[key] = stored[key].clone());

    let (turn, result_json) = (run.dir.turn(1), format!("{stored:#}"));
    let lines = |items: &[Value]| items.iter().map(|item| format!("{item}\n")).collect::<String>();
    write_atomically(
        &turn.join(RunDir::RUN_LOG),
        &lines(&run_dir::run_log(&stored, &run.order.run_id, &run.launch.cwd, &transcript)),
    )?;
    write_atomically(&turn.join(RunDir::RESULT), &result_json)?;
    write_atomically(&turn.join(RunDir::TRACE), &format!("{:#}", run_dir::trace(&stored, &questions)))?;
    write_atomically(&run.dir.join("egress.log"), &lines(stored.list("egress")))?;
    // Last, so that whoever sees a final state finds the result there.
    status.write(if has_succeeded { "done" } else { "error" }, details)?;

    let (branch, sha) =
        git_head(&run.order.settings.cwd, &run.order.settings).map(|head| (head.branch, head.commit)).unzip();
    let row = run_dir::index_row(&stored, &crate::timestamp(), json!({"branch": branch, "sha": sha}));
    if let Err(error) = run.daemon.index.add(&run.runs_root, &row) {
        run.reporter.note(Note::Warning(format!("the run is stored, but not indexed: {error}")));
    }
    Ok(Finished { pass, result_json, transcript, stopped: None })
}
