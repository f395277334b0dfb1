//! Past runs: their pages, `GetRun` for those that are not in memory, and the times of events.

use super::{block_on, caller, code, connect, ok, real, restart};
use crate::support::Project;
use cowork_sdk::Client;
use cowork_sdk::v1::answer_gate_request::{Answer, Choice};
use cowork_sdk::v1::run_status::State;
use cowork_sdk::v1::{self, activity, run_event::Event};
use cowork_test_macros::e2e;
use serde_json::json;
use std::io::Write;
use tokio_stream::StreamExt;
use tonic::{Code, Streaming};

/// Adds rows to the index, each with its id, its day in August, and the folder that it was started in.
fn append(project: &Project, rows: impl IntoIterator<Item = (String, u32, Option<String>)>) {
    std::fs::create_dir_all(project.runs_root()).unwrap();
    let mut index =
        std::fs::File::options().create(true).append(true).open(project.runs_root().join("index.jsonl")).unwrap();
    for (id, day, folder) in rows {
        let row = json!({
            "v": 1, "ts": format!("2026-08-{day:02}T12:00:00.000Z"), "command": "run", "scenario": format!("day-{day}"),
            "runId": id, "fidelity": "container", "baseline": "1.0", "result": "success", "pass": true,
            "outDir": format!("/gone/a/{id}"), "git": {}, "project": folder,
        });
        index.write_all(format!("{row}\n").as_bytes()).unwrap();
    }
}

fn ids(runs: &[v1::PastRun]) -> Vec<&str> {
    runs.iter().map(|run| run.run_id.as_str()).collect()
}

fn request(project: &Project, body: &str) -> v1::RunRequest {
    project.scenario(body);
    v1::RunRequest { caller: caller(project), scenario: "test.yaml".into(), ..Default::default() }
}

async fn all<T>(stream: Streaming<T>) -> Vec<T> {
    stream.collect::<Result<_, _>>().await.unwrap()
}

/// Runs it to its end, and returns its id.
async fn run(client: &Client, request: v1::RunRequest) -> String {
    all(ok(client.runs().run(request).await)).await.remove(0).run_id
}

fn get(run_id: &str, caller: Option<v1::Caller>) -> v1::GetRunRequest {
    v1::GetRunRequest { run_id: run_id.into(), caller }
}

async fn is_in_memory(client: &Client, run_id: &str) -> bool {
    let scope = Some(v1::Scope { run_id: Some(run_id.into()), project: None });
    !ok(client.runs().list_runs(v1::ListRunsRequest { scope, include_ended: true }).await).runs.is_empty()
}

#[e2e]
fn pages_stay_whole_while_runs_are_added(project: &mut Project) {
    // Many rows share a time, so the time alone cannot mark a page's end.
    append(project, (0..1200).map(|number| (format!("local_{number}"), 1 + number % 7, None)));
    block_on(async {
        let mut client = connect(project).await;
        let first = v1::ListPastRunsRequest { caller: caller(project), ..Default::default() };
        let stats = v1::GetStatsRequest { caller: caller(project), list_runs: true, ..Default::default() };
        let whole = ok(client.history().get_stats(stats).await).runs;
        for (page_size, expected) in [(0, 100), (u32::MAX, 1000)] {
            let page = client.history().list_past_runs(v1::ListPastRunsRequest { page_size, ..first.clone() }).await;
            assert_eq!(ok(page).runs, whole[..expected]);
        }

        let (mut seen, mut next, mut pages) =
            (Vec::new(), v1::ListPastRunsRequest { page_size: 300, ..first.clone() }, 0);
        loop {
            let page = ok(client.history().list_past_runs(next.clone()).await);
            seen.extend(page.runs);
            (next.page_token, pages) = (page.next_page_token, pages + 1);
            if next.page_token.is_empty() {
                break;
            }
            append(project, [(format!("local_new{pages}"), 7, None)]);
            client = restart(project, client).await;
        }
        assert_eq!((pages, seen), (4, whole));
        assert_eq!(ok(client.history().list_past_runs(first.clone()).await).runs[0].run_id, "local_new3");
        let wrong = v1::ListPastRunsRequest { page_token: "next".into(), ..first };
        assert_eq!(code(client.history().list_past_runs(wrong).await), Code::InvalidArgument);
    });
}

