//! `service Jobs`, as a program uses it, and `--detach` in each mode.

use crate::api::{all, caller, connect, with_client};
use crate::support::server::{Server, say};
use crate::support::{Project, assert_has, eventually, signal};
use cowork_sdk::Client;
use cowork_sdk::v1::job_event::Event;
use cowork_sdk::v1::{self, JobMode, Outcome};
use cowork_test_macros::e2e;
use tonic::Code;

const COPIES: &str = "fidelity: container
prompt: Go.
session: {uploads: [../word]}
model_script: [bash: cat mnt/uploads/word > mnt/outputs/word, Done.]
assert:
  - file_exists: outputs/word
  - result: success
    artifact_text: {artifact: outputs/word, contains: [one]}
";
const WAITS: &str = "model_script: [bash: sleep 600, Done.]";

fn job(project: &Project, mode: JobMode, target: &str) -> v1::JobRequest {
    v1::JobRequest { caller: caller(project), mode: mode.into(), targets: vec![target.into()], ..Default::default() }
}

/// The tests in the order in which they ended, and the job.
async fn run(client: &Client, request: v1::JobRequest) -> (Vec<v1::TestResult>, v1::Job) {
    let (events, mut tests) = (all(client.jobs().run_job(request).await).await, Vec::new());
    assert!(events.windows(2).all(|pair| pair[0].seq + 1 == pair[1].seq && pair[0].at_unix_ms <= pair[1].at_unix_ms));
    for event in events {
        match event.event.unwrap() {
            Event::TestFinished(test) => tests.push(test),
            Event::Finished(job) => return (tests, job),
            _ => {}
        }
    }
    panic!("the job did not finish");
}

async fn get(client: &Client, id: &str) -> v1::Job {
    client.jobs().get_job(v1::GetJobRequest { job_id: id.into() }).await.unwrap().into_inner()
}

fn place(project: &Project, at: &Option<v1::Location>) -> String {
    let at = at.as_ref().unwrap();
    format!("{}:{}:{}", at.file.strip_prefix(project.path("").to_str().unwrap()).unwrap(), at.line, at.column)
}

