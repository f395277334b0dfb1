//! `rerun`: today's skill against a recording, with no model.

use crate::support::server::{Server, bash, call, respond, say};
use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const SCRIPT: &str = "plugins/expenses/skills/report/scripts/total.py";
const SESSION: &str = "session: {uploads: [data/expenses.csv], plugins: {local_plugins: [plugins/expenses]}}";

/// Records against a loopback model, which is then gone. The skill's script runs at step 3 of 4.
fn record_live(project: &mut Project, assert: &str) {
    let skill = "{{root}}/mnt/.local-plugins/marketplaces/local-desktop-app-uploads/expenses/skills/report";
    let model = Server::model(vec![
        call("Skill", json!({"skill": "expenses:report"})),
        bash("date; ls -la {{root}}/mnt/uploads"),
        bash(&format!(
            "python3 {skill}/scripts/total.py mnt/uploads/expenses.csv {{{{root}}}}/mnt/outputs/report.json"
        )),
        bash("echo finished"),
        say("See [the report](computer://{{root}}/mnt/outputs/report.json)."),
    ]);
    project.go_live(&model);
    project.copy_examples();
    project.scenario(&format!("{SESSION}\nassert: [computer_links_resolve: true, {assert}]"));
    project.json(&["record", "test.yaml"]).exits(0);
    project.go_offline();
}

fn record(project: &mut Project, body: &str) {
    project.use_any_backend();
    project.scenario(body);
    project.json(&["record", "test.yaml"]).exits(0);
}

fn rerun(project: &Project, flags: &[&str]) -> Outcome {
    project.json(&[&["rerun", TEST_CASSETTE], flags].concat())
}

#[e2e(any)]
fn a_broken_script_is_caught_at_its_step(project: &mut Project) {
    record_live(project, "artifact_json: {artifact: outputs/report.json, path: total, equals: 547.45}");
    let original = project.read(SCRIPT);
    let rerun_with = |old: &str, new: &str, flags: &[&str]| {
        project.write(SCRIPT, &original);
        project.edit(SCRIPT, old, new);
        project.json(&["replay", TEST_CASSETTE, "--allow-stale"]).exits(0);
        rerun(project, flags)
    };

    let commented = rerun_with("import csv", "# A comment.\nimport csv", &["--strict"]).exits(0).result();
    assert_eq!(
        commented["rerun"]["changes"],
        json!({"covered": ["skills/report/scripts/total.py"], "modelFacing": []})
    );
    assert_eq!((&commented["modelSource"], &commented["command"]), (&json!("tape"), &json!("rerun")));

    let off_by_one = rerun_with("csv.DictReader(file):", "list(csv.DictReader(file))[1:]:", &[]).exits(1);
    assert_eq!(off_by_one.divergences(), ["3 result!", "3 file!"]);
    assert_eq!(off_by_one.passes(), [true, false]);
    let shown = project.cowork(&["rerun", TEST_CASSETTE]).exits(1).stderr;
    assert_has(&shown, "step 3 (Bash: python3 …/expenses/skills/report/scripts/total.py");
    assert_has(&shown, "│-total 547.45, mostly lodging\n    │+total ");

    let broken_import = rerun_with("import csv", "import cvs", &[]).exits(1);
    assert_eq!(broken_import.divergences(), ["3 newly-fails!", "3 file!"]);
    assert_has(broken_import.result()["rerun"]["divergences"][0]["diff"].as_str().unwrap(), "+ModuleNotFoundError");

    let fetch =
        "import csv, urllib.request\ntry: urllib.request.urlopen('https://rates.invalid')\nexcept OSError: pass";
    assert_eq!(rerun_with("import csv", fetch, &[]).exits(1).divergences(), ["3 egress!"]);
    assert_has(&rerun(project, &["--strict"]).exits(1).failures(), "refused a request to rates.invalid, which is new");

    let stray =
        rerun_with("import csv", "import csv\nopen('debug.log', 'w'), open('mnt/copy', 'w')", &["--strict"]).exits(1);
    assert_eq!(stray.divergences(), ["3 file!", "3 file!"]);
    assert_has(&stray.failures(), "mnt/copy is written outside outputs");
    let into_uploads = rerun_with("import csv", "import csv\nopen('mnt/uploads/log', 'w')", &[]).exits(1);
    assert_eq!(into_uploads.divergences()[0], "3 newly-fails!");
}

