//! A program, a folder or a model answers.

use crate::gates::ASKS;
use crate::support::server::{Server, say, turn};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

/// Chooses the first option, then the second, and so on.
const HELPER: &str = r#"python3 -c '
import json, sys
for count, line in enumerate(sys.stdin, 1):
    gate = json.loads(line)
    print(json.dumps({"id": gate["id"], "answers": {gate["questions"][0]["question"]: count}}), flush=True)'"#;

#[e2e]
fn one_program_serves_every_scenario(project: &mut Project) {
    project.use_any_backend();
    for name in ["a.yaml", "b.yaml"] {
        project.write(name, format!("fidelity: container\nprompt: Go.\non_unanswered: fail\n{ASKS}"));
    }
    let results = project.json(&["run", ".", "--decider-cmd", HELPER]).exits(0).envelope()["results"].take();
    let answers: Vec<_> =
        results.as_array().unwrap().iter().map(|result| &result["gateProvenance"]["gates"][0]["answer"]).collect();
    assert_eq!(answers, ["Which?=Red", "Which?=Blue"]);
    assert_eq!(
        (&results[0]["nonDeterministic"], &results[0]["nonDeterministicTerminal"]),
        (&json!(true), &json!(true))
    );
    assert_has(
        &project.cowork(&["run", "a.yaml", "--decider-cmd", HELPER]).exits(0).stderr,
        r#"- {"when_question":"^Which\\?$","choose":"Red"}"#,
    );
}

