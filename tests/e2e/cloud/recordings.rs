//! Cassettes and kept runs of the cloud lane.

use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

const REMOTE_CASSETTE: &str = "cassettes/test.remote.cassette.json";

fn scenario(project: &mut Project) {
    project.use_any_backend();
    project.write("go/SKILL.md", "---\ndescription: Goes.\n---\nGo.");
    project.write("go/run.sh", "cp \"$1\" \"$2\"");
    project.write("in.txt", "Hello");
    project.write("notes/a.md", "old\n");
    let script = json!([
        {"skill": "go"},
        {"bash": "sh {{skill_dir}}/run.sh {{uploads}}/in.txt {{outputs}}/out.txt; pwd"},
        {"present": "{{outputs}}/out.txt"},
        {"stage": "notes/a.md"},
        {"bash": "echo new >> {{mnt}}/notes/a.md"},
        {"commit": "notes/a.md"},
        "Done.",
    ]);
    project.scenario(&format!(
        "lane: [local, remote]\nsession: {{skills: {{local: [go]}}, uploads: [in.txt], folders: [from: notes]}}
model_script: {script}
assert:
  - {{present_files_called: true, lane: local}}
  - user_visible_artifact: outputs/out.txt
  - artifact_text: {{artifact: outputs/out.txt, contains: [Hello]}}
  - artifact_text: {{artifact: notes/a.md, contains: [new]}}
  - {{tool_called: SendUserFile, lane: remote}}"
    ));
}

#[e2e]
fn each_lane_has_a_cassette_that_replays_and_reruns(project: &mut Project) {
    scenario(project);
    project.cowork(&["init-redact"]).exits(0);
    assert_has(&project.json(&["record", "test.yaml", "--out", "a.json"]).exits(2).error().1, "each lane has its own");
    assert_has(&project.cowork(&["record", "test.yaml"]).exits(0).stderr, "2 recorded, 0 failed");
    assert!(
        project.read(REMOTE_CASSETTE).contains("/home/claude") && !project.read(TEST_CASSETTE).contains("/home/claude")
    );
    project.json(&["verify-cassettes", "cassettes"]).exits(0);
    for command in [&["replay", "--strict"][..], &["replay", "--reassert"], &["rerun"]] {
        let envelope = project.json(&[command, &["cassettes"]].concat()).exits(0).envelope();
        let checked = |index: usize| envelope["results"][index]["assertions"].as_array().unwrap().len();
        assert_eq!((checked(0), checked(1)), (4, 4), "{command:?}");
    }
    project.edit("go/run.sh", "cp", "true");
    assert_has(&project.json(&["rerun", REMOTE_CASSETTE]).exits(1).failures(), "newly fails");
    project.edit("go/run.sh", "true", "cp");
    project.edit("go/SKILL.md", "Go.", "Go on.");
    project.json(&["record", "cassettes", "--rerecord-stale"]).exits(0);
    assert_eq!(project.json(&["replay", "--strict", REMOTE_CASSETTE]).exits(0).result()["lane"], "remote");
}

#[e2e]
fn a_kept_run_is_judged_again_and_becomes_a_script(project: &mut Project) {
    scenario(project);
    let run = project.json(&["run", "test.yaml", "--lane", "remote"]).exits(0).run_dir();
    let run = run.to_str().unwrap();
    project.json(&["verify-run", run, "test.yaml"]).exits(0);
    project.json(&["rerun", run]).exits(0);
    project.json(&["record", "test.yaml", "--lane", "remote"]).exits(0);
    project.cowork(&["scaffold", REMOTE_CASSETTE, "--script", "--out", "made.yaml"]).exits(0);
    assert_has(&project.read("made.yaml"), "{{uploads}}/in.txt {{outputs}}/out.txt");
    assert_eq!(project.json(&["run", "made.yaml"]).exits(0).result()["cloud"]["sent"][0]["to"], "outputs/out.txt");
    project.edit("test.yaml", "user_visible_artifact: outputs/out.txt", "user_visible_artifact: outputs/other.txt");
    project.json(&["verify-run", run, "test.yaml"]).exits(1);
}
