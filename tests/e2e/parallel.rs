//! Which runs of a suite go at once, and how a parallel suite is shown.

use crate::support::server::{Server, say, turn};
use crate::support::{Outcome, Project, Tmux, assert_has, eventually, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};

const HOLD: &str = "bash: 'touch mnt/outputs/held; until [ -e mnt/outputs/go ]; do sleep 0.05; done'";

fn add(project: &Project, name: &str, body: &str) {
    project.write(&format!("suite/{name}.yaml"), format!("fidelity: container\nprompt: Do {name}.\n{body}"));
}

/// One that works in the user's own `folder`.
fn add_writer(project: &Project, name: &str, folder: &str, turns: &str) {
    let head = format!("fidelity: hostloop\nallow_host_writes: true\nsession: {{folders: [from: ../{folder}]}}");
    project.write(&format!("suite/{name}.yaml"), format!("{head}\nprompt: Go.\nmodel_script: [{turns}, Done.]"));
}

/// When the tests run as root, the sandbox's user is another.
fn share(project: &Project, file: &str) {
    project.write(file, "");
    for path in project.path(file).ancestors().take(2) {
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    }
}

/// Waits until a run of `name` has reached `HOLD`, and returns the file that lets it go on.
fn held(project: &Project, name: &str) -> PathBuf {
    eventually(name, || {
        let runs = project.runs_root().join(name).read_dir().ok()?.flatten();
        let mut outputs = runs.map(|run| run.path().join("work/session/mnt/outputs"));
        outputs.find(|dir| std::fs::remove_file(dir.join("held")).is_ok()).map(|dir| dir.join("go"))
    })
}

fn release(go: PathBuf) {
    std::fs::write(go, "").unwrap();
}

fn has_begun(project: &Project, name: &str) -> bool {
    project.runs_root().join(name).exists()
}

fn scenarios(envelope: &Value) -> Value {
    envelope["results"].as_array().unwrap().iter().map(|result| result["scenario"].clone()).collect()
}

#[e2e]
fn a_token_free_suite_is_parallel_and_reported_in_order(project: &mut Project) {
    project.use_any_backend();
    add(project, "a", &format!("model_script: [{HOLD}, Done.]"));
    ["b", "c", "d"].iter().for_each(|name| add(project, name, "model_script: [Done.]"));
    let client = project.spawn(&["run", "suite", "--junit", "junit.xml", "--output-format", "json"]);
    let first = held(project, "a");
    eventually("the others to end", || (project.stats(&[]).as_array()?.len() == 3).then_some(()));
    release(first);
    assert_eq!(scenarios(&Outcome::of(client).exits(0).envelope()), json!(["a", "b", "c", "d"]));
    let junit = project.read("junit.xml");
    assert!(["a", "b", "c", "d"].map(|name| junit.find(&format!("name=\"{name}\"")).unwrap()).is_sorted(), "{junit}");
}

#[e2e]
fn an_error_lets_the_runs_under_way_finish_and_starts_no_more(project: &mut Project) {
    project.use_any_backend();
    project.configure_daemon("max_runs: 2");
    add(project, "a", &format!("model_script: [{HOLD}, Done.]"));
    add(project, "b", "model_script: [ask: {question: Which?, options: [A, B]}, Done.]");
    add(project, "c", "model_script: [Done.]");
    let mut client = project.background(&["run", "suite"]);
    client.stderr.until("the partial run is in");
    release(held(project, "a"));
    client.stderr.until("1 passed, 0 failed, 1 inconclusive (1 error), 1 not started");
    assert_eq!((client.exit_code(), has_begun(project, "c")), (Some(2), false));
}

#[e2e]
fn runs_that_spend_go_one_at_a_time_beside_those_that_do_not(project: &mut Project) {
    project.use_any_backend();
    let (answer, answers) = mpsc::channel();
    let answers = Arc::new(Mutex::new(answers));
    let model = Server::start(move |_, out| {
        answers.lock().unwrap().recv().map(|()| turn(out, &say("Done."))).unwrap_or_default();
    });
    project.go_live(&model);
    add(project, "a", "");
    add(project, "b", "");
    add(project, "free", "model_script: [Done.]");
    for flags in [&[][..], &["--detach"]] {
        let asked = model.seen().len();
        let mut client = project.background(&[&["run", "suite"], flags].concat());
        let ended = |count: usize| {
            (project.json(&["stats", "--runs"]).envelope()["runs"].as_array()?.len() == count).then_some(())
        };
        eventually("the free run to end", || ended(asked / 2 * 3 + 1));
        eventually("the first to ask", || (model.seen().len() > asked).then_some(()));
        assert_eq!((model.seen().len(), has_begun(project, "b")), (asked + 1, asked > 0));
        assert_has(&model.seen()[asked].body, "Do a.");
        if !flags.is_empty() {
            client.stderr.until("such runs go one at a time");
            assert_has(&project.cowork(&["status"]).exits(0).stdout, "queued");
        }
        (0..2).for_each(|_| answer.send(()).unwrap());
        eventually("all to end", || ended(asked / 2 * 3 + 3));
        assert_eq!(client.exit_code(), Some(0));
    }
}

