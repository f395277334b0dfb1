//! What Cowork does differently from one release of Desktop to the next, each on that release's own agent.

use crate::support::server::{Server, bash, call, respond, say, turn};
use crate::support::{OLD_BASELINE, Outcome, Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn kit(project: &Project) -> &'static str {
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/skills/go/SKILL.md", "---\nname: go\ndescription: Goes.\n---\nROOT<${CLAUDE_PLUGIN_ROOT}>");
    project.write("kit/x.sh", "echo ran");
    "session: {plugins: {local_plugins: [kit]}}"
}

fn with_hook(project: &Project, event: &str, hook: Value) {
    project.write("kit/hooks/hooks.json", json!({"hooks": {event: [{"hooks": [hook]}]}}).to_string());
}

fn run_live(project: &mut Project, model: &Server, rest: &str) -> Outcome {
    project.go_live(model);
    project.write("test.yaml", format!("fidelity: cowork\nprompt: Go.\n{rest}"));
    project.json(&["run", "test.yaml"])
}

#[e2e]
fn deletes_in_outputs_go_through_only_on_a_new_release(project: &mut Project) {
    let command = "cd mnt/outputs; touch a b; rm a && mv b /tmp/ && ls | wc -l";
    for tier in ["cowork", "container"] {
        let (new, script) = (project.use_baseline("latest"), json!([{"bash": command}, "Done."]));
        let run = project.play(tier, &new, script.clone()).exits(0);
        assert_eq!((run.tool_results()[0].trim(), run.signals()), ("0", vec![]));
        let forbidding = project.play(tier, "assert: [no_delete_in_outputs: true, no_delete_in_mounts: true]", script);
        assert_eq!(forbidding.exits(1).passes(), [false, false]);

        let old = project.use_baseline(OLD_BASELINE);
        let run = project.play(tier, &old, json!([{"bash": command, "fails": true}, "Done."])).exits(1);
        assert_has(&run.tool_results()[0], "Operation not permitted");
        assert_eq!(run.signals(), ["outputs_delete"]);
    }
}

fn relative_calls(fails: bool) -> Value {
    let edit = json!({"file_path": "a.md", "old_string": "needle", "new_string": "pin"});
    json!([
        {"write": {"path": "{{outputs}}/a.md", "content": "needle"}},
        {"tool": "Grep", "input": {"pattern": "needle"}},
        {"tool": "Glob", "input": {"pattern": "*.md", "path": "."}},
        {"read": "a.md", "fails": fails},
        {"tool": "Edit", "input": edit, "fails": fails},
        {"write": {"path": "b.md", "content": "b"}, "fails": fails},
        "Done.",
    ])
}

fn assert_relative_paths_are_refused(run: &Outcome) {
    let said = run.tool_results();
    said[1..3].iter().for_each(|found| assert_has(found, "a.md"));
    said[3..].iter().for_each(|refusal| assert_has(refusal, "denied by your permission settings"));
}

