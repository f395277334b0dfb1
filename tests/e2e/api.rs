//! `cowork.v1`, as a plugin would use it.

use crate::support::{Project, assert_has};
use cowork_sdk::v1::answer_gate_request::{Answer, Choice};
use cowork_sdk::v1::run_status::State;
use cowork_sdk::v1::{self, gate_event, run_event::Event};
use cowork_sdk::{Address, Client};
use cowork_test_macros::e2e;
use tokio_stream::StreamExt;
use tonic::Code;

pub fn with_client(project: &mut Project, test: impl AsyncFnOnce(&Project, Client)) {
    project.use_any_backend();
    project.cowork(&["daemon", "start"]).exits(0);
    tokio::runtime::Runtime::new().unwrap().block_on(async { test(project, connect(project).await).await });
}

pub async fn connect(project: &Project) -> Client {
    Client::find(&Address::new(project.state_dir())).await.unwrap().unwrap()
}

pub fn caller(project: &Project) -> Option<v1::Caller> {
    Some(v1::Caller {
        cwd: project.path("").to_str().unwrap().into(),
        env: project.env.clone().into_iter().collect(),
        ..Default::default()
    })
}

fn request(project: &Project, body: &str) -> v1::RunRequest {
    project.scenario(body);
    v1::RunRequest { caller: caller(project), scenario: "test.yaml".into(), ..Default::default() }
}

fn watch(run_id: &str, after: Option<u64>) -> v1::WatchRequest {
    v1::WatchRequest { scope: Some(v1::Scope { run_id: Some(run_id.into()), project: None }), after }
}

fn choose(run_id: &str, gate: u32, label: &str) -> v1::AnswerGateRequest {
    v1::AnswerGateRequest {
        run_id: run_id.into(),
        gate,
        answer: Some(Answer::Choose(Choice { labels: vec![label.into()] })),
        by_human: false,
    }
}

pub async fn all<T>(stream: Result<tonic::Response<tonic::Streaming<T>>, tonic::Status>) -> Vec<T> {
    stream.unwrap().into_inner().collect::<Result<_, _>>().await.unwrap()
}

#[e2e]
fn a_subscriber_that_drops_resumes_without_loss(project: &mut Project) {
    with_client(project, async |project, client| {
        let ask = "ask: {question: 'Which?', options: [A, B]}";
        let body = format!("on_unanswered: wait\nmodel_script: [{ask}, bash: echo, {ask}, Done.]");
        let run_id = client.runs().start_run(request(project, &body)).await.unwrap().into_inner().run_id;
        let steady_gates = client.gates().watch_gates(watch(&run_id, None)).await;

        // It connects again for every event.
        let mut events = Vec::<v1::RunEvent>::new();
        loop {
            let request = v1::WatchRunRequest { run_id: run_id.clone(), after: events.last().map(|event| event.seq) };
            let mut stream = connect(project).await.runs().watch_run(request).await.unwrap().into_inner();
            let Some(event) = stream.message().await.unwrap() else { break };
            if let Some(Event::GateOpened(gate)) = &event.event {
                client.gates().answer_gate(choose(&run_id, gate.number, "B")).await.unwrap();
            }
            events.push(event);
        }
        assert!(matches!(&events.last().unwrap().event, Some(Event::Finished(finished)) if finished.pass));
        assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64));
        assert_eq!(
            all(client.runs().watch_run(v1::WatchRunRequest { run_id: run_id.clone(), after: None }).await).await,
            events
        );

        let gates = all(steady_gates).await;
        assert!(matches!(gates[4].event, Some(gate_event::Event::RunEnded(_))), "{gates:?}");
        for (index, last) in gates.iter().enumerate() {
            assert_eq!(all(client.gates().watch_gates(watch(&run_id, Some(last.seq))).await).await, gates[index + 1..]);
        }
        let late = all(client.runs().watch_status(watch(&run_id, None)).await).await;
        assert_eq!(
            late.iter().map(|status| (status.state(), status.pass)).collect::<Vec<_>>(),
            [(State::Finished, Some(true))]
        );
    });
}

/// Prints 30 MB of text, which is more than a stream keeps.
const FLOODING_AGENT: &str = r#"#!/bin/sh
text=$(head -c 100000 /dev/zero | tr '\0' a)
for _ in $(seq 300); do echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'$text'"}]},"parent_tool_use_id":"t"}'; done
echo '{"type":"result","is_error":false}'
"#;

