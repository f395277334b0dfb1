//! The caller's kubeconfig, context and namespace.

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e(kubernetes)]
fn a_token_comes_from_the_callers_program_in_the_chosen_context(project: &mut Project) {
    let (namespace, mut token) = (project.env.remove("COWORK_KUBERNETES_NAMESPACE").unwrap(), json!(null));
    project.edit_kubeconfig(|config| token = config["users"][0]["user"]["token"].take());
    let credential =
        r#"{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}"#;
    project.write_program("bin/sign-in", &format!("#!/bin/sh\nprintf '{credential}' \"$MY_TOKEN\""));
    project.put_on_path(&project.path("bin"));
    project.set("MY_TOKEN", token.as_str().unwrap());
    let second = format!(
        "\u{feff}users:\r\n- {{name: me, user: {{exec: {{apiVersion: client.authentication.k8s.io/v1, command: sign-in}}}}}}\r\n\r\n\
         contexts:\r\n- {{name: work, context: {{cluster: test, user: me, namespace: {namespace}}}}}\r\n"
    );
    project.write("second", second);
    project.set("KUBECONFIG", &format!("{}:absent:second", project.env["KUBECONFIG"]));
    project.env.remove("COWORK_SANDBOX");
    project.scenario("model_script: [Done.]");
    let run = |flags: &[&str]| {
        project.json(&[&["run", "test.yaml", "--sandbox", "kubernetes", "--kube-context"], flags].concat())
    };

    run(&["work"]).exits(0);
    assert_has(&run(&["play"]).exits(2).error().1, r#"has no context "play""#);
    assert_has(&run(&["work", "--kube-namespace", "default"]).exits(2).error().1, "is forbidden");
    assert_has(&run(&["work", "--kube-namespace", "../x"]).exits(2).error().1, "is no name for a namespace");
    for file in walkdir::WalkDir::new(project.home()).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let content = std::fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(token.as_str().unwrap()), "{}", file.path().display());
    }
}

#[e2e]
fn what_is_missing_before_a_cluster_is_asked_is_named(project: &mut Project) {
    project.scenario("model_script: [Done.]");
    let refusal = |project: &Project| project.json(&["run", "test.yaml", "--sandbox", "kubernetes"]).exits(2).error().1;
    assert_has(&refusal(project), "COWORK_AGENT_IMAGE names none");
    project.set("COWORK_AGENT_IMAGE", "image");
    assert_has(&refusal(project), "there is no kubeconfig at ~/.kube/config");
    project.set("KUBECONFIG", "config");
    project.write("config", "users:\n- name: me\n  user: {token: very-secret, [}\n");
    assert!(refusal(project).contains("cannot read the kubeconfig") && !refusal(project).contains("very-secret"));
    project.set("COWORK_KUBERNETES_PLACEMENT", r#"{"hostNetwork": true}"#);
    assert_has(&refusal(project), r#"cannot set "hostNetwork""#);
    assert_has(&project.json(&["doctor", "--kube-context", "a"]).exits(2).error().1, "are for `--sandbox kubernetes`");
}
