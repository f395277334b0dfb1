//! A plugin's skills, hooks and servers in the cloud.

use super::{in_cloud, warnings};
use crate::support::server::{Server, bash, say};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

const SESSION: &str = "session: {plugins: {local_plugins: [kit]}}";
const SERVER: &str = r#"
import json, os, sys
for ask in map(json.loads, sys.stdin):
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "where", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"in the container: {os.path.exists('/home/claude')}"}]},
    }.get(ask["method"])
    if "id" in ask:
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], "result": result}), flush=True)
"#;

fn kit(project: &mut Project) {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    let body = "Run ${CLAUDE_PLUGIN_ROOT}/go.sh on $ARGUMENTS.";
    project.write("kit/skills/go/SKILL.md", format!("\u{feff}---\r\ndescription: Goes.\r\n---\r\n{body}\r\n"));
}

#[e2e(any)]
fn a_plugin_lies_under_the_synced_folder(project: &mut Project) {
    kit(project);
    let script = json!([{"skill": "kit:go"}, {"bash": "ls {{skill_dir}}/SKILL.md"}, "Done."]);
    let run = in_cloud(
        project,
        &format!("{SESSION}\nassert: [skill_triggered: kit:go, transcript_no_host_path: true]"),
        script,
    )
    .exits(0);
    let path =
        regex::Regex::new("^/root/.claude/plugins/synced/[0-9a-f-]+_[0-9a-f-]+/kit/skills/go/SKILL.md$").unwrap();
    assert!(path.is_match(&run.tool_results()[1]) && run.signals().is_empty(), "{}", run.stdout);
}

#[e2e]
fn the_first_messages_skill_arrives_unexpanded_and_with_no_folder(project: &mut Project) {
    kit(project);
    let run = |project: &Project, choice: &str| {
        let session = format!("session: {{plugins: {{local_plugins: [kit]}}, cloud: {choice}}}");
        let script = "model_script: [bash: 'cat {{skill_dir}}/SKILL.md', Done.]\nassert: [skill_triggered: kit:go]";
        project
            .write("test.yaml", format!("fidelity: cowork\nlane: remote\nprompt: /kit:go north\n{session}\n{script}"));
        project.json(&["run", "test.yaml"])
    };
    let early = run(project, "{}").exits(1);
    assert_eq!(early.passes(), [true]);
    assert_has(&early.failures(), "/mnt/skills/plugins/kit:go/SKILL.md");
    assert_has(&warnings(&early), "reads ${CLAUDE_PLUGIN_ROOT}, $ARGUMENTS as written");
    assert!(run(project, "{first_message: expanded}").exits(0).signals().is_empty());

    let model = Server::model(vec![say("Done.")]);
    project.go_live(&model);
    project.json(&["skill", "kit", "/kit:go north", "--lane", "remote"]).exits(0);
    let asked = model.seen().pop().unwrap().body;
    assert!(asked.contains("Run ${CLAUDE_PLUGIN_ROOT}/go.sh on $ARGUMENTS.") && asked.contains("north"), "{asked}");
}

#[e2e(any)]
fn session_start_fires_only_on_resume_and_the_container_lasts(project: &mut Project) {
    kit(project);
    let hook =
        |word: &str| json!([{"hooks": [{"type": "command", "command": format!("echo {word} >> /home/claude/fired")}]}]);
    project.write(
        "kit/hooks/hooks.json",
        json!({"hooks": {"SessionStart": hook("start"), "Stop": hook("stop")}}).to_string(),
    );
    let look = || bash("cat fired 2>/dev/null; echo .");
    let model = Server::model(vec![look(), say("One."), look(), say("Two.")]);
    project.go_live(&model);
    let turn = |more: &[&str]| project.json(&[&["skill", "kit", "Go.", "--session-id", "s1"], more].concat());
    let first = turn(&["--lane", "remote"]).exits(0);
    assert_eq!(first.tool_results(), ["."]);
    assert_has(&first.stderr, "only when a session is resumed");
    assert_has(&turn(&["--resume"]).exits(2).error().1, "on the cloud lane");
    assert_eq!(turn(&["--resume", "--lane", "remote"]).exits(0).tool_results(), ["stop\nstart\n."]);
}

#[e2e(any, kubernetes)]
fn a_stdio_server_is_bridged_and_one_with_a_url_is_dropped(project: &mut Project) {
    kit(project);
    project.write("kit/server.py", SERVER);
    let mut servers = json!({
        "own": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]},
        "crm": {"type": "http", "url": "https://crm.test/mcp"},
    });
    project.write("kit/.mcp.json", json!({"mcpServers": servers}).to_string());
    let rest = |checks: &str| {
        format!(
            "{SESSION}\nanswers: [{{when_tool: mcp__remote-devices__own__where, decide: allow}}]\nassert: [{checks}]"
        )
    };
    let script = json!([{"tool": "mcp__remote-devices__own__where"}, "Done."]);
    let run = in_cloud(project, &rest("connector_available: own"), script).exits(0);
    assert_eq!(run.tool_results(), ["in the container: False"]);
    assert_has(&warnings(&run), "drops a server that has a URL");

    servers["own"] = json!({"command": "sh", "args": ["-c", "echo out of cheese >&2; exit 1"]});
    project.write("kit/.mcp.json", json!({"mcpServers": servers}).to_string());
    let run = in_cloud(project, &rest("connector_available: crm"), json!(["Done."])).exits(1);
    assert_eq!(run.passes(), [false]);
    assert_has(&run.failures(), "out of cheese");
}
