//! What the agent reports as broken in a plugin fails the run.

use crate::support::server::{Server, call, say};
use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

pub const PLUGIN: &str = "session: {plugins: {local_plugins: [p]}}";

pub fn plugin(project: &mut Project) {
    project.use_any_backend();
    project.write("p/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    project.write("p/skills/sum/SKILL.md", "---\nname: sum\ndescription: Adds.\n---\nAdd.\n");
}

pub fn hooks(project: &Project, by_event: Value) {
    project.write("p/hooks/hooks.json", json!({"hooks": by_event}).to_string());
}

fn commands(matcher: &str, commands: &[&str]) -> Value {
    let hooks = commands.iter().map(|command| json!({"type": "command", "command": command, "timeout": 3}));
    json!({"matcher": matcher, "hooks": Value::from_iter(hooks)})
}

fn run(project: &Project, turns: &str, asserts: &str) -> Outcome {
    project.run(&format!("{PLUGIN}\nmodel_script: [{turns}]\nassert: [{asserts}]"))
}

#[e2e]
fn a_plugin_that_did_not_load_fails_everywhere(project: &mut Project) {
    plugin(project);
    for (file, broken, sound, said) in [
        ("hooks/hooks.json", r#"{"hooks": {},}"#, r#"{"hooks": {}}"#, "Hook load failed"),
        (".mcp.json", r#"{"mcpServers": {},}"#, "{}", "loads no MCP server from .mcp.json"),
        (".claude-plugin/plugin.json", r#"{"name": "p",}"#, r#"{"name": "p"}"#, "corrupt manifest"),
    ] {
        project.write(&format!("p/{file}"), broken);
        let failed = run(project, "Done.", "").exits(1);
        assert_has(&failed.failures(), said);
        assert_has(&project.cowork(&["trace", failed.run_dir().to_str().unwrap()]).stdout, said);
        project.write(&format!("p/{file}"), sound);
    }
    run(project, "Done.", "").exits(0);
    for session in ["skills: {local: [p]}", "plugins: {local_plugins: [p/skills]}"] {
        assert_eq!(
            project.run(&format!("session: {{{session}}}\nmodel_script: [Done.]")).exits(1).signals(),
            ["plugin_error"]
        );
    }
    project.scenario(&format!("{PLUGIN}\nmodel_script: [Done.]"));

    project.write("p/.claude-plugin/plugin.json", r#"{"name": "p", "commands": ["./gone.md"]}"#);
    let reports = [["--junit", "r.xml"], ["--markdown", "r.md"], ["--html", "r.html"]];
    assert_has(&project.cowork(&[&["run", "test.yaml"], reports.as_flattened()].concat()).exits(1).stderr, "gone.md");
    reports.iter().for_each(|[_, file]| assert_has(&project.read(file), "gone.md"));
    project.cowork(&["record", "test.yaml", "--allow-failing"]);
    assert_has(&project.json(&["replay", TEST_CASSETTE]).exits(1).failures(), "gone.md");
}

#[e2e]
fn a_hook_that_crashed_fails_unless_it_is_waived(project: &mut Project) {
    plugin(project);
    project.write("p/quiet.sh", "exit 1");
    let after =
        commands("Bash", &["true", "sh ${CLAUDE_PLUGIN_ROOT}/quiet.sh", "python3 ${CLAUDE_PLUGIN_ROOT}/gone.py"]);
    let (stop, end) = (commands("", &["sleep 60"]), commands("", &["echo too late >&2; exit 1"]));
    hooks(project, json!({"PostToolUse": [after], "Stop": [stop], "SessionEnd": [end]}));
    let turns = "bash: 'true', Done.";
    let failures = run(project, turns, "").exits(1).failures();
    for said in
        ["quiet.sh` (matcher `Bash`) of p failed with exit code 1", "can't open file", "timed out", "failed: too late"]
    {
        assert_has(&failures, said);
    }
    let partly = run(project, turns, "allow_hook_error: [quiet.sh, Stop, SessionEnd]").exits(1);
    assert_eq!(partly.signals(), ["hook_error"]);
    assert_has(&partly.failures(), r#"`allow_hook_error: "gone.py"` waives this"#);

    hooks(project, json!({}));
    std::fs::remove_dir_all(project.path("p/hooks")).unwrap();
    let front = "hooks: {PostToolUse: [{matcher: Bash, hooks: [{type: command, command: no-such-program}]}]}";
    project.write("p/skills/sum/SKILL.md", format!("---\ndescription: Adds.\n{front}\n---\nAdd.\n"));
    let own = run(project, &format!("skill: 'p:sum', {turns}"), "").exits(1);
    assert_has(&own.failures(), "of p:sum failed with exit code 127");
}

#[e2e]
fn a_block_is_no_crash_and_each_idle_hook_is_named(project: &mut Project) {
    plugin(project);
    let before = [commands("Bash", &["echo Not here. >&2; exit 2"]), commands("bash", &["echo typo"])];
    let background = json!({"hooks": [{"type": "command", "command": "sleep 60", "async": true}]});
    hooks(
        project,
        json!({"PreToolUse": before, "Stop": [background, {"type": "command", "command": "echo astray"}], "SessionEnd": [commands("", &["true"])]}),
    );
    let passed = run(project, "{bash: 'true', fails: true}, Done.", "").exits(0);
    let idle = Vec::from_iter(passed.stderr.lines().filter(|line| line.contains("never fired")));
    assert_eq!(idle.len(), 2, "{idle:?}");
    assert_has(idle[1], "`echo astray`");
    assert_has(idle[0], "`echo typo` (matcher `bash`)");
}

const SERVER: &str = r#"
import json, sys
for ask in map(json.loads, sys.stdin):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
    result = hello if ask["method"] == "initialize" else {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}
    if "id" in ask:
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], "result": result}), flush=True)
"#;

#[e2e]
fn a_dead_server_fails_and_one_out_of_reach_is_not_tested(project: &mut Project) {
    plugin(project);
    project.write("p/server.py", SERVER);
    let mut servers = json!({
        "sound": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]},
        "blank": {"type": "http", "url": ""},
        "remote": {"type": "http", "url": "https://crm.test/mcp", "headers": {"X-Key": "not-for-the-log"}},
        "keyed": {"command": "sh", "args": ["-c", "exit 1"], "env": {"KEY": "${CRM_TOKEN}"}},
    });
    project.write("p/.mcp.json", json!({"mcpServers": servers}).to_string());
    let passed = run(project, "Done.", "connector_available: sound").exits(0);
    assert_eq!(passed.signals(), ["mcp_server_untested"; 3]);
    assert!(!passed.file("events.jsonl").contains("not-for-the-log"));

    servers["late"] = json!({"command": "sh", "args": ["-c", "sleep 6; echo out of cheese >&2; exit 1"]});
    servers["absent"] = json!({"command": "no-such-program"});
    servers["untyped"] = json!({"url": "https://other.test/mcp"});
    project.write("p/.mcp.json", json!({"mcpServers": servers}).to_string());
    let failed = run(project, "Done.", "connector_available: late, connector_available: remote").exits(1);
    assert_eq!(failed.passes(), [false, false]);
    for said in ["plugin:p:late failed", "out of cheese", "plugin:p:untyped failed", "Executable not found"] {
        assert_has(&failed.failures(), said);
    }
    run(project, "Done.", "allow_mcp_server_error: [late, absent, 'plugin:p:untyped']").exits(0);
}

