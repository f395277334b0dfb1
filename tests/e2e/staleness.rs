//! Recordings are judged by today's files.

use crate::differences::record_script;
use crate::support::OLD_BASELINE;
use crate::support::server::{Server, say};
use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

const TOTAL: &str = "echo 547 >total.txt";

fn exits(project: &Project, flags: &[&str]) -> [i32; 2] {
    ["replay", "rerun"].map(|command| project.json(&[&[command, "cassettes"], flags].concat()).code.unwrap())
}

fn git(project: &Project, args: &[&str]) {
    assert!(project.command("git".as_ref(), args).output().unwrap().status.success());
}

#[e2e]
fn the_assertions_on_disk_are_used(project: &mut Project) {
    record_script(project, TOTAL, "", "assert: [file_exists: outputs/total.txt]");
    for (old, new, code) in
        [("total.txt]", "total.txt, file_exists: outputs/more]", 1), ("file_exists", "file_exits", 2)]
    {
        project.edit("test.yaml", old, new);
        assert_eq!([exits(project, &[]), exits(project, &["--recorded"])], [[code; 2], [0; 2]]);
    }
    std::fs::remove_file(project.path("test.yaml")).unwrap();
    assert_has(&project.json(&["replay", "cassettes"]).exits(0).stderr, "is judged by its frozen assertions");
}

#[e2e]
fn a_new_assertion_is_redacted_as_the_cassette_is(project: &mut Project) {
    project.cowork(&["init-redact"]).exits(0);
    record_script(project, "echo x@y.invalid", "", "assert: [tool_result_contains: x@y.invalid]");
    assert_eq!(exits(project, &[]), [0, 0]);
    project.edit("test.yaml", "[tool_result_contains", "[tool_result_matches: z@y.invalid, tool_result_not_contains");
    assert_eq!(project.json(&["replay", "cassettes"]).exits(1).passes(), [false, false]);
}

#[e2e]
fn each_command_fails_on_what_it_cannot_vouch_for(project: &mut Project) {
    record_script(project, TOTAL, "", "assert: [file_exists: outputs/total.txt]");
    for (file, old, new, codes) in [
        ("sum/sum.sh", "echo", ": ; echo", [1, 0]),
        ("sum/SKILL.md", "Run", "Never run", [1, 1]),
        ("test.yaml", "Go.", "Stop.", [1, 1]),
        ("test.yaml", "[sum]},", "[sum]}, egress: {extra_allow: [a.invalid]}", [1, 0]),
    ] {
        let original = project.read(file);
        project.edit(file, old, new);
        assert_eq!([exits(project, &[]), exits(project, &["--allow-stale"])], [codes, [0; 2]], "{new}");
        let failures = project.json(&["replay", "cassettes", "--recorded"]).exits(1).failures();
        assert_has(&failures, file.trim_start_matches("sum/"));
        assert_has(&failures, "--allow-stale");
        project.write(file, original);
    }
    project.edit("test.yaml", "Go.", "Stop.");
    project.json(&["record", "cassettes", "--rerecord-stale"]).exits(0);
    assert_eq!(project.read_json(TEST_CASSETTE)["scenario"]["prompt"], "Stop.");
}

#[e2e]
fn git_and_a_newer_baseline_make_nothing_stale(project: &mut Project) {
    record_script(project, TOTAL, "", "");
    git(project, &["init", "-q"]);
    git(project, &["add", "."]);
    let mut cassette = project.read_json(TEST_CASSETTE);
    cassette["fingerprint"]["baseline"] = "1.0.0".into();
    project.write(TEST_CASSETTE, cassette.to_string());
    for command in ["replay", "rerun"] {
        assert_has(&project.json(&[command, "cassettes"]).exits(0).stderr, "recorded for Desktop 1.0.0");
    }
}

#[e2e]
fn a_skills_own_tests_and_secrets_are_no_part_of_it(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_HARNESS_RUNS_DIR", project.path("runs").to_str().unwrap());
    project.write("SKILL.md", "---\nname: own\ndescription: Its own project.\n---\nWork.");
    project.write(".env", "SERVICE_TOKEN=placeholder-1");
    project.scenario("session: {skills: {local: [.]}}\nmodel_script: [Done.]\nassert: [result: success]");
    project.json(&["record", "test.yaml"]).exits(0);
    project.edit(".env", "1", "2");
    project.edit("test.yaml", "success", "success, transcript_contains: Done");
    assert_eq!(exits(project, &[]), [0, 0]);
    project.write("rates.yaml", "euro: 1");
    assert_eq!(exits(project, &[]), [1, 0]);
}

