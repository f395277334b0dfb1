//! Many runs from one command: folders, shards, repeats, matrices and budgets.

use crate::support::server::{Server, bash, respond, say, turn};
use crate::support::{Outcome, Project, assert_has, eventually, pick, signal};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::sync::Barrier;

fn add(project: &Project, name: &str, body: &str) {
    project.write(&format!("suite/{name}.yaml"), format!("fidelity: container\nprompt: Do {name}.\n{body}"));
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[e2e]
fn jobs_run_together_and_report_in_order(project: &mut Project) {
    project.use_any_backend();
    project.configure_daemon("max_runs: 4");
    let all_four = Barrier::new(4);
    let model = Server::start(move |_, out| {
        all_four.wait();
        turn(out, &say("Together."));
    });
    project.go_live(&model);
    add(project, "a", "timeout_ms: 80000\nassert: [transcript_contains: Together]");
    add(project, "b", "timeout_ms: 80000\nassert: [transcript_contains: Apart]");
    let batch =
        project.json(&["run", "suite", "--jobs", "4", "--repeat", "2", "--label", "nightly"]).exits(1).envelope();
    assert_eq!(column(&batch["results"], "scenario"), json!(["a", "a", "b", "b"]));
    assert_eq!(column(&batch["rollups"], "passRate"), json!([1.0, 0.0]));
    assert_eq!(batch["tally"], json!({"passed": 2, "failed": 2, "inconclusive": 0, "causes": {}}));
    assert_eq!(column(&project.stats(&["--label", "nightly"]), "runs"), json!([2, 2]));
}

#[e2e]
fn shards_cover_a_folder_once(project: &mut Project) {
    project.use_any_backend();
    ["a", "b", "c"].iter().for_each(|name| add(project, name, "model_script: [Done.]"));
    let first = project.cowork(&["run", "suite", "--shard", "1/2"]).exits(0).stderr;
    assert!(first.contains("[1/2] 1 passed") && first.ends_with("2 passed, 0 failed\n"), "{first}");
    assert_eq!(
        column(&project.json(&["run", "suite", "--shard", "2/2"]).exits(0).envelope()["results"], "scenario"),
        json!(["b"])
    );
    assert_eq!(column(&project.stats(&[]), "runs"), json!([1, 1, 1]));
    for wrong in ["4/4", "0/2", "3/2", "1"] {
        assert_eq!(project.json(&["run", "suite", "--shard", wrong]).exits(2).error().0, "usage");
    }
}

#[e2e]
fn a_fault_in_the_last_scenario_spends_nothing(project: &mut Project) {
    project.use_any_backend();
    add(project, "a", "model_script: [Done.]");
    for (fault, named) in
        [("session: {uploads: [absent.txt]}\nmodel_script: [Done.]", "absent.txt"), ("", "ANTHROPIC_API_KEY")]
    {
        add(project, "z", fault);
        assert_has(&project.json(&["run", "suite"]).exits(2).error().1, named);
        assert!(!project.runs_root().exists());
    }
}

#[e2e]
fn mishaps_are_counted_apart_and_pass_no_negative_check(project: &mut Project) {
    project.use_any_backend();
    let model = Server::start(|seen, out| {
        let status = if seen.body.contains("Do limited") { 429 } else { 503 };
        let body = json!({"type": "error", "error": {"type": "api_error", "message": "Not now."}});
        respond(out, status, "content-type: application/json\r\nx-should-retry: false\r\n", body.to_string());
    });
    project.go_live(&model);
    let absent = "assert: [tool_not_called: Write, transcript_not_contains: never said]";
    add(project, "down", absent);
    add(project, "failed", "model_script: [Done.]\nassert: [tool_called: Write]");
    add(project, "limited", absent);
    add(project, "passed", &format!("model_script: [Done.]\n{absent}"));
    add(project, "slow", &format!("timeout_ms: 3000\nmodel_script: [bash: sleep 600, Done.]\n{absent}"));
    let batch = project.json(&["run", "suite", "-j", "3"]).exits(1).envelope();
    assert_eq!(column(&batch["results"], "mishap"), json!(["infrastructure", null, "rate_limit", null, "timeout"]));
    let causes = json!({"infrastructure": 1, "rate_limit": 1, "timeout": 1});
    assert_eq!(batch["tally"], json!({"passed": 1, "failed": 1, "inconclusive": 3, "causes": causes}));
    for cut_short in [0, 2, 4] {
        assert_eq!(column(&batch["results"][cut_short]["assertions"], "pass"), json!([false, false]));
    }
}

#[e2e]
fn a_budget_stops_a_run_in_flight(project: &mut Project) {
    project.use_any_backend();
    // Each of its answers costs $0.00045.
    let endless = Server::start(|_, out| turn(out, &bash("true")));
    project.go_live(&endless);
    project.scenario("assert: [tool_not_called: Write]");
    let stopped = project.json(&["run", "test.yaml", "--max-budget-usd", "0.001"]).exits(2);
    assert_has(&stopped.error().1, "stopped at its budget of $0.0010");
    assert_eq!(endless.seen().len(), 3);
    let result: Value = serde_json::from_str(&stopped.file("turns/1/result.json")).unwrap();
    assert_eq!(json!([result["mishap"], result["verdict"]["pass"]]), json!(["budget", false]));
    assert!((result["cost"]["usd"].as_f64().unwrap() - 0.00135).abs() < 1e-9);

    let brief = Server::model(vec![say("Done.")]);
    project.go_live(&brief);
    let repeat = ["run", "test.yaml", "--repeat", "9", "--max-budget-usd", "0.0008"];
    let rollup = project.json(&repeat).exits(1).envelope()["rollups"][0].take();
    assert_eq!(pick(&rollup, &["completed", "stoppedEarly"]), json!([2, "budget"]));
    project.json(&[&repeat[..], &["--allow-budget-stop"]].concat()).exits(0);
}

#[e2e]
fn a_batch_that_ends_on_an_error_keeps_its_results(project: &mut Project) {
    project.use_any_backend();
    add(project, "a", "model_script: [Done.]\nassert: [tool_called: Write]");
    add(project, "b", "model_script: [ask: {question: Which?, options: [A, B]}, Done.]");
    add(project, "c", "model_script: [Done.]");
    let ended = project.json(&["run", "suite", "-j", "1"]).exits(2);
    let batch = ended.envelope();
    assert_eq!(
        json!([batch["ok"], column(&batch["results"], "scenario"), ended.error().0]),
        json!([false, ["a"], "unanswered"])
    );
    assert_eq!(pick(&batch["tally"], &["failed", "inconclusive", "notStarted"]), json!([1, 1, 1]));
    project.write("batch.json", &ended.stdout);
    project.cowork(&["report", "batch.json", "--markdown", "summary.md"]).exits(0);
    assert_has(&project.read("summary.md"), "1 failed, 1 inconclusive");
    assert_has(
        &project.cowork(&["run", "suite", "-j", "1"]).exits(2).stderr,
        "1 failed, 1 inconclusive (1 error), 1 not started",
    );
}

#[e2e]
fn a_batch_says_that_it_is_alive_in_every_format(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_HARNESS_HEARTBEAT_MS", "50");
    add(project, "a", "model_script: [Done.]");
    add(project, "b", "model_script: [bash: sleep 600, Done.]");
    for format in ["text", "json"] {
        let batch = project.background(&["run", "suite", "-j", "2", "--output-format", format]);
        assert_has(&batch.stderr.until("[1/2] … still running"), " s");
    }
}

#[e2e]
fn a_matrix_runs_each_cell(project: &mut Project) {
    project.use_any_backend();
    for edition in ["old", "new"] {
        project.write(&format!("{edition}/kit/.claude-plugin/plugin.json"), r#"{"name": "kit"}"#);
        project.write(&format!("{edition}/kit/edition"), format!("the {edition} edition"));
    }
    project.scenario(
        "session: {plugins: {local_plugins: [old/kit]}}\nassert: [tool_result_contains: the new edition]\n\
         model_script: [bash: cat mnt/.local-plugins/*/*/kit/edition, Done.]",
    );
    project.write(
        "grid/matrix.yaml",
        "baselines: [latest, desktop-0.0]\nmodels: [claude-haiku-4-5]\nskill_dirs: [../old/kit, ../new/kit]",
    );
    let matrix = ["run", "test.yaml", "--matrix", "grid/matrix.yaml"];
    let all = project.json(&[&matrix[..], &["--concurrency", "2"]].concat()).exits(1).envelope();
    let cells = &all["matrix"]["cells"];
    assert_eq!(column(cells, "pass"), json!([false, true, false, false]));
    assert_eq!(cells[0]["failedAssertions"], json!(["tool_result_contains"]));
    assert_has(cells[3]["error"].as_str().unwrap(), "desktop-0.0");
    assert_eq!(all["results"][1]["models"], json!(["claude-haiku-4-5"]));

    project.write("grid/matrix.yaml", "skill_dirs: [../new/kit, ../old/kit]");
    let first = [&matrix[..], &["--max-cells", "1"]].concat();
    assert_eq!(pick(&project.json(&first).exits(1).envelope()["matrix"], &["requested", "ranCells"]), json!([2, 1]));
    project.json(&[&first[..], &["--allow-truncated-matrix"]].concat()).exits(0);
    for (wrong, named) in
        [("skill_dirs: [../absent/kit]", "absent"), ("skill_dirs: [../old]", "kit"), ("model: [a]", "models")]
    {
        project.write("grid/matrix.yaml", wrong);
        assert_has(&project.json(&matrix).exits(2).error().1, named);
    }
}

#[e2e]
fn ctrl_c_files_the_runs_under_way_and_starts_no_more(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [bash: touch begun; sleep 600, Done.]");
    let client = project.spawn(&["run", "test.yaml", "--repeat", "5", "-j", "2"]);
    let begun = || project.run_dirs().iter().filter(|dir| dir.join("work/session/begun").exists()).count();
    eventually("two runs", || (begun() == 2).then_some(()));
    signal(client.id(), rustix::process::Signal::INT);
    Outcome::of(client).exits(130);
    assert_eq!(pick(&project.stats(&[])[0], &["runs", "passRate"]), json!([2, 0]));
}
