//! The commands that only read cassettes, on cassettes made by hand.

use crate::support::{Outcome, Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const FILE: &str = "c.cassette.json";

/// A run with one shell call, which printed `output`.
fn cassette(output: &str, assert: Value) -> Value {
    let message = |role: &str, block: Value| json!({"type": role, "message": {"content": [block]}});
    let events = [
        json!({"type": "system", "subtype": "init", "tools": ["Bash", "Skill"], "skills": ["pdf"]}),
        message("assistant", json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make"}})),
        message("user", json!({"type": "tool_result", "tool_use_id": "t", "content": output})),
        message("assistant", json!({"type": "text", "text": "Done."})),
        json!({"type": "result", "is_error": false, "num_turns": 2}),
    ];
    json!({
        "cassetteVersion": 12,
        "scenario": {"name": "c", "prompt": "Go.", "session": "(inline)", "fidelity": "container", "assert": assert},
        "events": events.map(|event| event.to_string()),
        "artifacts": [],
    })
}

fn with_file(mut cassette: Value, path: &str, body: &str) -> Value {
    let entry = json!({"path": path, "bytes": body.len(), "sha256": hex::encode(Sha256::digest(body)), "body": body});
    cassette["artifacts"].as_array_mut().unwrap().push(entry);
    cassette
}

fn replay(project: &Project, cassette: &Value) -> Outcome {
    project.write(FILE, cassette.to_string());
    let outcome = project.json(&["replay", FILE]);
    assert!(!project.state_dir().exists(), "replay started a daemon");
    outcome
}

/// Each finding's class and sample.
fn findings(project: &Project, cassette: &Value) -> Vec<String> {
    project.write(FILE, cassette.to_string());
    let outcome = project.json(&["verify-cassettes", FILE]);
    let line = |found: &Value| format!("{} {}", found["cls"].as_str().unwrap(), found["sample"].as_str().unwrap());
    let findings: Vec<_> = outcome.result()["findings"].as_array().unwrap().iter().map(line).collect();
    outcome.exits((!findings.is_empty()).into());
    findings
}

#[e2e]
fn a_tool_result_is_searched_to_its_end(project: &mut Project) {
    let assert = json!([
        {"tool_result_not_contains": "Traceback"}, {"tool_result_not_matches": "trace"},
        {"tool_result_contains": "Traceback"}, {"tool_result_matches": "back$"},
    ]);
    let run = replay(project, &cassette(&format!("{}Traceback", "ok\n".repeat(4096)), assert)).exits(1);
    assert_eq!(run.passes(), [false, false, true, true]);
}

#[e2e]
fn a_folder_is_reported_in_order_however_long_each_file_takes(project: &mut Project) {
    for serial in 0..9 {
        let output = if serial % 3 == 1 { "slow\n".repeat(200_000) } else { "quick".into() };
        let mut cassette = cassette(&output, json!([{"tool_result_contains": "quick"}]));
        cassette["scenario"]["name"] = format!("c{serial}").into();
        project.write(&format!("all/{serial}.cassette.json"), cassette.to_string());
    }
    project.write("all/5.cassette.json", "{");
    let results = project.json(&["replay", "all"]).exits(2).envelope()["results"].take();
    let results = results.as_array().unwrap();
    let passed = results.iter().enumerate().filter(|(_, result)| result["verdict"]["pass"] == true);
    let passed: Vec<_> = passed.map(|(index, result)| (index, result["scenario"].as_str().unwrap())).collect();
    assert_eq!((results.len(), &passed[..]), (9, &[(0, "c0"), (2, "c2"), (3, "c3"), (6, "c6"), (8, "c8")][..]));
}

#[e2e]
fn an_empty_manifest_is_evidence(project: &mut Project) {
    let assert = json!([
        {"file_exists": "outputs/a"}, {"user_visible_artifact": "outputs/a"},
        {"artifact_json": {"artifact": "outputs/a", "path": "n", "absent": true}},
        {"artifact_text": {"artifact": "outputs/a", "not_contains": ["x"]}},
    ]);
    assert_eq!(replay(project, &cassette("", assert)).exits(1).passes(), [false; 4]);
}

#[e2e]
fn home_paths_are_found_wherever_they_stand(project: &mut Project) {
    for text in ["a\n/Users/x/y", "a\r\n\t/Users/x/y", "see `/Users/x/y`", "[a](computer:///Users/x/y)", "[/Users/x/y"]
    {
        assert_eq!(findings(project, &cassette(text, json!([]))), ["path /Users/x/y"], "{text}");
        let in_file = with_file(cassette("", json!([])), "outputs/a", &json!({"text": text}).to_string());
        assert_eq!(findings(project, &in_file), ["path /Users/x/y"], "{text}");
    }
    assert_eq!(findings(project, &cassette("/sessions/s/home/x", json!([]))), [""; 0]);
}

#[e2e]
fn a_decorator_is_no_email_address(project: &mut Project) {
    assert_eq!(findings(project, &cassette("import pytest\n@pytest.fixture\n\t@mock.patch", json!([]))), [""; 0]);
    assert_eq!(findings(project, &cassette("to:\nx@y.invalid", json!([]))), ["email x@y.invalid"]);
}

#[e2e]
fn a_pattern_that_cannot_run_fails_and_is_named(project: &mut Project) {
    let sentence = "The quarterly report is finished and it has been saved to your outputs folder!!";
    let assert = json!([
        {"tool_result_not_matches": r"(\w+\s?)+\1\.$"}, {"no_skill_triggered": "("}, {"tool_result_matches": "report"},
    ]);
    let run = replay(project, &cassette(sentence, assert)).exits(1);
    assert_eq!(run.passes(), [false, false, true]);
    assert_has(&run.failures(), r"/(\w+\s?)+\1\.$/ could not be run");
    assert_has(&run.failures(), "/(/ is not a valid regex");
}

#[e2e]
fn a_long_run_of_hex_is_scanned(project: &mut Project) {
    let dump = format!("{} x@y.invalid", "0123456789abcdef".repeat(12_800));
    assert_eq!(findings(project, &cassette(&dump, json!([]))), ["email x@y.invalid"]);
}

#[e2e]
fn a_bom_changes_nothing(project: &mut Project) {
    let assert = json!([{"artifact_json": {"artifact": "outputs/a.json", "path": "n", "equals": 1}}]);
    let cassette = with_file(cassette("", assert), "outputs/a.json", "\u{feff}{\"n\": 1}");
    let plain = replay(project, &cassette).exits(0).envelope();
    project.write(FILE, format!("\u{feff}{cassette:#}\n").replace('\n', "\r\n"));
    assert_eq!(project.json(&["replay", FILE]).exits(0).envelope(), plain);
    project.json(&["verify-cassettes", FILE]).exits(0);
}

#[e2e]
fn large_integers_compare_exactly(project: &mut Project) {
    let equals = |id: u64| json!({"artifact_json": {"artifact": "outputs/a.json", "path": "id", "equals": id}});
    let cassette = cassette("", json!([equals(9_007_199_254_740_992), equals(9_007_199_254_740_993)]));
    let run = replay(project, &with_file(cassette, "outputs/a.json", r#"{"id": 9007199254740993}"#));
    assert_eq!(run.exits(1).passes(), [false, true]);
}

#[e2e]
fn deep_and_truncated_cassettes_are_refused(project: &mut Project) {
    let (whole, deep) = (cassette("", json!([])).to_string(), "[".repeat(20_000) + &"]".repeat(20_000));
    for (content, cause) in [
        (whole[..whole.len() / 2].to_owned(), "may be truncated"),
        (whole.replacen('{', &format!("{{\"extra\": {deep},"), 1), "nested deeper"),
    ] {
        project.write(FILE, content);
        assert_has(&project.cowork(&["replay", FILE]).exits(2).stderr, cause);
        let replayed = project.json(&["replay", FILE]).exits(2);
        assert_eq!(replayed.envelope()["ok"], false);
        assert_has(&replayed.failures(), cause);
        assert_has(project.json(&["verify-cassettes", FILE]).exits(3).result()["error"].as_str().unwrap(), cause);
    }

    let query = json!([{"artifact_json": {"artifact": "outputs/a.json", "path": "n", "absent": true}}]);
    let mut inside = with_file(cassette("", query), "outputs/a.json", &deep);
    inside["events"].as_array_mut().unwrap().push(deep.into());
    let run = replay(project, &inside).exits(1);
    assert_eq!(run.failures().matches("nested deeper").count(), 2, "{}", run.failures());
}

#[e2e]
fn checks_that_cannot_fail_get_a_warning(project: &mut Project) {
    let assert = json!([{"no_skill_triggered": "pfd"}, {"transcript_not_matches": r"\p{Han}"}]);
    let run = replay(project, &cassette("", assert)).exits(0);
    assert_has(&run.stderr, "`no_skill_triggered: pfd` cannot fail: it matches none of the skills offered: pdf");
    assert_has(&run.stderr, r"a `\p{…}` that names no class of characters spoils transcript_not_matches");
    assert_eq!(run.signals(), [""; 0]);
    let sound = replay(project, &cassette("", json!([{"no_skill_triggered": "pdf"}]))).exits(0);
    assert!(!sound.stderr.contains("cannot fail"), "{}", sound.stderr);
}

#[e2e]
fn mutation_lists_the_values_that_nothing_watches(project: &mut Project) {
    let assert = json!([{"artifact_json": {"artifact": "outputs/a.json", "path": "n", "equals": 1}}]);
    replay(
        project,
        &with_file(cassette("", assert), "outputs/a.json", r#"{"n": 1, "rows": [{"ok": true}], "z": null}"#),
    );
    let mutation = project.json(&["replay", FILE, "--mutate"]).exits(0).result()["mutation"].take();
    assert_eq!(mutation["uncaught"], json!(["outputs/a.json  rows.0.ok: true → false"]));
    assert_eq!((&mutation["sampled"], &mutation["truncatedBy"]), (&json!(2), &Value::Null));
    let capped = project.json(&["replay", FILE, "--mutate", "--mutate-max-per-file", "1"]).exits(0).result();
    assert_eq!(capped["mutation"]["truncatedBy"], "per-file");
}

#[e2e]
fn margins_show_the_room_left(project: &mut Project) {
    replay(project, &cassette("", json!([{"max_turns": 5}]))).exits(0);
    let margins = project.json(&["verify-cassettes", FILE, "--margins"]).exits(0).envelope()["margins"].take();
    assert_eq!(margins[0]["rows"][0]["margin"], 2.5);
}

#[e2e]
fn a_newer_format_fails_and_an_older_one_is_rehashed(project: &mut Project) {
    let mut newer = cassette("", json!([]));
    newer["cassetteVersion"] = 20.into();
    assert_has(&replay(project, &newer).exits(1).failures(), "reads up to 19");
    project.json(&["replay", FILE, "--best-effort-future-cassette"]).exits(0);

    project.write("skill/SKILL.md", "text");
    project.write("session.yaml", "skills: {local: [skill]}");
    let digest = |text: &str| hex::encode(Sha256::digest(text));
    let mut older = cassette("", json!([]));
    older["cassetteVersion"] = 10.into();
    older["scenario"]["session"] = "session.yaml".into();
    older["fingerprint"] =
        json!({"baseline": "4.23118.0", "skillHash": digest(&format!("F:SKILL.md\0{}", digest("text")))});
    older["kept"] = true.into();
    assert_has(&replay(project, &older).exits(1).failures(), "cowork rehash");
    project.json(&["rehash", "."]).exits(0);
    project.json(&["replay", FILE, "--strict"]).exits(0);
    assert_eq!(project.read_json(FILE)["kept"], true);

    project.write("skill/SKILL.md", "other text");
    project.write(FILE, older.to_string());
    assert_has(&project.json(&["rehash", "."]).stdout, "its skills have changed");
    assert_eq!(project.read_json(FILE), older);
}
