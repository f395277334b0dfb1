//! `record`, and the commands that read what it made.

use crate::support::server::{Server, bash, say};
use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

const SCENARIO: &str = "scenarios/expense-report.yaml";
const CASSETTE: &str = "cassettes/expense-report.cassette.json";

fn record_example(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    project.json(&["record", SCENARIO]).exits(0);
}

#[e2e(any, no_pipe("the host loop"))]
fn the_examples_replay_as_they_ran(project: &mut Project) {
    project.copy_examples();
    let live = project.json(&["record", "scenarios", "--concurrency", "2"]).exits(0).envelope();
    let replayed = project.json(&["replay", "cassettes", "--strict"]).exits(0).envelope();
    for (live, replayed) in live["results"].as_array().unwrap().iter().zip(replayed["results"].as_array().unwrap()) {
        let checked = replayed["assertions"].as_array().unwrap();
        let skipped = replayed["skippedAssertions"]["full"].as_u64().unwrap() as usize;
        assert_eq!(checked.len() + skipped, live["assertions"].as_array().unwrap().len());
        assert!(skipped < 2, "{skipped}");
        for key in ["scenario", "toolCounts", "toolResults", "skillsInvoked", "gateDeliveries", "skillActivity"] {
            assert_eq!(live[key], replayed[key], "{key}");
        }
    }
    project.json(&["verify-cassettes", "cassettes", "--allow-domain", r"example\.com"]).exits(0);
}

#[e2e]
fn an_edit_makes_a_cassette_stale_until_it_is_recorded_again(project: &mut Project) {
    record_example(project);
    let first = project.read(CASSETTE);
    project.json(&["record", "cassettes", "--rerecord-stale"]).exits(0);
    assert_eq!(project.read(CASSETTE), first);

    project.edit("plugins/expenses/skills/report/SKILL.md", "Do not", "Never");
    assert_has(&project.json(&["replay", CASSETTE]).exits(1).failures(), "skills/report/SKILL.md");
    project.json(&["replay", CASSETTE, "--fail-on-skill-drift"]).exits(1);
    project.json(&["verify-cassettes", CASSETTE]).exits(1);
    project.json(&["record", "cassettes", "--rerecord-stale"]).exits(0);
    project.json(&["verify-cassettes", CASSETTE]).exits(0);

    project.edit("plugins/expenses/skills/report/SKILL.md", "Never", "Do not");
    std::fs::remove_file(project.path(SCENARIO)).unwrap();
    assert_has(&project.json(&["record", "cassettes", "--rerecord-stale"]).exits(1).stderr, "--from-embedded");
    project.json(&["record", "cassettes", "--rerecord-stale", "--from-embedded"]).exits(0);
    project.json(&["replay", CASSETTE, "--strict"]).exits(0);
}

#[e2e]
fn assertions_change_without_a_new_recording(project: &mut Project) {
    record_example(project);
    let first = project.read(CASSETTE);
    project.edit(SCENARIO, "equals: 547.45", "equals: 1");
    project.json(&["replay", CASSETTE, "--recorded"]).exits(0);
    project.json(&["replay", CASSETTE]).exits(1);
    project.json(&["replay", CASSETTE, "--reassert", "--write"]).exits(2);
    assert_eq!(project.read(CASSETTE), first);

    project.edit(SCENARIO, "equals: 1}", "gt: 500}");
    project.json(&["replay", CASSETTE, "--assert-from", SCENARIO, "--write"]).exits(0);
    assert_eq!(project.read_json(CASSETTE)["scenario"]["assert"][4]["artifact_json"]["gt"], 500);
    assert_has(&project.cowork(&["replay", CASSETTE, "--explain"]).exits(0).stderr, "report.json is 547.45");

    project.edit(SCENARIO, "Make an", "Write an");
    assert_has(&project.json(&["replay", CASSETTE, "--reassert"]).exits(2).stderr, "differs in prompt");
    assert_has(&project.json(&["verify-cassettes", CASSETTE]).exits(1).result()["scenarioDrift"].to_string(), "prompt");
}

