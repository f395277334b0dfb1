//! Writes a turn's files and its index row: at the run's end, or on the next start if the daemon died first.

use crate::history::Index;
use cowork_plan::fs::write_atomically;
use cowork_store::file_tree::Tree;
use cowork_store::run_dir::results::has_passed;
use cowork_store::run_dir::{self, RunDir, layout};
use cowork_store::workspace::DEFAULT_HASH_CAP;
use cowork_store::{history, salvage};
use cowork_types::Error;
use cowork_types::evidence::observation::Conditions;
use cowork_types::json::{Fields, merged, present};
use cowork_types::result::RunResult;
use cowork_types::scrub::Scrubber;
use cowork_types::{Result, file_names, paths};
use cowork_verdict::judge::EvidenceSource;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;

/// What writing a result needs beyond the run dir. It lies in the journal while the run goes on, and holds no secret.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultWriter {
    pub runs_root: PathBuf,
    pub dir: PathBuf,
    pub turn: u64,
    pub started_at_ms: i64,
    pub sandbox_cwd: String,
    pub git: Value,
    pub visible_roots: Vec<String>,
    pub read_only_roots: Vec<String>,
    pub identity: Value,
}

/// The last state of `status.json`, and the fields that go with it.
pub fn final_status(stored: &Value) -> (&'static str, Value) {
    let has_succeeded = stored["result"] == "success";
    let mut details = json!({"subagentCount": stored.list("subagents").len(), "pass": stored["verdict"]["pass"]});
    let on_error = ["errorSource", "resultErrorKind", "resultSubtype", "stderrLogPath"];
    let keys = ["toolCounts", "result", "durationMs", "mishap"]
        .into_iter()
        .chain(on_error.into_iter().filter(|_| !has_succeeded));
    keys.for_each(|key| details[key] = stored[key].clone());
    (if has_succeeded { "done" } else { "error" }, details)
}

impl ResultWriter {
    /// Returns the stored result too.
    pub fn write_turn(&self, result: RunResult, scrubber: &Scrubber) -> Result<(Finished, Value)> {
        let (dir, is_chat) = (RunDir(self.dir.clone()), result.mode.as_deref() == Some("chat"));
        let transcript = scrubber.text(result.evidence.transcript.get().map_or("", String::as_str)).into_owned();
        let questions: Vec<_> =
            result.evidence.question_titles.seen().iter().map(|title| scrubber.text(title).into_owned()).collect();
        let pass = if is_chat {
            result.evidence.result == cowork_types::evidence::records::RunOutcome::Success
        } else {
            result.verdict.pass
        };
        let mut stored = result.into_stored(scrubber);
        let (turn, lines) =
            (dir.turn(self.turn), |items: &[Value]| items.iter().map(|item| format!("{item}\n")).collect::<String>());
        let mut files = Vec::new();
        if is_chat {
            stored = present(merged([stored, json!({"verdict": null, "outcome": null})]));
        } else {
            let log = run_dir::run_log(&stored, &paths::name(&self.dir), &self.sandbox_cwd, &transcript);
            files.push((turn.join(file_names::RUN_LOG), lines(&log)));
        }
        files.push((turn.join(file_names::TRACE), format!("{:#}", run_dir::trace(&stored, &questions))));
        files.push((dir.join("egress.log"), lines(stored.list("egress"))));
        // Side by side they wait for the disk once.
        std::thread::scope(|scope| {
            let writes = Vec::from_iter(files.iter().map(|(path, text)| scope.spawn(|| write_atomically(path, text))));
            writes.into_iter().try_for_each(|write| write.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        // Last, so that a turn with a result is whole.
        let result_json = format!("{stored:#}");
        write_atomically(&turn.join(file_names::RESULT), &result_json)?;
        Ok((Finished { pass, result_json, transcript, reply: stored.string("finalMessage"), stopped: None }, stored))
    }

    pub fn index(&self, index: &Arc<Index>, stored: &Value, ended: Timestamp) -> Result<()> {
        index.add(
            &self.runs_root,
            &cowork_store::history::row::index_row(stored, &format!("{ended:.3}"), self.git.clone()),
        )
    }

    /// Does whatever is left to do. A result that was written stands, and any other run is filed as partial.
    pub fn salvage(&self, index: &Arc<Index>) -> Result<()> {
        let dir = RunDir(self.dir.clone());
        crate::mcp_config::redact_mcp_configs(&dir);
        let turn = RunDir(dir.turn(self.turn));
        if !turn.0.is_dir() {
            return Ok(());
        }
        let started = Timestamp::from_millisecond(self.started_at_ms).unwrap_or_default();
        let written = [turn.join(file_names::RESULT), dir.join(file_names::EVENTS), dir.join(file_names::STATUS)];
        let ended = written.iter().filter_map(|file| layout::modified(file)).fold(started, Timestamp::max);
        let stored = match turn.json(file_names::RESULT) {
            Value::Null => self.write_turn(self.partial_result(&dir, ended), &Scrubber::default())?.1,
            stored => stored,
        };
        let is_this_turn = |row: Value| {
            let is_recent = row.text("ts").and_then(|ts| ts.parse().ok()) >= Some(started);
            is_recent && row["outDir"] == stored["outDir"] && row["turn"] == self.turn
        };
        if !history::rows(&self.runs_root).any(is_this_turn) {
            self.index(index, &stored, ended)?;
        }
        tracing::info!(dir = %self.dir.display(), pass = has_passed(&stored), "filed an interrupted run");
        if stored["mode"] == "chat" {
            return Ok(());
        }
        let (state, details) = final_status(&stored);
        let own = json!({"schemaVersion": 1, "state": state, "updatedAt": crate::timestamp()});
        write_atomically(
            &dir.join(file_names::STATUS),
            &present(merged([dir.json(file_names::STATUS), own, details])).to_string(),
        )
    }

    fn partial_result(&self, dir: &RunDir, ended: Timestamp) -> RunResult {
        let trees = dir.open_scratchpad().ok().zip(Tree::open(&dir.work_root(), Vec::new()).ok());
        let workspace = trees.map(|(session, mnt)| {
            cowork_store::workspace::survey(
                &session,
                &mnt,
                self.visible_roots.clone(),
                self.read_only_roots.clone(),
                DEFAULT_HASH_CAP,
            )
        });
        let mut result = RunResult::deserialize(&self.identity).unwrap_or_default();
        let conditions = Conditions {
            lane: result.evidence.lane.unwrap_or_default(),
            tier: result.evidence.tier().into(),
            ..Conditions::default()
        };
        result.evidence = salvage::evidence(dir, conditions, self.turn, self.started_at_ms, workspace);
        result.partial = Some(true);
        result.duration_ms = Some(ended.as_millisecond().abs_diff(self.started_at_ms));
        cowork_verdict::judge::conclude(&mut result, &[], EvidenceSource::Live);
        result
    }
}

#[derive(Default)]
pub struct Finished {
    pub pass: bool,
    pub result_json: String,
    pub transcript: String,
    pub reply: Option<String>,
    /// Why the run was stopped before any assertion was evaluated.
    pub stopped: Option<Error>,
}
