//! Kills the daemon, the client, the agent or the sandbox at seeded points of many runs on each back end.

use crate::support::server::{Server, bash, say};
use crate::support::{Backend, Outcome, Project, containers_of, eventually, processes_naming};
use cowork_test_macros::e2e;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::time::Duration;

const THOROUGH_RUNS: u64 = 50;
const LAST_WORDS: &str = "All three steps are done.";

#[derive(Debug, Clone, Copy)]
enum Victim {
    Daemon,
    Client,
    Agent,
    Sandbox,
}

/// A milestone and then a delay, so that a seed means much the same on a slow machine.
#[derive(Debug, Clone, Copy)]
enum Milestone {
    Asked,
    RunDirMade,
    ModelCalled(usize),
    ResultWritten,
}

fn read_json(path: PathBuf) -> Value {
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_str(&text).unwrap()
}

fn run_id(dir: &Path) -> &str {
    dir.file_name().unwrap().to_str().unwrap()
}

/// It may have ended by itself.
fn kill(pid: u32) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
}

/// Returns what the client said, and the run dir if one was made.
fn run_with_fault(project: &Project, model: &Server, fault: (Victim, Milestone, u64)) -> (Outcome, Option<PathBuf>) {
    let (victim, milestone, delay_ms) = fault;
    let (daemon, earlier, calls) = (project.daemon_pid(), project.run_dirs(), model.seen().len());
    let own_dir = || project.run_dirs().into_iter().find(|dir| !earlier.contains(dir));
    let client = project.start("assert: [tool_not_called: Write]");
    eventually("the milestone", || {
        let is_reached = match milestone {
            Milestone::Asked => true,
            Milestone::RunDirMade => own_dir().is_some(),
            Milestone::ModelCalled(count) => model.seen().len() >= calls + count,
            Milestone::ResultWritten => own_dir().is_some_and(|dir| dir.join("turns/1/result.json").exists()),
        };
        is_reached.then_some(())
    });
    std::thread::sleep(Duration::from_millis(delay_ms));
    match victim {
        Victim::Daemon => kill(daemon),
        Victim::Client => kill(client.id()),
        Victim::Agent => {
            own_dir().iter().flat_map(|dir| processes_naming(&format!("HOME=/sessions/{}", run_id(dir)))).for_each(kill)
        }
        Victim::Sandbox => project.kill_sandboxes(),
    }
    let outcome = Outcome::of(client);
    let is_idle = || project.json(&["daemon", "start"]).envelope()["activeJobs"] == 0;
    eventually("a daemon with nothing to do", || is_idle().then_some(()));
    (outcome, own_dir())
}

/// Says whether the run passed.
fn check(project: &Project, outcome: &Outcome, dir: &Path) -> bool {
    let is_gone = || {
        let has_container = project.backend == Some(Backend::Docker) && !containers_of(run_id(dir)).is_empty();
        !has_container && processes_naming(run_id(dir)).is_empty()
    };
    eventually("the sandbox to go", || is_gone().then_some(()));
    if !dir.join("turns/1/result.json").exists() {
        let events = std::fs::read_to_string(dir.join("events.jsonl")).unwrap_or_default();
        assert_eq!((events.as_str(), outcome.code == Some(0)), ("", false), "only a run with no agent has no result");
        return false;
    }
    let result = read_json(dir.join("turns/1/result.json"));
    let pass = result["verdict"]["pass"] == true;
    if pass {
        assert_eq!(result["finalMessage"], LAST_WORDS);
        assert!(dir.join("work/session/mnt/outputs/environment").exists());
    }
    assert!(
        matches!((outcome.code, pass), (Some(0), true) | (Some(1), false) | (Some(2) | None, _)),
        "{}",
        outcome.stderr
    );
    let index = std::fs::read_to_string(project.runs_root().join("index.jsonl")).unwrap();
    let rows = index.lines().filter(|line| line.contains(run_id(dir)));
    assert_eq!(Vec::from_iter(rows.map(|row| serde_json::from_str::<Value>(row).unwrap()["pass"] == true)), [pass]);
    assert_ne!(read_json(dir.join("status.json"))["state"], "running");
    pass
}

#[e2e(any, docker, kubernetes)]
fn no_orphan_false_pass_lost_run_or_secret(project: &mut Project) {
    let model = Server::model(vec![
        bash("(setsid sleep 600 >/dev/null 2>&1 &); sleep 0.1"),
        bash("env | tee mnt/outputs/environment"),
        say(LAST_WORDS),
    ]);
    let secret = project.go_live(&model);
    project.configure_daemon("warm_sandboxes: 1");
    project.cowork(&["daemon", "start"]).exits(0);
    let (first_seed, mut passed) = (project.backend.unwrap() as u64 * THOROUGH_RUNS, 0);
    let runs = if crate::support::is_thorough() { THOROUGH_RUNS } else { 12 };
    for seed in first_seed..first_seed + runs {
        let mut random = fastrand::Rng::with_seed(seed);
        let victim = [Victim::Daemon, Victim::Client, Victim::Agent, Victim::Sandbox][seed as usize % 4];
        let (milestone, delay_ms) = match random.u8(..8) {
            0 => (Milestone::Asked, random.u64(..60)),
            1..=3 => (Milestone::RunDirMade, random.u64(..400)),
            4..=6 => (Milestone::ModelCalled(random.usize(1..=3)), random.u64(..100)),
            _ => (Milestone::ResultWritten, 0),
        };
        let fault = (victim, milestone, delay_ms);
        let has_passed =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match run_with_fault(project, &model, fault) {
                (outcome, Some(dir)) => check(project, &outcome, &dir),
                (outcome, None) => {
                    assert_ne!(outcome.code, Some(0));
                    false
                }
            }));
        passed += u64::from(has_passed.unwrap_or_else(|_| panic!("seed {seed}: {fault:?}")));
    }
    assert!((1..runs * 3 / 4).contains(&passed), "{passed} runs passed, so the faults came too early or too late");

    project.cowork(&["daemon", "stop"]).exits(0);
    eventually("every sandbox to go", || project.sandboxes().is_empty().then_some(()));
    for file in
        walkdir::WalkDir::new(project.root.path()).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let content = std::fs::read(file.path()).unwrap();
        assert!(!String::from_utf8_lossy(&content).contains(&secret), "{}", file.path().display());
    }
}
