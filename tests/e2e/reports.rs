//! JUnit, Markdown, GitHub's annotations and the page.

use crate::support::{Outcome, Project, assert_has, browse};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::path::Path;

/// Each test case's name and child element, as another XML parser reads them.
pub fn junit(project: &Project) -> Value {
    let read = "import json, xml.etree.ElementTree as tree
cases = tree.parse('junit.xml').iter('testcase')
print(json.dumps([[case.get('name'), *(child.tag for child in case if child.tag != 'system-out')] for case in cases]))";
    Outcome::of(project.command(Path::new("python3"), &["-c", read]).spawn().unwrap()).exits(0).envelope()
}

#[e2e]
fn a_batch_that_ends_early_reports_each_run_as_it_stands(project: &mut Project) {
    project.use_any_backend();
    let head = "fidelity: container\nprompt: Go.\n";
    project.write("s/a.yaml", format!("{head}model_script: [Done.]"));
    let failing = "model_script: [Done.]\nassert:\n  - result: success\n  - transcript_contains: \"100%\\n::error::x\\e[2J\\uffff\"";
    project.write("s/b, c.yaml", format!("{head}{failing}"));
    project.write("s/d.yaml", format!("{head}model_script: [ask: {{question: Which?, options: [A, B]}}, Done.]"));
    project.write("s/e.yaml", format!("{head}model_script: [Done.]"));
    project.set("GITHUB_ACTIONS", "true");
    project.set("GITHUB_WORKSPACE", project.root.path().canonicalize().unwrap().to_str().unwrap());
    project.set("GITHUB_STEP_SUMMARY", "summary.md");
    project.write("summary.md", "earlier\n");

    let run = project.cowork(&["run", "s", "-j", "1", "--junit", "junit.xml", "--html", "new/page.html"]).exits(2);
    assert_eq!(junit(project), json!([["a"], ["b, c", "failure"], ["d", "error"], ["e", "error"]]));
    assert_has(&run.stderr, "0 of 4 run(s) will spend");
    let annotations: Vec<_> = run.stderr.lines().filter(|line| line.starts_with("::error")).collect();
    assert_eq!(annotations.len(), 3, "{}", run.stderr);
    assert_has(annotations[0], "::error file=project/s/b%2C c.yaml,line=6,title=b%2C c%3A failed::transcript_contains");
    assert_has(annotations[0], "100%25");
    assert!(!run.stderr.contains('\x1b'));
    let summary = project.read("summary.md");
    for part in
        ["earlier\n### ` cowork run ` ❌", "1 passed, 1 failed, 2 inconclusive", "| ` a ` | ✅ passed | ` script ` |"]
    {
        assert_has(&summary, part);
    }
    assert_has(&project.read("new/page.html"), "Which? → no answer");
}

#[e2e]
fn a_refused_command_replaces_the_last_report(project: &mut Project) {
    project.scenario("asert: []");
    for command in ["run", "rerun", "replay"] {
        project.json(&[command, "missing.json", "--junit", "junit.xml"]).exits(2);
        assert_eq!(junit(project), json!([[format!("cowork {command}"), "error"]]));
    }
    assert_has(&project.json(&["run", "test.yaml", "--html", "."]).exits(2).error().1, "it is a folder");
    assert_has(
        &project.json(&["run", "test.yaml", "--detach", "--html", "a"]).exits(2).error().1,
        "cannot be used with",
    );
    assert_has(&project.json(&["run", "test.yaml", "--html", "test.yaml"]).exits(2).error().1, "is no earlier report");
    assert_has(&project.read("test.yaml"), "asert");
}

#[e2e]
fn a_failure_of_no_run_is_still_reported(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [Done.]");
    project.write("matrix.yaml", "models: [claude-sonnet-4-6, claude-haiku-4-5]");
    project
        .cowork(&[
            "run",
            "test.yaml",
            "--matrix",
            "matrix.yaml",
            "--max-cells",
            "1",
            "--repeat",
            "2",
            "--junit",
            "junit.xml",
        ])
        .exits(1);
    assert_eq!(
        junit(project),
        json!([["test [claude-sonnet-4-6]"], ["test [claude-sonnet-4-6] #2"], ["cowork run", "error"]])
    );
}

