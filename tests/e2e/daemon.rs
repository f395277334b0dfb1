//! Finding, starting, replacing and stopping the daemon.

use crate::support::{Outcome, Project, assert_has, eventually, processes_naming, signal};
use cowork_sdk::{Address, Client};
use cowork_test_macros::e2e;
use rustix::process::Signal;
use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use tokio_stream::StreamExt;

fn start(project: &Project) -> u64 {
    project.json(&["daemon", "start"]).exits(0).envelope()["pid"].as_u64().unwrap()
}

fn daemons(project: &Project) -> Vec<u32> {
    processes_naming(&format!("--state-dir\0{}", project.state_dir().display()))
}

#[e2e]
fn twenty_racing_clients_get_one_daemon(project: &mut Project) {
    project.set("ANTHROPIC_API_KEY", "key-of-whoever-started-it");
    assert_eq!(project.json(&["daemon", "status"]).exits(1).envelope()["running"], false);
    let clients: Vec<_> = (0..20).map(|_| project.spawn(&["daemon", "start", "--output-format", "json"])).collect();
    let pids: HashSet<_> =
        clients.into_iter().map(|client| Outcome::of(client).exits(0).envelope()["pid"].as_u64()).collect();
    assert_eq!(pids, [Some(project.daemon_pid().into())].into());
    assert_eq!(daemons(project), [project.daemon_pid()]);
    assert_eq!(processes_naming("key-of-whoever-started-it"), [0; 0]);
    assert_eq!(project.cowork(&["daemon", "logs"]).stdout.matches("listening").count(), 1);

    let mode = |name| project.state_dir().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(""), mode("coworkd.sock")), (0o700, 0o600));
    project.cowork(&["daemon", "stop"]).exits(0);
    project.cowork(&["daemon", "status"]).exits(1);
    project.cowork(&["daemon", "stop"]).exits(0);
    eventually("the process to end", || daemons(project).is_empty().then_some(()));
}

#[e2e]
fn a_stale_socket_is_replaced(project: &mut Project) {
    let first = start(project);
    signal(first as u32, Signal::KILL);
    assert!(project.state_dir().join("coworkd.sock").exists());
    assert_ne!(start(project), first);
}

#[e2e]
fn a_long_home_path_works(project: &mut Project) {
    let home = project.home().join("a-very-long-folder-name/".repeat(12));
    project.set("HOME", home.to_str().unwrap());
    project.use_any_backend();
    assert_eq!(project.shell("", "echo hi").exits(0).tool_results(), ["hi"]);
    assert_eq!(daemons(project), [project.daemon_pid()]);
}

#[e2e]
fn another_version_is_replaced_only_when_idle(project: &mut Project) {
    // The same program with another build's name in it.
    let mut program = std::fs::read(&project.program).unwrap();
    let build = env!("COWORK_BUILD").as_bytes();
    let places: Vec<_> =
        (0..program.len()).filter(|at| program[*at] == build[0] && program[*at..].starts_with(build)).collect();
    places.into_iter().for_each(|at| program[at] = b'9');
    let mut other = Project::new(None);
    other.write("cowork", program);
    other.program = other.path("cowork");
    std::fs::set_permissions(&other.program, PermissionsExt::from_mode(0o755)).unwrap();
    other.set("HOME", project.home().to_str().unwrap());

    project.use_any_backend();
    let (client, release) = project.held_run();
    let busy = project.daemon_pid();
    assert_has(&other.json(&["daemon", "start"]).exits(2).error().1, "is another version, and has 1 job(s) in hand");
    assert_has(&project.json(&["daemon", "stop"]).exits(2).error().1, "--force");
    release();
    Outcome::of(client).exits(0);

    let replaced = other.json(&["daemon", "start"]).exits(0).envelope();
    assert!(replaced["pid"] != busy && replaced["daemonVersion"].as_str().unwrap().starts_with('9'));
}

#[e2e]
fn it_exits_when_its_socket_is_removed(project: &mut Project) {
    let first = start(project);
    std::fs::remove_file(project.state_dir().join("coworkd.sock")).unwrap();
    let second = start(project);
    assert_ne!(first, second);
    eventually("the first to end", || (daemons(project) == [second as u32]).then_some(()));
}

#[e2e]
fn sigterm_lets_a_run_finish(project: &mut Project) {
    project.use_any_backend();
    let (client, release) = project.held_run();
    let draining = project.daemon_pid();
    signal(draining, Signal::TERM);
    eventually("it to stop listening", || (project.cowork(&["daemon", "status"]).code == Some(1)).then_some(()));
    assert_ne!(start(project), u64::from(draining));
    release();
    Outcome::of(client).exits(0);
}

#[e2e]
fn it_serves_health_and_reflection(project: &mut Project) {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};

    let mut daemon = project.command(env!("CARGO_BIN_EXE_coworkd").as_ref(), &[]).spawn().unwrap();
    eventually("coworkd to listen", || (project.cowork(&["daemon", "status"]).code == Some(0)).then_some(()));
    assert_eq!(start(project), u64::from(daemon.id()));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = Client::find(&Address::new(project.state_dir())).await.unwrap().unwrap();
        let health =
            HealthClient::new(client.channel()).check(HealthCheckRequest { service: "cowork.v1.Runs".into() }).await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);

        let request = ServerReflectionRequest {
            message_request: Some(MessageRequest::ListServices(String::new())),
            ..Default::default()
        };
        let listed =
            ServerReflectionClient::new(client.channel()).server_reflection_info(tokio_stream::once(request)).await;
        assert_has(&format!("{:?}", listed.unwrap().into_inner().next().await), "cowork.v1.Runs");

        let refused = client.runs().run(cowork_sdk::v1::RunRequest::default()).await.unwrap_err();
        assert_eq!(refused.code(), tonic::Code::InvalidArgument);
    });
    project.cowork(&["daemon", "stop"]).exits(0);
    assert!(daemon.wait().unwrap().success());
}

#[e2e]
fn a_failure_to_start_names_its_cause(project: &mut Project) {
    std::fs::create_dir_all(project.state_dir().join("coworkd.sock")).unwrap();
    assert_has(&project.json(&["daemon", "start"]).exits(2).error().1, "cannot listen on");
}

#[e2e]
fn its_log_rotates(project: &mut Project) {
    start(project);
    let log = |suffix: &str| project.state_dir().join(format!("coworkd.log{suffix}"));
    let size = |suffix| log(suffix).metadata().map(|found| found.len()).ok();
    for round in 1..=3 {
        std::fs::File::options().append(true).open(log("")).unwrap().set_len((9 << 20) + round).unwrap();
        eventually("the log to be moved aside", || size("").filter(|bytes| *bytes < 1 << 20));
    }
    assert_eq!([".1", ".2", ".3"].map(size), [Some((9 << 20) + 3), Some((9 << 20) + 2), None]);
    project.cowork(&["daemon", "stop"]).exits(0);
    assert_has(&project.cowork(&["daemon", "logs"]).stdout, "stopping");
}