#[e2e]
fn a_folder_is_recorded_and_rerun_and_each_failure_has_its_place(project: &mut Project) {
    project.write("word", "one");
    project.write("suite/copies.yaml", COPIES);
    project.write("suite/torn.yaml", "prompt: [");
    with_client(project, async |project, client| {
        let (tests, recorded) = run(&client, job(project, JobMode::Record, "suite")).await;
        assert_has(&tests[0].error.as_ref().unwrap().message, "suite/torn.yaml:1:");
        assert_eq!(tests[1].cassette.as_ref().unwrap().file, "cassettes/copies.cassette.json");
        assert_eq!((tests[1].outcome(), recorded.outcome()), (Outcome::Passed, Outcome::Inconclusive));

        project.write("word", "two");
        let (tests, rerun) = run(&client, job(project, JobMode::Rerun, "cassettes")).await;
        let result = tests[0].result.as_ref().unwrap();
        let entries = result.assertions.iter().map(|it| (it.outcome(), place(project, &it.location)));
        let expected =
            [(Outcome::Passed, "suite/copies.yaml:6:5".into()), (Outcome::Failed, "suite/copies.yaml:8:5".into())];
        assert_eq!(Vec::from_iter(entries), expected);
        assert_eq!(place(project, &result.failures[0].location), "suite/copies.yaml:8:5");
        assert_eq!(
            (result.scenario_file.as_deref(), &*result.divergences[0].kind),
            (project.path("suite/copies.yaml").to_str(), "file")
        );
        assert_eq!((rerun.outcome(), rerun.tally.unwrap().failed), (Outcome::Failed, 1));

        let format = v1::render_request::Format::Junit.into();
        let request =
            v1::RenderRequest { caller: caller(project), format, job_id: Some(rerun.job_id), targets: Vec::new() };
        let report = client.reports().render(request).await.unwrap().into_inner();
        assert!(!report.pass && report.content.contains(r#"file="suite/copies.yaml" line="8""#), "{}", report.content);
        let request =
            v1::RenderRequest { caller: caller(project), targets: vec!["cassettes".into()], ..Default::default() };
        assert_has(&client.reports().render(request).await.unwrap().into_inner().content, "<h2>copies</h2>");
    });
}

#[e2e]
fn a_skipped_or_unavailable_check_shifts_no_place(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [Done.]\nassert:\n  - no_mcp_error: true\n  - result: success");
    project.cowork(&["record", "test.yaml"]).exits(0);
    project.edit(
        "test.yaml",
        "result: success",
        "result: success\n  - no_path_denied: true\nexpect_denied: [a.example]",
    );
    with_client(project, async |project, client| {
        let request = v1::ReplayRequest {
            caller: caller(project),
            cassette: crate::support::TEST_CASSETTE.into(),
            ..Default::default()
        };
        let result = client.runs().replay(request).await.unwrap().into_inner().result.unwrap();
        let entries = result
            .assertions
            .iter()
            .map(|it| format!("{} {:?} {}", it.key, it.outcome(), place(project, &it.location)));
        let expected = [
            "result Passed test.yaml:6:5",
            "no_path_denied Inconclusive test.yaml:7:5",
            "egress_denied Failed test.yaml:8:17",
        ];
        assert_eq!(Vec::from_iter(entries), expected);
        assert_eq!((result.outcome(), &*result.skipped_checks[0].text), (Outcome::Failed, "no_mcp_error: true"));
    });
}

#[e2e]
fn a_job_is_known_after_a_restart_and_a_killed_one_is_no_pass(project: &mut Project) {
    project.write("matrix.yaml", "models: [a, b]");
    project.scenario("model_script: [Done.]");
    with_client(project, async |project, client| {
        let matrix = Some(v1::job_request::Matrix { file: "matrix.yaml".into(), ..Default::default() });
        let repeat = Some(v1::job_request::Repeat { times: 2, ..Default::default() });
        let request = v1::JobRequest { matrix, repeat, concurrency: 2, ..job(project, JobMode::Run, "test.yaml") };
        let started = client.jobs().start_job(request).await.unwrap().into_inner();
        assert_eq!((started.planned_runs, started.outcome()), (4, Outcome::Unspecified));
        let events =
            all(client.jobs().watch_job(v1::WatchJobRequest { job_id: started.job_id.clone(), after: None }).await)
                .await;
        assert!(matches!(
            (&events[0].event, &events.last().unwrap().event),
            (Some(Event::Planned(_)), Some(Event::Finished(_)))
        ));

        project.scenario(WAITS);
        let doomed = client.jobs().start_job(job(project, JobMode::Run, "test.yaml")).await.unwrap().into_inner();
        signal(client.status.pid, rustix::process::Signal::KILL);
        eventually("a new daemon", || (project.cowork(&["daemon", "start"]).code == Some(0)).then_some(()));
        let client = connect(project).await;

        let ended = get(&client, &started.job_id).await;
        let tally = ended.tally.clone().unwrap();
        assert_eq!((ended.outcome(), tally.passed, tally.not_started, ended.targets.len()), (Outcome::Passed, 4, 0, 1));
        let tests = ended.tests.iter().map(|test| (test.index, test.variant()));
        assert_eq!(Vec::from_iter(tests), [(0, "[a]"), (1, "[a]"), (2, "[b]"), (3, "[b]")]);
        assert_eq!(Vec::from_iter(ended.groups.iter().map(|group| group.passes)), [2, 2]);
        let killed = get(&client, &doomed.job_id).await;
        assert_eq!(killed.outcome(), Outcome::Inconclusive);
        assert_has(&killed.error.unwrap().message, "the daemon died");

        let list = async |project: &std::path::Path| {
            let request = v1::ListJobsRequest { project: project.to_str().map(Into::into), include_ended: true };
            Vec::from_iter(
                client.jobs().list_jobs(request).await.unwrap().into_inner().jobs.into_iter().map(|job| job.job_id),
            )
        };
        assert_eq!(list(&project.path("")).await, [doomed.job_id, started.job_id]);
        assert_eq!(list(project.home()).await, [""; 0]);
    });
}

#[e2e]
fn a_job_that_is_refused_starts_nothing_and_is_not_kept(project: &mut Project) {
    let model = Server::model(vec![say("Done.")]);
    project.go_live(&model);
    project.write("suite/deep/paid.yaml", "fidelity: container\nprompt: Go.");
    with_client(project, async |project, client| {
        let plain = job(project, JobMode::Run, "suite");
        for (request, why) in [
            (plain.clone(), "found only in a subfolder: suite/deep/paid.yaml"),
            (job(project, JobMode::Rerun, "gone.json"), "there is no cassette or folder at gone.json"),
            (job(project, JobMode::Run, "/dev/stdin"), "cannot read the caller's stdin"),
            (job(project, JobMode::Critique, "suite"), "needs `critique.folder`"),
            (v1::JobRequest { targets: Vec::new(), ..plain.clone() }, "either `targets`"),
            (v1::JobRequest { shard: Some(Default::default()), ..plain.clone() }, "must be I/N"),
            (v1::JobRequest { repeat: Some(Default::default()), ..plain.clone() }, "from 2 to 100"),
            (v1::JobRequest { mode: 99, ..plain.clone() }, "does not know that `mode`"),
        ] {
            let refusal = client.jobs().start_job(request).await.unwrap_err();
            assert_eq!(refusal.code(), Code::InvalidArgument);
            assert_has(refusal.message(), why);
        }
        let kept = client.jobs().list_jobs(v1::ListJobsRequest { project: None, include_ended: true }).await.unwrap();
        assert_eq!((kept.get_ref().jobs.len(), model.seen().len()), (0, 0));
        let outside = client.jobs().get_job(v1::GetJobRequest { job_id: "../index.db".into() }).await;
        assert_eq!(outside.unwrap_err().code(), Code::NotFound);

        let (_, ended) = run(&client, v1::JobRequest { confirmed: vec!["suite/deep/paid.yaml".into()], ..plain }).await;
        assert_eq!((ended.outcome(), model.seen().len()), (Outcome::Passed, 1));
    });
}

#[e2e]
fn a_job_ends_with_its_client_unless_it_is_detached(project: &mut Project) {
    project.use_any_backend();
    project.scenario(WAITS);
    let attached = project.background(&["run", "test.yaml", "--repeat", "3", "-j", "1"]);
    attached.stderr.until("[status]");
    let id = project.json(&["jobs"]).exits(0).envelope()["jobs"][0]["jobId"].as_str().unwrap().to_owned();
    drop(attached);
    let ended = project.json(&["jobs", &id, "--wait"]).exits(1).envelope();
    assert_eq!((&ended["outcome"], &ended["tally"]["notStarted"]), (&"inconclusive".into(), &2.into()));

    let id = project.cowork(&["run", "test.yaml", "--repeat", "3", "-j", "1", "--detach"]).exits(0).stdout;
    eventually("its first run", || (project.run_dirs().len() == 2).then_some(()));
    assert_has(&project.cowork(&["jobs"]).exits(0).stdout, &format!("{}  run   running", id.trim()));
    project.cowork(&["cancel", id.trim()]).exits(0);
    assert_has(&project.cowork(&["jobs", id.trim()]).exits(1).stdout, "ended early: the run was cancelled");
    assert_eq!((project.run_dirs().len(), &project.daemon_status()["activeJobs"]), (2, &0.into()));
}

#[e2e]
fn each_mode_can_be_detached(project: &mut Project) {
    project.use_any_backend();
    project.write("word", "one");
    project.write("suite/copies.yaml", COPIES);
    let detach = |project: &Project, args: &[&str]| {
        project.cowork(&[args, &["--detach"]].concat()).exits(0).stdout.trim().to_owned()
    };
    project.cowork(&["jobs", &detach(project, &["record", "suite"]), "--wait"]).exits(0);
    project.write("word", "two");
    let rerun = project.cowork(&["jobs", &detach(project, &["rerun", "cassettes"]), "--wait"]).exits(1);
    assert_has(&rerun.stdout, "✗ suite/copies.yaml:8:5: artifact_text");

    let watch = detach(project, &["watch", "suite"]);
    let has_counted = |key: &str| (project.json(&["jobs", &watch]).envelope()["tally"][key] == 1).then_some(());
    eventually("the first run", || has_counted("failed"));
    project.write("word", "one");
    eventually("the run after the save", || has_counted("passed"));
    assert_has(&project.cowork(&["daemon", "stop"]).exits(2).stderr, "1 job(s) in hand");
    project.cowork(&["cancel", &watch]).exits(0);

    project.write("kit/SKILL.md", "---\ndescription: Reports.\n---\nAdd up the rows.");
    let model = Server::start(|_, out| crate::support::server::turn(out, &say(r#"{"items": []}"#)));
    project.go_live(&model);
    let critique = detach(project, &["critique", "kit", "--prompt", "Sum it."]);
    assert_has(&project.cowork(&["jobs", &critique, "--wait"]).exits(0).stdout, "No findings.");
}

#[e2e]
fn a_cassette_goes_to_the_callers_own_stdout(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [Done.]");
    let written = project.cowork(&["record", "test.yaml", "--out", "/dev/stdout"]).exits(0).stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&written).unwrap()["scenario"]["name"], "test");
}

#[e2e]
fn a_caller_may_have_its_dotenv_read(project: &mut Project) {
    project.scenario("model_script: [Done.]");
    project.write(".env", "\u{feff}COWORK_HARNESS_RUNS_DIR=kept\r\n");
    with_client(project, async |project, client| {
        for (read_dotenv, root) in [(false, project.runs_root()), (true, project.path("kept"))] {
            let caller = caller(project).map(|caller| v1::Caller { read_dotenv, ..caller });
            let (tests, _) = run(&client, v1::JobRequest { caller, ..job(project, JobMode::Run, "test.yaml") }).await;
            assert_has(tests[0].result.as_ref().unwrap().run_dir(), root.to_str().unwrap());
        }
    });
}
