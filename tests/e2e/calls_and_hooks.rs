//! Checks on single calls, on a plugin's hooks, and on what the model was sent.

use crate::support::server::{Server, say};
use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn play(project: &Project, tier: &str, rest: &str, script: Value, checks: &[(&str, bool)]) -> Outcome {
    let listed = String::from_iter(checks.iter().map(|(check, _)| format!("  - {check}\n")));
    let run = project.play(tier, &format!("{rest}\nassert:\n{listed}"), script);
    let outcomes = Vec::from_iter(checks.iter().map(|(check, _)| *check).zip(run.passes()));
    assert_eq!(outcomes, checks, "{}", run.failures());
    run
}

/// A kept run and a cassette say the same as the run did.
fn agrees_afterwards(project: &Project, run: &Outcome) {
    assert_eq!(project.json(&["verify-run", run.run_dir().to_str().unwrap(), "test.yaml"]).passes(), run.passes());
    project.json(&["record", "test.yaml", "--allow-failing"]).exits(0);
    assert_eq!(project.json(&["replay", TEST_CASSETTE]).passes(), run.passes());
}

fn hooks(project: &mut Project, hooks: Value) -> &'static str {
    project.use_any_backend();
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/hooks/hooks.json", json!({"hooks": hooks}).to_string());
    "session: {plugins: {local_plugins: [kit]}}"
}

fn on(matcher: &str, command: &str) -> Value {
    json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]})
}

#[e2e]
fn a_call_is_found_by_its_input_its_result_and_its_maker(project: &mut Project) {
    project.use_any_backend();
    let script = json!([
        {"tool": "Bash", "input": {"command": "echo one", "timeout": 5000}},
        {"bash": "echo two; exit 1", "fails": true},
        {"agent": {"prompt": "Count.", "description": "counter", "turns": [{"bash": "echo inner"}, "Counted."]}},
        {"ask": {"question": "Which?", "options": ["PDF (Recommended)", "Word", "pdf/A"]}},
        "Done.",
    ]);
    let checks = [
        ("tool_called: {tool: [Read, Bash], input: {command: ^echo one$, timeout: '^5000$'}}", true),
        ("tool_called: {tool: Bash, input: {command: one, timeout: 1}}", false),
        ("tool_called: {tool: Bash, input_any: two, result: {is_error: true, not_matches: one}}", true),
        ("tool_called: {tool: Bash, input_any: two, result: {is_error: false}}", false),
        ("tool_called: {tool: Bash, count: {min: 2, max: 2}}", true),
        ("tool_called: {tool: Bash, scope: any, count: {max: 2}}", false),
        ("tool_called: {tool: Bash, subagent_type: counter, input_any: inner}", true),
        ("tool_called: {tool: Write, count: {max: 0}}", true),
        ("tool_not_called: {tool: Bash, input: {command: inner}}", true),
        ("tool_not_called: {tool: Bash, input: {command: inner}, scope: subagent}", false),
        ("question_option_count: {matches: pdf, exactly: 2}", true),
        ("question_option_count: {matches: pdf, min: 2, case_sensitive: true}", false),
        ("gates_all_scripted: true", true),
        ("no_egress_denied: true", true),
    ];
    agrees_afterwards(
        project,
        &play(project, "container", "answers: [{when_question: which, choose: Word}]", script.clone(), &checks),
    );
    play(project, "container", "on_unanswered: first", script, &[("gates_all_scripted: true", false)]);
    let idle = project.play("cowork", "assert: [tool_not_called: {tool: Bash, input_any: rm}]", json!(["Done."]));
    assert_has(&idle.exits(2).error().1, "cannot fail");
}

#[e2e]
fn each_run_of_a_hook_is_checked_and_shown(project: &mut Project) {
    let denies = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "No."}});
    let before =
        [on("Write", "echo Too rash. >&2; exit 2"), on("Read", &format!("echo '{denies}'")), on("Glob", "true")];
    let session =
        hooks(project, json!({"PreToolUse": before, "Stop": [on("", "echo Bye")], "SessionEnd": [on("", "true")]}));
    let script = json!([
        {"write": {"path": "{{outputs}}/a", "content": "a"}, "fails": true},
        {"read": "{{outputs}}/a", "fails": true},
        {"tool": "Glob", "input": {"pattern": "*"}},
        "Done.",
    ]);
    let checks = [
        ("hook_event_fired: Stop", true),
        ("hook_event_fired: PostToolUse", false),
        ("hook_event_blocked: PreToolUse", true),
        ("hook_event_blocked: Stop", false),
        ("hook_event_blocked: {event: PreToolUse, min: 2, max: 2}", true),
        ("hook_event_blocked: {event: PreToolUse, tool: Read, via: json}", true),
        ("hook_event_blocked: {event: PreToolUse, tool: Read, via: exit2}", false),
        ("no_hook_event_blocked: {event: PreToolUse, tool: Glob}", true),
        ("no_hook_event_blocked: {event: PostToolUse}", false),
        ("no_hook_event_blocked: true", false),
        ("hook_decision: {event: PreToolUse, decision: block, tool: Read}", true),
        ("hook_decision: {event: PreToolUse, decision: allow}", false),
        ("hook_output_contains: {event: PreToolUse, stream: stderr, text: Too rash}", true),
        ("hook_output_contains: {event: PreToolUse, stream: stdout, text: Too rash}", false),
        ("hook_output_not_contains: {event: Stop, text: bye}", true),
        ("hook_output_not_contains: {event: Stop, matches: bye}", false),
        ("hook_output_not_contains: {event: SessionEnd, text: x}", false),
        ("hook_blocked: Write", true),
    ];
    let run = play(project, "cowork", session, script.clone(), &checks);
    assert_has(&run.failures(), "does not report the runs of the SessionEnd hook");
    agrees_afterwards(project, &run);
    let dir = run.run_dir().display().to_string();
    assert_has(&project.cowork(&["trace", &dir]).exits(0).stdout, "[hook] PreToolUse:Write deny: Too rash.");
    project.cowork(&["report", &dir, "--html", "r.html", "--markdown", "r.md"]).exits(0);
    ["r.html", "r.md"].iter().for_each(|file| assert_has(&project.read(file), "PreToolUse:Write → deny: Too rash."));
    play(project, "cowork", session, script, &[("no_hook_blocked: true", false)]);
}