#[e2e]
fn a_script_that_cannot_be_run_is_a_change(project: &mut Project) {
    project.write_program("sum/tool", "true");
    record_script(project, TOTAL, "", "");
    std::fs::remove_file(project.path("sum/tool")).unwrap();
    project.write("sum/tool", "true");
    assert_has(&project.json(&["replay", "cassettes"]).exits(1).failures(), "cannot now: tool");
    project.json(&["rerun", "cassettes", "--accept"]).exits(0);
    project.json(&["replay", "cassettes"]).exits(0);
}

#[e2e]
fn a_run_that_failed_does_not_replay_as_a_pass(project: &mut Project) {
    let old = project.use_baseline(OLD_BASELINE);
    let script = "model_script: [bash: 'touch {{outputs}}/a; rm {{outputs}}/a; true', Done.]";
    project.scenario(&format!("{old}\n{script}\nassert: [result: success]"));
    project.json(&["record", "test.yaml", "--allow-failing"]).exits(0);
    assert_has(&project.json(&["replay", "cassettes"]).exits(1).failures(), "failed with outputs_delete");
    project.edit("test.yaml", "success", "success, allow_outputs_delete: true");
    project.json(&["replay", "cassettes"]).exits(0);
}

#[e2e]
fn watch_shows_staleness_and_goes_on(project: &mut Project) {
    record_script(project, TOTAL, "", "");
    project.edit("sum/SKILL.md", "Run", "Never run");
    let watch = project.background(&["watch", "cassettes"]);
    let round = watch.stderr.until("waiting for changes");
    assert!(round.contains("STALE test") && round.contains("0 passing, 0 failing, 1 stale"), "{round}");
    project.write("sum/sum.sh", "true");
    assert_has(&watch.stderr.until("waiting for changes"), "0 passing, 1 failing;");
}

#[e2e]
fn a_run_that_checks_nothing_fails(project: &mut Project) {
    record_script(project, TOTAL, "", "assert: [file_absent: outputs/a, allow_stall: true]");
    let replayed = project.json(&["replay", "cassettes"]).exits(1);
    assert_has(&replayed.failures(), "every check was skipped: file_absent");
    let skipped = json!([{"assertion": {"file_absent": "outputs/a"}, "reason": "only a live run can check it"}]);
    assert_eq!(replayed.result()["skippedChecks"], skipped);
    project.json(&["rerun", "cassettes"]).exits(0);

    project.edit("test.yaml", "file_absent: outputs/a", "semantic_matches: {rubric: [It is polite]}");
    assert_eq!(exits(project, &[]), [1, 1]);
    project.edit("test.yaml", "allow_stall: true", "file_exists: outputs/total.txt");
    assert_eq!(exits(project, &[]), [0, 0]);
}

#[e2e]
fn replay_checks_egress(project: &mut Project) {
    record_script(project, "curl -s https://a.invalid; true", "", "expect_denied: [a.invalid]");
    assert_eq!(project.json(&["replay", "cassettes"]).exits(0).passes(), [true]);
    project.edit("test.yaml", "[a.invalid]", "[b.invalid]\nassert: [egress_allowed: a.invalid]");
    assert_eq!(project.json(&["replay", "cassettes"]).exits(1).passes(), [false, false]);
}

#[e2e]
fn verify_run_takes_a_cassette(project: &mut Project) {
    record_script(project, TOTAL, "", "assert: [file_exists: outputs/total.txt]");
    assert_eq!(project.json(&["verify-run", TEST_CASSETTE]).exits(0).passes(), [true]);
    project.write("other.yaml", "prompt: Other.\nassert: [file_exists: outputs/other]");
    assert_eq!(project.json(&["verify-run", TEST_CASSETTE, "other.yaml"]).exits(1).envelope()["pass"], false);
}

#[e2e]
fn record_and_scaffold_replace_only_their_own(project: &mut Project) {
    record_script(project, TOTAL, "", "");
    project.json(&["record", "test.yaml"]).exits(0);
    project.write("more/test.yaml", "fidelity: container\nprompt: Go.\nmodel_script: [Done.]");
    project.write("notes.json", "{}");
    for (args, file) in [
        (&["record", "more/test.yaml"][..], TEST_CASSETTE),
        (&["record", "test.yaml", "--out", TEST_CASSETTE], TEST_CASSETTE),
        (&["record", "test.yaml", "--out", "notes.json"], "notes.json"),
        (&["scaffold", "--prompt", "Hi", "--out", "test.yaml"], "test.yaml"),
    ] {
        let (before, refused) = (project.read(file), project.cowork(args));
        assert_has(&refused.stderr, "--force");
        assert!(refused.code != Some(0) && project.read(file) == before, "{args:?}");
        project.cowork(&[args, &["--force"]].concat()).exits(0);
        assert_ne!(project.read(file), before);
    }
}

