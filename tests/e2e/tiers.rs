//! The tiers at which the agent runs on this machine: `protocol`, and `hostloop` with its shell in a sandbox.

use crate::support::OLD_BASELINE;
use crate::support::server::{Server, respond, say};
use crate::support::{Outcome, Project, assert_has, eventually, processes_naming, signal};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::io::{Read, Write};

/// An agent on the host can ask for any address, so whatever is not for its model ends here.
fn fence(project: &mut Project) -> Server {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    let wall = Server::start(|_, out| respond(out, 403, "", ""));
    project.set("HTTPS_PROXY", &wall.url());
    wall
}

fn write_at(project: &Project, tier: &str, rest: &str, script: Value) {
    let answers = "answers: [{when_tool: Bash, decide: allow}, {when_tool: Skill, decide: allow}, {when_tool: Write, decide: allow}]";
    project.write("test.yaml", format!("fidelity: {tier}\nprompt: Go.\n{answers}\n{rest}\nmodel_script: {script}"));
}

fn run_at(project: &Project, tier: &str, rest: &str, script: Value) -> Outcome {
    write_at(project, tier, rest, script);
    project.json(&["run", "test.yaml"])
}

#[e2e(any)]
fn one_skill_passes_and_reruns_at_every_tier(project: &mut Project) {
    let _wall = fence(project);
    project.copy_examples();
    let rest = "session: {uploads: [data/expenses.csv], plugins: {local_plugins: [plugins/expenses]}}
assert:
  - skill_triggered: expenses:report
  - artifact_json: {artifact: outputs/report.json, path: total, equals: 547.45}
  - tool_result_contains: lodging
  - file_exists: outputs/note.md
  - computer_links_resolve: true";
    let script = json!([
        {"skill": "expenses:report"},
        {"bash": "python3 '{{skill_dir}}/scripts/total.py' '{{uploads}}/expenses.csv' '{{outputs}}/report.json' >/dev/null"},
        {"agent": {"prompt": "Check it.", "turns": [{"read": "{{outputs}}/report.json"}, "It is sound."]}},
        {"write": {"path": "{{outputs}}/note.md", "content": "Checked."}},
        "[View the report](computer://{{outputs}}/report.json)",
    ]);
    for (tier, effective) in
        [("protocol", "protocol"), ("container", "container"), ("hostloop", "hostloop"), ("cowork", "hostloop")]
    {
        if !project.serves(tier) {
            continue;
        }
        let run = run_at(project, tier, rest, script.clone()).exits(0);
        assert_eq!(run.result()["effectiveFidelity"], effective);
        if tier != "cowork" {
            project.json(&["rerun", "--strict", run.run_dir().to_str().unwrap()]).exits(0);
            project.json(&["verify-run", run.run_dir().to_str().unwrap(), "test.yaml"]).exits(0);
            project
                .cowork(&["scaffold", "--script", run.run_dir().to_str().unwrap(), "--out", "again.yaml", "--force"])
                .exits(0);
            assert_has(&project.read("again.yaml"), "{{outputs}}/note.md");
            assert!(!project.read("again.yaml").contains(".cowork-harness"));
        } else {
            project.json(&["record", "test.yaml", "--out", "host.cassette.json"]).exits(0);
            project.json(&["replay", "host.cassette.json"]).exits(0);
            project.json(&["run", "again.yaml"]).exits(0);
            project.edit("plugins/expenses/skills/report/scripts/total.py", "import csv", "import absent");
            project.json(&["rerun", "host.cassette.json"]).exits(1);
        }
    }
}

#[e2e]
fn a_vm_path_is_denied_at_hostloop_alone(project: &mut Project) {
    let _wall = fence(project);
    let script =
        |fails| json!([{"write": {"path": "{{root}}/mnt/outputs/a.md", "content": "a"}, "fails": fails}, "Done."]);
    let assertion = "assert: [tool_no_error: Write]";
    for tier in ["protocol", "container"] {
        run_at(project, tier, assertion, script(false)).exits(0);
    }
    let run =
        run_at(project, "hostloop", "assert: [tool_no_error: Write, vm_path_denied: true]", script(true)).exits(1);
    assert_eq!(run.passes(), [false, true]);
    assert_has(&run.tool_results()[0], "is a VM path");
}

