//! A run's `status.json`, which subscribers get too.

use super::{Purpose, Reporter, Run};
use cowork_plan::fs::write_unsynced;
use cowork_types::json::{merged, present};
use cowork_types::{Result, file_names};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Instant;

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
            "fidelity": run.plan.tier, "sessionId": run.spec.session_id, "runLabel": run.spec.label, "startedAt": crate::timestamp(),
            "project": run.spec.settings.cwd.to_string_lossy(),
        });
        let path = (run.spec.purpose != Purpose::Chat).then(|| run.dir.join(file_names::STATUS));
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
        self.path.as_ref().map_or(Ok(()), |path| crate::blocking(|| write_unsynced(path, &status.to_string())))
    }

    pub fn write(&self, state: &str, details: Value) -> Result<()> {
        let status = self.describe(state, details);
        let stored = self.store(&status);
        self.reporter.status(status);
        stored
    }

    /// For a run that ends with no result.
    pub fn abandon(&self) -> Result<()> {
        self.write("error", json!({"toolCounts": {}, "subagentCount": 0}))
    }
}
