//! What a skill can and cannot reach from inside the sandbox.

use crate::support::server::{Server, bash, respond, say, turn};
use crate::support::{Backend, Outcome, Project, assert_has, eventually};
use cowork_test_macros::e2e;
use serde_json::json;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[e2e(any, docker, kubernetes)]
fn the_sandbox_is_sealed(project: &mut Project) {
    for file in ["in.txt", "plugin/SKILL.md", "own/SKILL.md", "reference/a", "notes/a", "library/a"] {
        project.write(file, "original");
    }
    std::fs::write(project.home().join("secret"), "").unwrap();
    let session = "session:\n  uploads: [in.txt]\n  folders: [{from: reference, mode: r}, {from: notes}]\n  projects: [{uuid: p1, from: library}]\n  \
                   skills: {local: [own]}\n  plugins: {local_plugins: [plugin]}\nassert: [input_unmodified: 'uploads/*', allow_undelivered_deliverables: true]";
    let script = format!(
        r#"echo "$(whoami) root=$(($(id -u) == 0)) home=$([ "$HOME" = "$PWD" ] && echo session) shell=${{BASH_VERSION:+bash}}"
        grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | tr -d '\t\n'; echo
        for path in mnt/uploads/in.txt mnt/uploads/new mnt/.local-plugins/marketplaces/*/plugin/SKILL.md mnt/.claude/skills/new \
            mnt/.projects/p1/a mnt/reference/a /usr/new /etc/new /new /usr/local/bin/claude /proc/1/fd/1 \
            mnt/outputs/new mnt/notes/a scratch /tmp/new; do (echo x >>"$path") 2>/dev/null && echo "wrote $path"; done
        for path in mnt mnt/uploads mnt/.claude; do python3 -c 'import os, sys; os.replace(sys.argv[1], sys.argv[1] + "2")' $path 2>/dev/null && echo "moved $path"; done
        for path in '{home}' '{dir}' /var/run/docker.sock; do [ -e "$path" ] && echo "sees a host path"; done
        find /home /root -mindepth 2 -not -name '.*' 2>/dev/null | wc -l
        tail -n +3 /proc/net/dev | cut -d: -f1 | grep -vE 'tunl|sit|gre|vti|tnl|erspan' | xargs"#,
        home = project.home().display(),
        dir = project.path("").display(),
    );
    let run = project.shell(session, &script).exits(0);
    let expected = "ubuntu root=0 home=session shell=bash\nCapEff:0000000000000000CapBnd:0000000000000000NoNewPrivs:1\n\
                    wrote mnt/outputs/new\nwrote mnt/notes/a\nwrote scratch\nwrote /tmp/new\n0\nlo";
    let of_pod = if project.backend == Some(Backend::Kubernetes) { " eth0" } else { "" };
    assert_eq!(run.tool_results(), [format!("{expected}{of_pod}")]);
    assert_eq!(project.read("notes/a"), "original", "the sandbox has a copy");
    assert_ne!(run.run_dir().join("work/session/mnt/outputs/new").metadata().unwrap().uid(), 0);
}

#[e2e(any, docker, kubernetes)]
fn the_proxy_is_the_only_route(project: &mut Project) {
    let big = "0123456789".repeat(300_000);
    let site = Server::start(move |seen, out| respond(out, 200, "", if seen.url == "/big" { &big } else { "hello" }));
    let (port, url) = (site.port, site.url());
    let script = format!(
        r#"get() {{ curl -s -m 60 -w ' %{{http_code}}/%{{http_connect}}\n' "$@"; }}
        get --noproxy '*' {url}/direct
        get --noproxy '' '{url}/plain?token=1'
        get --noproxy '' --proxytunnel {url}/tunnel
        get --noproxy '' -o /dev/null http://localhost:{port}/denied
        get https://denied.test/
        curl -s --noproxy '' --proxytunnel {url}/big | wc -c
        head -c 2000000 /dev/zero | tr '\0' a | get --noproxy '' -H Expect: --data-binary @- {url}/upload"#
    );
    let rest = "session: {egress: {extra_allow: [127.0.0.1]}}\nexpect_denied: [denied.test]\nassert: [egress_allowed: 127.0.0.1, egress_denied: localhost]";
    let run = project.shell(rest, &script).exits(0);
    assert_eq!(
        run.tool_results()[0].trim(),
        "000/000\nhello 200/000\nhello 200/200\n 403/000\n 000/403\n3000000\nhello 200/000"
    );
    let seen: Vec<_> = site.seen().into_iter().map(|seen| (seen.url, seen.body.len())).collect();
    assert_eq!(json!(seen), json!([["/plain?token=1", 0], ["/tunnel", 0], ["/big", 0], ["/upload", 2_000_000]]));

    let mut log = run.json_lines("proxy/egress.log");
    log.retain_mut(|entry| {
        entry.as_object_mut().unwrap().shift_remove("ts").unwrap().is_u64() && entry["host"] != "api.anthropic.com"
    });
    let expected = [
        json!({"host": "127.0.0.1", "decision": "allow", "method": "GET", "path": "/plain", "port": port, "bytes": 5}),
        json!({"host": "127.0.0.1", "decision": "allow", "port": port}),
        json!({"host": "localhost", "decision": "deny", "method": "GET", "reason": "not on allowlist"}),
        json!({"host": "denied.test", "decision": "deny", "port": 443, "reason": "not on allowlist"}),
    ];
    assert_eq!(log[..4], expected);
}

#[e2e(any)]
fn two_projects_share_a_daemon_and_nothing_else(first: &mut Project) {
    let mut second = Project::new(first.backend);
    second.set("HOME", first.home().to_str().unwrap());
    let site = Server::start(|_, out| respond(out, 200, "", ""));
    let look = format!(
        r#"for host in 127.0.0.1 localhost; do curl -s --noproxy '' -o /dev/null -w '%{{http_code}} ' http://$host:{}/; done
        ls mnt/uploads; ls /sessions | wc -l; grep -l 'stream[-]json' /proc/[0-9]*/cmdline | wc -l; env | grep -c NPM_ONLY"#,
        site.port
    );
    // Each model holds its turns until the other's sandbox has come as far, so the two runs must overlap.
    let arrivals = Arc::new(AtomicUsize::new(0));
    let start = |project: &mut Project, name: &str, host: &str| {
        let (arrivals, turns, served) = (arrivals.clone(), [bash(&look), say("Done.")], AtomicUsize::new(0));
        let model = Server::start(move |_, out| {
            let index = served.fetch_add(1, SeqCst);
            arrivals.fetch_add(1, SeqCst);
            eventually("the other project's run", || (arrivals.load(SeqCst) >= 2 * (index + 1)).then_some(()));
            turn(out, &turns[index]);
        });
        project.set("ANTHROPIC_API_KEY", &format!("key-of-the-{name}-project"));
        project.set("ANTHROPIC_BASE_URL", &model.url());
        project.set("COWORK_HARNESS_RUNS_DIR", "runs");
        project.set("NPM_ONLY", name);
        project.write(name, "");
        (project.start(&format!("session: {{model: m, uploads: [{name}], egress: {{extra_allow: [{host}]}}}}")), model)
    };
    let runs = [start(first, "first", "127.0.0.1"), start(&mut second, "second", "localhost")];
    let expected = [(&*first, "first", "second", "200 403"), (&second, "second", "first", "403 200")];
    let mut daemons = Vec::new();
    for ((child, model), (project, name, other, statuses)) in runs.into_iter().zip(expected) {
        let run = Outcome::of(child).exits(0);
        assert_eq!(run.tool_results(), [format!("{statuses} {name}\n1\n1\n0")]);
        assert!(
            model.seen().iter().all(|seen| seen.header("x-api-key") == Some(&format!("key-of-the-{name}-project")))
        );
        assert!(
            run.run_dir().starts_with(project.path("runs").canonicalize().unwrap())
                && !run.stdout.contains(&format!("uploads/{other}"))
        );
        assert_eq!(project.read("runs/index.jsonl").lines().count(), 1);
        daemons.push(run.json_lines("status.json")[0]["pid"].clone());
    }
    assert_eq!(daemons[0], daemons[1]);
}