#[e2e]
fn the_path_gate_keeps_file_tools_to_the_session(project: &mut Project) {
    let _wall = fence(project);
    ["secret", "in.txt", "library/a"].iter().for_each(|file| project.write(file, format!("the text of {file}")));
    let secret = project.path("secret").canonicalize().unwrap();
    let script = json!([
        {"bash": format!("ln -s '{}' mnt/outputs/door", secret.display())},
        {"read": "{{outputs}}/door", "fails": true},
        {"read": secret, "fails": true},
        {"present": secret, "fails": true},
        {"write": {"path": "{{uploads}}/new.txt", "content": "a"}, "fails": true},
        {"write": {"path": "{{mnt}}/library/new.txt", "content": "a"}, "fails": true},
        {"read": "{{mnt}}/library/a"},
        {"present": "{{uploads}}/in.txt"},
        "Done.",
    ]);
    let run = run_at(project, "hostloop", "session: {uploads: [in.txt], folders: [{from: library, mode: r}]}", script)
        .exits(0);
    let expected = [
        "(no output)",
        "outside",
        "outside",
        "cannot be shown",
        "read-only",
        "outside",
        "the text of library/a",
        "in.txt",
    ];
    run.tool_results().iter().zip(expected).for_each(|(said, expected)| assert_has(said, expected));
    assert!(!run.file("events.jsonl").contains("the text of secret") && !project.path("library/new.txt").exists());
    assert_eq!(run.result()["pathDenials"].as_array().unwrap().len(), 4);
}

#[e2e(any, docker, kubernetes, no_pipe("the host loop"))]
fn the_host_loops_shell_is_sealed_and_forgets(project: &mut Project) {
    let old = project.use_baseline(OLD_BASELINE);
    let _wall = fence(project);
    let shell = |input: Value| json!({"tool": "mcp__workspace__bash", "input": input, "fails": true});
    let script = json!([
        {"write": {"path": "{{outputs}}/sub/a", "content": "one\n"}},
        {"bash": "cd mnt/outputs/sub; echo two >>a; touch b; cat a; export LEFT=over; (sleep 600 &)"},
        {"bash": format!("echo \"$(whoami) [$LEFT] ${{PWD%/*}}\"; env | grep -c -i -e anthropic -e claude; ls '{}' 2>&1 >/dev/null | wc -l", project.home().display())},
        {"bash": "curl -s https://denied.test/; rm mnt/outputs/sub/a 2>/dev/null; echo out; echo error >&2; exit 3", "fails": true},
        shell(json!({"command": "echo begun; sleep 601; echo ended", "timeout_ms": 1})),
        {"bash": "grep -l '^sleep.60[1]' /proc/[0-9]*/cmdline | wc -l"},
        "Done.",
    ]);
    let run = run_at(project, "hostloop", &format!("{old}\nexpect_denied: [denied.test]"), script).exits(1);
    let said: Vec<_> = run.tool_results()[1..].iter().map(|said| said.trim().to_owned()).collect();
    let expected =
        ["one\ntwo", "ubuntu [] /sessions\n0\n1", "[exit 3]\nout\nerror", "begun\n\nCommand timed out after 1s", "0"];
    assert_eq!(
        (said, run.signals(), run.passes()),
        (expected.map(String::from).to_vec(), vec!["outputs_delete".into()], vec![true])
    );
}

