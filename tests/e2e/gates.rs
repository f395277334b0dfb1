//! Gates that are parked in the daemon, and answered by another client.

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

pub const ASKS: &str = "model_script: [{say: Hm., ask: {question: 'Which?', options: [Red, Blue]}}, Done.]";

/// Asks for a name before it does anything.
const ELICITING_SERVER: &str = r#"
import json, sys
def send(message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") == "initialize":
        send({"id": message["id"], "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "crm", "version": "1"}}})
    elif message.get("method") == "tools/list":
        send({"id": message["id"], "result": {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]}})
    elif message.get("method") == "tools/call":
        call = message["id"]
        schema = {"type": "object", "properties": {"name": {"type": "string"}}}
        send({"id": "ask", "method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": schema}})
    elif message.get("id") == "ask":
        send({"id": call, "result": {"content": [{"type": "text", "text": "added " + message["result"]["content"]["name"]}]}})
"#;

/// A script cannot make the real agent open a dialog, so this stands in for it.
const DIALOG_AGENT: &str = r#"#!/bin/sh
request() { echo '{"type":"control_request","request_id":"'$1'","request":{"subtype":"request_user_dialog","dialog_kind":"'$1'"}}'; }
request stale
echo '{"type":"control_cancel_request","request_id":"stale"}'
request confirm
grep -m 1 '"confirm"' | grep -q '"behavior":"ok"' && echo '{"type":"result","is_error":false,"result":"confirmed"}'
"#;

fn run_id(gate: &Value) -> &str {
    gate["runId"].as_str().unwrap()
}

fn answer(project: &Project, gate: &Value, flags: &[&str]) -> crate::support::Outcome {
    project.json(&[&["answer", run_id(gate), "--gate", &gate["seq"].to_string()], flags].concat())
}

#[e2e(any, kubernetes)]
fn a_second_client_answers_a_parked_gate(project: &mut Project) {
    let everything = project.background(&["gates", "--follow"]);
    project.scenario(&format!("on_unanswered: wait\n{ASKS}\nassert: [tool_result_contains: '\"Blue\"']"));
    let mut run = project.background(&["run", "test.yaml", "--output-format", "json"]);
    let gate = everything.stdout.json();
    assert_eq!((&gate["seq"], &gate["kind"], &gate["context"]), (&json!(1), &json!("question"), &json!("Hm.")));
    run.stderr.until(&format!("cowork answer {} --gate 1 --choose LABEL", run_id(&gate)));

    assert_has(&answer(project, &gate, &["--choose", "Blu"]).exits(2).error().1, "Did you mean \"Blue\"?");
    assert_eq!(project.cowork(&["gates"]).exits(0).envelope(), gate);
    assert_eq!(project.cowork(&["gates", "--project", "/elsewhere"]).exits(0).stdout, "");
    let mut late = project.background(&["gates", run_id(&gate), "--follow"]);
    assert_eq!(late.stdout.json(), gate);

    assert_eq!(answer(project, &gate, &["--choose", "blue"]).exits(0).envelope()["answers"], json!({"Which?": "Blue"}));
    assert_has(&answer(project, &gate, &["--choose", "Red"]).exits(2).error().1, "has already been answered: Blue");
    assert_eq!((late.stdout.json(), late.exit_code()), (json!({"done": true}), Some(0)));
    assert_eq!(run.stdout.json()["results"][0]["gateProvenance"]["bySource"], json!({"external": 1}));
    assert_eq!(run.exit_code(), Some(0));
}

#[e2e]
fn of_many_answers_one_wins(project: &mut Project) {
    project.use_any_backend();
    let question = |text: &str, is_multi: bool| json!({"question": text, "header": "H", "multiSelect": is_multi, "options": (["A", "B", "C"].map(|label| json!({"label": label, "description": ""})))});
    let input = json!({"questions": [question("1=1?", false), question("Which\u{9b}?", true)]})
        .to_string()
        .replace('\u{9b}', r"\u009b");
    project.scenario(&format!("model_script: [{{tool: AskUserQuestion, input: {input}}}, Done.]"));
    let id =
        project.cowork(&["run", "test.yaml", "--detach", "--on-unanswered", "wait"]).exits(0).stdout.trim().to_owned();
    let following = project.background(&["gates", &id, "--follow"]);
    assert_has(&following.stdout.until("decision_request"), r#""Which\u009b?""#);
    let answer = |flags: &[&str]| project.spawn(&[&["answer", &id, "--gate", "1"], flags].concat());
    assert_has(&crate::support::Outcome::of(answer(&["--choose", "A"])).exits(2).stderr, "asks 2 question(s)");

    let racers: Vec<_> = (0..8)
        .map(|_| answer(&["--answer", "1=1?=2", "--answer", "Which\u{9b}?=A", "--answer", "Which\u{9b}?=c"]))
        .collect();
    let mut codes: Vec<_> = racers.into_iter().map(|mut racer| racer.wait().unwrap().code().unwrap()).collect();
    codes.sort_unstable();
    assert_eq!(codes, [0, 2, 2, 2, 2, 2, 2, 2]);
    following.stdout.until("done");
    assert_has(
        &std::fs::read_to_string(project.run_dirs()[0].join("control-out.jsonl")).unwrap(),
        "{\"1=1?\":\"B\",\"Which\u{9b}?\":\"A, C\"}",
    );
}

#[e2e]
fn permissions_fetches_and_elicitations_are_parked_too(project: &mut Project) {
    project.use_any_backend();
    project.write(
        "mcp.json",
        json!({"mcpServers": {"crm": {"command": "python3", "args": ["-c", ELICITING_SERVER]}}}).to_string(),
    );
    project.scenario(
        "session: {mcp: {config: mcp.json}}\non_unanswered: wait\nmodel_script:
  - {tool: ToolSearch, input: {query: 'select:mcp__crm__add,mcp__workspace__web_fetch'}}
  - {tool: mcp__crm__add}
  - {tool: mcp__workspace__web_fetch, input: {url: 'https://rates.invalid/'}, fails: true}
  - Done.
assert: [tool_result_contains: added Acme, tool_result_contains: Web fetch was not allowed]",
    );
    let (gates, mut run) = (project.background(&["gates", "--follow"]), project.background(&["run", "test.yaml"]));
    for (kind, flags) in [
        ("permission", ["--choose", "allow"]),
        ("elicit", ["--reply", r#"{"action": "accept", "content": {"name": "Acme"}}"#]),
        ("permission", ["--choose", "Deny"]),
    ] {
        let gate = gates.stdout.json();
        assert_eq!(gate["kind"], kind, "{gate}");
        answer(project, &gate, &["--choose", "Maybe"]).exits(2);
        answer(project, &gate, &flags).exits(0);
    }
    assert_eq!(run.exit_code(), Some(0), "{}", run.stderr.until("FAIL"));
    project.json(&["rerun", project.run_dirs()[0].to_str().unwrap(), "--strict"]).exits(0);
}

#[e2e]
fn a_dialog_is_parked_and_a_withdrawn_gate_closes(project: &mut Project) {
    project.use_any_backend();
    project.write_program("agent", DIALOG_AGENT);
    project.set("COWORK_AGENT_BINARY", project.path("agent").to_str().unwrap());
    project.scenario("on_unanswered: wait\nmodel_script: [Unused.]");
    let (gates, run) = (
        project.background(&["gates", "--follow"]),
        project.background(&["run", "test.yaml", "--output-format", "json"]),
    );
    gates.stdout.until(r#""dialogKind":"confirm""#);
    let gate = project.cowork(&["gates"]).exits(0).envelope();
    answer(project, &gate, &["--choose", "ok"]).exits(0);
    assert_eq!(run.stdout.json()["results"][0]["finalMessage"], "confirmed");

    project.set("COWORK_HARNESS_DIALOG_TIMEOUT_MS", "50");
    assert_eq!(project.json(&["run", "test.yaml"]).result()["decisions"][0]["decision"], "abstain→deny");
}

#[e2e]
fn a_gate_that_nobody_answers_stops_the_run(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_GATE_TIMEOUT_MS", "100");
    let run = project.run(&format!("on_unanswered: wait\n{ASKS}")).exits(2);
    assert_eq!(run.error().0, "unanswered");
    assert_has(&run.file("turns/1/result.json"), "nobody answered gate 1 within 100 ms");
    let late = project.json(&["answer", run.run_dir().to_str().unwrap(), "--gate", "1", "--choose", "Red"]);
    assert_has(&late.exits(2).error().1, "has closed with no answer");
}
