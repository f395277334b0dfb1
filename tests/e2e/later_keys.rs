//! The keys and cassette formats of `cowork-harness` 4 and 5.

use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e(any)]
fn a_fixture_is_in_outputs_and_a_check_says_whether_the_run_wrote_a_file(project: &mut Project) {
    project.write("start/kept.txt", "at __COWORK_HARNESS_VM_SESSION_ROOT__");
    project.write("start/edited.txt", "old\n");
    let script = json!([{"bash": "cd {{outputs}}; cat kept.txt; echo new >> edited.txt; ln -s kept.txt link"}, {"present": "{{outputs}}/edited.txt"}, "Done."]);
    let checks = "assert:
  - file_exists: {path: outputs/kept.txt, authored: false}
  - file_exists: {path: outputs/kept.txt, authored: true}
  - file_exists: {path: outputs/link, authored: true}
  - user_visible_artifact: {path: outputs/edited.txt, authored: true}
  - artifact_text: {artifact: outputs/*.txt, contains: [new], authored: true}";
    for (lane, root) in [("remote", "at /home/claude"), ("local", "at /sessions/")] {
        let run = project
            .play("container", &format!("lane: {lane}\nworkspace_fixture: start\n{checks}"), script.clone())
            .exits(1);
        assert_eq!(run.passes(), [true, false, false, true, true], "{}", run.failures());
        assert_has(&run.tool_results()[0], root);
    }
    assert_has(
        &project.shell("workspace_fixture: start\nassert: [file_exists: outputs/kept.txt]", "true").exits(2).error().1,
        "authored",
    );
}

#[e2e]
fn a_runs_outputs_become_a_fixture_whose_change_makes_a_cassette_stale(project: &mut Project) {
    project.use_any_backend();
    let made = project
        .shell("", "echo {{outputs}} > {{outputs}}/place; echo /Users/a/b > {{outputs}}/host")
        .exits(0)
        .run_dir();
    let export = |flags: &[&str]| {
        project.json(&[&["fixture", "export", made.to_str().unwrap(), "--out", "start"], flags].concat())
    };
    let refusal = export(&[]).exits(2).error().1;
    assert!(
        refusal.contains("--session-paths") && refusal.contains("host holds a path") && !project.path("start").exists()
    );
    assert_eq!(export(&["--session-paths", "--exclude", "host"]).exits(0).envelope()["files"], json!(["place"]));
    assert_has(&export(&["--exclude", "host"]).exits(2).error().1, "is there already");

    project.shell("workspace_fixture: start\nassert: [result: success]", "cd \"$(cat {{outputs}}/place)\"").exits(0);
    project.json(&["record", "test.yaml"]).exits(0);
    project.json(&["replay", "--strict", TEST_CASSETTE]).exits(0);
    project.json(&["rerun", TEST_CASSETTE]).exits(0);
    project.write("start/place", "/nowhere");
    assert_eq!(project.json(&["replay", TEST_CASSETTE]).exits(1).result()["staleness"][0]["class"], "fixture");
    project.json(&["rerun", TEST_CASSETTE]).exits(1);
    project.write("start/CLAUDE.md", "");
    assert_has(&project.json(&["run", "test.yaml"]).exits(2).error().1, "CLAUDE.md");
}

#[e2e]
fn json_files_are_held_to_a_schema_one_or_all_and_give_metrics(project: &mut Project) {
    project.use_any_backend();
    project.write("n.json", r#"{"type": "object", "required": ["n"], "properties": {"n": {"maximum": 1}}}"#);
    let rest = "metrics:
  - {id: n, artifact: outputs/b.json, path: n, better: higher, scale: 5}
  - {id: m, artifact: outputs/b.json, path: m, better: lower, unbounded: true}
assert:
  - artifact_json: {artifact: outputs/*.json, match: any, schema: {file: n.json}}
  - artifact_json: {artifact: outputs/*.json, match: each, schema: {file: n.json}}
  - artifact_json: {artifact: outputs/b.json, path: n, schema: {type: integer}}";
    let run = project.shell(rest, r#"cd {{outputs}}; echo '{"n": 1}' > a.json; echo '{"n": 2}' > b.json"#).exits(1);
    assert_eq!(run.passes(), [true, false, true]);
    assert_has(&run.failures(), "at /n, 2 is greater than the maximum of 1");
    let metrics = json!([{"id": "n", "value": 2}, {"id": "m", "unavailable": "m in outputs/b.json is no number"}]);
    assert_eq!(run.result()["metrics"], metrics);
    project.json(&["record", "test.yaml", "--allow-failing"]).exits(0);
    std::fs::remove_file(project.path("n.json")).unwrap();
    let replayed = project.json(&["replay", TEST_CASSETTE, "--recorded", "--allow-stale"]);
    assert_eq!((replayed.passes(), replayed.result()["metrics"].take()), (run.passes(), metrics));
    for (schema, said) in [
        ("{format: email}", "use `pattern`"),
        ("{requird: [a]}", "`requird`"),
        ("{$ref: a.json}", "leaves"),
        ("{type: text}", "not valid"),
    ] {
        let refused =
            project.shell(&format!("assert: [artifact_json: {{artifact: outputs/a.json, schema: {schema}}}]"), "true");
        assert_has(&refused.exits(2).error().1, said);
    }
}

#[e2e]
fn a_session_can_be_capped_unattended_timed_or_given_a_variable(project: &mut Project) {
    project.use_any_backend();
    let turns = json!([{"bash": "true"}, {"bash": "true"}, {"bash": "true"}, "Done."]);
    let capped = "session: {agent_max_turns: 1}\nassert: [result: error";
    assert_has(&project.play("container", &format!("{capped}]"), turns.clone()).exits(1).failures(), "allow_max_turns");
    project.play("container", &format!("{capped}, allow_max_turns: true]"), turns).exits(0);

    project.write("start/a", "");
    let unattended = "workspace_fixture: start\nsession: {answer_channel: none, permission_mode: bypassPermissions}
assert: [file_exists: {path: outputs/a, authored: false}]";
    assert_eq!(project.play("container", unattended, json!(["Which one?"])).exits(0).signals(), ["parked_at_question"]);
    project.json(&["record", "test.yaml"]).exits(0);
    project.json(&["replay", TEST_CASSETTE]).exits(0);
    assert_has(&project.play("cowork", unattended, json!(["Done."])).exits(2).error().1, "host loop");

    project.scenario("model_script: [bash: sleep 60, Done.]");
    assert_has(&project.json(&["run", "test.yaml", "--timeout", "2500"]).exits(1).failures(), "2500 ms");

    project.set("REGION", "north");
    project.set("OTHER", "private");
    let script = json!([{"bash": "echo $REGION$OTHER"}, "Done."]);
    let rest = "session: {agent_env: {passthrough: [REGION]}}\nanswers: [{when_tool: Bash, decide: allow}]";
    assert_eq!(project.play("protocol", rest, script.clone()).exits(0).tool_results(), ["north"]);
    project.play("protocol", "session: {agent_env: {passthrough: [ANTHROPIC_API_KEY]}}", script).exits(2);
}

#[e2e]
fn a_later_format_replays_unless_it_uses_what_we_lack(project: &mut Project) {
    project.copy_examples();
    let name = "cassettes/release-notes.cassette.json";
    let original = project.read_json(name);
    let replay = |version: u64, (pointer, key): (&str, &str), value| {
        let mut cassette = original.clone();
        cassette["cassetteVersion"] = version.into();
        cassette.pointer_mut(pointer).unwrap()[key] = value;
        project.write(name, cassette.to_string());
        project.json(&["replay", name, "--recorded"])
    };
    for version in 13..=19 {
        replay(version, ("", "hookFailureBlocks"), json!({"events": []})).exits(0);
    }
    assert_has(&replay(20, ("", "timeout"), json!({})).exits(1).failures(), "reads up to 19");
    for (place, value, said) in [
        (("", "legs"), json!([]), "`legs`"),
        (("/scenario", "hillclimb"), json!({}), "`hillclimb`"),
        (("/scenario", "metrics"), json!([{"id": "a", "command": ["a.py"]}]), "command metrics"),
        (("/scenario", "assert"), json!([{"search_corpus_max_miss_rate": 0.1}]), "a search pool"),
    ] {
        assert_has(&replay(18, place, value).exits(2).stdout, said);
    }
}