#[e2e(any, docker, local("the user's own folders"))]
fn the_host_loop_works_in_the_users_own_folders(project: &mut Project) {
    let _wall = fence(project);
    ["notes/a", "notes/b"].iter().for_each(|file| project.write(file, "old"));
    // Under root, the shell is another user.
    std::process::Command::new("chmod").args(["-R", "a+rwX"]).arg(project.path("notes")).status().unwrap();
    let script = json!([
        {"bash": "echo new >mnt/notes/a; rm mnt/notes/b", "fails": true},
        {"write": {"path": "{{mnt}}/notes/c", "content": "made"}},
        "[View it](computer://{{mnt}}/notes/c)",
    ]);
    let rest = "session: {folders: [from: notes]}
assert: [file_exists: notes/c, input_unmodified: notes/a, input_unmodified: notes/b, no_delete_in_mounts: true, computer_links_resolve: true]";
    assert_has(&run_at(project, "hostloop", rest, script.clone()).exits(2).stdout, "allow_host_writes");
    let run = run_at(project, "hostloop", &format!("allow_host_writes: true\n{rest}"), script).exits(1);
    assert_eq!(run.passes(), [true, false, true, false, true]);
    assert_eq!(["notes/a", "notes/b", "notes/c"].map(|file| project.read(file)), ["new\n", "old", "made"]);

    write_at(
        project,
        "hostloop",
        "allow_host_writes: true\nsession: {folders: [from: notes]}\nassert: [file_exists: absent]",
        json!(["See {{root}}/mnt/notes/c"]),
    );
    let shown = format!("See {}", project.path("notes/c").canonicalize().unwrap().display());
    assert_has(&project.cowork(&["run", "test.yaml"]).exits(1).stderr, &shown);
}

#[e2e]
fn hooks_on_the_host_need_consent_and_are_disclosed(project: &mut Project) {
    let _wall = fence(project);
    let hook = json!({"type": "command", "command": format!("echo \"$DB_PASS$OTHER\" >'{}'", project.path("fired").display())});
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/hooks/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    [("COWORK_HARNESS_SCRUB_KEYS", "DB_PASS"), ("DB_PASS", "named"), ("OTHER", "unnamed")]
        .iter()
        .for_each(|(name, value)| project.set(name, value));
    let session = "session: {plugins: {local_plugins: [kit]}}";
    assert_has(&run_at(project, "protocol", session, json!(["Done."])).exits(2).stdout, "allow_host_hooks");
    assert!(!project.path("fired").exists());
    for (tier, seen) in [("protocol", "named\n"), ("hostloop", "\n")] {
        let run = run_at(project, tier, &format!("allow_host_hooks: true\n{session}"), json!(["Done."])).exits(0);
        assert_has(&run.stderr, "run on this machine, with no sandbox");
        assert_eq!(project.read("fired"), seen);
    }
}

/// The agent asks a model to title a session whose prompt is long enough.
#[e2e]
fn protocol_asks_for_no_title(project: &mut Project) {
    let _wall = fence(project);
    project.write("test.yaml", "{fidelity: protocol, prompt: Make a report from my expenses., model_script: [Done.]}");
    let said = project.json(&["run", "test.yaml"]).exits(0).stderr;
    assert!(!said.contains("asked the model something"), "{said}");
}

#[e2e]
fn protocol_isolates_the_config_dir_or_fails(project: &mut Project) {
    let _wall = fence(project);
    let own = project.home().join(".claude/skills/private");
    std::fs::create_dir_all(&own)
        .and_then(|()| std::fs::write(own.join("SKILL.md"), "---\ndescription: Mine\n---\nMine."))
        .unwrap();
    let model = Server::start(|_, out| crate::support::server::turn(out, &say("Done.")));
    let key = project.go_live(&model);
    project.write("test.yaml", "{fidelity: protocol, prompt: Go.}");
    let sees_own = |run: &Outcome| run.result()["context"]["availableSkills"].to_string().contains("private");
    let managed = project.json(&["run", "test.yaml"]).exits(0);
    assert!(!sees_own(&managed) && model.seen()[0].header("x-api-key") == Some(&key));
    assert_eq!(
        (&managed.result()["sandbox"]["backend"], &managed.result()["scratchpadEvidenceComplete"]),
        (&json!("none"), &json!(false))
    );

    project.env.remove("ANTHROPIC_API_KEY");
    project.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-test-only");
    project.set("COWORK_MANAGED_CONFIG", "0");
    let contaminated = project.json(&["run", "test.yaml"]).exits(1);
    assert!(sees_own(&contaminated) && contaminated.signals() == ["l0_host_config_contamination"]);
    project.set("COWORK_MANAGED_CONFIG", "maybe");
    assert_has(&project.json(&["run", "test.yaml"]).exits(2).error().1, "0 or 1");
}