#[e2e]
fn replays_reruns_and_kept_runs_are_reported(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    project.write("cassettes/torn.cassette.json", "{");
    project.edit("plugins/release-notes/skills/draft/scripts/draft.py", r#"kind != "internal""#, "True");
    project
        .cowork(&["replay", "cassettes", "--allow-stale", "--junit", "junit.xml", "--markdown", "summary.md"])
        .exits(2);
    assert_eq!(junit(project), json!([["release-notes"], ["cassettes/torn.cassette.json", "error"]]));
    assert_has(&project.read("summary.md"), "stale: ");

    let rerun = project.json(&["rerun", "cassettes", "--junit", "junit.xml", "--html", "page.html"]).exits(2);
    let both = json!([["release-notes", "failure"], ["cassettes/torn.cassette.json", "error"]]);
    assert_eq!(junit(project), both);
    assert_has(&project.read("page.html"), r#"<span class="added">+"#);

    project.write("shard.json", &rerun.stdout);
    let targets =
        ["report", "cassettes/release-notes.cassette.json", "release-notes", "shard.json", "--junit", "junit.xml"];
    assert_eq!(project.json(&targets).exits(0).envelope()["pass"], false);
    let cases =
        [json!(["release-notes"]), json!(["release-notes #2", "failure"]), json!(["release-notes #3", "failure"])];
    assert_eq!(junit(project).as_array().unwrap()[..3], cases);
    project.cowork(&["report", "cassettes/release-notes.cassette.json"]).exits(0);
    assert_has(&project.read("cowork-report.html"), "Who are the notes for? → Customers");
}

const EVERY_FILE: [&str; 6] = ["--junit", "junit.xml", "--markdown", "summary.md", "--html", "page.html"];

fn every_file(project: &Project) -> [String; 3] {
    ["junit.xml", "summary.md", "page.html"].map(|file| project.read(file))
}

#[e2e]
fn skipped_checks_and_warnings_are_in_every_report(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [Done.]\nassert: [result: success]");
    project.cowork(&["record", "test.yaml"]).exits(0);
    project.edit("test.yaml", "success]", "success, semantic_matches: {rubric: [It greets]}]");
    project.set("GITHUB_ACTIONS", "true");
    for command in ["replay", "rerun"] {
        let said = project.cowork(&[&[command, "cassettes", "--reassert"], &EVERY_FILE[..]].concat()).exits(0).stderr;
        assert_has(&said, "PASS test (1 of 2 checks, 1 skipped");
        assert_has(&said, "title=test::skipped, since ");
        assert_eq!(json!([junit(project)[0], junit(project)[1][1]]), json!([["test"], "skipped"]));
        let [xml, markdown, page] = every_file(project);
        assert_has(&xml, r#"skipped="1""#);
        [markdown, page].iter().for_each(|text| assert_has(text, "1 passed, 1 check(s) skipped"));
    }
}

#[e2e]
fn a_long_message_is_whole_in_every_report(project: &mut Project) {
    let long = |last: &str| format!("{}{last}", "a traceback's line\n".repeat(600));
    let verdict = json!({
        "pass": false, "failures": [{"message": long("the cause")}], "signals": [{"severity": "warn", "message": long("not tested")}],
    });
    let results = [json!({"scenario": "a", "verdict": verdict})];
    project.write(
        "run.json",
        json!({"tool": "cowork-harness", "command": "run", "ok": false, "results": results}).to_string(),
    );
    project.cowork(&[&["report", "run.json"], &EVERY_FILE[..]].concat()).exits(0);
    for text in every_file(project) {
        ["the cause", "not tested"].iter().for_each(|part| assert_has(&text, part));
    }
}

#[e2e]
fn what_failed_before_a_run_was_stopped_is_told_too(project: &mut Project) {
    project.use_any_backend();
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    let hook = json!({"type": "command", "command": "echo boom$((1+1)) >&2; exit 1"});
    project.write("kit/hooks/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    project.scenario(
        "session: {plugins: {local_plugins: [kit]}}\nmodel_script: [ask: {question: Which?, options: [A, B]}, Done.]",
    );
    let said = project.cowork(&[&["run", "test.yaml"], &EVERY_FILE[..]].concat()).exits(2).stderr;
    for text in every_file(project).into_iter().chain([said]) {
        ["no rule answers", "boom2"].iter().for_each(|part| assert_has(&text, part));
    }
}

#[e2e]
fn no_text_of_a_run_is_a_command_to_a_runner(project: &mut Project) {
    project.use_any_backend();
    project.set("GITHUB_ACTIONS", "true");
    project.scenario(
        "name: '::stop-commands::##[group]'\nmodel_script: [bash: 'echo \"##[error]x\"', 'Log: ##[error]y']\n\
         assert: [transcript_not_contains: '##[error]']",
    );
    let json = project.json(&["run", "test.yaml"]).exits(1);
    assert_eq!(json.result()["finalMessage"], "Log: ##[error]y");
    let dir = json.run_dir().to_str().unwrap().to_owned();
    let commands: [&[&str]; 5] = [
        &[&["run", "test.yaml", "--verbose"], &EVERY_FILE[..]].concat(),
        &["trace", &dir],
        &["inspect", &dir],
        &["stats", "--runs"],
        &["status", &dir],
    ];
    let outcomes = commands.map(|args| project.cowork(args)).into_iter().chain([json]);
    for text in outcomes.map(|outcome| outcome.stdout + &outcome.stderr).chain(every_file(project)) {
        assert!(!text.contains("##[") && !text.lines().any(|line| line.trim().starts_with("::stop")), "{text}");
    }
}

#[e2e]
fn a_file_that_git_ignores_has_no_preview(project: &mut Project) {
    project.use_any_backend();
    project.write("books/.gitignore", "ledger.csv");
    project.write("books/ledger.csv", "private figures\n");
    project.write("books/notes.txt", "public notes\n");
    for args in [&["init", "-q"][..], &["add", "books"]] {
        Outcome::of(project.command(Path::new("git"), args).spawn().unwrap()).exits(0);
    }
    project.scenario(
        "session: {folders: [from: books]}\nmodel_script: [bash: cd mnt/books; echo 1 >> ledger.csv; echo 1 >> notes.txt, Done.]",
    );
    project.cowork(&["run", "test.yaml", "--html", "page.html"]).exits(0);
    let page = project.read("page.html");
    assert!(page.contains("public notes") && page.contains("git ignores it") && !page.contains("private figures"));
}

#[e2e(needs(crate::linters::obstacle))]
fn all_that_a_run_wrote_is_text_on_the_page(project: &mut Project) {
    const MARKUP: &str =
        r#""'></pre></title><script>document.title='ran'</script><img src=x onerror=alert(1)><a href=//x.test>"#;
    const PIXEL: &str = "R0lGODlhAQABAIAAAP///wAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==";
    project.use_any_backend();
    project.set("COWORK_HARNESS_SCRUB_VALUES", "hunter2");
    let files = format!(
        "cd {{{{outputs}}}}; echo {PIXEL} | base64 -d > dot.gif; echo hunter$((1+1)) > '<b>.txt'; curl -s https://no.test; true"
    );
    let scenario = json!({
        "name": "<script>", "fidelity": "container", "prompt": MARKUP, "on_unanswered": "first",
        "model_script": [
            {"say": format!("\u{202e}{MARKUP}"), "ask": {"question": MARKUP, "options": [MARKUP, "B"]}},
            {"agent": {"prompt": MARKUP, "description": MARKUP, "turns": [{"write": {"path": "{{outputs}}/page.svg", "content": MARKUP}}, MARKUP]}},
            {"bash": files},
            MARKUP,
        ],
        "assert": [{"transcript_not_contains": MARKUP}],
    });
    project.write("test.yaml", scenario.to_string());
    project.cowork(&["run", "test.yaml", "--html", "page.html"]).exits(1);
    let page = project.read("page.html");
    assert!(!page.contains("hunter2") && !page.contains('\u{202e}'));

    let probe = "return {
        tags: [...new Set([...document.querySelectorAll('*')].map(node => node.localName))].filter(name => ['a', 'script', 'svg'].includes(name)).concat(document.scripts.length),
        images: [...document.images].map(image => image.naturalWidth), title: document.title,
        steps: [...document.querySelectorAll('.timeline li')].map(step => step.className),
        isShown: document.querySelector('.prompt pre').textContent.length, isNarrow: document.documentElement.scrollWidth <= innerWidth,
    }";
    let seen = browse(project, "page.html", probe);
    let steps = ["prompt", "words", "gate", "subagent", "tool", "words", "tool", "egress fault", "words", "end"];
    let expected = json!({
        "tags": ["script", 1], "images": [1], "title": "cowork run: 1 failed", "steps": steps, "isShown": MARKUP.len(), "isNarrow": true,
    });
    assert_eq!(seen, expected);
}

#[e2e]
fn every_report_names_the_place_of_a_failed_check_and_of_a_failed_turn(project: &mut Project) {
    project.use_any_backend();
    let turns = "model_script:\n  - bash: exit 3\n  - Done.";
    project.write("a.yaml", format!("prompt: Go.\n{turns}\nassert:\n  - file_exists: outputs/a"));
    let run = project.json(&[&["run", "a.yaml"], &EVERY_FILE[..]].concat()).exits(1);
    let failures = run.result()["verdict"]["failures"].take();
    assert_eq!([0, 1].map(|index| failures[index]["location"]["line"].as_u64()), [Some(6), Some(3)]);
    for text in every_file(project) {
        ["a.yaml:6:5: ", "a.yaml:3:5: "].iter().for_each(|place| assert_has(&text, place));
    }
}
