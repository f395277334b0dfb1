//! The `microvm` tier and `cowork vm`, against a stand-in for `limactl` that starts the real guest.

use crate::support::{Outcome, Project, assert_has, eventually, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn install_lima(project: &mut Project) {
    project.write_program("limactl", include_str!("support/limactl.py"));
    project.set("COWORK_LIMACTL", project.path("limactl").to_str().unwrap());
    project.set("LIMA_HOME", project.path("lima").to_str().unwrap());
}

fn shell(project: &Project, rest: &str, script: &str) -> Outcome {
    project.write(
        "test.yaml",
        format!("fidelity: microvm\nprompt: Go.\n{rest}\nmodel_script: {}", json!([{"bash": script}, "Done."])),
    );
    project.json(&["run", "test.yaml"])
}

fn vm(project: &Project, action: &str) -> Value {
    project.json(&["vm", action]).exits(0).envelope()
}

#[e2e(native)]
fn a_run_makes_the_machine_and_is_confined_in_it(project: &mut Project) {
    install_lima(project);
    project.write("in.txt", "given");
    project.write("notes/a", "kept");
    let rest = "session: {uploads: [in.txt], folders: [{from: notes}]}\nexpect_denied: [refused.invalid]\nassert: [file_exists: outputs/in.txt, allow_delete_in: [notes]]";
    let script =
        "whoami; ls /sessions | wc -l; cp mnt/uploads/in.txt mnt/outputs; rm mnt/notes/a 2>&1 | grep -c 'not permitted'
                  curl -s https://refused.invalid; ls /mnt 2>/dev/null; true";
    let first = shell(project, rest, script).exits(0);
    assert_has(&first.stderr, "[microvm] making the machine cowork-vm-");
    assert_eq!(first.result()["sandbox"], json!({"backend": "lima", "toolchain": "vm"}));

    let second = shell(project, rest, script).exits(0);
    assert!(!second.stderr.contains("[microvm]"));
    assert_eq!([first.tool_results(), second.tool_results()], [["ubuntu\n1\n1"]; 2]);
    project.json(&["rerun", "--strict", second.run_dir().to_str().unwrap()]).exits(0);
    eventually("the sandboxes to go", || project.sandboxes().is_empty().then_some(()));

    project.set("ANTHROPIC_API_KEY", "sk-ant-api03-test-only");
    assert!(!project.json(&["doctor", "--tier", "microvm"]).exits(0).stdout.contains(r#""skip""#));
    project.set("COWORK_SANDBOX", "lima");
    assert_eq!(project.json(&["boundary-check"]).exits(0).envelope()["sandbox"], "lima");
}

#[e2e(native)]
fn the_machine_is_managed(project: &mut Project) {
    project.set("COWORK_LIMACTL", "/nowhere/limactl");
    assert_has(&project.json(&["vm", "status"]).exits(2).error().1, "brew install lima");
    assert_has(&project.json(&["doctor", "--tier", "microvm"]).exits(1).stdout, "brew install lima");
    install_lima(project);
    let absent = vm(project, "status");
    assert_eq!((&absent["status"], absent["warnings"].as_array().unwrap().len()), (&json!("Absent"), 1));
    let name = absent["instance"].as_str().unwrap();
    assert_eq!(pick(&vm(project, "init"), &["instance", "status", "warnings"]), json!([name, "Running", []]));

    project.edit(&format!("lima/{name}"), "Running", "Stopped");
    assert_has(&shell(project, "", "true").exits(0).stderr, "[microvm] starting the machine");

    project.set("COWORK_HARNESS_RUNS_DIR", "elsewhere");
    project.set("COWORK_LIMA_INSTANCE", name);
    assert_has(&shell(project, "", "true").exits(2).error().1, "does not share this run's folders");
    project.set("COWORK_LIMA_INSTANCE", "the-users-own");
    vm(project, "init");
    project.env.remove("COWORK_LIMA_INSTANCE");
    vm(project, "init");
    assert_eq!(vm(project, "prune")["pruned"], json!([name]));
    assert_eq!(vm(project, "delete")["deleted"], true);
    assert_eq!(
        Vec::from_iter(project.path("lima").read_dir().unwrap().map(|file| file.unwrap().file_name())),
        ["the-users-own"]
    );
}
