//! `doctor`, `boundary-check` and `list`.

use crate::support::{Outcome, Project, assert_has, docker};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn failed_probes(outcome: Outcome) -> Vec<String> {
    let results = outcome.envelope()["results"].as_array().unwrap().clone();
    assert_eq!(results.len(), 6);
    results.iter().filter(|probe| probe["pass"] != true).map(|probe| probe["check"].as_str().unwrap().into()).collect()
}

fn check(outcome: &Outcome, id: &str) -> Value {
    outcome.envelope()["checks"].as_array().unwrap().iter().find(|check| check["id"] == id).unwrap().clone()
}

#[e2e(any, docker, local("no route"))]
fn the_boundary_holds_and_an_opened_one_is_caught(project: &mut Project) {
    assert_eq!(failed_probes(project.json(&["boundary-check"]).exits(0)), [""; 0]);
    project.write("open.yaml", "egress: {unrestricted: true}");
    assert_eq!(
        failed_probes(project.json(&["boundary-check", "--session", "open.yaml"]).exits(1)),
        ["allowlist-enforced", "hostloop-bash-egress"]
    );
    let layout = json!({"sessionRoot": "/sessions/{sessionId}", "cwd": "/sessions/{sessionId}"});
    let shut = json!({"appVersion": "1", "agentVersion": "1", "mountLayout": layout, "network": {"allowDomains": []}});
    project.write("shut.json", shut.to_string());
    assert_eq!(
        failed_probes(project.json(&["boundary-check", project.path("shut.json").to_str().unwrap()]).exits(1)),
        ["allowlist-permits", "hostloop-bash-egress"]
    );
}

#[e2e(docker)]
fn a_host_folder_in_the_image_is_caught(project: &mut Project) {
    let tag = format!("cowork-test-open-{}", std::process::id());
    project.write("Users/me", "");
    let draft = docker(&["create", &project.env["COWORK_AGENT_IMAGE"], "true"]).unwrap();
    docker(&["cp", project.path("Users").to_str().unwrap(), &format!("{draft}:/")]).unwrap();
    docker(&["commit", &draft, &tag]).and(docker(&["rm", &draft])).unwrap();
    project.set("COWORK_AGENT_IMAGE", &tag);
    assert_eq!(failed_probes(project.json(&["boundary-check"]).exits(1)), ["host-fs-sealed"]);
    docker(&["rmi", &tag]).unwrap();
}

#[e2e(docker)]
fn the_engine_is_found_from_the_docker_context(project: &mut Project) {
    let endpoint = format!("host={}", project.env.remove("DOCKER_HOST").unwrap());
    for args in [&["context", "create", "colima", "--docker", &endpoint][..], &["context", "use", "colima"]] {
        Outcome::of(project.command("docker".as_ref(), args).spawn().unwrap()).exits(0);
    }
    project.shell("", "true").exits(0);
    project.set("DOCKER_CONTEXT", "absent");
    assert_has(&project.shell("", "true").exits(2).error().1, "the Docker context absent");
}

#[e2e(any, local("no route"))]
fn a_ready_machine_passes_at_each_tier(project: &mut Project) {
    assert_eq!(check(&project.json(&["doctor"]).exits(0), "token")["status"], "warn");
    project.set("ANTHROPIC_API_KEY", "sk-ant-api03-test-only");
    for tier in ["protocol", "container", "hostloop", "cowork"] {
        if !project.serves(tier) {
            continue;
        }
        let found = project.json(&["doctor", "--tier", tier]).exits(0);
        assert!(!found.stdout.contains(r#""warn""#) && !found.stdout.contains("test-only"), "{}", found.stdout);
    }
    assert_eq!(check(&project.json(&["doctor"]), "deletes")["status"], "ok");
}

#[e2e]
fn doctor_names_each_remedy(project: &mut Project) {
    project.set("COWORK_SANDBOX", "docker");
    let found = project.json(&["doctor"]).exits(1);
    for (id, status, remedy) in [
        ("runtime", "fail", "Start Docker"),
        ("agent", "warn", "cowork agent fetch"),
        ("token", "warn", "claude setup-token"),
    ] {
        assert_eq!(check(&found, id)["status"], status);
        assert_has(check(&found, id)["remedy"].as_str().unwrap(), remedy);
    }
    assert!(!project.home().join(".cache/cowork/agents").exists());
}

#[e2e]
fn each_listed_baseline_loads(project: &mut Project) {
    let listed: Value = serde_json::from_str(&project.json(&["list"]).exits(0).stdout).unwrap();
    assert_eq!(project.cowork(&["list"]).stdout.lines().count(), listed.as_array().unwrap().len());
    for baseline in listed.as_array().unwrap() {
        project.write("test.yaml", format!("{{fidelity: protocol, prompt: Go., baseline: {}}}", baseline["file"]));
        let plan = project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0].take();
        assert_eq!(format!("desktop-{}", plan["baseline"].as_str().unwrap()), baseline["name"]);
    }
}
