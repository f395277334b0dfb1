//! A pod, the daemon or the connection between them is lost.

use super::{await_sleeper, start_sleeper, wake};
use crate::support::server::{Server, bash, say};
use crate::support::{Outcome, Project, assert_has, eventually, pick, processes_naming, signal};
use cowork_test_macros::e2e;
use rustix::process::Signal;
use serde_json::{Value, json};

fn evict(project: &Project) {
    let pod = &project.pods()[0]["metadata"];
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}/eviction",
        pod["namespace"].as_str().unwrap(),
        pod["name"].as_str().unwrap()
    );
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}});
    project.kubectl_with(&["create", "--raw", &path, "--filename", "-"], eviction);
}

/// PID 1 of the process's container.
fn guest_of(pid: u32) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let last_of =
        |label| status.lines().find(|line| line.starts_with(label))?.split_whitespace().last()?.parse::<u32>().ok();
    if last_of("NSpid:") == Some(1) { pid } else { guest_of(last_of("PPid:").unwrap()) }
}

fn stored_result(project: &Project) -> Value {
    let [dir] = &project.run_dirs()[..] else { panic!("{:?}", project.run_dirs()) };
    project.read_json(dir.join("turns/1/result.json").to_str().unwrap())
}

#[e2e(kubernetes)]
fn a_run_that_has_spent_nothing_outlives_an_eviction_and_a_cut_connection(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 0");
    let (cut, client) = (project.relay_api(), start_sleeper(project));
    let first = await_sleeper(project, None);
    evict(project);
    let second = await_sleeper(project, Some(first));
    eventually("the first pod to go", || (project.sandboxes().len() == 1).then_some(()));
    cut();
    wake(await_sleeper(project, Some(second)));

    let run = Outcome::of(client).exits(0);
    let reasons = &stored_result(project)["sandbox"]["retriedAfter"];
    assert_has(reasons[0].as_str().unwrap(), "EvictionByEvictionAPI");
    assert_has(reasons[1].as_str().unwrap(), "through the API server, was lost");
    assert_has(&run.stderr, "the run has spent nothing, and starts again");
    assert_eq!(project.stats(&[])[0]["runs"], 1);
    eventually("the pods to go", || project.sandboxes().is_empty().then_some(()));
}

#[e2e(kubernetes)]
fn a_run_that_has_spent_is_a_mishap_and_its_token_never_was_in_the_cluster(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 0");
    let model = Server::model(vec![bash("sleep 600"), say("Done.")]);
    let key = project.go_live(&model);
    let client = project.start("assert: [file_absent: outputs/made]");
    let sleeper = await_sleeper(project, None);
    let environment = std::fs::read(format!("/proc/{sleeper}/environ")).unwrap();
    assert!(!String::from_utf8_lossy(&environment).contains(&key) && !json!(project.pods()).to_string().contains(&key));
    // The pipe is no part of a container's log, which the cluster may keep.
    assert_eq!(project.kubectl(&["logs", "--all-containers", &project.sandboxes()[0]]), "");

    let calls = model.seen().len();
    signal(guest_of(sleeper), Signal::KILL);
    assert_has(&Outcome::of(client).exits(2).error().1, "lost its container `sandbox`, with exit code 137");
    assert_eq!(pick(&stored_result(project), &["mishap", "assertions"]), json!(["infrastructure", []]));
    assert_eq!(model.seen().len(), calls);
}

#[e2e(kubernetes)]
fn an_image_that_cannot_be_pulled_is_a_mishap_after_three_tries(project: &mut Project) {
    // Nothing listens there, in the node's own network.
    project.set("COWORK_AGENT_IMAGE", "127.0.0.1:9/absent:1");
    let (_, message) = project.shell("", "true").exits(2).error();
    assert!(
        message.contains("cannot pull its image: ErrImagePull") || message.contains("ImagePullBackOff"),
        "{message}"
    );
    let result = stored_result(project);
    assert_eq!(
        (&result["mishap"], result["sandbox"]["retriedAfter"].as_array().unwrap().len()),
        (&json!("infrastructure"), 2)
    );
    eventually("the pods to go", || project.sandboxes().is_empty().then_some(()));
}

#[e2e(kubernetes)]
fn a_killed_daemon_leaves_no_pod_though_no_other_starts(project: &mut Project) {
    let client = start_sleeper(project);
    let sleeper = await_sleeper(project, None);
    eventually("a warm pod", || (project.sandboxes().len() == 2).then_some(()));
    signal(project.daemon_pid(), Signal::KILL);
    Outcome::of(client).exits(2);
    let is_clear = || project.sandboxes().is_empty() && !processes_naming("sleep").contains(&sleeper);
    eventually("the pods to go", || is_clear().then_some(()));
}
