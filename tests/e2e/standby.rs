//! The agent that `watch` starts ahead of a run never changes what the run finds.

use crate::support::server::{Server, respond};
use crate::support::{Background, Project, assert_has, eventually, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const SCRIPTS: &str = "kit/skills/s/scripts";
const SERVER: &str = r#"
import json, os, sys
root = sys.argv[1]
eager = open(f"{root}/eager/value").read()
for ask in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
    if ask["method"] == "tools/list":
        result = {"tools": [{"name": "tell", "inputSchema": {"type": "object"}}]}
    elif ask["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": "first " + eager + open(f"{root}/lazy/text").read()}]}
    if "id" in ask:
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], "result": result}), flush=True)
"#;

struct Watched<'a> {
    project: &'a Project,
    watch: Background,
    /// The command that makes the same run with no standby agent.
    cold: [&'a str; 2],
    latest: Value,
}

/// All that a run has found, without what differs between any two runs.
fn findings(envelope: &Value) -> Value {
    let result = &envelope["results"][0];
    let Some(dir) = result["outDir"].as_str().map(Path::new) else { return envelope["error"].clone() };
    let each =
        |list: &Value, keys: &[&str]| Vec::from_iter(list.as_array().into_iter().flatten().map(|it| pick(it, keys)));
    let log = std::fs::read_to_string(dir.join("events.jsonl")).unwrap();
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let hooks = Value::from_iter(events.filter(|event| event["subtype"] == "hook_response"));
    let mut hosts = each(&result["egress"], &["host", "decision"]);
    hosts.dedup();
    let found = json!({
        "verdict": pick(result, &["outcome", "result", "mishap", "finalMessage"]), "ok": envelope["ok"],
        "offered": pick(&result["context"], &["tools", "availableSkills"]),
        "signals": each(&result["verdict"]["signals"], &["code", "message"]), "checks": each(&result["assertions"], &["pass"]),
        "tools": each(&result["toolResults"], &["assertText"]), "hooks": each(&hooks, &["stdout", "exit_code"]),
        "files": each(&result["workspaceFiles"], &["path", "sha256"]), "hosts": hosts,
    });
    serde_json::from_str(&found.to_string().replace(dir.file_name().unwrap().to_str().unwrap(), "ID")).unwrap()
}

fn standby(project: &Project, key: &str) -> u64 {
    project.daemon_status()["standby"][key].as_u64().unwrap()
}

fn refusals(project: &Project) -> Vec<String> {
    let log = project.cowork(&["daemon", "logs", "--lines", "10000"]).stdout;
    log.lines().filter(|line| line.contains("no standby agent")).map(Into::into).collect()
}

/// In one step, as editors do.
fn save(project: &Project, name: &str, text: &str) {
    project.write("draft", text);
    std::fs::rename(project.path("draft"), project.path(name)).unwrap();
}

fn change(project: &Project, name: &str, old: &str, new: &str) {
    assert_has(&project.read(name), old);
    save(project, name, &project.read(name).replace(old, new));
}

impl<'a> Watched<'a> {
    fn start(project: &'a Project, command: &'a str, file: &'a str) -> Self {
        let watch = project.background(&["watch", file, "--output-format", "json"]);
        Self { project, cold: [command, file], latest: findings(&watch.stdout.json()), watch }
    }

    /// On a busy machine a server can be too slow for one, and then the next run gives it another chance.
    fn await_standby(&self) {
        let mut refused = refusals(self.project).len();
        eventually("a standby agent", || {
            if let Some(why) = refusals(self.project).get(refused) {
                assert_has(why, "so slow");
                refused += 1;
                save(self.project, "test.yaml", &self.project.read("test.yaml"));
                self.watch.stdout.json();
            }
            // Each look starts two programs, which would slow the agent that it waits for.
            std::thread::sleep(std::time::Duration::from_millis(150));
            (standby(self.project, "ready") == 1).then_some(())
        });
    }

    /// The edit shows in the next run, as it does in a cold one. Returns whether that run took the standby agent.
    #[track_caller]
    fn agrees_after(&mut self, edit: impl FnOnce(&Project)) -> bool {
        self.await_standby();
        let hits = standby(self.project, "hits");
        edit(self.project);
        let warm = findings(&self.watch.stdout.json());
        let is_hit = standby(self.project, "hits") > hits;
        self.await_standby();
        assert_eq!(warm, findings(&self.project.json(&self.cold).envelope()));
        assert_ne!(warm, std::mem::replace(&mut self.latest, warm.clone()), "the edit has changed nothing");
        is_hit
    }

    #[track_caller]
    fn agrees_after_change(&mut self, name: &str, old: &str, new: &str) -> bool {
        self.agrees_after(|project| change(project, name, old, new))
    }
}

