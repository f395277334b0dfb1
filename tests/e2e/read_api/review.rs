//! The `Review` service.

use super::{block_on, caller, code, connect, ok, real};
use crate::support::{Project, assert_has};
use cowork_sdk::v1::diff_response::{Changes, Op};
use cowork_sdk::v1::trace_request::View as Wanted;
use cowork_sdk::v1::trace_response::{CallStatus, View, files::Change, step::Kind};
use cowork_sdk::v1::verify_cassettes_request::Pattern;
use cowork_sdk::v1::{self, Outcome, PrivacyClass};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use tonic::Code;

const SCENARIO: &str = r#"answers: [{when_question: Colour, choose: Blue}]
assert: [file_exists: outputs/sum.json, input_unmodified: notes/keep, tool_calls_max: 12]
session: {folders: [from: notes]}
model_script:
  - ask: {question: Colour?, options: [Red, Blue]}
  - bash: echo broken; exit 3
    fails: true
  - agent: {prompt: Count., turns: [bash: 'echo ''{"word": "swordfish", "rows": [1]}'' >mnt/outputs/sum.json', Counted.]}
  - The word is swordfish."#;
const CASSETTE: &str = "kept/a.cassette.json";

/// Returns the run's id. Its folder is `runs/test/<id>`.
fn record(project: &mut Project) -> String {
    project.use_any_backend();
    project.set("COWORK_HARNESS_RUNS_DIR", "runs");
    project.write("notes/keep", "old");
    project.scenario(SCENARIO);
    block_on(async { drop(connect(project).await) });
    let dir = project.json(&["record", "test.yaml", "--out", CASSETTE]).exits(0).run_dir();
    dir.file_name().unwrap().to_str().unwrap().into()
}

fn trace(project: &Project, target: &str, view: Wanted) -> v1::TraceRequest {
    v1::TraceRequest { caller: caller(project), target: target.into(), view: view.into(), ..Default::default() }
}

fn diff(project: &Project, a: &str, b: &str) -> v1::DiffRequest {
    v1::DiffRequest { caller: caller(project), a: a.into(), b: b.into(), no_normalize: false }
}