#[e2e]
fn a_command_in_the_prompt_has_to_run(project: &mut Project) {
    plugin(project);
    project.write("p/skills/inner/SKILL.md", "---\ndescription: Hidden.\nuser-invocable: false\n---\nHush.\n");
    project.write("p/commands/broken.md", "---\ndescription: Broken.\n---\n!`no-such-program`\n");
    let ask = |prompt: &str| {
        let asserts = "assert: [skill_triggered: 'p:sum', no_skill_triggered: sum, skill_available: 'p:inner']";
        project.write(
            "ask.yaml",
            format!("fidelity: container\nprompt: {prompt}\n{PLUGIN}\nmodel_script: [Done.]\n{asserts}"),
        );
        project.json(&["run", "ask.yaml"]).exits(1)
    };
    let loaded = ask("/p:sum these");
    assert_eq!((loaded.passes(), loaded.signals()), (vec![true, false, true], vec!["assertion".to_owned()]));
    for (prompt, said) in [("/p:summ", "Unknown command: /p:summ"), ("/p:inner", "only the model")] {
        let failed = ask(prompt);
        assert_eq!(failed.passes(), [false, true, true]);
        assert_has(&failed.failures(), said);
    }
    project.write("p/skills/apart/SKILL.md", "---\ndescription: Forks.\ncontext: fork\n---\nGo.\n");
    let script =
        "model_script: [{bash: exit 1, fails: true}, Done.]\nassert: [skill_triggered: apart, max_tool_errors: 0]";
    project.write("ask.yaml", format!("fidelity: container\nprompt: /p:apart\n{PLUGIN}\n{script}"));
    assert_eq!(project.json(&["run", "ask.yaml"]).exits(1).passes(), [true, false]);
    // In Cowork the agent does not run a command's `!` lines.
    project.write("ask.yaml", format!("fidelity: protocol\nprompt: /p:broken\n{PLUGIN}\nmodel_script: [Done.]"));
    assert_has(&project.json(&["run", "ask.yaml"]).exits(1).failures(), "no-such-program");
}

#[e2e]
fn a_live_models_wrong_guess_only_warns(project: &mut Project) {
    plugin(project);
    let model = Server::model(vec![call("Skill", json!({"skill": "p:add"})), say("Done.")]);
    project.go_live(&model);
    assert_eq!(project.run(PLUGIN).exits(0).signals(), ["unknown_skill"]);
}