#[e2e]
fn record_fails_when_it_leaves_a_scenario_out(project: &mut Project) {
    project.use_any_backend();
    let model = Server::model(vec![say("Done.")]);
    project.go_live(&model);
    for name in ["a", "more/b"] {
        project.write(&format!("all/{name}.yaml"), "fidelity: container\nprompt: Go.");
    }
    assert_has(&project.json(&["record", "all"]).exits(2).error().1, "only in a subfolder");
    assert!(model.seen().is_empty());
    let envelope = project.json(&["record", "all", "--yes", "--max-budget-usd", "0.0001"]).exits(1).envelope();
    assert_eq!((&envelope["ok"], &envelope["notRecorded"][0]["file"]), (&json!(false), &json!("all/more/b.yaml")));
    assert!(project.path("cassettes/a.cassette.json").exists());

    project.scenario("timeout_ms: 1500\nmodel_script: [bash: sleep 600, Done.]");
    assert_has(&project.json(&["record", "test.yaml", "--allow-failing"]).exits(1).error().1, "cut short (timeout)");
    assert!(!project.path(TEST_CASSETTE).exists());
}

#[e2e]
fn ignored_files_stay_out_of_the_cassette(project: &mut Project) {
    project.write(".gitignore", "*.csv");
    project.write("docs/ledger.csv", "private figures\n");
    git(project, &["init", "-q"]);
    let check = "assert: [artifact_text: {artifact: docs/ledger.csv, not_contains: [wrong]}]";
    project.write("sum/SKILL.md", "");
    project.write("sum/sum.sh", "");
    git(project, &["add", "."]);
    record_script(project, "echo 1 >>../docs/ledger.csv", "folders: [{from: docs}]", check);
    assert!(!project.read(TEST_CASSETTE).contains("private figures"));
    assert_has(&project.json(&["replay", "cassettes"]).exits(1).failures(), "git ignores it");
    project.json(&["rerun", "cassettes"]).exits(0);
    project.edit("sum/sum.sh", "1", "2");
    let changed = project.json(&["rerun", "cassettes"]).exits(1);
    assert!(changed.failures().contains("ledger.csv differs") && !changed.stdout.contains("private figures"));
}

#[e2e]
fn a_large_file_that_is_no_cassette_is_refused_in_little_memory(project: &mut Project) {
    let zeros = format!("[{}0]", "0,".repeat(15 << 20));
    let disguised = format!(r#"{{"cassetteVersion": 12, "scenario": {{"prompt": ""}}, "events": {zeros}}}"#);
    for content in [zeros, disguised] {
        project.write("big.cassette.json", content);
        for command in ["replay", "verify-cassettes", "verify-run", "rehash", "trace", "diff big.cassette.json"] {
            let limited = format!("ulimit -d 400000; exec \"$0\" {command} big.cassette.json");
            let child = project.command("sh".as_ref(), &["-c", &limited, project.program.to_str().unwrap()]).spawn();
            assert_has(&crate::support::Outcome::of(child.unwrap()).stderr, "is not a usable cassette");
        }
    }
}

#[e2e]
fn cassettes_of_one_skill_are_each_hashed_by_their_own_session(project: &mut Project) {
    project.use_any_backend();
    project.write("kit/SKILL.md", "---\nname: kit\ndescription: Does nothing.\n---\nRest.");
    project.write("kit/notes.txt", "one");
    for (name, more) in [("a", ""), ("b", ", staleness: {hash_ignore: [notes.txt]}"), ("c", ", account_name: Ada")] {
        let rest = "model_script: [Done.]\nassert: [tool_not_called: Write]";
        let session = format!("session: {{skills: {{local: [../kit]}}{more}}}");
        project.write(&format!("tests/{name}.yaml"), format!("fidelity: container\nprompt: Go.\n{session}\n{rest}"));
    }
    project.cowork(&["record", "tests", "--concurrency", "3"]).exits(0);
    project.write("kit/notes.txt", "two");
    let verified = project.json(&["verify-cassettes", "cassettes"]).exits(1).envelope();
    let is_stale = [0, 1, 2].map(|at| verified["results"][at]["staleness"].to_string().contains("notes.txt"));
    assert_eq!(is_stale, [true, false, true]);
}