#[e2e]
fn a_run_and_its_cassette_are_traced_and_inspected(project: &mut Project) {
    let id = record(project);
    block_on(async {
        let client = connect(project).await;
        for target in [&id, &format!("runs/test/{id}"), CASSETTE] {
            let view = async |view| ok(client.review().trace(trace(project, target, view)).await).view.unwrap();
            let View::Steps(calls) = view(Wanted::Tools).await else { panic!() };
            assert_eq!(
                Vec::from_iter(calls.rows.iter().map(|step| (step.kind(), &*step.name, step.status(), step.nested))),
                [
                    (Kind::Tool, "AskUserQuestion", CallStatus::Ok, false),
                    (Kind::Tool, "Bash", CallStatus::Error, false),
                    (Kind::Dispatch, "general-purpose", CallStatus::Unspecified, false),
                    (Kind::Tool, "Bash", CallStatus::Ok, true),
                ]
            );
            let View::Steps(all) = view(Wanted::Unspecified).await else { panic!() };
            assert_eq!(all.rows.last().map(|step| (step.kind(), &*step.detail)), Some((Kind::Result, "success")));
            let View::Questions(asked) = view(Wanted::Questions).await else { panic!() };
            assert_eq!((&*asked.rows[0].answers["Colour?"], asked.rows[0].questions[0].options.len()), ("Blue", 2));
            let View::Dispatches(dispatches) = view(Wanted::Dispatches).await else { panic!() };
            assert_eq!(dispatches.rows[0].prompt(), "Count.");
            let View::ToolErrors(errors) = view(Wanted::ToolErrors).await else { panic!() };
            assert_has(&errors.rows[0].result, "broken");
            let View::ToolDurations(times) = view(Wanted::ToolDurations).await else { panic!() };
            assert_eq!(times.rows.iter().find(|tool| tool.name == "AskUserQuestion").unwrap().calls, 1);
            let View::Files(files) = view(Wanted::Files).await else { panic!() };
            let change = |path| files.rows.iter().find(|file| file.path == path).unwrap().change();
            assert_eq!(["outputs/sum.json", "notes/keep"].map(change), [Change::Added, Change::Unchanged]);
            let View::Usage(usage) = view(Wanted::Usage).await else { panic!() };
            assert_eq!(Vec::from_iter(usage.rows.iter().map(|model| model.cost_usd)), [0.0]);
            let View::Research(research) = view(Wanted::SubagentResearch).await else { panic!() };
            assert_eq!(research.rows[0].agent_type, "general-purpose");

            let request = v1::InspectRequest { caller: caller(project), target: target.into() };
            let inspected = ok(client.review().inspect(request).await);
            assert_eq!((&*inspected.scenario, &*inspected.result), ("test", "success"));
            let sum = inspected.artifacts.unwrap().files.into_iter().find(|file| file.path == "outputs/sum.json");
            assert_eq!(sum.unwrap().preview_json(), r#"{"word":"swordfish","rows":"[1 items]"}"#);
        }

        // It became a secret only after the run, so the stored files still hold it.
        project.set("COWORK_HARNESS_SCRUB_VALUES", "swordfish");
        let mut review = client.review();
        for target in [&id, CASSETTE] {
            let full = v1::TraceRequest { full_results: true, ..trace(project, target, Wanted::Unspecified) };
            for response in [
                format!("{:?}", ok(review.trace(full).await)),
                format!(
                    "{:?}",
                    ok(review.inspect(v1::InspectRequest { caller: caller(project), target: target.into() }).await)
                ),
                format!("{:?}", ok(review.diff(diff(project, target, target)).await)),
            ] {
                assert!(response.contains("[REDACTED]") && !response.contains("swordfish"), "{response}");
            }
        }
        let refusal = review.trace(trace(project, "swordfish", Wanted::Tools)).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert_has(refusal.message(), "[REDACTED] is no file");
    });
}

#[e2e]
fn missing_evidence_is_not_an_empty_trace(project: &mut Project) {
    project.write(
        "run/mounts.json",
        json!({"effectiveFidelity": "hostloop", "sessionId": "s", "folders": {"notes": "/me"}}).to_string(),
    );
    let said =
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "/sessions/s/mnt/notes/a"}]}});
    project.write("run/events.jsonl", format!("{said}\n{{torn"));
    block_on(async {
        let mut review = connect(project).await.review();
        let translated = ok(review
            .trace(v1::TraceRequest { translate_paths: true, ..trace(project, "run", Wanted::Unspecified) })
            .await);
        assert!(
            matches!(&translated.view, Some(View::Steps(steps)) if steps.rows[0].detail == "/me/a"),
            "{translated:?}"
        );
        assert_eq!(translated.file, real(project, "run/events.jsonl"));
        assert_has(&translated.notes[0].message, "are left out: 2");
        for view in [Wanted::Files, Wanted::Usage, Wanted::ToolDurations, Wanted::SubagentResearch] {
            assert!(matches!(ok(review.trace(trace(project, "run", view)).await).view, Some(View::Unavailable(_))));
        }
        let request = v1::InspectRequest { caller: caller(project), target: "run".into() };
        assert_eq!(code(review.inspect(request).await), Code::FailedPrecondition);
        for wrong in
            [trace(project, "", Wanted::Tools), v1::TraceRequest { view: 99, ..trace(project, "run", Wanted::Tools) }]
        {
            assert_eq!(code(review.trace(wrong).await), Code::InvalidArgument);
        }
    });
}

