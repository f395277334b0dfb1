//! A script is a test: its calls succeed unless it says otherwise, and it answers the hooks that ask a model.

use crate::plugin_faults::{PLUGIN, hooks, plugin};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e]
fn a_call_that_fails_fails_the_run_at_any_depth(project: &mut Project) {
    project.use_any_backend();
    let script = "model_script:\n- bash: echo boom; exit 3\n- agent: {prompt: Go, turns: [read: /nowhere, Gone.]}\n- skill: nope\n- Done.";
    let failures = project.run(script).exits(1).failures();
    for said in [
        "model_script[0]: Bash `echo boom; exit 3` failed: Exit code 3 boom",
        "agent.turns[0]: Read",
        "Unknown skill: nope",
    ] {
        assert_has(&failures, said);
    }
    project.write("host.yaml", "fidelity: hostloop\nprompt: Go\nmodel_script: [bash: exit 3, Done.]");
    assert_has(&project.json(&["run", "host.yaml"]).exits(1).failures(), "`exit 3` failed");

    project.cowork(&["record", "test.yaml", "--allow-failing"]);
    assert_has(&project.json(&["replay", crate::support::TEST_CASSETTE]).exits(1).failures(), "Exit code 3 boom");
}

#[e2e]
fn a_turn_that_says_fails_must_fail(project: &mut Project) {
    project.use_any_backend();
    let meant = "model_script:\n- {bash: exit 3, fails: true}\n- {skill: nope, fails: true}\n- parallel: [bash: 'true', {read: /nowhere, fails: true}]\n- Done.";
    assert_eq!(project.run(meant).exits(0).signals(), [""; 0]);
    let failures = project.run("model_script: [{bash: 'true', fails: true}, Done.]").exits(1).failures();
    assert_has(&failures, "succeeded, and its turn says `fails: true`");
    assert_has(&project.run("model_script: [{say: Done., fails: true}]").exits(2).error().1, "`fails` belongs");
}

#[e2e]
fn a_hook_that_asks_a_model_needs_an_answer(project: &mut Project) {
    plugin(project);
    let guard = json!({"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Is it safe? $ARGUMENTS"}]});
    hooks(
        project,
        json!({"PreToolUse": [guard], "Stop": [{"hooks": [{"type": "agent", "prompt": "Is it finished?"}]}]}),
    );
    let run = |turns: &str| project.run(&format!("{PLUGIN}\nmodel_script: [{turns}]"));

    let failures = run("bash: 'true', Done.").exits(1).failures();
    assert_has(&failures, r#"a prompt hook asked "Is it safe?", and got no answer"#);
    assert_has(&failures, r#"a prompt hook asked "Is it finished?""#);
    assert_eq!(run("hook: {ok: true}, bash: 'true', bash: 'true', Done.").exits(0).signals(), [""; 0]);
    let blocked =
        run("hook: {match: safe.*rm -r, ok: false, reason: Too rash.}, {bash: rm -r x, fails: true}").exits(0);
    assert_has(&blocked.tool_results()[0], "Too rash.");
    run("hook: {ok: false, reason: Go on.}, hook: {ok: true}, Done., Really done.").exits(0);
    let unasked = run("hook: {match: finished, ok: true}, hook: {match: never, ok: true}, Done.").exits(1);
    assert_has(&unasked.failures(), "model_script[1]: no prompt hook asked for this answer");
}
