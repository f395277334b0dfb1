//! A full quota, and warm pods.

use super::{await_sleeper, start_sleeper, wake};
use crate::support::{Outcome, Project, assert_has, eventually, pick, signal};
use cowork_test_macros::e2e;
use serde_json::json;

fn await_warm_pod(project: &Project) {
    let is_ready =
        || project.daemon_status()["pool"]["kinds"].as_array().unwrap().iter().any(|kind| kind["ready"] == 1);
    eventually("a warm pod", || is_ready().then_some(()));
}

#[e2e(kubernetes)]
fn a_full_quota_queues_and_a_warm_pod_gives_way(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 1");
    project.limit_pods(1);
    let first = start_sleeper(project);
    let sleeper = await_sleeper(project, None);
    project.write("other.yaml", "fidelity: container\nprompt: Go.\nmodel_script: [Done.]");
    let [mut cancelled, mut queued] = [(); 2].map(|()| project.background(&["run", "other.yaml"]));
    for waiting in [&cancelled, &queued] {
        waiting.stderr.until("waiting for room in the cluster: exceeded quota: few");
    }
    signal(cancelled.child.id(), rustix::process::Signal::INT);
    assert_eq!(cancelled.exit_code(), Some(130));
    assert_eq!(project.sandboxes().len(), 1);
    wake(sleeper);
    Outcome::of(first).exits(0);
    assert_eq!(queued.exit_code(), Some(0));

    project.kubectl(&["delete", "quota", "few"]);
    project.json(&["run", "other.yaml"]).exits(0);
    await_warm_pod(project);
    project.limit_pods(1);
    project.play("cowork", "", json!(["Done."])).exits(0);
}

#[e2e(kubernetes)]
fn a_pod_that_can_never_start_ends_its_wait_with_the_clusters_reason(project: &mut Project) {
    project.set("COWORK_KUBERNETES_START_TIMEOUT_MS", "1000");
    project.set("COWORK_KUBERNETES_PLACEMENT", r#"{"nodeSelector": {"pool": "absent"}}"#);
    assert_has(&project.shell("", "true").exits(2).error().1, "Unschedulable: 0/1 nodes are available");
}

#[e2e(kubernetes)]
fn a_warm_pod_has_the_runs_own_paths_and_limits(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 1");
    project.set("COWORK_MAX_MEMORY_BYTES", &(2u64 << 30).to_string());
    let script = json!([
        {"bash": "pwd -P; ls /sessions; cat mnt/outputs/* 2>/dev/null; touch mnt/uploads/a /sessions/a 2>&1 | grep -c Read-only"},
        {"tool": "Write", "input": {"file_path": "{{outputs}}/a", "content": "a"}},
        "Done."
    ]);
    let rest = "assert: [file_exists: outputs/a]";
    project.play("cowork", rest, script.clone()).exits(0);
    await_warm_pod(project);
    let pod = &project.pods()[0]["spec"];
    let containers =
        Vec::from_iter(pod["containers"].as_array().unwrap().iter().map(|it| pick(it, &["name", "resources"])));
    let resources = json!({"limits": {"memory": "3288334336"}, "requests": {"cpu": "250m", "memory": "536870912"}});
    assert_eq!((&containers[2], &pod["automountServiceAccountToken"]), (&json!(["agent", resources]), &json!(false)));

    let run = project.play("cowork", rest, script).exits(0);
    let id = run.run_dir().file_name().unwrap().display().to_string();
    assert_eq!(run.tool_results()[0].trim(), format!("/sessions/{id}\n{id}\n2"));
    assert_eq!(project.daemon_status()["pool"]["hits"], 1);
    project.cowork(&["daemon", "stop"]).exits(0);
    assert_eq!(project.sandboxes(), [""; 0]);
}