#[e2e]
fn a_failed_or_oversized_run_is_not_recorded(project: &mut Project) {
    project.use_any_backend();
    let script = "model_script: [bash: seq 100 >mnt/outputs/n, Done.]";
    project.scenario(&format!("{script}\nassert: [file_exists: outputs/other]"));
    assert_has(&project.json(&["record", "test.yaml"]).exits(1).error().1, "--allow-failing");
    project.scenario(&format!("{script}\nassert: [artifact_text: {{artifact: outputs/n, contains: ['99']}}]"));
    let refused = project.json(&["record", "test.yaml", "--max-artifact-bytes", "10"]).exits(1);
    assert_has(&refused.error().1, "--max-artifact-bytes 292");
    assert!(!project.path(TEST_CASSETTE).exists());

    project.json(&["record", "test.yaml", "--max-artifact-bytes", "10", "--allow-failing"]).exits(0);
    assert_has(&project.json(&["replay", TEST_CASSETTE]).exits(1).failures(), "too large to record");
}

#[e2e]
fn redaction_hides_text_and_may_not_change_the_verdict(project: &mut Project) {
    project.use_any_backend();
    project.cowork(&["init-redact"]).exits(0);
    let hex = "python3 -c \"print('0123456789abcdef' * 12800)\" >mnt/outputs/hex";
    let script = format!("model_script:\n- bash: echo x@y.invalid | tee mnt/outputs/to\n- bash: {hex}\n- Done.");
    project.scenario(&script);
    let record = ["record", "test.yaml", "--max-artifact-bytes", "300000"];
    project.json(&record).exits(0);
    assert_has(&project.read(TEST_CASSETTE), "[REDACTED:email:");
    assert!(!project.read(TEST_CASSETTE).contains("y.invalid"));
    project.json(&["verify-cassettes", TEST_CASSETTE]).exits(0);

    project.scenario(&format!("{script}\nassert: [tool_result_contains: y.inv]"));
    assert_has(&project.json(&record).exits(1).error().1, "redaction would change an assertion's outcome");
}

#[e2e]
fn a_list_of_the_machines_programs_is_quarantined(project: &mut Project) {
    project.use_any_backend();
    assert!(project.command("git".as_ref(), &["init", "-q"]).output().unwrap().status.success());
    project.scenario("model_script: ['Applications installed on this machine: none.']");
    assert_has(&project.json(&["record", "test.yaml"]).exits(1).error().1, "/quarantine/test-");
    assert!(!project.path(TEST_CASSETTE).exists());
    assert_eq!(std::fs::read_dir(project.home().join(".cowork-harness/runs/quarantine")).unwrap().count(), 2);
    project.json(&["record", "test.yaml", "--allow-host-inventory-findings"]).exits(0);
}

#[e2e]
fn a_live_recording_holds_no_key_and_prices_the_next(project: &mut Project) {
    project.use_any_backend();
    let model = Server::model(vec![bash("base64 -w0 <mnt/uploads/key >mnt/outputs/key"), say("Done.")]);
    let key = project.go_live(&model);
    project.write("key", &key);
    project.scenario("session: {uploads: [key]}");
    // Each of the two answers costs $0.00045.
    let recorded = project.json(&["record", "test.yaml", "--max-budget-usd", "0.0006"]).exits(0);
    assert_has(&recorded.stderr, "there is no estimate");
    let cassette = project.read_json(TEST_CASSETTE);
    assert!(cassette["artifacts"][0]["body"].as_str().unwrap().starts_with("[REDACTED"), "{}", cassette["artifacts"]);
    assert_eq!(cassette["environment"]["model"], json!({"id": "claude-sonnet-4-6", "source": "user_setting"}));

    assert_has(&project.json(&["record", "test.yaml", "--max-budget-usd", "0.0006"]).exits(2).error().1, "budget");
    assert_eq!(model.seen().len(), 2);
    project.go_offline();
    project.json(&["replay", TEST_CASSETTE, "--strict"]).exits(0);
}

#[e2e]
fn a_kept_run_is_judged_by_todays_scenario(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    let scenario = "scenarios/release-notes.yaml";
    let live = project.json(&["run", scenario]).exits(0);
    let verify = || project.json(&["verify-run", live.run_dir().to_str().unwrap(), scenario]);
    assert_eq!(verify().exits(0).result()["assertions"], live.result()["assertions"]);

    project.edit(scenario, "choose: Customers", "choose: Investors");
    assert_eq!(verify().exits(1).envelope()["answerCoverage"], json!({"matched": 0, "total": 1}));
    project.edit(scenario, "choose: Investors", "choose: Customers");
    project.edit(scenario, "not_contains: [job queue]", "not_contains: [PDF]");
    assert_has(&verify().exits(1).failures(), "artifact_text");
}
