//! What an editor needs of a job: consent before anything spends, and a result for each test.

use super::{block_on, caller, connect, ok};
use crate::support::Project;
use crate::support::server::{Server, say};
use cowork_sdk::v1::job_event::Event;
use cowork_sdk::v1::{JobMode, Outcome};
use cowork_sdk::{Client, v1};
use cowork_test_macros::e2e;

pub fn job(project: &Project, mode: JobMode, target: &str) -> v1::JobRequest {
    v1::JobRequest { caller: caller(project), mode: mode.into(), targets: vec![target.into()], ..Default::default() }
}

async fn events(client: &Client, request: v1::JobRequest) -> Vec<Event> {
    let (mut stream, mut all) = (ok(client.jobs().run_job(request).await), Vec::new());
    while let Some(event) = stream.message().await.unwrap() {
        all.extend(event.event);
    }
    all
}

/// The ended job, with its tests in order.
pub async fn run(client: &Client, request: v1::JobRequest) -> v1::Job {
    let mut tests = Vec::new();
    for event in events(client, request).await {
        match event {
            Event::TestFinished(test) => tests.push(test),
            Event::Finished(job) => {
                tests.sort_by_key(|test| test.index);
                return v1::Job { tests, ..job };
            }
            _ => {}
        }
    }
    panic!("the job has no last event");
}

#[e2e]
fn with_confirm_spending_even_a_named_test_and_a_cheap_eval_need_consent(project: &mut Project) {
    let model = Server::model(vec![say("Hello.")]);
    project.use_any_backend();
    project.go_live(&model);
    project.write("paid.yaml", "fidelity: container\nprompt: Go.\nassert: [result: success]");
    project.write("kit/SKILL.md", "---\nname: kit\ndescription: Greets.\n---\nGreet.\n");
    project.write("kit/evals/greets/prompt.md", "Greet.");
    project.write("kit/evals/greets/graders/hello.md", "---\ntype: regex\n---\nHello");
    block_on(async {
        let client = connect(project).await;
        let asking = |mode, target| v1::JobRequest { confirm_spending: true, ..job(project, mode, target) };
        let refused = events(&client, asking(JobMode::Run, "paid.yaml")).await;
        let [.., Event::Planned(planned), Event::Finished(ended)] = &*refused else { panic!("{refused:?}") };
        assert_eq!((&*planned.unconfirmed, ended.outcome()), (&["paid.yaml".to_owned()][..], Outcome::Inconclusive));

        let eval = v1::JobRequest { max_budget_usd: Some(100.0), ..asking(JobMode::Eval, "kit") };
        let refused = events(&client, eval).await;
        let [.., Event::EvalPlanned(estimate), Event::Finished(ended)] = &*refused else { panic!("{refused:?}") };
        assert!(estimate.needs_consent && ended.error.is_some() && model.seen().is_empty());

        let confirmed = v1::JobRequest { confirmed: planned.unconfirmed.clone(), ..asking(JobMode::Run, "paid.yaml") };
        assert_eq!(run(&client, confirmed).await.outcome(), Outcome::Passed);
        assert!(!model.seen().is_empty());
    });
}

#[e2e]
fn with_keep_going_a_test_that_is_refused_or_stopped_ends_no_other(project: &mut Project) {
    project.use_any_backend();
    for (name, rest) in [
        ("a", "session: {uploads: [absent.csv]}\nmodel_script: [Done.]"),
        ("b", "model_script: [ask: {question: 'Which?', options: [A, B]}, Done.]"),
        ("c", "model_script: [Done.]"),
    ] {
        let text = format!("fidelity: container\nprompt: Go.\n{rest}\nassert: [result: success]");
        project.write(&format!("suite/{name}.yaml"), text);
    }
    block_on(async {
        let (client, request) = (connect(project).await, job(project, JobMode::Run, "suite"));
        assert!(run(&client, request.clone()).await.tests.is_empty());
        let ended = run(&client, v1::JobRequest { keep_going: true, concurrency: 1, ..request }).await;
        let outcomes = Vec::from_iter(ended.tests.iter().map(v1::TestResult::outcome));
        assert_eq!(outcomes, [Outcome::Inconclusive, Outcome::Inconclusive, Outcome::Passed]);
        assert_eq!(ended.outcome(), Outcome::Inconclusive);
    });
}
