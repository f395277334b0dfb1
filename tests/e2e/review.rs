//! `trace`, `inspect`, `diff` and `scaffold`, on a real run and on its cassette.

use crate::support::{Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const SCENARIO: &str = r#"answers: [{when_question: Colour, choose: Blue}]
assert: [input_unmodified: 'notes/keep']
session: {folders: [from: notes]}
model_script:
  - ask: {question: Colour (main)?, options: [Red, Blue]}
  - bash: printf 'first\n\033[2Jsecond'; exit 3
    fails: true
  - agent: {prompt: Count., turns: [bash: 'echo ''{"total": 2, "rows": [1, 2]}'' >mnt/outputs/sum.json; echo new >mnt/notes/a', Counted.]}
  - Done."#;

fn column(rows: &Value, keys: &[&str]) -> Value {
    rows.as_array().unwrap().iter().map(|row| pick(row, keys)).collect()
}

#[e2e]
fn a_run_and_its_cassette_tell_the_same_story(project: &mut Project) {
    project.use_any_backend();
    ["notes/a", "notes/keep"].iter().for_each(|file| project.write(file, "old"));
    project.scenario(SCENARIO);
    let dir = project.json(&["record", "test.yaml", "--out", "a.cassette.json"]).exits(0).run_dir();
    let id = dir.file_name().unwrap().to_str().unwrap();
    for target in [id, dir.to_str().unwrap(), "a.cassette.json"] {
        let view = |view| project.json(&["trace", target, "--view", view]).exits(0).envelope();
        assert_eq!(
            column(&view("tools")["rows"], &["name", "resultStatus", "child"]),
            json!([
                ["AskUserQuestion", "ok", false],
                ["Bash", "error", false],
                ["Agent", null, null],
                ["Bash", "ok", true]
            ])
        );
        assert_eq!(
            column(&view("questions")["gates"], &["injectedAnswer", "delivered"]),
            json!([[r#"{"Colour (main)?":"Blue"}"#, "ok"]])
        );
        assert_eq!(column(&view("dispatches")["dispatches"], &["prompt", "depth"]), json!([["Count.", 0]]));
        assert_has(view("tool-errors")["toolErrors"][0]["resultText"].as_str().unwrap(), "second");
        assert_eq!(view("tool-durations")["durations"]["AskUserQuestion"]["calls"], 1);
        let mut files = column(&view("files")["rows"], &["path", "diff"]).as_array().unwrap().clone();
        files.sort_by_key(Value::to_string);
        assert_eq!(
            json!(files),
            json!([["notes/a", "modified"], ["notes/keep", "unchanged"], ["outputs/sum.json", "added"]])
        );
        assert_eq!(column(&view("usage")["rows"], &["outputTokens"]), json!([[0]]), "a script spends nothing");
        assert_eq!(view("subagent-research")["rows"], json!([{"label": "general-purpose"}]));

        let story = project.cowork(&["trace", target]).exits(0).stdout;
        assert!(
            story.contains("[question] Colour (main)?")
                && story.contains(r"\u{1b}[2Jsecond")
                && story.ends_with("[result] success\n"),
            "{story}"
        );
        assert_has(&project.cowork(&["inspect", target]).exits(0).stdout, r#"{"total":2,"rows":"[2 items]"}"#);
        project.cowork(&["scaffold", target, "--out", "new/made.yaml"]).exits(0);
        assert_has(&project.read("new/made.yaml"), r"Colour \(main\)\?");
        project.cowork(&["lint", "new", "--strict", "--min-severity", "WARN"]).exits(0);
    }
    project.json(&["diff", id, "a.cassette.json"]).exits(0);

    let other = project
        .run(&SCENARIO.replace("exit 3", "exit 4").replace("echo new", "echo newer").replace("Done.", "Finished."))
        .exits(0)
        .run_dir();
    let views = project.json(&["diff", id, other.to_str().unwrap()]).exits(1).envelope()["views"].take();
    assert_eq!(column(&views["tools"], &["op"]), json!([["same"], ["changed"], ["same"]]));
    assert_eq!(views["artifacts"], json!({"added": [], "removed": [], "changed": ["notes/a"]}));
    assert_eq!(
        project.cowork(&["diff", id, other.to_str().unwrap(), "--view", "transcript"]).exits(1).stdout,
        "transcript:\n  - Done.\n  + Finished.\ndifferent\n"
    );
    project.write("empty.jsonl", "");
    for pair in [[id, "latest"], ["empty.jsonl", "empty.jsonl"]] {
        assert_eq!(project.json(&["diff", pair[0], pair[1]]).exits(2).error().0, "usage");
    }
}

#[e2e]
fn a_scenario_is_scaffolded_from_flags(project: &mut Project) {
    let flags = [
        "scaffold",
        "--tier",
        "protocol",
        "--prompt",
        "  It's: #1\n- two",
        "--gate",
        r"it's \d=A=B",
        "--file",
        "outputs/é.md",
        "--egress-denied",
        "a.example",
    ];
    let made = project.cowork(&flags).exits(0);
    assert_has(&made.stderr, "the tier is `cowork`");
    assert_has(&made.stdout, "  - when_question: 'it''s \\d'\n    choose: 'A=B'\n");
    project.write("test.yaml", &made.stdout);
    assert_eq!(
        project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["prompt"],
        "  It's: #1\n- two\n"
    );
    assert_has(&project.cowork(&["scaffold", "--content", "("]).exits(2).stderr, "not a valid regex");
    project.cowork(&["scaffold", "--content", "(", "--no-validate"]).exits(0);
    project.cowork(&["scaffold", "--gate", "no choice"]).exits(2);
}

#[e2e]
fn paths_are_translated_for_a_person(project: &mut Project) {
    project.write(
        "run/mounts.json",
        json!({"effectiveFidelity": "hostloop", "sessionId": "s", "folders": {"notes": "/Users/me/notes"}}).to_string(),
    );
    let said = |text: &str| json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}});
    project.write(
        "run/events.jsonl",
        format!(
            "{}\n{}\n{}\n{{torn",
            said("Earlier."),
            json!({"_emu": "turn_start", "turn": 2}),
            said("See /sessions/s/mnt/notes/a")
        ),
    );
    let shown = project.cowork(&["trace", "run", "--translate-paths"]).exits(0);
    assert_eq!(shown.stdout, "[text] See /Users/me/notes/a\nnote: this is the last turn, after 1 more\n");
    assert_has(&shown.stderr, "are left out: 4");
    assert_eq!(project.json(&["trace", "run", "--view", "files"]).exits(0).envelope()["available"], false);
    assert_eq!(project.json(&["inspect", "run"]).exits(2).error().0, "runtime");
}

#[e2e]
fn a_free_text_answer_is_scaffolded_as_one(project: &mut Project) {
    project.use_any_backend();
    let script = "model_script: [ask: {question: Which?, options: [Red, Blue]}, Done.]";
    project.run(&format!("answers: [{{when_question: which, answer: Mauve}}]\n{script}")).exits(0);
    project.write("made.yaml", project.cowork(&["scaffold", "test"]).exits(0).stdout + script);
    assert_has(&project.json(&["run", "made.yaml"]).exits(0).tool_results()[0], "Mauve");

    project.scenario("assert: [no_path_denied: true]");
    assert_has(&project.cowork(&["lint", "test.yaml"]).exits(0).stdout, "hostloop-only-key");
}

#[e2e]
fn a_run_of_the_host_loop_is_the_same_as_its_cassette(project: &mut Project) {
    project.use_any_backend();
    let scenario = |name: &str| {
        format!(
            r#"fidelity: hostloop
prompt: Go.
model_script:
  - {{tool: Write, input: {{file_path: "{{{{outputs}}}}/{name}", content: a}}}}
  - "See [it](computer://{{{{outputs}}}}/{name})."
assert: [file_exists: outputs/{name}]"#
        )
    };
    project.write("a.yaml", scenario("a.md"));
    project.write("b.yaml", scenario("b.md"));
    project.cowork(&["record", "a.yaml", "--out", "a.cassette.json"]).exits(0);
    let compare = |file: &str| {
        let run = project.json(&["run", file]).exits(0).run_dir();
        project.json(&["diff", "a.cassette.json", run.to_str().unwrap()])
    };
    assert_eq!(compare("a.yaml").exits(0).envelope()["transcriptDiffers"], false);
    assert_eq!(column(&compare("b.yaml").exits(1).envelope()["views"]["tools"], &["op"]), json!([["changed"]]));
}