#[e2e(any, docker)]
fn an_ordinary_user_owns_what_a_run_leaves(project: &mut Project) {
    let mut uid = rustix::process::geteuid().as_raw();
    if uid == 0 {
        let engine = std::fs::metadata(project.env["DOCKER_HOST"].trim_start_matches("unix://"));
        uid = 54_321;
        project.become_user(uid, if project.backend == Some(Backend::Docker) { engine.unwrap().gid() } else { uid });
    }
    project.write("in.txt", "");
    let run = project
        .shell(
            "session: {uploads: [in.txt]}",
            "whoami; touch mnt/outputs/made; touch mnt/uploads/in.txt 2>&1 | grep -c Read-only",
        )
        .exits(0);
    assert_eq!(run.tool_results(), ["ubuntu\n1"]);
    assert!(
        walkdir::WalkDir::new(run.run_dir()).into_iter().all(|entry| entry.unwrap().metadata().unwrap().uid() == uid)
    );

    if !project.serves("hostloop") {
        return;
    }
    let wall = Server::start(|_, out| respond(out, 403, "", ""));
    project.set("HTTPS_PROXY", &wall.url());
    let script = "[write: {path: '{{outputs}}/a', content: a}, bash: 'echo b >>mnt/outputs/a; cat mnt/outputs/a; rm mnt/outputs/a; ls mnt/outputs | wc -l', Done.]";
    project.write("test.yaml", format!("{{fidelity: hostloop, prompt: Go.,  model_script: {script}}}"));
    let run = project.json(&["run", "test.yaml"]).exits(0);
    assert_eq!(run.tool_results()[1].trim(), "ab\n0");
    project.cowork(&["prune", "--keep-last", "1"]).exits(0);
    assert_eq!(project.run_dirs(), [run.run_dir()]);
}