#[e2e]
fn a_block_by_a_hook_that_asks_a_model_is_not_missed(project: &mut Project) {
    let asks = json!({"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Is it safe?"}]});
    let session = hooks(project, json!({"PreToolUse": [asks, on("Bash", "true")]}));
    let script = json!([{"hook": {"ok": false, "reason": "No."}}, {"bash": "true", "fails": true}, "Done."]);
    play(
        project,
        "container",
        session,
        script,
        &[("no_hook_blocked: true", false), ("no_hook_event_blocked: true", false)],
    );
}

#[e2e]
fn a_refused_request_counts_whoever_made_it(project: &mut Project) {
    let fetch = "python3 -c \"import urllib.request as r; r.urlopen('https://far.test')\" 2>/dev/null; true";
    let session = hooks(project, json!({"Stop": [on("", fetch)]}));
    for (tier, rest, script) in
        [("container", "", json!([{"bash": fetch}, "Done."])), ("cowork", session, json!(["Done."]))]
    {
        assert_has(&play(project, tier, rest, script, &[("no_egress_denied: true", false)]).failures(), "far.test");
    }
}

#[e2e]
fn the_model_saw_expanded_texts_and_later_turns(project: &mut Project) {
    let session = hooks(project, json!({"UserPromptSubmit": [on("", "echo The vault is closed.")]}));
    project.write("kit/commands/fee.md", "---\ndescription: Fees.\n---\nCharge $1 for $ARGUMENTS.");
    let rest = format!("{session}\nfollow_ups: [/kit:fee late payment, Thanks.]");
    let checks = [
        ("model_saw: Charge payment for late payment.", true),
        ("model_saw: {matches: 'vault is (open|closed)'}", true),
        ("model_saw: Thanks.", true),
        ("model_saw: My own words", false),
        ("model_did_not_see: Charge $1", true),
        ("model_did_not_see: The vault", false),
        ("skill_triggered: kit:fee", true),
    ];
    let run = play(project, "cowork", &rest, json!(["My own words.", "Two.", "Three."]), &checks);
    assert_eq!(run.result()["finalMessage"], "Three.");
    project.json(&["record", "test.yaml", "--allow-failing"]).exits(0);
    assert_eq!(project.json(&["replay", TEST_CASSETTE]).passes(), [true]);
    assert_eq!(project.json(&["rerun", TEST_CASSETTE]).passes(), run.passes());
    assert_has(&project.cowork(&["scaffold", TEST_CASSETTE, "--script"]).exits(0).stdout, "follow_ups:");
    project.edit("test.yaml", "Thanks.]", "Again.]");
    assert_has(&project.json(&["replay", TEST_CASSETTE]).exits(1).failures(), "follow_ups");

    let model = Server::model(vec![say("One."), say("Two."), say("Three.")]);
    project.go_live(&model);
    project.run(&format!("{rest}\nassert: [model_saw: Charge payment, model_did_not_see: One.]")).exits(0);
}

#[e2e(native)]
fn each_example_of_a_plugins_part_passes_and_fails_when_that_is_broken(project: &mut Project) {
    project.copy_examples();
    for (folder, file, good, bad) in [
        ("connector", "plugin/.mcp.json", "\"crm\"", "\"sales\""),
        ("document", "plugin/skills/quote/scripts/quote.py", "add_heading", "add_paragraph"),
        ("hook", "plugin/hooks/no-keys.sh", "exit 2", "exit 0"),
        ("command", "plugin/commands/remind.md", "[invoice, tone]", "[invoice]"),
    ] {
        let run = project.cowork(&["run", folder]).exits(0);
        assert!(!run.stderr.contains("::warning::") && !run.stderr.contains('⚠'), "{}", run.stderr);
        project.edit(&format!("{folder}/{file}"), good, bad);
        project.cowork(&["run", folder, "--lane", "local"]).exits(1);
    }
}