#[e2e]
fn a_subscriber_that_never_reads_stalls_nothing(project: &mut Project) {
    with_client(project, async |project, client| {
        project.write_program("agent", FLOODING_AGENT);
        let mut request = request(project, "model_script: [Unused.]");
        request
            .caller
            .as_mut()
            .unwrap()
            .env
            .insert("COWORK_AGENT_BINARY".into(), project.path("agent").to_str().unwrap().into());
        let mut owner = connect(project).await.runs().run(request).await.unwrap().into_inner();
        let run_id = owner.message().await.unwrap().unwrap().run_id;
        let from_start = || v1::WatchRunRequest { run_id: run_id.clone(), after: Some(0) };
        let slow = connect(project).await.runs().watch_run(from_start()).await.unwrap().into_inner();

        assert!(all(client.runs().watch_status(watch(&run_id, None)).await).await.last().unwrap().has_ended());
        assert_eq!(slow.collect::<Result<Vec<_>, _>>().await.unwrap_err().code(), Code::OutOfRange);
        let rest = owner.collect::<Result<Vec<_>, _>>().await.unwrap();
        assert!(matches!(rest.last().unwrap().event, Some(Event::Finished(_))) && rest.len() < 300);
    });
}

#[e2e]
fn an_interactive_run_takes_further_turns(project: &mut Project) {
    with_client(project, async |project, client| {
        let request = v1::RunRequest { interactive: true, ..request(project, "model_script: [One., Two., Three.]") };
        let run_id = client.runs().start_run(request).await.unwrap().into_inner().run_id;
        let mut statuses = client.runs().watch_status(watch(&run_id, None)).await.unwrap().into_inner();
        while statuses.message().await.unwrap().unwrap().state() != State::WaitingForTurn {}
        let send = async |last| {
            client.runs().send_turn(v1::SendTurnRequest { run_id: run_id.clone(), text: "More.".into(), last }).await
        };
        send(false).await.and(send(true).await).unwrap();
        assert_eq!(send(false).await.unwrap_err().code(), Code::FailedPrecondition);

        while statuses.message().await.unwrap().is_some() {}
        let finished = client
            .runs()
            .get_run(v1::GetRunRequest { run_id, caller: None })
            .await
            .unwrap()
            .into_inner()
            .finished
            .unwrap();
        assert_eq!((finished.pass, finished.transcript.as_str()), (true, "One.\nTwo.\nThree."));
        for (include_ended, count) in [(false, 0), (true, 1)] {
            let scope = Some(v1::Scope { run_id: None, project: Some(project.root.path().to_str().unwrap().into()) });
            assert_eq!(
                client
                    .runs()
                    .list_runs(v1::ListRunsRequest { scope, include_ended })
                    .await
                    .unwrap()
                    .get_ref()
                    .runs
                    .len(),
                count
            );
        }
    });
}

#[e2e]
fn refusals_have_their_status_codes(project: &mut Project) {
    with_client(project, async |project, client| {
        let refused = client.runs().start_run(request(project, "asert: []")).await.unwrap_err();
        assert_eq!(refused.code(), Code::InvalidArgument);
        assert_has(&v1::Failure::from_status(&refused).unwrap().message, "did you mean `assert`?");
        assert_eq!(client.runs().start_run(request(project, "")).await.unwrap_err().code(), Code::FailedPrecondition);
        assert_eq!(client.gates().watch_gates(watch("local_none", None)).await.unwrap_err().code(), Code::NotFound);
        let mut stale =
            client.runs().watch_status(v1::WatchRequest { scope: None, after: Some(7) }).await.unwrap().into_inner();
        assert_eq!(stale.message().await.unwrap_err().code(), Code::OutOfRange);

        let body = format!("on_unanswered: wait\n{}", crate::gates::ASKS);
        let run_id = client.runs().start_run(request(project, &body)).await.unwrap().into_inner().run_id;
        client.gates().watch_gates(watch(&run_id, None)).await.unwrap().into_inner().message().await.unwrap();
        let mut codes = Vec::new();
        for (gate, label) in [(2, "Red"), (1, "Green"), (1, "Red"), (1, "Blue")] {
            codes.push(
                client
                    .gates()
                    .answer_gate(choose(&run_id, gate, label))
                    .await
                    .map_or_else(|status| status.code(), |_| Code::Ok),
            );
        }
        assert_eq!(codes, [Code::NotFound, Code::InvalidArgument, Code::Ok, Code::AlreadyExists]);
    });
}

#[e2e]
fn a_cassette_is_replayed(project: &mut Project) {
    with_client(project, async |project, client| {
        project.copy_examples();
        let cassette = "cassettes/release-notes.cassette.json";
        let request = v1::ReplayRequest { caller: caller(project), cassette: cassette.into(), ..Default::default() };
        let replayed = client.runs().replay(request).await.unwrap().into_inner();
        let result: serde_json::Value = serde_json::from_str(&replayed.result_json).unwrap();
        assert!(replayed.pass);
        assert_eq!(result["assertions"], project.json(&["replay", cassette]).result()["assertions"]);
    });
}