#[e2e]
fn recordings_and_baselines_are_compared(project: &mut Project) {
    let id = record(project);
    let other = project.run(&SCENARIO.replace("exit 3", "exit 4").replace("swordfish", "cod")).exits(0).run_dir();
    project.write("one.json", json!({"appVersion": "1", "hosts": ["a"], "gone": true}).to_string());
    project.write("two.json", json!({"appVersion": "2", "hosts": ["b"]}).to_string());
    block_on(async {
        let mut review = connect(project).await.review();
        assert!(ok(review.diff(diff(project, &id, CASSETTE)).await).identical);

        let runs = ok(review.diff(diff(project, CASSETTE, other.to_str().unwrap())).await);
        let (false, Some(Changes::Recordings(changes))) = (runs.identical, runs.changes) else { panic!() };
        assert_eq!(Vec::from_iter(changes.calls.iter().map(|call| call.op())), [Op::Same, Op::Changed, Op::Same]);
        assert_eq!(
            changes.transcript.last().map(|line| (line.op(), &*line.text)),
            Some((Op::Added, "The word is cod."))
        );
        assert_eq!(changes.files.unwrap().changed, ["outputs/sum.json"]);
        assert_eq!([changes.a, changes.b].map(|side| side.unwrap().cassette), [true, false]);

        let Some(Changes::Baselines(changes)) = ok(review.diff(diff(project, "one.json", "two.json")).await).changes
        else {
            panic!()
        };
        let [version, hosts, gone] = &changes.fields[..] else { panic!("{changes:?}") };
        assert_eq!((version.b_json(), &*hosts.added_json[0], gone.op()), (r#""2""#, r#""b""#, Op::Removed));
        assert!(ok(review.diff(diff(project, "latest", "latest")).await).identical);
        assert_eq!(code(review.diff(diff(project, &id, "latest")).await), Code::InvalidArgument);
    });
}

#[e2e]
fn a_kept_run_and_a_cassette_are_judged_again(project: &mut Project) {
    let id = record(project);
    let stricter = project.read("test.yaml").replace("outputs/sum.json,", "outputs/other,");
    project.write("stricter.yaml", stricter.replace("when_question: Colour", "when_question: Size"));
    block_on(async {
        let mut review = connect(project).await.review();
        for target in [&id, &format!("runs/test/{id}"), CASSETTE] {
            for (scenario, pass, matched) in [(None, true, 1), (Some("stricter.yaml".into()), false, 0)] {
                let request = v1::VerifyRunRequest { caller: caller(project), target: target.into(), scenario };
                let judged = ok(review.verify_run(request).await);
                let (coverage, result) =
                    (judged.answer_coverage.unwrap(), serde_json::from_str::<Value>(&judged.result_json).unwrap());
                assert_eq!(
                    (judged.pass, coverage.matched, coverage.total),
                    (pass, matched, 1),
                    "{}",
                    result["verdict"]
                );
                assert_eq!(result["assertions"][0]["pass"], pass);
            }
        }
        let request = v1::VerifyRunRequest { caller: caller(project), target: "local_none".into(), scenario: None };
        assert_eq!(code(review.verify_run(request).await), Code::InvalidArgument);
    });
}

#[e2e]
fn cassettes_are_verified(project: &mut Project) {
    record(project);
    block_on(async {
        let mut review = connect(project).await.review();
        let kept = v1::VerifyCassettesRequest { caller: caller(project), target: "kept".into(), ..Default::default() };
        let clean = ok(review.verify_cassettes(kept.clone()).await);
        assert_eq!(
            (clean.outcome(), &clean.cassettes[0].file),
            (Outcome::Passed, &real(project, CASSETTE)),
            "{clean:?}"
        );
        let margin = &clean.cassettes[0].margins[0];
        assert_eq!(
            (&*margin.key, margin.budget, margin.margin),
            ("tool_calls_max", 12.0, Some(12.0 / margin.recorded()))
        );

        project.write("kept/torn.cassette.json", "{");
        assert_eq!(ok(review.verify_cassettes(kept.clone()).await).outcome(), Outcome::Inconclusive);

        project.edit(CASSETTE, "The word is", "Ask pat@corp.example. The word is");
        let one = v1::VerifyCassettesRequest { target: CASSETTE.into(), ..kept.clone() };
        let private = ok(review.verify_cassettes(one.clone()).await);
        let email = private.cassettes[0].findings.iter().find(|found| found.class() == PrivacyClass::Email).unwrap();
        assert_eq!((private.outcome(), &*email.sample), (Outcome::Failed, "pat@corp.example"));

        project.write("allowed.txt", "# Made up.\npat@.*\n");
        let allowing = |class: PrivacyClass| v1::VerifyCassettesRequest {
            allow: vec![Pattern { regex: "pat@.*".into(), class: class.into() }],
            skip_scenario_drift: true,
            ..one.clone()
        };
        let from_file =
            v1::VerifyCassettesRequest { allow_files: vec!["allowed.txt".into()], ..allowing(PrivacyClass::Path) };
        for (request, outcome) in [
            (allowing(PrivacyClass::Path), Outcome::Failed),
            (allowing(PrivacyClass::Email), Outcome::Passed),
            (from_file, Outcome::Passed),
        ] {
            assert_eq!(ok(review.verify_cassettes(request).await).outcome(), outcome);
        }

        project.set("COWORK_HARNESS_SCRUB_VALUES", "pat@corp.example");
        let scrubbed = ok(review.verify_cassettes(v1::VerifyCassettesRequest { caller: caller(project), ..one }).await);
        assert!(scrubbed.outcome() == Outcome::Failed && !format!("{scrubbed:?}").contains("pat@"), "{scrubbed:?}");

        for wrong in [
            v1::VerifyCassettesRequest { target: "notes".into(), ..kept.clone() },
            v1::VerifyCassettesRequest { skip_privacy: true, skip_staleness: true, ..kept },
        ] {
            assert_eq!(code(review.verify_cassettes(wrong).await), Code::InvalidArgument);
        }
    });
}

#[e2e]
fn the_services_are_in_health_and_reflection(project: &mut Project) {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};

    block_on(async {
        let channel = connect(project).await.channel();
        let message_request = Some(MessageRequest::ListServices(String::new()));
        let request = tokio_stream::once(ServerReflectionRequest { message_request, ..Default::default() });
        let listed =
            ok(ServerReflectionClient::new(channel.clone()).server_reflection_info(request).await).message().await;
        for service in ["cowork.v1.Review", "cowork.v1.Projects"] {
            assert_has(&format!("{listed:?}"), service);
            let health = HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await;
            assert_eq!(ok(health).status(), ServingStatus::Serving);
        }
    });
}