fn kit(project: &Project, place: &str, session: &str, turns: &str) {
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/skills/s/SKILL.md", "---\nname: s\ndescription: Counts.\n---\nRun the script.\n");
    project.write(&format!("{SCRIPTS}/main.sh"), "echo one; cd \"$(dirname \"$0\")\"; stat -c '%n %a %s' *\n");
    let session = format!("session: {{plugins: {{local_plugins: [kit]}}, {session}}}");
    let script = format!("model_script: [skill: 'kit:s', bash: 'sh {{{{skill_dir}}}}/scripts/main.sh', {turns} Done.]");
    project.write(
        "test.yaml",
        format!("{place}\nprompt: Go.\n{session}\n{script}\nassert: [tool_result_contains: one]\n"),
    );
}

fn start_hook(project: &Project, hook: Value) {
    project.write("kit/hooks/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
}

fn command(line: &str) -> Value {
    json!({"type": "command", "command": line})
}

#[e2e]
fn edits_of_the_plugin_and_the_test(project: &mut Project) {
    project.use_any_backend();
    project.write("in.txt", "upload");
    project.write("notes/a", "note");
    project.write("shelf/b", "book");
    let session = "uploads: [in.txt], folders: [from: notes, {from: shelf, mode: r}]";
    kit(project, "fidelity: container", session, "bash: 'cat mnt/uploads/* mnt/notes/a mnt/shelf/b',");
    change(project, "test.yaml", "assert: [", "assert: [model_saw: Run the script, ");
    let (mut watched, main, extra) =
        (Watched::start(project, "run", "test.yaml"), format!("{SCRIPTS}/main.sh"), format!("{SCRIPTS}/extra"));
    assert_eq!(watched.latest["ok"], true, "{:#}", watched.latest["signals"]);

    assert!(watched.agrees_after_change(&main, "echo one", "echo three"));
    assert_eq!(watched.latest["ok"], false);
    assert!(watched.agrees_after_change("test.yaml", "contains: one", "contains: three"));
    assert_eq!(watched.latest["ok"], true);
    assert!(watched.agrees_after_change("test.yaml", "Done.", "bash: 'echo new > mnt/outputs/new', Over."));
    assert!(watched.agrees_after_change("in.txt", "upload", "another upload"));
    assert!(watched.agrees_after_change("notes/a", "note", "another note"));

    assert!(!watched.agrees_after_change("shelf/b", "book", "look"));
    assert!(!watched.agrees_after_change("kit/skills/s/SKILL.md", "Run the", "Use the"));
    assert!(!watched.agrees_after(|project| save(project, &extra, "new")));
    let executable = std::fs::Permissions::from_mode(0o755);
    assert!(!watched.agrees_after(|project| std::fs::set_permissions(project.path(&extra), executable).unwrap()));
    assert!(!watched.agrees_after(|project| std::fs::remove_file(project.path(&extra)).unwrap()));
    assert!(!watched.agrees_after(|project| std::os::unix::fs::symlink("main.sh", project.path(&extra)).unwrap()));
    assert!(!watched.agrees_after_change("test.yaml", "uploads:", "disallowed_tools: [Glob], uploads:"));
    assert_has(&project.cowork(&["daemon", "status"]).stdout, "1 standby agent(s) ready");

    drop(watched);
    eventually("it to end with its job", || (standby(project, "ready") == 0).then_some(()));
}

#[e2e]
fn edits_of_what_hooks_and_servers_read(project: &mut Project) {
    project.use_any_backend();
    let turns = "tool: mcp__plugin_kit_own__tell,";
    kit(project, "fidelity: cowork\nanswers: [{when_tool: mcp__plugin_kit_own__tell, decide: allow}]", "", turns);
    start_hook(project, command(r#"sh "${CLAUDE_PLUGIN_ROOT}/hooks/start.sh""#));
    project.write(
        "kit/hooks/start.sh",
        "echo hello; cd \"$CLAUDE_PLUGIN_ROOT\"; cat read/*; stat -c %s listed/* named/size",
    );
    project.write("kit/server/main.py", SERVER);
    let server =
        json!({"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server/main.py", "${CLAUDE_PLUGIN_ROOT}"]});
    project.write("kit/.mcp.json", json!({"mcpServers": {"own": server}}).to_string());
    let files = ["read/a", "listed/b", "named/size", "eager/value"].map(|name| format!("kit/{name}"));
    files.iter().for_each(|name| project.write(name, "old"));
    project.write("kit/lazy/text", "old");
    let mut watched = Watched::start(project, "run", "test.yaml");
    assert_eq!(watched.latest["ok"], true, "{:#}", watched.latest["signals"]);

    assert!(watched.agrees_after_change(&format!("{SCRIPTS}/main.sh"), "echo one", "echo one more"));
    assert!(watched.agrees_after_change("kit/lazy/text", "old", "new"));
    for name in &files {
        assert!(!watched.agrees_after_change(name, "old", "longer"), "{name}");
    }
    assert!(!watched.agrees_after_change("kit/eager/value", "longer", "larger"));
    assert!(!watched.agrees_after_change("kit/server/main.py", "first", "later"));
    assert!(!watched.agrees_after_change("kit/hooks/start.sh", "hello", "howdy"));
    assert!(!watched.agrees_after_change("kit/hooks/hooks.json", "\"sh ", "\"echo and; sh "));
}

#[e2e]
fn edits_of_a_mock_and_under_a_recording(project: &mut Project) {
    project.use_any_backend();
    project.write("kit/.mcp.json", r#"{"mcpServers": {"crm": {"type": "http", "url": "https://crm.test/mcp"}}}"#);
    let place = "fidelity: container\nanswers: [{when_tool: mcp__plugin_kit_crm__find, decide: allow}]";
    kit(project, place, "mcp: {mocks: {crm: {find: old}}}", "tool: mcp__plugin_kit_crm__find,");
    let mut watched = Watched::start(project, "run", "test.yaml");
    assert!(watched.agrees_after_change("test.yaml", "find: old", "find: new"));
    assert!(!watched.agrees_after_change("test.yaml", "{find:", "{list: all, find:"));
    drop(watched);
    eventually("it to end with its job", || (standby(project, "ready") == 0).then_some(()));

    project.json(&["record", "test.yaml", "--out", "test.cassette.json"]).exits(0);
    let mut watched = Watched::start(project, "rerun", "test.cassette.json");
    assert_eq!(watched.latest["ok"], true, "{:#}", watched.latest["signals"]);
    assert!(watched.agrees_after_change(&format!("{SCRIPTS}/main.sh"), "echo one", "exit 3; echo one"));
    assert_eq!(watched.latest["ok"], false);
}

#[e2e(any, local("standby agents"))]
fn it_serves_the_host_loop_and_the_cloud_lane(project: &mut Project) {
    for place in ["fidelity: cowork", "fidelity: cowork\nlane: remote"] {
        kit(project, place, "", "write: {path: '{{outputs}}/a.txt', content: made}, bash: 'cat {{outputs}}/a.txt',");
        let mut watched = Watched::start(project, "run", "test.yaml");
        assert_eq!(watched.latest["ok"], true, "{:#}", watched.latest["signals"]);
        assert!(watched.agrees_after_change(&format!("{SCRIPTS}/main.sh"), "echo one", "echo two"), "{place}");
        drop(watched);
        eventually("it to end with its job", || (standby(project, "ready") == 0).then_some(()));
    }
}

#[e2e]
fn a_start_that_could_be_told_from_a_cold_one_is_not_used(project: &mut Project) {
    project.use_any_backend();
    let site = Server::start(|_, out| respond(out, 200, "", "hello"));
    let fetch = format!("curl -s --noproxy '' {}", site.url().replace("127.0.0.1", "localhost"));
    project.write("notes/a", "");
    let (container, later) = ("fidelity: container", json!({"type": "command", "command": "sleep 20", "async": true}));
    let cases = [
        (container, "egress: {extra_allow: [localhost]}", command(&fetch), "uses the network"),
        (container, "", command("sleep 20 >/dev/null 2>&1 &"), "left a process in the background"),
        (container, "", later, "runs on in the background"),
        (
            "fidelity: cowork\nallow_host_writes: true",
            "folders: [from: notes]",
            command("echo"),
            "could write in a folder",
        ),
    ];
    for (count, (place, session, hook, why)) in cases.into_iter().enumerate() {
        kit(project, place, session, "");
        start_hook(project, hook);
        let _watched = Watched::start(project, "run", "test.yaml");
        assert_has(&eventually("a refusal", || refusals(project).get(count).cloned()), why);
    }
    assert_eq!((standby(project, "ready"), site.seen().len()), (0, 1));
}

#[e2e]
fn a_slow_start_counts_against_the_time_limit(project: &mut Project) {
    project.use_any_backend();
    kit(project, "fidelity: container\ntimeout_ms: 60000", "", "");
    start_hook(project, command("sleep 5"));
    let mut watched = Watched::start(project, "run", "test.yaml");
    assert_eq!(watched.latest["ok"], true, "{:#}", watched.latest["signals"]);
    watched.await_standby();
    change(project, "test.yaml", "60000", "4500");
    watched.latest = findings(&watched.watch.stdout.json());
    assert_eq!((&watched.latest["ok"], standby(project, "hits")), (&json!(false), 1));
}
