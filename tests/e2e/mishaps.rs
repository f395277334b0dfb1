//! Accidents are named, and are never a pass.

use crate::support::server::{Server, call, respond, say, turn};
use crate::support::{Outcome, Project, assert_has, eventually, pick, signal};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A sentence, and the start of a tool call. `last` is one more event.
fn break_off(out: &mut dyn Write, last: Option<Value>) {
    let message = json!({"id": "msg_cut", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": [], "usage": {"input_tokens": 9, "output_tokens": 1}});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "I will write it."}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "toolu_cut", "name": "Bash", "input": {}}}),
        json!({"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": "{\"comm"}}),
    ];
    let frame = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    respond(
        out,
        200,
        "content-type: text/event-stream\r\n",
        events.into_iter().chain(last).map(frame).collect::<String>(),
    );
}

fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn refusing(status: u16, kind: &'static str, message: &'static str) -> Server {
    Server::start(move |_, out| {
        respond(out, status, "content-type: application/json\r\n", error(kind, message).to_string())
    })
}

#[track_caller]
fn assert_mishap(project: &mut Project, model: &Server, scenario: &str, mishap: &str, cause: &str) {
    project.use_any_backend();
    project.go_live(model);
    let run = project.run(scenario).exits(1);
    assert_eq!(pick(&run.result(), &["result", "mishap"]), json!(["error", mishap]), "{}", run.failures());
    assert_has(&run.failures(), cause);
}

#[e2e]
fn a_reply_that_breaks_off_is_a_mishap(project: &mut Project) {
    let cut = Server::start(|_, out| break_off(out, None));
    assert_mishap(project, &cut, "assert: [tool_not_called: Write]", "infrastructure", "cut short inside a tool call");
    let recorded = project.json(&["record", "test.yaml", "--allow-failing"]);
    assert!(recorded.code != Some(0) && !project.path(crate::support::TEST_CASSETTE).exists(), "{}", recorded.stdout);
    let overloaded = Server::start(|_, out| break_off(out, Some(error("overloaded_error", "Overloaded"))));
    assert_mishap(project, &overloaded, "assert: [result: error]", "infrastructure", "overloaded_error: Overloaded");
}

#[e2e]
fn a_refusal_is_named_for_its_cause(project: &mut Project) {
    let fails = "assert: [result: error]";
    let broke = refusing(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.");
    assert_mishap(project, &broke, fails, "no_credit", "credit balance is too low");
    let old = "Claude Code 2.1.260 does not support this model; version 2.1.300 or newer is required.";
    assert_mishap(project, &refusing(400, "invalid_request_error", old), fails, "agent_too_old", old);
    let busy = refusing(429, "rate_limit_error", "Slow down");
    assert_mishap(project, &busy, "timeout_ms: 15000", "rate_limit", "HTTP 429: rate_limit_error: Slow down");

    let too_long = refusing(400, "invalid_request_error", "messages: too many images");
    project.go_live(&too_long);
    assert_eq!(project.run("").exits(1).result()["mishap"], Value::Null);
}

#[e2e]
fn a_sub_agents_accident_counts(project: &mut Project) {
    let model = Server::start(|seen, out| match seen.header("x-claude-code-agent-id") {
        Some(_) => break_off(out, None),
        None if seen.body.contains("tool_result") => turn(out, &say("Done.")),
        None => turn(
            out,
            &call("Agent", json!({"description": "Help", "prompt": "Write it.", "subagent_type": "general-purpose"})),
        ),
    });
    assert_mishap(project, &model, "assert: [result: success]", "infrastructure", "to a sub-agent was cut short");
}

#[e2e]
fn an_accident_that_a_retry_mends_is_none(project: &mut Project) {
    project.use_any_backend();
    let accidents: [fn(&mut dyn Write); 2] = [
        |out| respond(out, 429, "retry-after: 0\r\n", error("rate_limit_error", "Slow down").to_string()),
        |out| break_off(out, Some(error("overloaded_error", "Overloaded"))),
    ];
    for accident in accidents {
        let is_first = AtomicBool::new(true);
        let model = Server::start(
            move |_, out| if is_first.swap(false, SeqCst) { accident(out) } else { turn(out, &say("Done.")) },
        );
        project.go_live(&model);
        assert_eq!(project.run("assert: [tool_not_called: Write]").exits(0).result()["mishap"], Value::Null);
        assert_eq!(model.seen().len(), 2);
    }
}

#[e2e]
fn a_run_that_is_cancelled_at_the_judge_is_cancelled(project: &mut Project) {
    project.use_any_backend();
    let judge = Server::silent();
    project.go_live(&judge);
    project.set("PATH", "/nowhere");
    let client = project.start("model_script: [Done.]\nassert: [semantic_matches: {rubric: [It greets]}]");
    eventually("the judge to be asked", || judge.seen().pop());
    signal(client.id(), rustix::process::Signal::INT);
    let result: Value = serde_json::from_str(&Outcome::of(client).exits(130).file("turns/1/result.json")).unwrap();
    assert_eq!(
        json!([result["mishap"], result["partial"], result["verdict"]["pass"]]),
        json!(["cancelled", true, false])
    );
}