#[e2e]
fn runs_that_may_ask_a_person_go_one_at_a_time(project: &mut Project) {
    project.use_any_backend();
    let asks = "on_unanswered: wait\nmodel_script: [ask: {question: Which?, options: [A, B]}, Done.]";
    add(project, "a", asks);
    add(project, "b", asks);
    add(project, "free", "model_script: [Done.]");
    let client = project.background(&["run", "suite"]);
    eventually("the free run to end", || (project.stats(&[]).as_array()?.len() == 1).then_some(()));
    client.stderr.until("[gate 1]");
    assert!(!has_begun(project, "b"));
}

#[e2e(native)]
fn runs_that_share_a_writable_folder_keep_their_order_whatever_jobs_says(project: &mut Project) {
    share(project, "books/2027/log");
    std::os::unix::fs::symlink("books/2027", project.path("current")).unwrap();
    add_writer(project, "a", "books", &format!("{HOLD}, bash: echo a >> mnt/books/2027/log"));
    add_writer(project, "b", "current", "bash: echo b >> mnt/2027/log");
    let reads = "session: {uploads: [../current/log]}\nmodel_script: [bash: paste -s -d+ mnt/uploads/log, Done.]";
    add(project, "c", &format!("{reads}\nassert: [tool_result_contains: a+b]"));
    add(project, "free", "model_script: [Done.]");
    let client = project.spawn(&["run", "suite", "--jobs", "2"]);
    let first = held(project, "a");
    eventually("the free run to end", || (project.stats(&[]).as_array()?.len() == 1).then_some(()));
    assert_eq!(["b", "c"].map(|name| has_begun(project, name)), [false; 2]);
    release(first);
    Outcome::of(client).exits(0);
    assert_eq!(project.read("books/2027/log"), "a\nb\n");
}

#[e2e(native)]
fn a_run_waits_for_another_jobs_folder_and_then_sees_what_was_written(project: &mut Project) {
    share(project, "books/old");
    add_writer(project, "writer", "books", &format!("{HOLD}, bash: touch mnt/books/fresh"));
    let reads = "session: {folders: [from: ../books]}\nmodel_script: [bash: ls mnt/books, Done.]";
    add(project, "reader", &format!("{reads}\nassert: [tool_result_contains: fresh]"));
    let writer = project.cowork(&["run", "suite/writer.yaml", "--detach"]).exits(0).stdout;
    let go = held(project, "writer");
    let unwanted = project.cowork(&["run", "suite/writer.yaml", "--detach"]).exits(0).stdout;
    project.cowork(&["cancel", unwanted.trim()]).exits(0);
    let mut reader = project.background(&["run", "suite/reader.yaml"]);
    reader.stderr.until(&format!("behind {}, since they share the writable folder", writer.trim()));
    assert_eq!(pick(&project.daemon_status()["queue"], &["running", "queued"]), json!([1, 0]));
    release(go);
    assert_eq!(reader.exit_code(), Some(0));
}

#[e2e]
fn copies_of_one_folder_are_not_shared(project: &mut Project) {
    project.use_any_backend();
    project.write("books/log", "");
    let body = format!("session: {{folders: [from: ../books]}}\nmodel_script: [{HOLD}, Done.]");
    ["a", "b"].iter().for_each(|name| add(project, name, &body));
    let client = project.spawn(&["run", "suite"]);
    ["a", "b"].map(|name| held(project, name)).into_iter().for_each(release);
    Outcome::of(client).exits(0);
}

#[e2e]
fn each_failure_is_printed_in_one_piece_with_the_tools_error_once(project: &mut Project) {
    project.use_any_backend();
    let fail = |word: &str| format!("'echo {word} | tr a-z A-Z >&2; exit 3'");
    let meant = |word| format!("model_script: [{{bash: {}, fails: true}}, {HOLD}, Done.]", fail(word));
    add(project, "meant", &format!("{}\nassert: [tool_called: Write]", meant("expected")));
    add(project, "passing", &meant("harmless"));
    add(project, "unmeant", &format!("model_script: [{HOLD}, bash: {}, Done.]", fail("surprise")));
    let client = project.spawn(&["run", "suite", "-j", "3"]);
    ["meant", "passing", "unmeant"].map(|name| held(project, name)).into_iter().for_each(release);
    let text = Outcome::of(client).exits(1).stderr;
    let counts =
        ["EXPECTED", "echo expected", "SURPRISE", "echo surprise", "HARMLESS"].map(|it| text.matches(it).count());
    assert_eq!(counts, [1, 1, 1, 1, 0], "{text}");
    for (name, error) in [("meant", "EXPECTED"), ("unmeant", "SURPRISE")] {
        let block = text.split(&format!("\n{name} (local_")).nth(1).unwrap();
        let block = block.split_once(&format!("\nFAIL {name} (")).unwrap().0;
        assert!(block.contains(error) && block.lines().skip(1).all(|line| line.starts_with("  ")), "{text}");
    }
}

#[e2e(needs(Tmux::obstacle))]
fn a_terminal_shows_a_bar_with_the_tests_under_way(project: &mut Project) {
    project.use_any_backend();
    add(project, "quick", "model_script: [Done.]");
    add(project, "slow", &format!("model_script: [{HOLD}, Done.]"));
    let terminal = Tmux::start(project, &["run", "suite"]);
    assert_has(&terminal.shows("1 passed, 0 failed; running slow"), " 1/2 ");
    release(held(project, "slow"));
    let screen = terminal.shows("exit 0");
    assert!(screen.contains("\n2 passed, 0 failed\n") && !screen.contains("running"), "{screen}");
}