#[e2e(any)]
fn planted_links_reach_nothing_on_the_host(project: &mut Project) {
    project.write("private.json", r#"{"pin": 1234}"#);
    let private = project.path("private.json");
    let script = format!(
        "ln -s '{}' mnt/outputs/a.json; mkfifo mnt/outputs/b.json; ln -s '{}' host",
        private.display(),
        project.path("").display()
    );
    let body = format!(
        "model_script:\n  - bash: {}\n  - present: '{{{{root}}}}/host/private.json'\n  - Done.\n\
         assert:\n  - artifact_json: {{artifact: outputs/a.json}}\n  - artifact_json: {{artifact: outputs/b.json}}\n  - file_exists: outputs/private.json",
        json!(script)
    );
    let run = project.run(&body).exits(1);
    assert_eq!(run.signals(), ["assertion"; 3]);
    assert_has(&run.stdout, "a link leads out of the work root");
    assert!(!run.stdout.contains(r#"\"pin\""#));
}

#[e2e(any, no_pipe("the host loop"))]
fn a_runaway_skill_harms_only_its_own_run(project: &mut Project) {
    let wall = Server::start(|_, out| respond(out, 403, "", ""));
    project.set("HTTPS_PROXY", &wall.url());
    let script = json!([
        {"bash": "head -c 200000000 /dev/zero | tr '\\0' a"},
        {"bash": "for fd in /proc/1/fd/{0,1}; do echo garbage 2>/dev/null >$fd && echo wrote; done; echo tried"},
        {"bash": "exec python3 -c \"import os\ntry:\n  for count in range(2000): os.posix_spawn('/bin/sleep', ['sleep', '600'], {}, file_actions=[(os.POSIX_SPAWN_CLOSE, 1), (os.POSIX_SPAWN_CLOSE, 2)])\nexcept OSError: print('stopped', count < 1024)\""},
        "Done.",
    ]);
    project.write("test.yaml", format!("fidelity: hostloop\nprompt: Go.\nmodel_script: {script}"));
    let run = project.json(&["run", "test.yaml"]).exits(0);
    assert_eq!(Vec::from_iter(run.tool_results()[1..].iter().map(|said| said.trim())), ["tried", "stopped True"]);
    let status = std::fs::read_to_string(format!("/proc/{}/status", project.daemon_pid())).unwrap();
    let peak_kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
    assert!(peak_kib.unwrap() < 150 << 10, "{peak_kib:?} KiB, for 200 MB of output");
    project.shell("", "true").exits(0);
}
