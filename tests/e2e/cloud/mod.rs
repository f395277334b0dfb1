//! The cloud lane.

mod container;
mod devices;
mod lanes;
mod plugins;
mod recordings;

use crate::support::{Outcome, Project};
use serde_json::Value;

/// `rest` is more of the scenario.
fn in_cloud(project: &mut Project, rest: &str, script: Value) -> Outcome {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    project.play("cowork", &format!("lane: remote\n{rest}"), script)
}

fn warnings(run: &Outcome) -> String {
    run.result()["verdict"]["signals"].to_string()
}