#[e2e]
fn past_runs_are_chosen_by_project(project: &mut Project) {
    project.write("app/tests/a", "");
    let own = real(project, "").trim_end_matches('/').to_owned();
    let folders =
        [Some(own), Some(real(project, "app")), Some(real(project, "app/tests")), Some(real(project, "apple")), None];
    append(
        project,
        ["own", "app", "below", "beside", "unknown"]
            .iter()
            .zip(1..)
            .zip(folders)
            .map(|((id, day), folder)| (id.to_string(), day, folder)),
    );
    block_on(async {
        let mut history = connect(project).await.history();
        for (folder, all_projects, scenario, expected) in [
            (None, false, None, &["unknown", "own"][..]),
            (None, true, None, &["unknown", "beside", "below", "app", "own"]),
            (Some("app"), false, None, &["below", "app"]),
            (Some("./app/"), true, Some("day-2"), &["app"]),
            (Some("nowhere"), true, None, &[]),
        ] {
            let (caller, project, scenario) = (caller(project), folder.map(String::from), scenario.map(String::from));
            let page = v1::ListPastRunsRequest { caller, project, all_projects, scenario, ..Default::default() };
            assert_eq!(ids(&ok(history.list_past_runs(page.clone()).await).runs), expected);
            let v1::ListPastRunsRequest { caller, project, scenario, .. } = page;
            let stats =
                v1::GetStatsRequest { caller, project, all_projects, scenario, list_runs: true, ..Default::default() };
            assert_eq!(ids(&ok(history.get_stats(stats).await).runs), expected);
        }
    });
}

#[e2e]
fn a_run_is_known_after_a_restart(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_HARNESS_RUNS_DIR", "runs");
    block_on(async {
        let client = connect(project).await;
        let (passes, asks) =
            ("model_script: [bash: echo, Done.]", "model_script: [ask: {question: 'Which?', options: [A, B]}, Done.]");
        let mut before = Vec::new();
        for (body, purpose) in [
            (passes, v1::run_request::Purpose::Unspecified),
            ("model_script: [Done.]\nassert: [tool_called: Write]", v1::run_request::Purpose::Unspecified),
            (asks, v1::run_request::Purpose::Unspecified),
            (passes, v1::run_request::Purpose::Chat),
        ] {
            let run_id = run(
                &client,
                v1::RunRequest { label: Some("tag".into()), purpose: purpose.into(), ..request(project, body) },
            )
            .await;
            before.push(ok(client.runs().get_run(get(&run_id, None)).await));
        }
        assert_eq!(
            Vec::from_iter(before.iter().map(|run| run.finished.as_ref().unwrap().pass)),
            [true, false, false, true]
        );

        let client = restart(project, client).await;
        let lasting = |run: v1::RunStatus| {
            (run.state, run.project, run.scenario, run.run_dir, run.label, run.tool_counts, run.pass, run.failure)
        };
        for known in &before {
            let status = known.status.clone().unwrap();
            for caller in [None, caller(project)] {
                let read = ok(client.runs().get_run(get(&status.run_id, caller)).await);
                assert_eq!(read.finished, known.finished);
                let read = read.status.unwrap();
                assert!(0 < read.started_at_unix_ms && read.started_at_unix_ms <= read.ended_at_unix_ms(), "{read:?}");
                assert_eq!(lasting(read), lasting(status.clone()));
            }
        }

        // Without the index, only the caller's runs root leads to a run.
        let v1::RunStatus { run_id, run_dir, .. } = before[0].status.clone().unwrap();
        std::fs::remove_file(project.path("runs/index.jsonl")).unwrap();
        let mut runs = client.runs();
        assert_eq!(code(runs.get_run(get(&run_id, None)).await), Code::NotFound);
        assert!(ok(runs.get_run(get(&run_id, caller(project))).await).finished.unwrap().pass);
        std::fs::create_dir(format!("{run_dir}/turns/2")).unwrap();
        assert_eq!(code(runs.get_run(get(&run_id, caller(project))).await), Code::FailedPrecondition);
        std::fs::remove_dir_all(&run_dir).unwrap();
        for unknown in [&run_id, "", "..", "../test"] {
            assert_eq!(code(runs.get_run(get(unknown, caller(project))).await), Code::NotFound);
        }
    });
}

