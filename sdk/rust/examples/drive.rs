//! A driving agent: runs a scenario, and answers each of its gates with the last option.
//!
//! `cargo run -p cowork-sdk --example drive -- sdk/rust/examples/ask.yaml`

use cowork_sdk::v1::answer_gate_request::{Answer, Answers, Choice, answers::Item};
use cowork_sdk::v1::{self, gate::Kind, run_event::Event, run_request::OnUnanswered};
use cowork_sdk::{Client, caller};
use std::error::Error;
use std::process::ExitCode;

/// A real agent would ask its model here. The last option of a permission denies it.
fn decide(gate: &v1::Gate) -> Answer {
    let Some(Kind::Questions(asked)) = &gate.kind else {
        return Answer::Choose(Choice { labels: gate.options.last().cloned().into_iter().collect() });
    };
    let answer = |question: &v1::Question| match question.options.last() {
        Some(option) => Item { labels: vec![option.label.clone()], text: None },
        None => Item { labels: Vec::new(), text: Some("Choose for me.".into()) },
    };
    Answer::Answers(Answers { items: asked.questions.iter().map(answer).collect() })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    let scenario = std::env::args().nth(1).ok_or("name a scenario file")?;
    let client = Client::connect().await?;
    let request = v1::RunRequest {
        caller: Some(caller()?),
        scenario,
        on_unanswered: OnUnanswered::Wait.into(),
        ..Default::default()
    };
    let mut events = client.runs().run(request).await?.into_inner();
    while let Some(v1::RunEvent { run_id, event, .. }) = events.message().await? {
        // The agent's text may hold terminal escapes, which `{:?}` spells out.
        match event {
            Some(Event::Activity(step)) => println!("{:?} {:?}", step.kind(), step.subject),
            Some(Event::GateOpened(gate)) => {
                let answer =
                    v1::AnswerGateRequest { run_id, gate: gate.number, answer: Some(decide(&gate)), by_human: false };
                println!("answered {:?}", client.gates().answer_gate(answer).await?.into_inner().answers);
            }
            Some(Event::Finished(finished)) => {
                println!("{}", if finished.pass { "PASS" } else { "FAIL" });
                return Ok(if finished.pass { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            _ => {}
        }
    }
    Err("the daemon went away before the run had finished".into())
}
