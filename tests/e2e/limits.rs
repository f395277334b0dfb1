//! Every run ends.

use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has, eventually, pick, signal};
use cowork_test_macros::e2e;
use rustix::process::Signal;
use serde_json::json;

const WRITTEN: (&str, &str) = ("COWORK_MAX_WRITTEN_BYTES", "33554432");
const MEMORY: (&str, &str) = ("COWORK_MAX_MEMORY_BYTES", "1073741824");
/// These two stop by themselves, so that a broken build harms no machine.
const FLOOD: &str = "head -c 900M /dev/zero";
const HOARD: &str = "(head -c 1500M /dev/zero; sleep 60) | tail";

#[track_caller]
fn assert_stopped(run: Outcome, mishap: &str, limit: &str) -> Outcome {
    let run = run.exits(1);
    assert_eq!(run.result()["mishap"], mishap, "{}", run.failures());
    assert_has(&run.failures(), limit);
    run
}

#[e2e]
fn a_run_has_a_time_limit(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_RUN_TIMEOUT_MS", "300");
    let run = assert_stopped(project.shell("", "sleep 600"), "timeout", "time limit of 300 ms");
    assert_has(&run.failures(), "COWORK_RUN_TIMEOUT_MS");
    project.shell("timeout_ms: 600000", "sleep 1").exits(0);
}

#[e2e]
fn waiting_for_an_answer_takes_none_of_the_time(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_RUN_TIMEOUT_MS", "15000");
    project.scenario("model_script: [ask: {question: Which?, options: [Red, Blue]}, Done.]");
    let slow = r#"python3 -c '
import json, time
gate = json.loads(input())
time.sleep(16)
print(json.dumps({"id": gate["id"], "answers": {"Which?": 1}}))'"#;
    project.json(&["run", "test.yaml", "--decider-cmd", slow]).exits(0);
}

#[e2e]
fn a_silent_model_ends_the_run(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_MODEL_SILENCE_MS", "1000");
    let stalls = Server::start(|_, out| {
        let head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 999\r\n\r\n: wait\n\n";
        out.write_all(head).and_then(|()| out.flush()).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(600));
    });
    for model in [Server::silent(), stalls] {
        project.go_live(&model);
        assert_stopped(
            project.run(""),
            "infrastructure",
            "1000 ms without a byte from the model; COWORK_MODEL_SILENCE_MS",
        );
    }
    let quick = Server::model(vec![crate::support::server::bash("sleep 6"), crate::support::server::say("Done.")]);
    project.go_live(&quick);
    project.set("COWORK_MODEL_SILENCE_MS", "5000");
    project.run("").exits(0);
}

#[e2e(any, kubernetes)]
fn writes_are_limited_wherever_they_go(project: &mut Project) {
    project.set(WRITTEN.0, WRITTEN.1);
    for script in [
        format!("{FLOOD} >mnt/outputs/big"),
        format!("{FLOOD} >/tmp/big"),
        format!("{FLOOD} | split -b 1M - part"),
        "head -c 34M /dev/zero >mnt/outputs/big".into(),
    ] {
        let run = project.shell("", &format!("echo kept >mnt/outputs/small; {script}"));
        let run = assert_stopped(run, "resource_limit", "32 MiB written; COWORK_MAX_WRITTEN_BYTES");
        let files = walkdir::WalkDir::new(run.run_dir()).into_iter().flatten();
        assert!(files.map(|file| file.metadata().unwrap().len()).sum::<u64>() < 8 << 20, "{script}");
        assert_eq!(run.file("work/session/mnt/outputs/small"), "kept\n");
    }
    project.write("data/given", vec![1; 40 << 20]);
    project.shell("session: {folders: [from: data]}", "head -c 16M /dev/zero >mnt/outputs/fits").exits(0);
}

