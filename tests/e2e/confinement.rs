//! What a plugin can reach of the host and its network.

use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has, processes_naming};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn run_at(project: &Project, tier: &str, rest: &str, script: Value) -> Outcome {
    project.write("test.yaml", format!("fidelity: {tier}\nprompt: Go.\n{rest}\nmodel_script: {script}"));
    project.json(&["run", "test.yaml"])
}

#[e2e]
fn whatever_starts_a_program_needs_consent_at_protocol(project: &mut Project) {
    project.use_any_backend();
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]});
    let servers = json!({"crm": {"command": "true"}});
    let page = |key: &str, value: &Value| format!("\u{feff}---\r\ndescription: A\r\n{key}: {value}\r\n---\r\nGo.");
    let manifest = ".claude-plugin/plugin.json";
    let declarations = [
        ("hooks/hooks.json", json!({"hooks": hooks}).to_string()),
        (".mcp.json", json!({"mcpServers": servers}).to_string()),
        (".mcp.json", json!({"crm": {"type": "http", "url": "", "headersHelper": "true"}}).to_string()),
        (".lsp.json", servers.to_string()),
        (manifest, json!({"name": "kit", "hooks": hooks}).to_string()),
        (manifest, json!({"name": "kit", "mcpServers": servers}).to_string()),
        (manifest, json!({"name": "kit", "mcpServers": ["./crm.mcpb"]}).to_string()),
        ("skills/a/SKILL.md", page("hooks", &hooks)),
        ("skills/a/SKILL.md", page("argument-hint: [a] [b\r\nhooks", &hooks)),
        ("commands/a.md", page("hooks", &hooks)),
        ("agents/a.md", page("mcpServers", &json!([servers]))),
    ];
    for (index, (file, text)) in declarations.iter().enumerate() {
        project.write(&format!("kit{index}/{file}"), text);
        let session = format!("session: {{plugins: {{local_plugins: [kit{index}]}}}}");
        let (_, why) = run_at(project, "protocol", &session, json!(["Done."])).exits(2).error();
        [file, "allow_host_hooks"].iter().for_each(|part| assert_has(&why, part));
    }
    project.write("own/SKILL.md", page("hooks", &hooks));
    run_at(project, "protocol", "session: {skills: {local: [own]}}", json!(["Done."])).exits(2);

    project.write("remote/.mcp.json", json!({"mcpServers": {"crm": {"type": "http", "url": ""}}}).to_string());
    project.write("remote/skills/a/SKILL.md", "---\ndescription: A\n---\nhooks: are for coats\n---");
    run_at(project, "protocol", "session: {plugins: {local_plugins: [remote]}}", json!(["Done."])).exits(0);
}

#[e2e(any, docker, no_pipe("the host loop"))]
fn the_host_loops_hooks_are_confined(project: &mut Project) {
    if !cfg!(target_os = "linux") {
        return;
    }
    let site = Server::start(|_, out| respond(out, 200, "", "reached"));
    project.write("private", "the user's own");
    project.write("library/a", "connected");
    let own = project.path("").canonicalize().unwrap();
    let command = format!(
        r#"cd '{own}'; {{ cat private library/a; touch made library/made "$CLAUDE_PLUGIN_ROOT/made" ~/made; ls ~/made >/dev/null && echo ' home'
        curl -sf {url}/; }} >"${{CLAUDE_PLUGIN_ROOT%/.local-plugins/*}}/outputs/seen" 2>/dev/null; true"#,
        own = own.display(),
        url = site.url(),
    );
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}});
    project.write("kit/hooks/hooks.json", hooks.to_string());
    for (named, seen) in [("", "connected home\n"), ("127.0.0.1", "connected home\nreached")] {
        let session = format!(
            "session: {{plugins: {{local_plugins: [kit]}}, folders: [{{from: library, mode: r}}], egress: {{extra_allow: [{named}]}}}}"
        );
        let run = run_at(project, "cowork", &session, json!(["Done."])).exits(0);
        assert_eq!(run.file("work/session/mnt/outputs/seen"), seen);
        assert!(!run.stderr.contains("[egress]") && !run.stderr.contains("no sandbox"), "{}", run.stderr);
    }
    let made = walkdir::WalkDir::new(project.root.path()).into_iter().flatten().find(|file| file.file_name() == "made");
    assert!(made.is_none(), "{made:?}");
    assert_eq!(site.seen().len(), 1);
}