#[e2e]
fn refusals_push_no_run_out_of_memory_and_one_that_has_left_is_read(project: &mut Project) {
    project.use_any_backend();
    block_on(async {
        let client = connect(project).await;
        // Its events alone are more than the daemon keeps of runs that have ended.
        let large = run(&client, request(project, &format!("model_script: [{}]", "word ".repeat(200_000)))).await;
        let known = ok(client.runs().get_run(get(&large, None)).await);
        for _ in 0..120 {
            assert_eq!(code(client.runs().start_run(request(project, "asert: []")).await), Code::InvalidArgument);
        }
        let kept = ok(client.runs().list_runs(v1::ListRunsRequest { scope: None, include_ended: true }).await).runs;
        assert_eq!(kept.iter().filter(|run| run.state() == State::Refused).count(), 100);
        assert!(is_in_memory(&client, &large).await);

        run(&client, request(project, "model_script: [Done.]")).await;
        assert!(!is_in_memory(&client, &large).await);
        assert!(ok(client.runs().get_run(get(&large, None)).await).finished == known.finished);
    });
}

#[e2e]
fn events_have_times_and_parents(project: &mut Project) {
    project.use_any_backend();
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    block_on(async {
        let (client, began) = (connect(project).await, now());
        let script = "[ask: {question: 'Which?', options: [A, B]}, agent: {prompt: Count., turns: [bash: echo, Counted.]}, Done.]";
        let started = ok(client
            .runs()
            .start_run(request(project, &format!("on_unanswered: wait\nmodel_script: {script}")))
            .await);
        let run_id = started.run_id;
        let watch =
            v1::WatchRequest { scope: Some(v1::Scope { run_id: Some(run_id.clone()), project: None }), after: None };
        let statuses = ok(client.runs().watch_status(watch.clone()).await);
        let mut gates = ok(client.gates().watch_gates(watch.clone()).await);
        let opened = gates.message().await.unwrap().unwrap();
        let late = ok(client.gates().watch_gates(watch).await).message().await.unwrap().unwrap();
        assert_eq!(late, opened);
        let answer = Some(Answer::Choose(Choice { labels: vec!["A".into()] }));
        ok(client
            .gates()
            .answer_gate(v1::AnswerGateRequest { run_id: run_id.clone(), gate: 1, answer, by_human: false })
            .await);

        let (gates, statuses) = ([vec![opened], all(gates).await].concat(), all(statuses).await);
        let events = all(ok(client.runs().watch_run(v1::WatchRunRequest { run_id, after: None }).await)).await;
        for times in [
            Vec::from_iter(gates.iter().map(|event| event.at_unix_ms)),
            statuses.iter().map(|status| status.updated_at_unix_ms).collect(),
            events.iter().map(|event| event.at_unix_ms).collect(),
        ] {
            assert!(times.len() >= 3 && [&[began], &times[..], &[now()]].concat().is_sorted(), "{times:?}");
        }
        let (last, earlier) = statuses.split_last().unwrap();
        assert_eq!(last.ended_at_unix_ms, Some(last.updated_at_unix_ms));
        assert!(earlier.iter().all(|status| status.ended_at_unix_ms.is_none()));

        let activities = Vec::from_iter(events.into_iter().filter_map(|event| match event.event {
            Some(Event::Activity(activity)) => Some(activity),
            _ => None,
        }));
        let [dispatch, inner] =
            ["Agent", "Bash"].map(|tool| activities.iter().find(|call| call.subject == tool).unwrap());
        let result =
            activities.iter().find(|it| it.kind() == activity::Kind::ToolResult && it.tool_use_id == inner.tool_use_id);
        assert!(dispatch.parent_tool_use_id.is_empty() && !dispatch.tool_use_id.is_empty());
        assert_eq!([inner, result.unwrap()].map(|it| &it.parent_tool_use_id), [&dispatch.tool_use_id; 2]);
    });
}
