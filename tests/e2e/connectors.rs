//! Mocks of MCP servers, and what a recording keeps of a real one.

use crate::support::server::{Server, call, respond, say};
use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const FIND: &str = "mcp__plugin_kit_crm__find";

fn kit(project: &mut Project, url: &str) {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/.mcp.json", json!({"mcpServers": {"crm": {"type": "http", "url": url}}}).to_string());
}

fn session(mcp: Value) -> String {
    format!(
        "session: {}",
        json!({"plugins": {"local_plugins": ["kit"]}, "mcp": mcp, "egress": {"extra_allow": ["localhost"]}})
    )
}

fn find(id: Value, fails: bool) -> Value {
    json!({"tool": FIND, "input": {"id": id}, "fails": fails})
}

/// A real server over HTTP, whose `find` answers with its argument.
fn crm() -> (Server, String) {
    let server = Server::start(|seen, out| {
        let asked: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let id = &asked["params"]["arguments"]["id"];
        let result = match asked["method"].as_str() {
            None => return respond(out, 405, "", ""),
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "crm", "version": "1"}})
            }
            Some("tools/list") => {
                json!({"tools": (["find", "post"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}})))})
            }
            Some("tools/call") => {
                json!({"content": [{"type": "text", "text": format!("{id} is owner@example.com's")}], "isError": id == "gone"})
            }
            Some(_) => return respond(out, 202, "", ""),
        };
        respond(
            out,
            200,
            "content-type: application/json\r\n",
            json!({"jsonrpc": "2.0", "id": asked["id"], "result": result}).to_string(),
        )
    });
    let url = format!("{}/mcp", server.url().replace("127.0.0.1", "localhost"));
    (server, url)
}

