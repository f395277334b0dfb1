//! The control protocol, the in-process servers and the script, as the real agent uses them.

use crate::support::OLD_BASELINE;
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

#[e2e(any)]
fn a_script_that_does_not_fit_fails_and_says_where(project: &mut Project) {
    for (script, (line, column), expected) in [
        ("  - bash: echo a", (4, 5), "model_script[0]: the script ran out"),
        ("  - Hello.\n  - bash: echo a\n  - Done.", (5, 5), "model_script[1]: 2 turn(s) left over"),
        (
            "  - {skill: missing, fails: true}\n  - bash: ls {{skill_dir}}\n  - Done.",
            (5, 5),
            "model_script[1]: this turn uses {{skill_dir}}",
        ),
        (
            "  - agent: {prompt: Look., turns: [bash: ls]}\n  - Done.",
            (4, 5),
            "model_script[0].agent.turns[0]: the script ran out",
        ),
    ] {
        let run = project.run(&format!("model_script:\n{script}")).exits(1);
        assert_eq!(run.signals()[0], "model_script");
        assert_has(&run.failures(), expected);
        let location = run.result()["verdict"]["failures"][0]["location"].take();
        assert!(location["file"].as_str().unwrap().ends_with("/project/test.yaml"), "{location}");
        assert_eq!((&location["line"], &location["column"]), (&json!(line), &json!(column)), "{expected}");
    }
}

#[e2e(any)]
fn subagents_and_forked_skills_take_their_own_turns(project: &mut Project) {
    project.write("kit/skills/aside/SKILL.md", "---\ndescription: Works apart\ncontext: fork\n---\nWork.\n");
    let run = project.run(
        r#"session: {plugins: {local_plugins: [kit]}}
model_script:
  - parallel:
      - agent: {prompt: Count., turns: [bash: echo one, First.]}
      - agent: {prompt: Count again., turns: [write: {path: "{{outputs}}/b.txt", content: two}, Second.]}
  - skill: {name: "kit:aside", turns: [bash: "basename {{skill_dir}} > {{outputs}}/c.txt", Third.]}
  - tool: WebSearch
    input: {query: anything}
    fails: true
  - Done.
assert:
  - subagent_output_contains: {match: again, contains: Second.}
  - subagent_file_write: {path_suffix: b.txt}
  - artifact_text: {artifact: outputs/c.txt, contains: [aside]}
  - tool_result_contains: Third.
  - subagent_tool_absent: Bash"#,
    );
    let run = run.exits(1);
    let failures = run.result()["verdict"]["failures"].take();
    assert_eq!(
        (failures.as_array().unwrap().len(), &failures[0]["assertion"]),
        (1, &json!("subagent_tool_absent")),
        "{failures}"
    );
    assert_has(&run.stderr, "this run has no answer for that");
}

#[e2e(any)]
fn an_unanswered_question_stops_the_run(project: &mut Project) {
    let body = "assert: [result: success]\nmodel_script:\n  - ask: {question: 'Which format?', options: [PDF, CSV]}\n  - Done.";
    let run = project.run(body).exits(2);
    assert_eq!(run.error().0, "unanswered");
    assert_has(&run.error().1, r#"when_question: "Which format\\?""#);
    let result: Value = serde_json::from_str(&run.file("turns/1/result.json")).unwrap();
    assert_eq!(
        json!([result["partial"], result["assertions"], result["verdict"]["failures"][0]["kind"]]),
        json!([true, [], "guard"])
    );
    assert_eq!(result["unansweredGate"]["message"], result["verdict"]["failures"][0]["message"]);

    let run = project.json(&["run", "test.yaml", "--on-unanswered", "first"]).exits(0);
    assert_eq!(run.signals(), ["non_deterministic"]);
    assert_has(&run.tool_results()[0], r#""Which format?"="PDF""#);
}

const MCP_SERVER: &str = r#"
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "crm", "version": "1"}},
        "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "sent"}]},
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}), flush=True)
"#;

#[e2e(any)]
fn permissions_follow_rules_and_parity(project: &mut Project) {
    project.write(
        "mcp.json",
        json!({"mcpServers": {"crm": {"command": "python3", "args": ["-c", MCP_SERVER]}}}).to_string(),
    );
    let run = |parity: &str, rules: &str, [first, second]: [bool; 2]| {
        let send = |to, fails| json!({"tool": "mcp__crm__send", "input": {"to": to}, "fails": fails});
        let search = json!({"tool": "ToolSearch", "input": {"query": "select:mcp__crm__send"}});
        let calls = json!([search, send("team", first), send("all", second), "Done."]);
        project.run(&format!("session: {{mcp: {{config: mcp.json}}, permission_parity: {parity}}}\nanswers: [{rules}]\nmodel_script: {calls}"))
    };
    assert_eq!(
        run("cowork", "{when_tool: mcp__crm__send, allow_if: \"to !== 'all'\"}", [false, true]).exits(0).tool_results()
            [1..],
        ["sent", "denied by scenario policy"]
    );
    assert_eq!(run("strict", "", [true; 2]).exits(0).tool_results()[1], "denied (strict, off-registry)");
    assert_eq!(run("cowork", "", [false; 2]).exits(1).signals(), ["permissive_auto_allow"]);
}

#[e2e(any)]
fn coworks_own_tools_are_served(project: &mut Project) {
    project.write("kit/skills/draw/SKILL.md", "---\ndescription: Draws charts\n---\nDraw.\n");
    let run = project.run(
        r#"session: {plugins: {local_plugins: [kit]}}
model_script:
  - bash: echo new > a.md; echo old > mnt/outputs/a.md; touch run.SH
  - present: ["{{root}}/a.md", "{{outputs}}/a.md", "{{root}}/run.SH"]
  - {present: /etc/passwd, fails: true}
  - {tool: mcp__skills__list_skills, input: {keywords: [CHART]}}
  - {tool: mcp__plugins__list_plugins}
  - Done.
assert:
  - artifact_text: {artifact: outputs/a-1.md, contains: [new]}
  - file_absent: outputs/run.SH
  - present_files_called: true
  - no_mcp_error: true"#,
    );
    let run = run.exits(0);
    let results = run.tool_results();
    let presented: Vec<_> = run.result()["presentedFiles"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| json!([file["promoted"], file["leaked"]]))
        .collect();
    assert_eq!(json!(presented), json!([[true, false], [false, false], [false, true]]));
    assert_has(&run.file("control-out.jsonl"), "Edit that copy from now on");
    assert_has(&results[2], "/etc/passwd cannot be shown");
    assert_has(
        &results[3],
        r#"{"name":"kit:draw","description":"Draws charts","skill_id":"kit:draw","is_user_created":false}"#,
    );
    assert_has(&results[4], r#""pluginId":"kit@local-desktop-app-uploads""#);
    assert_eq!(run.signals(), ["undelivered_deliverables"]);
}

#[e2e(any)]
fn deletes_and_missing_tools_fail_unasked(project: &mut Project) {
    let old = project.use_baseline(OLD_BASELINE);
    project.write("notes/a.txt", "a");
    let rest = "session: {folders: [{from: notes}]}\nassert: [input_unmodified: notes/*]";
    let run = project
        .shell(&format!("{old}\n{rest}"), "echo b > mnt/notes/a.txt; touch mnt/outputs/x; rm mnt/outputs/x")
        .exits(1);
    assert!(["assertion", "outputs_delete"].iter().all(|code| run.signals().contains(&code.to_string())));
}
