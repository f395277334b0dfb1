//! The daemon's limit, and its fairness between projects.

use crate::support::{Outcome, Project, assert_has, eventually, pick};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e]
fn one_run_goes_ahead_of_another_projects_two_hundred(big: &mut Project) {
    big.use_any_backend();
    big.configure_daemon("max_runs: 1");
    let (held, release) = big.held_run();
    for serial in 0..200 {
        big.write(
            &format!("many/{serial}.yaml"),
            "{fidelity: container, prompt: Go., model_script: [bash: sleep 600]}",
        );
    }
    assert_eq!(big.cowork(&["run", "many", "--detach"]).exits(0).stdout.lines().count(), 200);

    let small = big.neighbour();
    let one = small.start("model_script: [Done.]");
    eventually("it to be queued", || (big.daemon_status()["queue"]["queued"] == 201).then_some(()));
    assert_eq!(pick(&big.daemon_status()["queue"], &["limit", "running"]), json!([1, 1]));
    assert_has(&big.cowork(&["daemon", "status"]).stdout, "1 running, 200 queued");
    release();
    Outcome::of(held).exits(0);
    assert_has(&Outcome::of(one).exits(0).stderr, "is queued");
    assert!(big.daemon_status()["queue"]["queued"].as_u64() >= Some(199));
}

#[e2e]
fn a_queued_run_is_checked_at_once_and_can_be_cancelled(project: &mut Project) {
    project.use_any_backend();
    project.configure_daemon("max_runs: 1");
    let (held, release) = project.held_run();
    assert_has(
        &project.run("session: {uploads: [absent.txt]}\nmodel_script: [Done.]").exits(2).error().1,
        "absent.txt",
    );

    project.scenario("model_script: [Done.]");
    let detach = || project.cowork(&["run", "test.yaml", "--detach"]).exits(0).stdout.trim().to_owned();
    let (unwanted, wanted) = (detach(), detach());
    assert_has(&project.cowork(&["status", &wanted]).exits(0).stderr, "queued");
    assert_eq!(project.cowork(&["status"]).exits(0).stdout.matches("queued").count(), 2);
    project.cowork(&["cancel", &unwanted]).exits(0);
    let follower = project.spawn(&["status", &wanted, "--follow"]);
    release();
    Outcome::of(held).exits(0);
    assert_has(Outcome::of(follower).exits(0).stdout.lines().last().unwrap(), r#""pass":true"#);
    assert_eq!(project.run_dirs().len(), 2);
}