#[e2e(any)]
fn a_mock_has_the_plugins_tool_names_at_each_tier_and_lane(project: &mut Project) {
    kit(project, "https://crm.test/mcp");
    let before = project.read("kit/.mcp.json");
    let mocks =
        json!({"mocks": {"crm": {"find": "Found {{input.id}}."}, "Team Chat": {"post": {"result": {"ok": true}}}}});
    let script = json!([find(7.into(), false), {"tool": "mcp__Team_Chat__post"}, "Done."]);
    for (tier, lane) in [("container", "local"), ("cowork", "local"), ("protocol", "local"), ("cowork", "remote")] {
        if project.serves(tier) || lane == "remote" {
            let rest =
                format!("lane: {lane}\n{}\nassert: [connector_available: 'plugin:kit:crm']", session(mocks.clone()));
            let run = project.play(tier, &rest, script.clone()).exits(0);
            assert_eq!(
                (run.tool_results(), run.signals()),
                (vec!["Found 7.".into(), r#"{"ok":true}"#.into()], vec![]),
                "{tier}"
            );
        }
    }
    assert_eq!(project.read("kit/.mcp.json"), before);
}

#[e2e]
fn results_follow_the_input_and_their_order_and_a_broken_expect_fails(project: &mut Project) {
    kit(project, "https://crm.test/mcp");
    let front = "expect: {id: string}\nresults:\n  - {when: {id: slow}, result: Busy., error: true}\n  - {when: {id: slow}, result: Ready.}";
    project.write(
        "mocks/crm/find.md",
        format!("\u{feff}---\n{front}\n---\n\n{{{{file:data/{{input.id}}.txt}}}}\n").replace('\n', "\r\n"),
    );
    project.write("mocks/crm/data/a.txt", "Account {{input.id}}");
    project.write("mocks/crm/private.txt", "not for the model");
    project.write(
        "mocks/crm/_tools.json",
        json!({"tools": [{"name": "find", "description": "Finds."}, {"name": "post"}]}).to_string(),
    );
    let rest = session(json!({"mocks": "mocks"}));
    let calls = [("slow", true), ("a", false), ("slow", false), ("slow", false), ("b", true), ("../private", true)];
    let script = Value::from_iter(calls.map(|(id, fails)| find(id.into(), fails)).into_iter().chain(["Done.".into()]));
    let run = project.play("container", &rest, script).exits(0);
    assert_eq!(run.tool_results()[..4], ["Busy.", "Account {{input.id}}", "Ready.", "Ready."]);
    assert!(!run.stdout.contains("not for the model") && !run.stdout.contains("crm__post"));

    let broken = project.play("container", &rest, json!([find(7.into(), true), "Done."])).exits(1);
    assert_has(&broken.failures(), "breaks `expect`, since `id` is 7, and must be string");
    project.json(&["record", "test.yaml", "--allow-failing"]).exits(0);
    assert_eq!(project.json(&["replay", TEST_CASSETTE]).exits(1).signals(), ["mock_error"]);

    for (text, said) in
        [("---\ntype: agent\n---\nPlay it.", "a model plays"), ("---\nexpects: {}\n---\n", "did you mean `expect`")]
    {
        project.write("mocks/crm/find.md", text);
        assert_has(&project.json(&["run", "test.yaml"]).exits(2).error().1, said);
    }
}

#[e2e]
fn a_mock_takes_the_place_of_a_program_and_a_rule_still_denies(project: &mut Project) {
    kit(project, "");
    let dies = json!({"command": "sh", "args": ["-c", "exit 1"]});
    std::fs::remove_file(project.path("kit/.mcp.json")).unwrap();
    project.write("kit/.claude-plugin/plugin.json", json!({"name": "kit", "mcpServers": {"crm": dies}}).to_string());
    let rule = format!("answers: [{{when_tool: {FIND}, allow_if: id < 5}}]");
    let rest = format!("{}\n{rule}", session(json!({"mocks": {"crm": {"find": "Found."}}})));
    project.play("container", &rest, json!([find(1.into(), false), find(9.into(), true), "Done."])).exits(0);
}

#[e2e(native)]
fn a_scripted_run_reaches_no_remote_server_unless_it_is_told_to(project: &mut Project) {
    let (server, url) = crm();
    kit(project, &url);
    project.write("own.json", json!({"mcpServers": {"own": {"type": "http", "url": url}}}).to_string());
    for tier in ["cowork", "protocol"] {
        let run = project
            .play(tier, &session(json!({"config": "own.json"})), json!([find("a".into(), true), "Done."]))
            .exits(0);
        assert_eq!(run.signals(), ["mcp_server_untested"; 2]);
        assert_has(&run.stdout, "mcp.allow_real_servers");
    }
    assert_has(&project.cowork(&["run", "test.yaml"]).exits(0).stderr, "2 MCP servers (");
    assert!(server.seen().is_empty());
    let rest =
        format!("{}\nassert: [allow_permissive_auto_allow: true]", session(json!({"allow_real_servers": ["crm"]})));
    assert_has(
        &project.play("cowork", &rest, json!([find("a".into(), false), "Done."])).exits(0).tool_results()[0],
        "owner",
    );
}

#[e2e(native)]
fn a_rerun_serves_what_a_real_server_answered_and_scaffold_makes_mocks_of_it(project: &mut Project) {
    let (server, url) = crm();
    kit(project, &url);
    let ask = |id: &str| call(FIND, json!({"id": id}));
    let model = Server::model(vec![ask("a"), ask("gone"), ask("b"), say("Done.")]);
    project.go_live(&model);
    let rest = format!(
        "{}\nanswers: [{{when_tool: {FIND}, decide: allow}}]\nassert: [connector_available: crm]",
        session(json!({}))
    );
    project.write("test.yaml", format!("fidelity: cowork\nprompt: Go.\n{rest}"));
    project.cowork(&["init-redact"]).exits(0);
    project.json(&["record", "test.yaml"]).exits(0);
    assert!(!project.read(TEST_CASSETTE).contains("owner@example.com"));

    project.go_offline();
    let requests = server.seen().len();
    assert_has(&project.json(&["rerun", TEST_CASSETTE]).exits(0).tool_results()[2], r#""b" is"#);
    project.cowork(&["scaffold", TEST_CASSETTE, "--script", "--out", "made.yaml"]).exits(0);
    let mocked = project.json(&["run", "made.yaml"]).exits(0).tool_results();
    assert!(mocked[0].starts_with(r#""a" is"#) && mocked[2].starts_with(r#""b" is"#), "{mocked:?}");
    assert_has(&project.cowork(&["scaffold", TEST_CASSETTE]).exits(0).stdout, "mocks:");

    let changes = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"id": "other"}}});
    let hook = json!({"matcher": FIND, "hooks": [{"type": "command", "command": format!("echo '{changes}'")}]});
    project.write("kit/hooks/hooks.json", json!({"hooks": {"PreToolUse": [hook]}}).to_string());
    let changed = project.json(&["rerun", TEST_CASSETTE, "--allow-stale"]).exits(1);
    assert_has(&changed.failures(), "the server gets other arguments");
    assert_eq!(server.seen().len(), requests);

    project.write("kit/.mcp.json", r#"{"mcpServers": {}}"#);
    assert_has(&project.json(&["rerun", TEST_CASSETTE, "--allow-stale"]).exits(1).failures(), "newly fails");
}
