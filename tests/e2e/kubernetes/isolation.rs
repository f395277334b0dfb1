//! No skill runs in a pod that has not been seen to be cut off.

use crate::support::{Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn failed_probes(project: &Project, exit_code: i32) -> Vec<Value> {
    let results = project.json(&["boundary-check"]).exits(exit_code).envelope()["results"].take();
    results.as_array().unwrap().iter().filter(|it| it["pass"] == false).map(|it| it["check"].clone()).collect()
}

fn policy_diagnosis(project: &Project, exit_code: i32) -> Value {
    let checks = project.json(&["doctor"]).exits(exit_code).envelope()["checks"].take();
    checks.as_array().unwrap().iter().find(|check| check["id"] == "network-policy").unwrap()["status"].clone()
}

#[e2e(kubernetes)]
fn a_cluster_that_enforces_nothing_is_refused_unless_that_is_waived(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 0");
    let waived = project.shell("", "true").exits(0);
    assert_eq!(pick(&waived.result()["sandbox"], &["backend", "networkPolicy"]), json!(["kubernetes", "unenforced"]));
    assert_has(
        &project.cowork(&["run", "test.yaml"]).exits(0).stderr,
        "kubernetes sandbox with no enforced network policy",
    );

    project.env.remove("COWORK_KUBERNETES_ALLOW_UNENFORCED");
    let (category, message) = project.shell("", "true").exits(3).error();
    assert_eq!(category, "boundary");
    assert_has(&message, "a sandbox has reached our listener");
    assert_eq!(policy_diagnosis(project, 1), "fail");
    project.set("COWORK_KUBERNETES_ALLOW_UNENFORCED", "1");
    assert_eq!(failed_probes(project, 1), ["direct-egress-denied"]);
}

#[e2e(kubernetes)]
fn one_that_cuts_a_sandbox_off_passes(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 0");
    project.use_namespace("enforced");
    project.env.remove("COWORK_KUBERNETES_ALLOW_UNENFORCED");
    assert_eq!(project.shell("", "true").exits(0).result()["sandbox"]["networkPolicy"], "enforced");
    assert_eq!(policy_diagnosis(project, 0), "ok");
    // A listener that has gone is replaced, and is not taken for one that is out of reach.
    project.kubectl(&["delete", "pods", "--all"]);
    assert_eq!(failed_probes(project, 0), [""; 0]);
}

#[e2e(kubernetes)]
fn a_probe_that_proves_nothing_and_a_missing_policy_are_refused(project: &mut Project) {
    project.env.remove("COWORK_KUBERNETES_ALLOW_UNENFORCED");
    project.kubectl(&["delete", "networkpolicy", "deny-all"]);
    assert_has(&project.shell("", "true").exits(3).error().1, "no NetworkPolicy denies egress");
    assert_eq!(project.sandboxes(), [""; 0]);

    project.use_namespace("unreachable");
    assert_has(&project.shell("", "true").exits(3).error().1, "it is not known whether the cluster enforces");
}