#[e2e(any, no_pipe("the host loop"))]
fn the_committed_cassette_reruns(project: &mut Project) {
    project.copy_examples();
    let run = project.json(&["rerun", "cassettes", "--strict"]).exits(0);
    assert_eq!(run.result()["rerun"]["steps"], 5);
    assert!(!run.stderr.contains("::warning::"), "{}", run.stderr);
}

#[e2e]
fn text_that_the_model_reads_is_named_as_drift(project: &mut Project) {
    project.use_any_backend();
    record_live(project, "");
    project.edit("plugins/expenses/skills/report/SKILL.md", "Do not", "Never");
    project.write("plugins/expenses/skills/report/references/rates.csv", "");
    project.write("plugins/expenses/README.md", "");
    project.edit("test.yaml", "Go.", "Start.");
    let warned = rerun(project, &["--allow-stale"]).exits(0);
    assert_eq!(warned.signals(), ["skill_drift"]);
    assert_eq!(warned.result()["rerun"]["changes"]["covered"], json!(["README.md"]));
    assert_eq!(
        rerun(project, &[]).exits(1).failures(),
        "the recording is stale: the model might now choose differently, because text that it reads has changed: \
         skills/report/SKILL.md, skills/report/references/rates.csv, the prompt of test.yaml. \
         Record it again, or pass --allow-stale\n"
    );
}

#[e2e]
fn checks_are_evaluated_marked_or_listed_as_skipped(project: &mut Project) {
    project.use_any_backend();
    record_live(project, "");
    let checks = "file_absent: outputs/report.json, no_delete_in_outputs: true, tool_called: Bash, max_tokens: 549, \
                  max_tokens: 550, semantic_matches: {rubric: [It is polite]}";
    project.edit("test.yaml", "computer_links_resolve: true", checks);
    rerun(project, &["--recorded"]).exits(0);

    let run = rerun(project, &[]).exits(1);
    assert_eq!(run.passes(), [false, true, true, false, true]);
    let result = run.result();
    let marks: Vec<_> =
        result["assertions"].as_array().unwrap().iter().map(|entry| entry["restates"] == "tape").collect();
    assert_eq!(marks, [false, false, true, true, true]);
    assert_eq!(result["rerun"]["skipped"], json!([{"semantic_matches": {"rubric": ["It is polite"]}}]));
    assert_eq!((&result["skippedAssertions"]["full"], result["cost"]["usd"].as_f64()), (&json!(1), Some(0.0)));
    assert_has(
        &project.cowork(&["rerun", TEST_CASSETTE, "--reassert"]).stderr,
        "tool_called: Bash (restates the tape)",
    );
}

#[e2e]
fn a_check_that_cannot_fail_is_named(project: &mut Project) {
    record(project, "model_script: [Done.]\nassert: [tool_not_called: Write]");
    let said = || project.cowork(&["rerun", TEST_CASSETTE, "--reassert"]).exits(0).stderr;
    assert!(!said().contains("cannot fail"));
    project.edit("test.yaml", "Write", "mcp__workspace__bash");
    assert_has(&said(), "`tool_not_called: mcp__workspace__bash` cannot fail");

    // As an older recorder kept it, which took this for literal text.
    let mut cassette = project.read_json(TEST_CASSETTE);
    cassette["scenario"]["assert"] = json!([{"result": "success"}, {"transcript_not_matches": r"\p{Han}"}]);
    project.write(TEST_CASSETTE, cassette.to_string());
    project.scenario(&format!("model_script: [Done.]\nassert: {}", cassette["scenario"]["assert"]));
    assert_eq!(rerun(project, &[]).exits(0).result()["skippedAssertions"]["full"], 1);
}

#[e2e]
fn a_call_that_newly_succeeds_fails(project: &mut Project) {
    project.write("flag", "off");
    record(
        project,
        "session: {uploads: [flag]}\nmodel_script: [{bash: grep on mnt/uploads/flag && true, fails: true}, Done.]",
    );
    project.write("flag", "on");
    assert_eq!(rerun(project, &[]).exits(1).divergences(), ["1 newly-succeeds!"]);
}

