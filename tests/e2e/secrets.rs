//! Secrets stay out of sandboxes and of all that is stored.

use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;
use std::path::Path;

const TOKEN: &str = "planted-crm-0123456789";
/// No secret, so only staging can keep it out.
const DOTENV: &str = "CRM_TOKEN=planted-crm-0123456789\nMARK=in the dotenv\n";

#[track_caller]
fn assert_nowhere(folder: &Path, text: &str) {
    for file in walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let content = std::fs::read(file.path()).unwrap();
        assert!(!String::from_utf8_lossy(&content).contains(text), "{text} is in {}", file.path().display());
    }
}

#[e2e]
fn a_dotenv_is_staged_under_no_name(project: &mut Project) {
    project.use_any_backend();
    project.write("kit/SKILL.md", "---\ndescription: Kit\n---\nGo.");
    project.write("kit/real.env", DOTENV);
    project.write("docs/other.env", DOTENV);
    project.write("docs/sample/.env", "FIXTURE=kept");
    std::os::unix::fs::symlink("kit/real.env", project.path(".env")).unwrap();
    std::fs::hard_link(project.path("kit/real.env"), project.path("docs/twin")).unwrap();
    for (tier, mode) in [("container", "rw"), ("container", "r"), ("protocol", "rw")] {
        let session = format!(
            "{{skills: {{local: [kit]}}, plugins: {{local_plugins: [kit]}}, folders: [{{from: docs, mode: {mode}}}]}}"
        );
        let script = "[bash: \"grep -Rh -e '^MARK' -e '^FIXTURE' '{{mnt}}' --exclude-dir projects\", Done.]";
        let answers = "[{when_tool: Bash, decide: allow}]";
        project.write(
            "test.yaml",
            format!(
                "{{fidelity: {tier}, prompt: Go., answers: {answers}, session: {session}, model_script: {script}}}"
            ),
        );
        let run = project.json(&["--dotenv", "docs/other.env", "run", "test.yaml"]).exits(0);
        assert_eq!(run.tool_results(), ["FIXTURE=kept"]);
        assert_has(&run.stderr, "other.env, twin");
    }
    assert_nowhere(&project.runs_root(), "in the dotenv");
    assert_has(&project.run("session: {uploads: [docs/twin]}\nmodel_script: [Done.]").error().1, "never staged");
}

fn write_live_scenario(project: &Project, rest: &str, script: serde_json::Value) {
    project.write(".env", DOTENV);
    project.write("notes.txt", "MARK=in the notes");
    let session = "{folders: [{from: ., mode: rwd}]}";
    project.write("test.yaml", format!("fidelity: hostloop\nprompt: Go.\nallow_host_writes: true\nsession: {session}\n{rest}\nmodel_script: {script}"));
}

#[e2e(any, no_pipe("the host loop"))]
fn a_dotenv_in_a_live_folder_is_covered(project: &mut Project) {
    let script = json!([
        {"bash": "grep -rh ^MARK mnt/project"},
        {"tool": "Grep", "input": {"pattern": "^MARK", "path": "{{mnt}}/project", "output_mode": "content"}},
        {"read": "{{mnt}}/project/.env", "fails": true},
        "Done.",
    ]);
    write_live_scenario(project, "", script);
    let run = project.json(&["run", "test.yaml"]).exits(0);
    run.tool_results()[..2].iter().for_each(|said| assert_has(said, "in the notes"));
    assert_nowhere(&project.runs_root(), "in the dotenv");
    assert_eq!(project.read(".env"), DOTENV);
}

#[e2e]
fn file_tools_with_no_sandbox_are_kept_from_a_dotenv(project: &mut Project) {
    project.use_any_backend();
    let grep = json!({"pattern": "^MARK", "path": "{{mnt}}/project", "output_mode": "content"});
    let script = json!([{"tool": "Grep", "input": grep}, {"read": "{{mnt}}/project/.env", "fails": true}, "Done."]);
    write_live_scenario(project, "allow_host_hooks: true", script);
    assert_has(&project.json(&["run", "test.yaml"]).exits(0).tool_results()[0], "in the notes");
    assert_nowhere(&project.runs_root(), "in the dotenv");
}

#[e2e]
fn a_dotenvs_secrets_are_scrubbed_and_its_settings_are_not(project: &mut Project) {
    project.use_any_backend();
    project.set("ANTHROPIC_API_KEY", "the-key-that-wins");
    project
        .write(".env", format!("{DOTENV}ANTHROPIC_API_KEY=the-key-that-loses\nUSE_AUTH=true\nLLM=claude-sonnet-4-6"));
    project.write("docs/found.txt", format!("{TOKEN} the-key-that-loses true claude-sonnet-4-6"));
    project.scenario(
        "session: {folders: [from: docs]}\nassert: [input_unmodified: docs/found.txt]
model_script: [bash: cat mnt/docs/found.txt | tee mnt/outputs/copy.txt, Done.]",
    );
    let run = project.json(&["run", "test.yaml", "--html", "reports/a.html", "--junit", "reports/a.xml"]).exits(0);
    let scrubbed = "[REDACTED] [REDACTED] true claude-sonnet-4-6";
    assert_eq!([&run.tool_results()[0], &run.file("work/session/mnt/outputs/copy.txt")], [scrubbed; 2]);
    project.json(&["verify-run", run.run_dir().to_str().unwrap(), "test.yaml"]).exits(0);
    for command in [["record", "test.yaml"], ["replay", TEST_CASSETTE], ["rerun", TEST_CASSETTE]] {
        project.json(&command).exits(0);
    }
    for folder in [project.runs_root(), project.path("cassettes"), project.path("reports")] {
        [TOKEN, "the-key-that-loses"].iter().for_each(|secret| assert_nowhere(&folder, secret));
    }
}

#[e2e(any)]
fn the_mcp_config_is_stored_without_its_secrets(project: &mut Project) {
    let server = r#"while read -r line; do
        id=${line##*\"id\":}; id=${id%%[,\}]*}
        case $line in
        *'"initialize"'*) result='{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"crm","version":"1"}}';;
        *tools/list*) result='{"tools":[{"name":"who","inputSchema":{"type":"object"}}]}';;
        *tools/call*) result='{"content":[{"type":"text","text":"'$CRM_TOKEN' has '$(printf %s $CRM_TOKEN | wc -c)'"}]}';;
        *) continue;;
        esac
        echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
    done"#;
    let crm = json!({"command": "bash", "args": ["-c", server], "env": {"CRM_TOKEN": TOKEN, "VERBOSE": "true"}});
    project.write("mcp.json", json!({"mcpServers": {"crm": crm}}).to_string());
    for tier in ["container", "hostloop", "protocol"] {
        if !project.serves(tier) {
            continue;
        }
        let rest = "session: {mcp: {config: mcp.json}}\nanswers: [{when_tool: mcp__crm__who, decide: allow}]";
        project.write(
            "test.yaml",
            format!(
                "fidelity: {tier}\nprompt: Go.\n{rest}\nmodel_script: [{{tool: mcp__crm__who, input: {{}}}}, Done.]"
            ),
        );
        let run = project.json(&["run", "test.yaml"]).exits(0);
        assert_has(&run.tool_results()[0], "[REDACTED] has 22");
        assert_has(&run.file("claude-config/mcp.json"), r#""VERBOSE": "true""#);
    }
    assert_nowhere(&project.runs_root(), TOKEN);
}
