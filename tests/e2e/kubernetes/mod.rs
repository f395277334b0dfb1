//! What only a pod has. The tests that suit any back end run in pods too.

mod access;
mod isolation;
mod losses;
mod room;
mod tiers;

use crate::support::{Project, eventually, processes_naming};
use std::process::Child;

/// Returns a process of the project's that runs `sleep 600`. The cluster's processes show on this machine.
fn await_sleeper(project: &Project, other_than: Option<u32>) -> u32 {
    eventually("a run to reach its sleep", || {
        let homes =
            project.run_dirs().into_iter().map(|dir| format!("HOME=/sessions/{}", dir.file_name().unwrap().display()));
        let is_sleeper =
            |pid: &u32| std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line == b"sleep\x00600\x00");
        homes.flat_map(|home| processes_naming(&home)).find(|pid| is_sleeper(pid) && Some(*pid) != other_than)
    })
}

/// Starts a run that passes once its `sleep` is killed.
fn start_sleeper(project: &Project) -> Child {
    project
        .start("assert: [file_exists: outputs/made]\nmodel_script: [bash: 'sleep 600; touch mnt/outputs/made', Done.]")
}

fn wake(sleeper: u32) {
    crate::support::signal(sleeper, rustix::process::Signal::TERM);
}
