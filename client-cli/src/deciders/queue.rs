//! Puts a run's gates to the local decider in turn, and sends its answers to the daemon.

use super::Decider;
use crate::Context;
use crate::connection::refused;
use cowork_sdk::Client;
use cowork_sdk::v1::answer_gate_request::answers::Item;
use cowork_sdk::v1::answer_gate_request::elicitation::Action;
use cowork_sdk::v1::{self, answer_gate_request as wire};
use cowork_types::agent::gate::{Answer, Grant};
use cowork_types::error::Context as _;
use cowork_types::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use std::collections::VecDeque;
use tonic::Code;

/// A gate's run and number.
type GateId = (String, u32);

/// The first is the one that is being asked.
#[derive(Default)]
pub struct Queue<'a>(VecDeque<(GateId, LocalBoxFuture<'a, Result<()>>)>);

impl<'a> Queue<'a> {
    pub fn add(&mut self, context: &'a Context, decider: &'a Decider, client: Client, gate: v1::Gate) {
        self.0.push_back(((gate.run_id.clone(), gate.number), answer(context, decider, client, gate).boxed_local()));
    }

    /// For a gate that has closed, perhaps with someone else's answer.
    pub fn remove(&mut self, run_id: &str, number: u32) {
        self.0.retain(|((run, gate), _)| run != run_id || *gate != number);
    }

    /// Returns when a gate has been dealt with. It loses nothing by being dropped.
    pub async fn advance(&mut self) -> Result<()> {
        let Some((_, asking)) = self.0.front_mut() else { return std::future::pending().await };
        let outcome = asking.await;
        self.0.pop_front();
        outcome
    }
}

async fn answer(context: &Context, decider: &Decider, client: Client, gate: v1::Gate) -> Result<()> {
    let request = serde_json::from_str(&gate.request_json).cannot("read a gate")?;
    let send = async |answer| {
        let by_human = matches!(decider, Decider::Terminal(_));
        client
            .gates()
            .answer_gate(v1::AnswerGateRequest {
                run_id: gate.run_id.clone(),
                gate: gate.number,
                answer: Some(answer),
                by_human,
            })
            .await
    };
    let give_up = |error: Error| {
        wire::Answer::GiveUp(v1::Failure { message: error.message, hint: error.hint, ..v1::Failure::default() })
    };
    let sent = match send(decider.decide(context, &request).await.map_or_else(give_up, wire_answer)).await {
        Err(status) if matches!(status.code(), Code::InvalidArgument | Code::OutOfRange) => {
            send(give_up(refused(status))).await
        }
        sent => sent,
    };
    match sent {
        Err(status) if !matches!(status.code(), Code::AlreadyExists | Code::FailedPrecondition) => Err(refused(status)),
        _ => Ok(()),
    }
}

/// For an answer that has been checked against its gate already.
pub fn wire_answer(answer: Answer) -> wire::Answer {
    let text = |value: Option<serde_json::Value>| value.map(|value| value.to_string());
    match answer {
        Answer::Answers(answers) => wire::Answer::Answers(wire::Answers {
            items: answers.into_values().map(|text| Item { labels: Vec::new(), text: Some(text) }).collect(),
        }),
        Answer::Allow { updated_input, grant } => wire::Answer::Permission(wire::Permission {
            allow: true,
            whole_domain: grant == Grant::Domain,
            updated_input_json: text(updated_input),
            message: None,
        }),
        Answer::Deny { message } => {
            wire::Answer::Permission(wire::Permission { message: Some(message), ..Default::default() })
        }
        Answer::Dialog { is_ok, choice } => wire::Answer::Dialog(wire::Dialog { ok: is_ok, choice_json: text(choice) }),
        Answer::Elicit { action, content } => wire::Answer::Elicitation(wire::Elicitation {
            action: Action::from_str_name(&format!("ACTION_{}", action.to_uppercase())).unwrap_or_default().into(),
            content_json: text(content),
        }),
    }
}