#[e2e(any, docker, kubernetes)]
fn memory_is_limited(project: &mut Project) {
    project.set(MEMORY.0, MEMORY.1);
    assert_stopped(project.shell("", HOARD), "resource_limit", "memory limit of 1 GiB; COWORK_MAX_MEMORY_BYTES");
    let forks = "a=$(head -c 30M /dev/zero | tr '\\0' a); for i in $(seq 50); do (sleep 2; :) & done; wait";
    project.shell("", forks).exits(0);
}

#[e2e]
fn memory_and_writes_are_limited_where_the_agent_is_on_the_host(project: &mut Project) {
    project.use_any_backend();
    let wall = Server::start(|_, out| respond(out, 403, "", ""));
    [WRITTEN, MEMORY, ("HTTPS_PROXY", &wall.url())].into_iter().for_each(|(name, value)| project.set(name, value));
    project.write("notes/given", "mine");
    std::fs::set_permissions(project.path("notes"), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let run = |tier: &str, script: &str| {
        let session =
            "session: {folders: [from: notes]}\nallow_host_writes: true\nanswers: [{when_tool: Bash, decide: allow}]";
        let script = json!([{"bash": script}, "Done."]);
        project.write("test.yaml", format!("fidelity: {tier}\nprompt: Go.\n{session}\nmodel_script: {script}"));
        project.json(&["run", "test.yaml"])
    };
    let outside = project.path("big");
    for (tier, big) in [("protocol", outside.to_str().unwrap()), ("hostloop", "mnt/notes/big")] {
        assert_stopped(run(tier, &format!("{FLOOD} >'{big}'")), "resource_limit", "32 MiB written");
        assert_stopped(run(tier, HOARD), "resource_limit", "memory limit");
    }
    assert!(!outside.exists() && !project.path("notes/big").exists());
    assert_eq!(project.read("notes/given"), "mine");
}

#[e2e]
fn a_limit_that_is_no_number_is_refused(project: &mut Project) {
    project.use_any_backend();
    project.set(MEMORY.0, "lots");
    assert_has(
        &project.shell("", "true").exits(2).error().1,
        "COWORK_MAX_MEMORY_BYTES must be a positive whole number",
    );
}

#[e2e]
fn a_client_notices_a_frozen_daemon(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_DAEMON_TIMEOUT_MS", "3000");
    let (client, _) = project.held_run();
    let daemon = project.daemon_pid();
    signal(daemon, Signal::STOP);
    let outcomes = [Outcome::of(client), project.shell("", "true")];
    signal(daemon, Signal::CONT);
    outcomes.into_iter().for_each(|outcome| assert_has(&outcome.exits(2).error().1, "coworkd seems frozen"));
    let filed =
        eventually("the run to be filed", || std::fs::read(project.run_dirs()[0].join("turns/1/result.json")).ok());
    assert_eq!(pick(&serde_json::from_slice(&filed).unwrap(), &["mishap"]), json!(["cancelled"]));
}

#[e2e]
fn the_first_clients_limits_do_not_bind_later_runs(project: &mut Project) {
    if !cfg!(target_os = "linux") {
        return;
    }
    project.use_any_backend();
    let look = "nice; ulimit -f; ulimit -n; ulimit -t";
    let free = project.shell("", look).exits(0).tool_results();
    for is_ordinary_user in [false, true] {
        project.cowork(&["daemon", "stop"]).exits(0);
        if is_ordinary_user && rustix::process::geteuid().is_root() {
            std::fs::remove_dir_all(project.home()).and_then(|()| std::fs::create_dir(project.home())).unwrap();
            project.become_user(1000, 1000);
        }
        for bind in ["ulimit -S -f 9000; ulimit -S -n 99;", "ulimit -f 9000; ulimit -t 99;", "nice -n 9"] {
            let start = format!("{bind} \"$0\" daemon start");
            let mut first = project.command("/bin/sh".as_ref(), &["-c", &start, project.program.to_str().unwrap()]);
            Outcome::of(first.spawn().unwrap()).exits(0);
            assert_eq!(project.shell("", look).exits(0).tool_results(), free, "{bind}");
            project.cowork(&["daemon", "stop"]).exits(0);
        }
    }
}