#[e2e]
fn a_gate_gets_its_recorded_answer_or_diverges(project: &mut Project) {
    record(
        project,
        "on_unanswered: first\nmodel_script: [ask: {question: 'Use {{outputs}}?', options: [A, B]}, Done.]",
    );
    assert_has(&rerun(project, &["--strict"]).exits(0).tool_results()[0], r#"?"="A""#);

    let mut cassette = project.read_json(TEST_CASSETTE);
    cassette["events"].as_array_mut().unwrap().retain(|line| !line.as_str().unwrap().contains("can_use_tool"));
    project.write(TEST_CASSETTE, cassette.to_string());
    let run = rerun(project, &[]).exits(1);
    assert_eq!(run.divergences(), ["1 newly-fails!", "1 misfit!"]);
    assert_has(&run.failures(), "the recording has no answer to the question");
}

#[e2e]
fn a_redacted_tape_is_never_a_pass(project: &mut Project) {
    project.cowork(&["init-redact"]).exits(0);
    project.write("to", "x@y.invalid");
    record(
        project,
        "session: {uploads: [to]}\nmodel_script: [bash: cp -v mnt/uploads/to mnt/outputs; cat mnt/uploads/to, Done.]",
    );
    rerun(project, &["--strict"]).exits(0);
    std::fs::rename(project.path(TEST_CASSETTE), project.path("cassettes/usable.cassette.json")).unwrap();

    record(project, "session: {uploads: [to]}\nmodel_script: [Done.]\nassert: [transcript_not_contains: x@y.invalid]");
    assert_has(&rerun(project, &["--recorded"]).exits(2).error().1, "its assertions were redacted");
    record(project, "session: {uploads: [to]}\nmodel_script: [bash: echo x@y.invalid, Done.]");
    assert_has(&rerun(project, &[]).exits(2).error().1, "unusable as a tape: redaction changed the input of step 1");

    let batch = project.json(&["rerun", "cassettes", "--allow-stale"]).exits(2).envelope();
    let passes: Vec<_> = batch["results"].as_array().unwrap().iter().map(|result| &result["verdict"]["pass"]).collect();
    assert_eq!((&batch["ok"], passes), (&json!(false), vec![&json!(false), &json!(true)]));
}

#[e2e]
fn a_change_on_the_live_network_is_never_a_pass(project: &mut Project) {
    let served = AtomicUsize::new(0);
    let site =
        Server::start(move |_, out| respond(out, 200, "", if served.fetch_add(1, SeqCst) < 2 { "old" } else { "new" }));
    let fetch = format!("curl -s --noproxy '' {}", site.url());
    record(
        project,
        &format!(
            "session: {{egress: {{extra_allow: [127.0.0.1]}}}}\nmodel_script:\n- bash: echo\n- bash: {fetch}\n- Done."
        ),
    );
    rerun(project, &["--strict"]).exits(0);
    let changed = rerun(project, &[]).exits(1);
    assert_eq!(changed.divergences(), ["2 network!"]);
    assert_has(&changed.failures(), "it used the live network (127.0.0.1)");
}

#[e2e]
fn a_kept_run_reruns_by_its_id(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    let dir = project.json(&["run", "scenarios/offline-fallback.yaml"]).exits(0).run_dir();
    let id = dir.file_name().unwrap().to_str().unwrap();
    let again = project.json(&["rerun", id, "--strict"]).exits(0);
    assert_eq!(again.result()["assertions"][1]["assertion"], json!({"egress_denied": "calendar.example.com"}));
    project.json(&["rerun", again.run_dir().to_str().unwrap(), "--strict"]).exits(0);

    // As cowork-harness keeps a run.
    std::fs::remove_file(dir.join("scenario.json")).unwrap();
    assert_has(&project.json(&["rerun", id]).exits(2).error().1, "--session");
    project.json(&["rerun", id, "--assert-from", "scenarios/offline-fallback.yaml"]).exits(0);
    assert_has(&project.json(&["rerun", "local_none"]).exits(2).error().1, "no run in");
}