#[e2e]
fn a_program_that_does_not_answer_leaves_the_gate_unanswered(project: &mut Project) {
    project.use_any_backend();
    project.scenario(ASKS);
    let unanswered = |project: &Project, helper: &str, cause: &str| {
        let run = project.json(&["run", "test.yaml", "--decider-cmd", helper]).exits(2);
        assert_eq!(run.error().0, "unanswered");
        assert_has(&run.error().1, cause);
        assert_has(&run.file("turns/1/result.json"), "unansweredGate");
    };
    unanswered(project, "true", "ended with no reply");
    unanswered(project, "echo Red", "is not JSON");
    unanswered(project, r#"echo '{"id": "other"}'"#, "`id`");
    project.set("COWORK_HARNESS_DECIDER_CMD_TIMEOUT_MS", "100");
    unanswered(project, "sleep 600; true", "no reply within 100 ms");
}

#[e2e]
fn a_folder_is_answered_with_gates_and_answer(project: &mut Project) {
    project.use_any_backend();
    project.scenario(ASKS);
    let mut gates = project.background(&["gates", "not/yet", "--follow"]);
    let mut run = project.background(&["record", "test.yaml", "--decider-dir", "not/yet"]);
    let gate = gates.stdout.json();
    assert_eq!((&gate["seq"], &gate["type"]), (&json!(1), &json!("decision_request")));
    assert_has(
        &project.cowork(&["decide", "--decider-dir", "not/yet"]).exits(2).stderr,
        "holds the gates of another run",
    );
    for wrong in [&["--choose", "first"][..], &["--choose", "Red", "--choose", "Blue"], &["--answer", "What?=Red"]] {
        project.json(&[&["answer", "not/yet", "--gate", "1"], wrong].concat()).exits(2);
    }
    let answered = project.json(&["answer", "not/yet", "--gate", "1", "--choose", "2"]).exits(0).envelope();
    assert_eq!(
        answered,
        json!({"tool": "cowork-harness", "command": "answer", "ok": true, "gate": 1, "answers": {"Which?": "2"}})
    );

    assert_eq!((gates.stdout.json(), gates.exit_code(), run.exit_code()), (json!({"done": true}), Some(0), Some(0)));
    let names = |dir: std::path::PathBuf| {
        dir.read_dir()
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(names(project.path("not/yet"))), ["done.json"]);
    assert_eq!(Vec::from_iter(names(project.run_dirs()[0].join("gates"))), ["req-1.json.done", "resp-1.json"]);
    assert_eq!(project.read_json("cassettes/test.cassette.json")["authoring"]["channel"], "decider-dir");
}

#[e2e(any)]
fn the_model_decider_needs_only_a_token(project: &mut Project) {
    project.set("PATH", "/nowhere");
    project.scenario(&format!("on_unanswered: llm\n{ASKS}"));
    assert_has(&project.json(&["run", "test.yaml"]).exits(2).error().1, "needs a credential");

    let model = Server::start(|_, out| turn(out, &say("2")));
    let key = project.go_live(&model);
    let decision =
        project.json(&["run", "test.yaml", "--decider-model", "claude-sonnet-4-6"]).exits(0).result()["decisions"][0]
            .take();
    assert_eq!(
        [&decision["by"], &decision["detail"]["Which?"], &decision["model"]],
        ["llm", "Blue", "claude-sonnet-4-6"]
    );
    let [asked] = &model.seen()[..] else { panic!("{:?}", model.seen()) };
    assert_eq!(asked.header("x-api-key"), Some(key.as_str()));
    assert_has(&asked.body, r#"2. \"Blue\""#);
    assert!(serde_json::from_str::<Value>(&asked.body).unwrap()["tools"].as_array().is_none_or(Vec::is_empty));
}

#[e2e]
fn the_callers_claude_is_retried_and_its_reply_checked(project: &mut Project) {
    let log = project.path("log");
    let claude = |reply: &str| {
        let reply = json!({"result": reply, "modelUsage": {"m": {}}});
        format!(
            "#!/bin/sh\nlog='{}'\n[ -e \"$log\" ] || {{ : >\"$log\"; exit 1; }}\n{{ echo \"$@\"; cat; }} >\"$log\"\necho '{reply}'",
            log.display()
        )
    };
    project.write_program("bin/claude", &claude("OTHER: Next week"));
    project.set("PATH", &format!("{}:/usr/bin:/bin", project.path("bin").display()));
    let decide = |project: &Project| project.json(&["decide", "--decider-llm", "--intent", "Put it off"]);
    assert_eq!(decide(project).exits(0).envelope()["answer"], "Next week");
    assert!(project.read("log").starts_with("-p --model sonnet --output-format json --tools "));
    assert_has(&project.read("log"), "Put it off");

    project.write_program("bin/claude", &claude("Hard to say."));
    assert_eq!(decide(project).exits(2).error().0, "runtime");
}

#[e2e]
fn decide_tries_each_decider_with_no_run(project: &mut Project) {
    project.write("policy.yaml", "\u{feff}note: kept\r\nanswers:\r\n  - {when_question: stage, choose: '3'}\r\n");
    let decide = |flags: &[&str]| project.json(&[&["decide"], flags].concat());
    assert_eq!(decide(&["--answer-policy", "policy.yaml"]).exits(0).envelope()["answer"], "Correct or add data");
    assert_eq!(
        decide(&["--answer-policy", "policy.yaml", "--answer", "confirm=change it"]).exits(0).envelope()["answer"],
        "Change it"
    );
    assert_eq!(decide(&["--answer", "colour=Red"]).exits(1).envelope()["matched"], false);
    assert_eq!(decide(&["--decider-cmd", HELPER, "--option", "A", "--option", "B"]).exits(0).envelope()["answer"], "A");
    for wrong in [&[][..], &["--answer", "a"], &["--answer", "(=a"], &["--answer", "a=b", "--decider-cmd", HELPER]] {
        assert_eq!(decide(wrong).exits(2).error().0, "usage");
    }

    let (gates, waiting) = (
        project.background(&["gates", "d", "--follow"]),
        project.background(&["decide", "--decider-dir", "d", "--output-format", "json"]),
    );
    assert_eq!(gates.stdout.json()["runId"], "decide-check");
    project.write(
        "d/resp-1.json",
        "{\"id\": \"check\",\n \"answers\": {\"Confirm the detected stage before proceeding?\": 1}}",
    );
    assert_eq!(
        waiting.stdout.json(),
        json!({"tool": "cowork-harness", "command": "decide", "ok": true, "answer": "Looks right", "by": "in-band"})
    );
    assert!(!project.state_dir().exists());
}
