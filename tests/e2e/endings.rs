//! However a run is cut short, it leaves a readable record and nothing running.

use crate::support::{
    Backend, Outcome, Project, assert_has, containers_of, eventually, pick, processes_naming, signal,
};
use cowork_test_macros::e2e;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Child;

/// Starts a run that has detached a process and is stuck in its second call.
fn stuck(project: &Project, rest: &str) -> (Child, PathBuf) {
    let script = "model_script:\n  - bash: (setsid sleep 600 >/dev/null 2>&1 &); echo begun\n  - bash: touch mnt/outputs/stuck; sleep 600\n  - Done.";
    let client = project.start(&format!("{rest}\nassert: [tool_not_called: Write]\n{script}"));
    let is_stuck = |dir: &PathBuf| project.has_live_file(dir, "mnt/outputs/stuck");
    let dir = eventually("the run to get stuck", || project.run_dirs().into_iter().find(is_stuck));
    assert!(!leftovers(project, &dir).is_empty(), "a running sandbox is seen");
    (client, dir)
}

fn leftovers(project: &Project, dir: &Path) -> Vec<String> {
    let run_id = dir.file_name().unwrap().to_str().unwrap();
    let containers =
        (project.backend == Some(Backend::Docker)).then(|| containers_of(run_id)).filter(|ids| !ids.is_empty());
    processes_naming(run_id).iter().map(u32::to_string).chain(containers).collect()
}

/// The stored result of a run that was cut short.
#[track_caller]
fn stored(project: &Project, dir: &Path) -> Value {
    assert_eq!(leftovers(project, dir), [""; 0]);
    let read = |path: PathBuf| serde_json::from_str::<Value>(&std::fs::read_to_string(path).unwrap()).unwrap();
    let (result, row) = (read(dir.join("turns/1/result.json")), read(dir.join("../../index.jsonl")));
    assert_eq!(json!([result["result"], result["verdict"]["pass"], row["pass"]]), json!(["error", false, false]));
    assert_eq!(
        json!([result["toolResults"][0]["text"], read(dir.join("status.json"))["state"]]),
        json!(["begun", "error"])
    );
    assert!(dir.join("turns/1/run.jsonl").exists() && dir.join("turns/1/trace.json").exists());
    result
}

#[e2e(any)]
fn ctrl_c_leaves_a_partial_run(project: &mut Project) {
    let (client, dir) = stuck(project, "");
    signal(client.id(), Signal::INT);
    assert_has(&Outcome::of(client).exits(130).error().1, "cancelled");
    let result = stored(project, &dir);
    assert_eq!((&result["partial"], &result["assertions"]), (&json!(true), &json!([])));
    assert_eq!(result["mishap"], "cancelled");
}

#[e2e(any)]
fn a_client_that_dies_cancels_its_run(project: &mut Project) {
    let (client, dir) = stuck(project, "");
    signal(client.id(), Signal::KILL);
    Outcome::of(client);
    eventually("the run to end", || (project.json(&["daemon", "status"]).envelope()["activeJobs"] == 0).then_some(()));
    assert_eq!(stored(project, &dir)["partial"], true);
}

#[e2e(any)]
fn a_time_out_fails_the_run(project: &mut Project) {
    let (client, dir) = stuck(project, "timeout_ms: 8000");
    assert_eq!(Outcome::of(client).exits(1).passes(), [false], "a check for absence needs the whole run");
    assert_eq!(pick(&stored(project, &dir), &["errorSource", "mishap"]), json!(["timeout", "timeout"]));
}

#[e2e(any)]
fn an_agent_crash_fails_the_run(project: &mut Project) {
    let script = "model_script:\n  - bash: (setsid sleep 600 >/dev/null 2>&1 &); echo begun\n  - bash: kill -9 $PPID; sleep 600\n  - Done.";
    let run = project.run(script).exits(1);
    let result = stored(project, &run.run_dir());
    assert_eq!(result["errorSource"], "exit");
    assert_has(result["errorMessage"].as_str().unwrap(), "on signal 9");
}

#[e2e(any, docker)]
fn a_dead_daemon_takes_its_sandboxes_with_it_and_the_next_stores_the_run(project: &mut Project) {
    let (client, dir) = stuck(project, "");
    signal(project.daemon_pid(), Signal::KILL);
    assert_has(&Outcome::of(client).exits(2).error().1, "lost the daemon");
    eventually("the sandbox to go", || leftovers(project, &dir).is_empty().then_some(()));

    let counts = pick(&project.stats(&[])[0], &["runs", "passRate", "mishaps"]);
    assert_eq!(counts, json!([1, 0, {"infrastructure": 1}]));
    let result = stored(project, &dir);
    assert_eq!(pick(&result, &["partial", "toolCounts", "prompt"]), json!([true, {"Bash": 2}, "Go."]));
    // A session that crosses the pipe ends with its sandbox.
    assert_eq!(result["artifacts"].to_string().contains("outputs/stuck"), project.shares_disk());
    project.cowork(&["daemon", "stop"]).exits(0);
    assert_eq!((project.sandboxes(), &project.stats(&[])[0]["runs"]), (Vec::new(), &json!(1)));
}
