//! The suites of `claude plugin eval`, where the real tool is no yardstick.

use super::{SAYS_DONE, case, eval, folder, is_for_judge, kit, outcomes, passed, prompt, runs};
use crate::support::{Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn bash(command: &str) -> Value {
    json!(["Bash", {"command": command}])
}

fn listed_case(project: &Project, name: &str, mut case: Value) {
    (case["schema_version"], case["name"], case["runs"]) = ("1.0".into(), name.into(), 1.into());
    project.write(&format!("kit/evals/{name}/case.yaml"), case.to_string());
}

fn only_run(project: &Project, flags: &str, code: i32) -> Value {
    eval(project, &format!("kit --ablation none --json result.json {flags}")).exits(code);
    project.read_json("result.json")["cases"][0]["arms"]["with"][0].take()
}

#[e2e(any, kubernetes)]
fn a_scaffold_runs_in_the_sandbox_and_its_files_are_not_the_runs(project: &mut Project) {
    let _model = kit(project);
    let escape = project.path("escaped");
    let script = format!("touch '{}'\ncp \"$(dirname \"$0\")/seed.txt\" given.txt\n", escape.display());
    project.write("kit/evals/a/scaffold.sh", script);
    project.write("kit/evals/a/seed.txt", "SEED");
    project.write("kit/evals/a/data/row.csv", "ROW");
    let look = "cat given.txt mnt/data/row.csv <(echo $EVAL_MODE) >made.txt; find / -name case.yaml -not -path '/proc/*' 2>/dev/null | grep /evals/a/ >>made.txt; echo more >>given.txt";
    let graders = json!([
        {"name": "made", "type": "regex", "pattern": "^SEEDROWfast\\n$", "target": {"source": "file", "path": "made.txt"}},
        {"name": "new", "type": "file_exists", "path": "made.txt"},
        {"name": "scaffolded", "type": "file_exists", "path": "given.txt"},
    ]);
    let execution = json!({"prompt": prompt(json!([bash(look), "Done"])), "env": {"EVAL_MODE": "fast"}});
    let context = json!({"scaffold_script": "scaffold.sh", "add_dirs": ["data"]});
    listed_case(project, "a", json!({"execution": execution, "context": context, "graders": graders}));
    let run = only_run(project, "--threshold 0.6", 0);
    assert_eq!(passed(&run), ["made", "new"], "{run:#}");
    assert!(!escape.exists());
    if project.serves("cowork") {
        assert!(passed(&only_run(project, "--lane remote --threshold 0.3", 0)).contains(&"new"));
    }

    project.write("kit/evals/a/scaffold.sh", "echo no disk >&2; exit 3");
    let run = only_run(project, "--threshold 0.1", 1);
    assert_eq!(run["score"], 0.0);
    assert_has(run["error"].as_str().unwrap(), "exit code 3: no disk");
}

#[e2e]
fn a_run_that_did_not_finish_or_whose_plugin_broke_scores_nothing(project: &mut Project) {
    let _model = kit(project);
    let used = ["used", "type: tool_used\ntool: Bash", ""];
    case(project, "endless", json!([bash("true")]), &[used]);
    project.edit("kit/evals/endless/prompt.md", "runs: 1", "runs: 1\nmax_turns: 2");
    case(project, "slow", json!([bash("sleep 60"), "Done"]), &[used]);
    project.edit("kit/evals/slow/prompt.md", "runs: 1", "runs: 1\ntimeout_seconds: 4");
    let cut = eval(project, "kit --ablation none").exits(1);
    assert_eq!(outcomes(&cut), ["endless failed", "slow failed"]);
    assert!(!cut.stdout.contains("waives"), "{}", cut.stdout);

    case(project, "hooked", json!(["Done"]), &[SAYS_DONE]);
    let hook = json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "no-such-program"}]}]}});
    project.write("kit/hooks/hooks.json", hook.to_string());
    let broken = eval(project, "kit/evals/hooked").exits(1).envelope();
    assert_has(broken["cases"][0]["why"].as_str().unwrap(), "no-such-program");
    assert_eq!(broken["cases"][0]["arms"][1]["score"]["value"], 1.0);
}

