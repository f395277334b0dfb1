//! A recording keeps the release that it was made under. `tests/stored/0.1.0` holds some that our first release made.

use crate::support::{OLD_BASELINE, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e]
fn cassettes_of_the_first_release_replay_rerun_and_trace(project: &mut Project) {
    project.use_baseline(OLD_BASELINE);
    project.copy("tests/stored/0.1.0");
    for name in ["container", "hostloop", "remote"] {
        let cassette = &format!("cassettes/{name}.cassette.json");
        project.json(&["replay", cassette]).exits(0);
        assert_has(&project.cowork(&["trace", cassette]).exits(0).stdout, "kit:go");
        assert_eq!(project.json(&["rerun", cassette]).exits(0).result()["baseline"], "1.46388.4");
    }
    project.use_baseline("latest");
    let today = project.json(&["rerun", "cassettes/hostloop.cassette.json", "--baseline", "latest"]).exits(1);
    assert_has(&today.failures(), "(Write: note.md): it newly fails");
}

#[e2e]
fn a_recording_moves_to_another_release_only_when_asked(project: &mut Project) {
    let old = format!("{}\nassert: [allow_outputs_delete: true]", project.use_baseline(OLD_BASELINE));
    project.play("cowork", &old, json!([{"bash": "cd mnt/outputs; touch a; rm a 2>/dev/null; ls"}, "Done."])).exits(0);
    project.json(&["record", "test.yaml"]).exits(0);
    project.use_baseline("latest");
    let rerun = |flags: &[&str]| project.json(&[&["rerun", TEST_CASSETTE], flags].concat());
    assert_has(&rerun(&[]).exits(0).stderr, "--baseline latest");
    rerun(&["--baseline", "latest"]).exits(1);
    project.edit("test.yaml", OLD_BASELINE, "latest");
    rerun(&[]).exits(1);
    rerun(&["--accept"]).exits(0);
    assert!(!rerun(&[]).exits(0).stderr.contains("--baseline"));
    project.json(&["replay", "--strict", TEST_CASSETTE]).exits(0);
}

#[e2e]
fn a_cassette_of_a_release_that_we_lack_has_that_releases_rules(project: &mut Project) {
    project.use_baseline("latest");
    let script = json!([{"write": {"path": "a.md", "content": "a"}, "fails": true}, {"read": "{{outputs}}/b", "fails": true}, "Done."]);
    project.play("cowork", "assert: [file_absent: outputs/a.md, result: success]", script).exits(0);
    project.json(&["record", "test.yaml"]).exits(0);
    std::fs::remove_file(project.path("test.yaml")).unwrap();
    // As cowork-harness would have it.
    let mut cassette = project.read_json(TEST_CASSETTE);
    cassette["events"].as_array_mut().unwrap().retain(|line| !line.as_str().unwrap().contains("cowork_host_loop"));
    (cassette["scenario"]["baseline"], cassette["fingerprint"]["baseline"]) =
        (json!("desktop-2.7032.0"), json!("2.7032.0"));
    project.write(TEST_CASSETTE, cassette.to_string());
    project.json(&["replay", TEST_CASSETTE]).exits(0);
    assert_eq!(project.json(&["rerun", TEST_CASSETTE]).exits(0).result()["baseline"], "2.7032.0");
}

#[e2e]
fn a_host_loop_cassette_can_be_committed_and_rerun_elsewhere(project: &mut Project) {
    project.use_baseline("latest");
    project.write("own/SKILL.md", "---\ndescription: Works.\n---\nWork.");
    project.write("library/a", "text");
    for args in [&["init", "-q"][..], &["add", "."]] {
        assert!(project.command("git".as_ref(), args).status().unwrap().success());
    }
    let script = json!([
        {"skill": "own"},
        {"read": "{{skill_dir}}/SKILL.md"},
        {"read": "{{mnt}}/library/a"},
        {"write": {"path": "{{outputs}}/a.md", "content": "It is at {{outputs}}/a.md"}},
        "[View it](computer://{{outputs}}/a.md)",
    ]);
    let rest = "session: {skills: {local: [own]}, folders: [{from: library, mode: r}]}\nassert: [computer_links_resolve: true]";
    project.play("cowork", rest, script).exits(0);
    project.json(&["record", "test.yaml"]).exits(0);
    assert!(!project.read(TEST_CASSETTE).contains(project.root.path().file_name().unwrap().to_str().unwrap()));
    project.json(&["verify-cassettes", TEST_CASSETTE]).exits(0);
    project.json(&["replay", TEST_CASSETTE]).exits(0);
    project.json(&["--run-dir", "../elsewhere", "rerun", TEST_CASSETTE]).exits(0);
}