#[e2e]
fn a_relative_path_is_refused_only_on_a_new_release(project: &mut Project) {
    let new = project.use_baseline("latest");
    let checks = "assert: [file_absent: outputs/b.md, no_hook_blocked: true, no_path_denied: true]";
    let run = project.play("cowork", &format!("{new}\n{checks}"), relative_calls(true)).exits(0);
    assert_relative_paths_are_refused(&run);
    assert_has(&run.file("events.jsonl"), r#""cwd":"/var/empty""#);
    project.json(&["rerun", run.run_dir().to_str().unwrap()]).exits(0);

    let old = project.use_baseline(OLD_BASELINE);
    project.play("cowork", &format!("{old}\nassert: [file_exists: outputs/b.md]"), relative_calls(false)).exits(0);
}

#[e2e]
fn the_agent_on_the_host_refuses_a_relative_path_too(project: &mut Project) {
    let wall = Server::start(|_, out| respond(out, 403, "", ""));
    project.use_baseline("latest");
    project.set("HTTPS_PROXY", &wall.url());
    project.set("COWORK_HARNESS_RUNS_DIR", project.path("runs (new), [1]").to_str().unwrap());
    assert_relative_paths_are_refused(&project.play("cowork", "allow_host_hooks: true", relative_calls(true)).exits(0));
}

#[e2e]
fn the_shell_finds_a_plugin_by_its_host_path(project: &mut Project) {
    let session = kit(project);
    let model = Server::start(|seen, out| {
        let request: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let said = request["messages"].to_string();
        let root = said.split("ROOT<").nth(1).and_then(|rest| rest.split('>').next()).unwrap_or_default();
        let next = match said.matches(r#""tool_result""#).count() {
            0 => call("Skill", json!({"skill": "kit:go"})),
            1 => bash(&format!("bash \"{root}/x.sh\"")),
            2 => bash("echo \"[$CLAUDE_PLUGIN_ROOT]\""),
            _ => say("Done."),
        };
        turn(out, &next)
    });
    for (baseline, expected) in [("latest", "ran"), (OLD_BASELINE, "ran"), ("desktop-1.34493.1", "[exit 127]")] {
        let rest = format!("{}\n{session}", project.use_baseline(baseline));
        let run = run_live(project, &model, &rest).exits(0);
        assert_has(&run.tool_results()[1], expected);
        assert_eq!(run.tool_results()[2].trim(), "[]");
        project.json(&["rerun", run.run_dir().to_str().unwrap()]).exits(0);
    }
}

#[e2e]
fn the_model_gets_no_memory_and_proactive_suggestions(project: &mut Project) {
    for (baseline, is_new) in [("latest", true), (OLD_BASELINE, false)] {
        let (model, rest) = (Server::model(vec![say("Done.")]), project.use_baseline(baseline));
        let run = run_live(project, &model, &rest).exits(0);
        let request: Value = serde_json::from_str(&model.seen().pop().unwrap().body).unwrap();
        let (system, mut tools) = (request["system"].to_string(), request["tools"].as_array().unwrap().iter());
        assert!(!system.contains("MEMORY.md") && !run.file("events.jsonl").contains("memory_paths"), "{baseline}");
        assert_eq!((system.contains("where the file tools start"), system.contains("{{")), (!is_new, false));
        assert_has(&tools.find(|tool| tool["name"] == "mcp__skills__suggest_skills").unwrap().to_string(), "proactive");
    }
}

#[e2e]
fn hooks_see_the_variables_of_their_release(project: &mut Project) {
    kit(project);
    let names = ["DESKTOP_APP_VERSION", "DISABLE_AUTO_MEMORY", "HOST_SCHEDULED_RUN", "DISABLE_FILE_MENTIONS"];
    let command = format!("echo \"SEEN<$CLAUDE_CODE_{},$PYTHONDONTWRITEBYTECODE>\"", names.join(",$CLAUDE_CODE_"));
    with_hook(project, "SessionStart", json!({"type": "command", "command": command}));
    for (baseline, is_scheduled, expected) in [
        ("desktop-4.23118.0", false, "SEEN<4.23118.0,1,,,1>"),
        ("desktop-4.23118.0", true, "SEEN<4.23118.0,1,1,1,1>"),
        (OLD_BASELINE, true, "SEEN<,1,1,,>"),
    ] {
        let session = format!("session: {{scheduled: {is_scheduled}, plugins: {{local_plugins: [kit]}}}}");
        let rest = format!("{}\n{session}", project.use_baseline(baseline));
        let run =
            project.play("cowork", &rest, json!([{"bash": "echo \"[$PYTHONDONTWRITEBYTECODE]\""}, "Done."])).exits(0);
        assert_has(&run.file("events.jsonl"), expected);
        assert_eq!(run.tool_results()[0].trim(), "[]");
    }
}

/// The path gate reads only a call's `path`, and a pattern can be absolute too.
#[e2e]
fn the_fence_holds_where_the_path_gate_does_not_look(project: &mut Project) {
    kit(project);
    ["in.txt", "library/a"].iter().for_each(|file| project.write(file, "text"));
    let session = "session: {uploads: [in.txt], folders: [{from: library, mode: r}], plugins: {local_plugins: [kit]}}";
    let script = |is_fenced: bool| {
        json!([
            {"skill": "kit:go"},
            {"parallel": [{"read": "{{skill_dir}}/SKILL.md"}, {"read": "{{uploads}}/in.txt"}, {"read": "{{mnt}}/library/a"}]},
            {"tool": "Glob", "input": {"pattern": "/etc/passw*"}, "fails": is_fenced},
            "Done.",
        ])
    };
    let new = project.use_baseline("latest");
    let run = project.play("cowork", &format!("{new}\n{session}"), script(true)).exits(0);
    assert!(!run.tool_results()[4].contains("/etc/passwd"));
    // An agent from before the fence gets none, whatever the baseline.
    for baseline in [project.use_baseline(OLD_BASELINE), new] {
        project.play("cowork", &format!("{baseline}\n{session}"), script(false)).exits(0);
    }
}

#[e2e]
fn a_scheduled_task_cannot_ask(project: &mut Project) {
    project.use_baseline("latest");
    let script = json!([{"ask": {"question": "Which?", "options": ["A", "B"]}}, "Done."]);
    for tier in ["cowork", "container"] {
        let rest = "session: {scheduled: true}\nanswers: [{when_question: which, choose: A}]";
        let run = project.play(tier, rest, script.clone()).exits(1);
        assert_has(&run.failures(), "No such tool available: AskUserQuestion");
    }
    let model = Server::model(vec![say("Done.")]);
    run_live(project, &model, "session: {scheduled: true}").exits(0);
    let request: Value = serde_json::from_str(&model.seen().pop().unwrap().body).unwrap();
    assert_has(&request["system"].to_string(), "runs on a schedule");
}

#[e2e]
fn a_fetch_by_the_allow_list_obeys_the_deny_list(project: &mut Project) {
    let proxy = Server::start(|_, out| respond(out, 200, "", "fetched"));
    project.use_baseline("latest");
    project.set("HTTP_PROXY", &proxy.url());
    let fetch = json!({"tool": "mcp__workspace__web_fetch", "input": {"url": "http://eu.a-cdn.anthropic.com/"}});
    for (version, egress, is_refused) in [
        ("4.4212.0", "{extra_allow: ['*.anthropic.com']}", true),
        ("4.4212.0", "{unrestricted: true}", false),
        ("3.6556.2", "{extra_allow: ['*.anthropic.com']}", false),
    ] {
        let layout = json!({"sessionRoot": "/sessions/{sessionId}", "cwd": "/sessions/{sessionId}"});
        let baseline = json!({
            "appVersion": version, "agentVersion": "2.1.317", "mountLayout": layout, "network": {"allowDomains": []},
            "spawn": {"tools": ["Read"]},
        });
        project.write("own.json", baseline.to_string());
        let rest = format!("baseline: {}\nsession: {{egress: {egress}}}", project.path("own.json").display());
        let mut step = fetch.clone();
        step["fails"] = is_refused.into();
        let run = project.play("hostloop", &rest, json!([step, "Done."])).exits(0);
        assert_has(&run.tool_results()[0], if is_refused { "fetches nothing from its host" } else { "fetched" });
    }
}

#[e2e]
fn desktop_refuses_commands_that_the_agent_would_take(project: &mut Project) {
    let session = kit(project);
    project.write("kit/skills/kit/SKILL.md", "---\ndescription: Is.\n---\nBe.");
    project.write("kit/skills/v1.2 beta/SKILL.md", "---\ndescription: Tries.\n---\nTry.");
    let twice = "session: {plugins: {local_plugins: [kit], remote_plugins: [kit]}}";
    for (baseline, session, prompt, refusal) in [
        ("latest", session, "/go now", Some("Write /kit:go")),
        ("latest", twice, "/kit:go", Some("installed twice")),
        ("latest", session, "/kit", None),
        ("latest", session, "/kit:v1-2-beta", None),
        (OLD_BASELINE, session, "/go", None),
    ] {
        let rest = format!("{}\n{session}\nassert: [skill_triggered: kit]", project.use_baseline(baseline));
        project.write("test.yaml", format!("fidelity: cowork\nprompt: {prompt}\n{rest}\nmodel_script: [Done.]"));
        let run = project.json(&["run", "test.yaml"]).exits(if refusal.is_some() { 2 } else { 0 });
        refusal.into_iter().for_each(|why| assert_has(&run.error().1, why));
    }
    project.use_baseline("latest");
    project.cowork(&["init", "kit/skills/v1.2 beta"]).exits(0);
    project.json(&["run", "scenarios"]).exits(0);
}

#[e2e]
fn a_hook_that_fails_closed_is_said_to_block(project: &mut Project) {
    let rest = format!("{}\n{}", project.use_baseline("latest"), kit(project));
    with_hook(project, "PreToolUse", json!({"type": "command", "command": "exit 1", "onFailure": "block"}));
    let run = project.play("cowork", &rest, json!([{"bash": "true", "fails": true}, "Done."])).exits(1);
    assert_eq!(run.signals(), ["hook_error"]);
    assert_has(&run.failures(), "which its `onFailure` makes a block");
}
