//! Writes a run's status, and at its end the turn's files and the index row.

use super::{Finished, Purpose, Reporter, Run};
use cowork_core::evidence::records::RunOutcome;
use cowork_core::json::{Fields, merged};
use cowork_core::plan::tree::git_head;
use cowork_core::result::RunResult;
use cowork_core::run_dir::{self, RunDir, present, write_atomically};
use cowork_core::{Note, Result};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Instant;

/// `status.json`, which subscribers get too.
#[derive(Clone)]
pub struct Status<'a> {
    /// A chat writes none.
    path: Option<PathBuf>,
    started: Instant,
    constant: Value,
    reporter: &'a Reporter,
}

impl<'a> Status<'a> {
    pub fn new(run: &Run<'a>) -> Self {
        let constant = json!({
            "schemaVersion": 1, "state": null, "pid": std::process::id(), "scenario": run.plan.scenario.name,
            "fidelity": run.plan.tier, "sessionId": run.order.session_id, "runLabel": run.order.label, "startedAt": crate::timestamp(),
        });
        let path = (run.order.purpose != Purpose::Chat).then(|| run.dir.join(RunDir::STATUS));
        Self { path, started: Instant::now(), constant, reporter: run.reporter }
    }

    pub fn describe(&self, state: &str, details: Value) -> Value {
        let times = json!({"updatedAt": crate::timestamp(), "elapsedMs": self.started.elapsed().as_millis() as u64});
        let mut status = merged([self.constant.clone(), times, details]);
        self.reporter.scrubber.value(&mut status);
        status["state"] = state.into();
        present(status)
    }

    pub fn store(&self, status: &Value) -> Result<()> {
        self.path.as_ref().map_or(Ok(()), |path| write_atomically(path, &status.to_string()))
    }

    pub fn write(&self, state: &str, details: Value) -> Result<()> {
        let status = self.describe(state, details);
        let stored = self.store(&status);
        self.reporter.status(status);
        stored
    }

    /// For a run that ends with no result.
    pub fn abandon(&self) {
        let _ = self.write("error", json!({"toolCounts": {}, "subagentCount": 0}));
    }
}

pub fn file(run: &Run, status: &Status, mut result: RunResult) -> Result<Finished> {
    let scrubber = &run.reporter.scrubber;
    let (is_chat, has_succeeded) = (run.order.purpose == Purpose::Chat, result.evidence.result == RunOutcome::Success);
    let pass = if is_chat { has_succeeded } else { result.verdict.pass };
    let transcript = scrubber.text(&result.evidence.transcript.take().unwrap_or_default()).into_owned();
    let questions: Vec<_> =
        result.evidence.question_titles.iter().flatten().map(|title| scrubber.text(title).into_owned()).collect();
    let mut stored = result.into_stored(scrubber);
    if is_chat {
        stored = present(merged([stored, json!({"verdict": null, "outcome": null})]));
    }

    let mut details = json!({"subagentCount": stored.list("subagents").len(), "pass": stored["verdict"]["pass"]});
    let on_error =
        ["errorSource", "resultErrorKind", "resultSubtype", "stderrLogPath"].into_iter().filter(|_| !has_succeeded);
    ["toolCounts", "result", "durationMs"]
        .into_iter()
        .chain(on_error)
        .for_each(|key| details[key] = stored[key].clone());

    let (turn, result_json) = (run.dir.turn(run.turn()), format!("{stored:#}"));
    let lines = |items: &[Value]| items.iter().map(|item| format!("{item}\n")).collect::<String>();
    if !is_chat {
        let log = run_dir::run_log(&stored, &run.order.session_id, &run.launch.cwd, &transcript);
        write_atomically(&turn.join(RunDir::RUN_LOG), &lines(&log))?;
    }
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