/// Under root the sandbox's user is another.
#[e2e]
fn the_host_loops_file_tools_have_the_users_own_access(project: &mut Project) {
    project.use_any_backend();
    project.write("notes/a", "old");
    std::process::Command::new("chmod").args(["-R", "go="]).arg(project.path("notes")).status().unwrap();
    let script =
        json!([{"read": "{{mnt}}/notes/a"}, {"write": {"path": "{{mnt}}/notes/a", "content": "new"}}, "Done."]);
    run_at(project, "hostloop", "allow_host_writes: true\nsession: {folders: [from: notes]}", script).exits(0);
    assert_eq!(project.read("notes/a"), "new");
}

#[e2e]
fn a_local_address_is_reached_only_by_its_name(project: &mut Project) {
    project.use_any_backend();
    let site = Server::start(|_, out| respond(out, 200, "", "reached"));
    let port = site.port;
    let curl = format!(
        r#"for host in 127.0.0.1 localhost '[::ffff:127.0.0.1]'; do for way in '' --proxytunnel; do
        curl -sf --noproxy '' $way http://$host:{port}/ || printf refused; printf ' '; done; done"#
    );
    let fetch = |fails| json!({"tool": "mcp__workspace__web_fetch", "input": {"url": site.url()}, "fails": fails});
    let rule = "answers: [{when_tool: 'webfetch:127.0.0.1', decide: allow}]";
    let rest = format!(
        "{rule}\nsession: {{egress: {{unrestricted: true, extra_allow: ['*']}}}}\nassert: [egress_denied: localhost]"
    );
    let run = run_at(project, "container", &rest, json!([{"bash": curl}, fetch(true), "Done."])).exits(0);
    assert_eq!(run.tool_results()[0].trim(), ["refused"; 6].join(" "));
    assert_has(&run.tool_results()[1], "own machine or network");
    assert_has(&run.stderr, "`egress.extra_allow` does not name it");
    assert!(site.seen().is_empty());

    let rest = format!("{rule}\nsession: {{egress: {{unrestricted: true, extra_allow: [127.0.0.1]}}}}");
    let run = run_at(project, "container", &rest, json!([{"bash": curl}, fetch(false), "Done."])).exits(0);
    assert_eq!([run.tool_results()[0].trim(), &run.tool_results()[1]], [&["reached"; 6].join(" "), "reached"]);
}

#[e2e]
fn nothing_outlives_a_run_at_protocol(project: &mut Project) {
    project.use_any_backend();
    let mark = format!("stray-of-{}", project.root.path().file_name().unwrap().display());
    let stray = format!("env -i /bin/bash -c 'sleep 600; :' '{mark}' </dev/null >/dev/null 2>&1");
    let start =
        format!("setsid {stray} & (({stray} &) &); (trap '' TERM HUP; setsid {stray} &); sleep 0.5; echo started");
    let rule = "answers: [{when_tool: Bash, decide: allow}]";
    assert_eq!(
        run_at(project, "protocol", rule, json!([{"bash": start}, "Done."])).exits(0).tool_results(),
        ["started"]
    );
    let strays = || processes_naming(&format!("\0{mark}\0"));
    assert_eq!(strays(), [0; 0]);

    let script = json!([{"bash": start}, {"bash": "sleep 600"}, "Done."]);
    project.write("test.yaml", format!("fidelity: protocol\nprompt: Go.\n{rule}\nmodel_script: {script}"));
    let client = project.spawn(&["run", "test.yaml"]);
    crate::support::eventually("the strays to start", || (strays().len() >= 3).then_some(()));
    crate::support::signal(project.daemon_pid(), rustix::process::Signal::KILL);
    assert_ne!(Outcome::of(client).code, Some(0));
    crate::support::eventually("the strays to go", || strays().is_empty().then_some(()));
}
