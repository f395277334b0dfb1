//! `run --detach`, `status` and `cancel`.

use crate::gates::ASKS;
use crate::support::{Project, assert_has, eventually, processes_naming};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e]
fn a_detached_run_is_followed_to_its_verdict(project: &mut Project) {
    project.use_any_backend();
    assert_has(&project.cowork(&["status"]).exits(0).stderr, "nothing is running");
    project.scenario("session: {uploads: [missing]}\nmodel_script: [Done.]");
    assert_has(&project.json(&["run", "test.yaml", "--detach"]).exits(2).error().1, "cannot find missing");

    project.scenario(&format!("on_unanswered: wait\n{ASKS}"));
    let started = project.json(&["run", "test.yaml", "--detach"]).exits(0).envelope();
    let id = started["runId"].as_str().unwrap();
    let mut following = project.background(&["status", id, "--follow"]);
    following.stdout.until("waiting_for_answer");
    assert_has(&project.cowork(&["status"]).exits(0).stdout, &format!("{id}  test      waiting for answer (gate 1)"));
    assert_eq!(
        project.json(&["status", started["runDir"].as_str().unwrap()]).exits(0).envelope()["openGates"],
        json!([1])
    );

    project.cowork(&["answer", id, "--gate", "1", "--text", "Green"]).exits(0);
    assert_has(&following.stdout.until(r#""state":"done""#), r#""pass":true"#);
    assert_eq!(following.exit_code(), Some(0));
    project.cowork(&["daemon", "stop"]).exits(0);
    assert_eq!(project.json(&["status", id]).exits(0).envelope()["toolCounts"], json!({"AskUserQuestion": 1}));
    assert_eq!(project.cowork(&["gates", id]).exits(0).envelope(), json!({"done": true}));
}

#[e2e]
fn the_exit_code_is_the_verdicts(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [Done.]\nassert: [tool_called: Write]");
    let id = project.cowork(&["run", "test.yaml", "--detach"]).exits(0).stdout.trim().to_owned();
    project.cowork(&["status", &id, "--follow"]).exits(1);
    assert_eq!(project.json(&["status", &id]).exits(1).envelope()["ok"], false);

    // `cowork-harness` leaves the verdict out of the status.
    project.cowork(&["daemon", "stop"]).exits(0);
    let file = project.run_dirs()[0].join("status.json");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(r#""pass":"#, r#""other":"#)).unwrap();
    assert_has(&project.cowork(&["status", "test"]).exits(1).stderr, "done, FAIL");
    project.cowork(&["status", &id, "--follow"]).exits(1);
}

#[e2e]
fn a_run_is_cancelled_by_its_id(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [bash: sleep 600, Done.]");
    let id = project.cowork(&["run", "test.yaml", "--detach"]).exits(0).stdout.trim().to_owned();
    eventually("the call", || project.json(&["status", &id]).envelope()["toolCounts"].get("Bash").cloned());
    project.cowork(&["cancel", &id]).exits(0);
    assert_eq!(processes_naming(&id), [0; 0]);
    assert_has(
        &std::fs::read_to_string(project.run_dirs()[0].join("turns/1/result.json")).unwrap(),
        r#""partial": true"#,
    );
    project.cowork(&["status", &id]).exits(1);
    assert_has(&project.cowork(&["cancel", &id]).exits(2).stderr, "is not running");
}

#[e2e]
fn a_run_dir_that_no_daemon_owns_is_read(project: &mut Project) {
    let write = |state: &str, updated: &str| {
        let status = json!({"state": state, "updatedAt": updated, "toolCounts": {}, "subagentCount": 0});
        project.write("runs/a/one/status.json", status.to_string());
    };
    write("running", "2020-01-01T00:00:00.000Z");
    assert_eq!(project.json(&["status", "runs"]).exits(3).envelope()["stale"], true);
    project.cowork(&["status", "runs/a/one", "--follow"]).exits(3);

    write("running", "2999-01-01T00:00:00.000Z");
    let mut following = project.background(&["status", "runs/a/one", "--follow"]);
    following.stdout.until("running");
    write("error", "2999-01-01T00:00:01.000Z");
    assert_eq!((&following.stdout.json()["state"], following.exit_code()), (&json!("error"), Some(1)));

    write("lost", "");
    assert_eq!(project.json(&["status", "runs/a/one"]).exits(1).error().0, "runtime");
    assert!(!project.state_dir().exists());
}