#[e2e]
fn the_judge_votes_and_reads_pictures_office_files_and_a_baseline(project: &mut Project) {
    let model = kit(project);
    let make = "import docx, PIL.Image; d = docx.Document(); d.add_paragraph('Net 30 days'); d.save('mnt/outputs/a.docx'); PIL.Image.new('RGB', (2, 2)).save('mnt/outputs/a.png')";
    let graders = [
        ["baseline", "type: baseline\nbaseline_file: good.jsonl", "It is as thorough."],
        ["document", "type: llm\nfocus: {source: file, path: a.docx}", "It states the terms."],
        ["missing", "type: llm\nfocus: {source: file, path: b.docx}", "It is empty."],
        ["picture", "type: llm\nfocus: {source: file, path: a.png}", "It is black."],
        ["refused", "type: llm", "It is never right."],
    ];
    case(project, "a", json!([bash(&format!("python3 -c \"{make}\"")), "Done"]), &graders);
    project.write("kit/evals/a/good.jsonl", r#"{"type": "assistant", "message": {"content": "THE REFERENCE"}}"#);
    let run = only_run(project, "", 1);
    assert_eq!(passed(&run), ["baseline", "document", "picture"], "{run:#}");
    assert_eq!(pick(&run["graders"][4], &["judgeVotes", "explanation"]), json!([[false, false], "I <b>looked</b>."]));
    assert!(run["judgeCostUsd"].as_f64() > Some(0.0) && run["costUsd"].as_f64() > run["judgeCostUsd"].as_f64());
    let asked = Vec::from_iter(model.seen().into_iter().filter(is_for_judge).map(|seen| seen.body));
    // Two votes that agree settle a grade. The baseline's judge also reads the command that made the document.
    let shown = ["THE REFERENCE", "Net 30 days", r#""media_type":"image/png""#];
    assert_eq!(shown.map(|text| asked.iter().filter(|body| body.contains(text)).count()), [2, 4, 2]);
    assert!(asked.iter().all(|body| body.contains("claude-haiku-4-5")));
}

#[e2e]
fn a_case_has_its_history_system_prompt_and_own_mocks(project: &mut Project) {
    let model = kit(project);
    project.write("kit/evals/mocks/crm/get.md", "Of the suite");
    project.write("kit/evals/mocks/crm/list.md", "Kept from the suite");
    project.write("kit/evals/a/mocks/crm/get.md", "Of the case");
    project.write("kit/evals/mocks/desk/_server.md", "---\ntype: agent\ntools: [open, close]\n---\nA help desk.");
    project.write(
        "kit/evals/mocks/.replay/desk/close-1.json",
        r#"{"input": {"id": 1}, "output": "A saved answer", "verdict": "ok"}"#,
    );
    let session = "11111111-1111-4111-8111-111111111111";
    let line = |role, id, parent: Option<&str>, text| {
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        json!({"type": role, "uuid": id, "parentUuid": parent, "sessionId": session, "timestamp": "2026-01-01T00:00:00Z", "message": message})
    };
    project.write(
        "kit/evals/a/past.jsonl",
        format!(
            "{}\n{}\n",
            line("user", "u1", None, "EARLIER ASK"),
            line("assistant", "a1", Some("u1"), "EARLIER REPLY")
        ),
    );
    let turns = json!([["mcp__crm__get", {}], ["mcp__crm__list", {}], ["mcp__desk__open", {}], ["mcp__desk__close", {"id": 1}], "Done"]);
    let execution =
        json!({"prompt": prompt(turns), "append_system_prompt": "BE BRIEF", "disallowed_tools": ["WebSearch"]});
    let pattern = "Of the case.*Kept from the suite.*An answer by the model.*A saved answer";
    let graders = json!([{"name": "mocks", "type": "regex", "target": "mock_calls", "flags": "s", "pattern": pattern}]);
    listed_case(
        project,
        "a",
        json!({"execution": execution, "context": {"history_file": "past.jsonl"}, "graders": graders}),
    );
    assert_eq!(passed(&only_run(project, "", 0)), ["mocks"]);
    let first = model.seen().remove(0).body;
    ["EARLIER ASK", "EARLIER REPLY", "BE BRIEF"].iter().for_each(|text| assert_has(&first, text));
    assert!(!first.contains(r#""name":"WebSearch""#));
    assert_eq!(model.seen().iter().filter(|seen| seen.body.contains("A help desk.")).count(), 1);
}

#[e2e]
fn a_question_gets_a_marked_default_or_a_rules_answer(project: &mut Project) {
    let _model = kit(project);
    let options = ["Short", "Long"].map(|label| json!({"label": label, "description": label}));
    let ask = json!(["AskUserQuestion", {"questions": [{"question": "Which form?", "header": "Form", "multiSelect": false, "options": options}]}]);
    case(project, "a", json!([ask, "Done"]), &[["long", "type: regex\ntarget: trace", r#"Which form\?\\?"=\\?"Long"#]]);
    let by_default = project.cowork(&["eval", "kit", "--ablation", "none", "--out", "out"]).exits(1);
    assert_has(&by_default.stdout, "default answer in 1 run(s)");
    assert_eq!(runs(project, "out")[0]["defaultAnswers"], json!(["Which form? → Short"]));
    project.write("rules.yaml", "- when_question: form\n  choose: Long\n");
    let by_rule = eval(project, "kit --ablation none --answers rules.yaml").exits(0);
    assert_eq!(runs(project, &folder(&by_rule))[0]["defaultAnswers"], json!([]));
}

#[e2e]
fn a_case_that_does_not_load_is_named_and_the_others_run(project: &mut Project) {
    let model = kit(project);
    for name in ["good", "no-dashes", "no-grader", "outside", "unknown-key", "wrong-grader"] {
        case(project, name, json!(["Done"]), if name == "no-grader" { &[] } else { &[SAYS_DONE] });
    }
    project.write(
        "kit/evals/good/prompt.md",
        format!("\u{feff}---\r\nruns: 1\r\ntags: [smoke]\r\n---\r\n\r\n{}\r\n", prompt(json!(["Done"]))),
    );
    project.write("kit/evals/good/graders/README.md", "Notes on the graders.");
    project.write("kit/evals/no-dashes/graders/b.md", "type: regex\n---\nSorry");
    project.write("kit/evals/queries.json", r#"[{"query": "a", "should_trigger": true},]"#);
    project.write("secret.jsonl", "{}");
    project.write(
        "kit/evals/outside/graders/b.md",
        "---\ntype: baseline\nbaseline_file: ../../../secret.jsonl\n---\nAs good.",
    );
    project.edit("kit/evals/unknown-key/prompt.md", "runs", "rusn");
    project.edit("kit/evals/wrong-grader/graders/done.md", "regex", "regex\nmin: 1");
    let dry = project.cowork(&["eval", "kit", "--dry-run"]).exits(1).stdout;
    for cause in [
        "it has no grader",
        "must stand between two lines",
        "queries.json: it is no JSON",
        "secret.jsonl lies outside kit",
        "unknown-key/prompt.md:2",
        "a `regex` grader has no such key",
        "1 case(s), 2 run(s)",
    ] {
        assert_has(&dry, cause);
    }
    assert!(model.seen().is_empty());

    let ran = eval(project, "kit --tag smoke").exits(1);
    assert_eq!(outcomes(&ran), ["good passed"]);
    let results = std::fs::read_dir(project.path("kit/evals/results")).unwrap().next().unwrap().unwrap().path();
    assert!(results.join("report.html").is_file() && results.join("aggregate-result.json").is_file());
    assert_has(&eval(project, "kit/evals/good --case other").exits(1).error().1, "leave none of the 1 case(s)");
    assert_has(&eval(project, "kit/skills/memo").exits(1).error().1, "holds no case");
    project.cowork(&["eval", "kit", "--no-such-flag"]).exits(1);
}