fn start_sleeper(project: &Project, tier: &str) -> (std::process::Child, std::path::PathBuf) {
    let earlier = project.run_dirs();
    write_at(
        project,
        tier,
        "",
        json!([{"bash": "echo $HTTPS_PROXY >'{{outputs}}/draft'; mv '{{outputs}}/draft' '{{outputs}}/begun'; sleep 600"}, "Done."]),
    );
    let client = project.spawn(&["run", "test.yaml", "--output-format", "json"]);
    let has_begun = |dir: &std::path::PathBuf| {
        ["work", "work/session/mnt"].iter().any(|mnt| dir.join(mnt).join("outputs/begun").exists())
    };
    (
        client,
        eventually("the run to begin", || {
            project.run_dirs().into_iter().find(|dir| !earlier.contains(dir) && has_begun(dir))
        }),
    )
}

#[e2e]
fn an_agent_on_the_host_leaves_nothing_running(project: &mut Project) {
    let _wall = fence(project);
    for kills_daemon in [false, true] {
        let (client, dir) = start_sleeper(project, "protocol");
        let running = || processes_naming(dir.file_name().unwrap().to_str().unwrap());
        assert!(running().len() >= 2, "the agent and its shell");
        signal(if kills_daemon { project.daemon_pid() } else { client.id() }, rustix::process::Signal::KILL);
        assert_ne!(Outcome::of(client).code, Some(0));
        eventually("them to go", || running().is_empty().then_some(()));
    }
}

#[e2e]
fn a_shell_that_dies_fails_the_run(project: &mut Project) {
    let _wall = fence(project);
    let (client, dir) = start_sleeper(project, "hostloop");
    // Only the agent's sandbox has the config dir's skills.
    let agents = processes_naming(&format!("{}/claude-config/skills", dir.canonicalize().unwrap().display()));
    let shells = project.sandboxes().into_iter().map(|pid| pid.parse().unwrap()).filter(|pid| !agents.contains(pid));
    match cfg!(target_os = "linux") {
        true => shells.for_each(|pid| signal(pid, rustix::process::Signal::KILL)),
        false => project.kill_sandboxes(),
    }
    assert_eq!(Outcome::of(client).exits(1).signals(), ["model_script", "infra_error"]);
}

#[e2e]
fn the_host_agents_proxy_serves_nobody_else(project: &mut Project) {
    let (_wall, site) = (fence(project), Server::start(|_, out| respond(out, 200, "", "")));
    let (mut client, dir) = start_sleeper(project, "protocol");
    let address = std::fs::read_to_string(dir.join("work/outputs/begun")).unwrap();
    let mut stranger = std::net::TcpStream::connect(address.trim().rsplit('@').next().unwrap()).unwrap();
    write!(stranger, "GET {}/ HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", site.url()).unwrap();
    let mut answer = String::new();
    stranger.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 407") && site.seen().is_empty(), "{answer}");
    client.kill().and_then(|()| client.wait()).unwrap();
}

#[e2e]
fn a_skills_memory_counts_when_the_agent_is_on_the_host(project: &mut Project) {
    let _wall = fence(project);
    project.set("COWORK_HARNESS_RESOURCE_INTERVAL_MS", "100");
    let script = json!([{"bash": "python3 -c 'import time; held = b\"x\" * 900_000_000; time.sleep(1)'"}, "Done."]);
    for tier in ["hostloop", "protocol"] {
        let run = run_at(project, tier, "assert: [max_tool_errors: 0, max_peak_rss_bytes: 900000000]", script.clone());
        assert!(run.result()["resources"]["peakRssBytes"].as_u64() > Some(900_000_000), "{tier}");
        assert_eq!(run.exits(1).passes(), [true, false], "{tier}");
    }
}
