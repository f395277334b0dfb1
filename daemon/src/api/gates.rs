//! The `Gates` service.

use super::streams::{self, Events};
use super::unary::Reply;
use super::{Api, failure, refusal, settings_of, stopping, unknown_run, unknown_scope};
use crate::hub::Refusal;
use crate::model::ModelDecider;
use cowork_proto::v1;
use cowork_proto::v1::answer_gate_request::elicitation::Action;
use cowork_proto::v1::answer_gate_request::{Answer as Given, answers};
use cowork_types::agent::gate::{Answer, Choice, Gate, Grant, Question, Ruling};
use cowork_types::rules::choice::Pick;
use cowork_types::rules::{Leniency, from_answer};
use cowork_types::scrub::Scrubber;
use cowork_types::{Error, Result, json};
use serde_json::Value;
use tonic::{Code, Request, Response};

#[tonic::async_trait]
impl v1::gates_server::Gates for Api {
    type WatchGatesStream = Events<v1::GateEvent>;

    async fn list_gates(&self, request: Request<v1::ListGatesRequest>) -> Reply<v1::ListGatesResponse> {
        let scope = request.into_inner().scope;
        let gates = self.0.hub.open_gates(&super::real_scope(scope.clone())).ok_or_else(|| unknown_scope(&scope))?;
        Ok(Response::new(v1::ListGatesResponse { gates }))
    }

    async fn watch_gates(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchGatesStream> {
        let unknown = unknown_scope(&request.get_ref().scope);
        self.0.hub.watch_gates(super::real_watch(request.into_inner())).map(streams::scoped).ok_or(unknown)
    }

    async fn answer_gate(&self, request: Request<v1::AnswerGateRequest>) -> Reply<v1::AnswerGateResponse> {
        let v1::AnswerGateRequest { run_id, gate: number, answer, by_human } = request.into_inner();
        let rule = |gate: &Gate, scrubber: &Scrubber| {
            let ruling =
                read(gate, answer)?.map(|answer| Ruling::new(answer, if by_human { "human" } else { "external" }));
            let answers = match &ruling {
                Ok(Ruling { answer: Answer::Answers(answers), .. }) => answers
                    .iter()
                    .map(|(question, answer)| (scrubber.text(question).into(), scrubber.text(answer).into()))
                    .collect(),
                _ => Default::default(),
            };
            let rules = ruling.iter().flat_map(|ruling| from_answer::rules(gate, &ruling.answer, scrubber));
            let rules_json = rules.map(|rule| rule.to_string()).collect();
            Ok((ruling, v1::AnswerGateResponse { answers, rules_json }))
        };
        let gate = format_args!("gate {number} of {run_id}");
        self.0.hub.answer(&run_id, number, rule).map(Response::new).map_err(|refused| match refused {
            Refusal::Unknown if self.0.hub.status(&run_id).is_none() => unknown_run(&run_id),
            Refusal::Unknown => refusal(Code::NotFound, format!("there is no {gate}")),
            Refusal::Answered(answer) => {
                refusal(Code::AlreadyExists, format!("{gate} has already been answered: {answer}"))
            }
            Refusal::Expired => refusal(Code::FailedPrecondition, format!("{gate} has closed with no answer")),
            Refusal::Unfit(error) => failure(error).into(),
        })
    }

    async fn ask_model(&self, request: Request<v1::AskModelRequest>) -> Reply<v1::AskModelResponse> {
        let request = request.into_inner();
        let (settings, asked) = (settings_of(request.caller)?, request.question.unwrap_or_default());
        let choice = |option: v1::question::Option| Choice {
            label: option.label,
            description: Some(option.description).filter(|text| !text.is_empty()),
        };
        let question = Question {
            question: asked.question,
            header: None,
            options: asked.options.into_iter().map(choice).collect(),
            multi_select: Some(asked.multi_select),
        };
        let gate = Gate::Question { questions: vec![question], raw: Value::Null, call_id: None };
        let work = self.0.workload.admit().ok_or_else(stopping)?;
        let model_decider = ModelDecider::from(request.model_decider.unwrap_or_default());
        let ruling = work
            .cancel
            .run_until_cancelled(model_decider.decide(self.0.sandboxes(), &settings, &gate, &request.context))
            .await;
        let ruling = ruling.ok_or_else(stopping)?.map_err(|error| failure(Scrubber::new(&settings).error(error)))?;
        Ok(Response::new(v1::AskModelResponse {
            answer: ruling.answer.to_string(),
            model: ruling.model.unwrap_or_default(),
        }))
    }
}

/// The inner error is the client's giving up.
fn read(gate: &Gate, given: Option<Given>) -> Result<Result<Answer>> {
    let parse = |field: &str, text: Option<String>| {
        let parsed = text.map(|text| json::parse::<Value>(&text)).transpose();
        parsed.map_err(|error| Error::usage(format!("{field} is not JSON: {}", json::explain(&error))))
    };
    let pick = |item: answers::Item| item.text.map_or(Pick::Labels(item.labels), Pick::Text);
    Ok(Ok(match (given.ok_or_else(|| Error::usage("the request holds no answer"))?, gate) {
        (Given::GiveUp(why), _) => {
            let message =
                Some(why.message).filter(|message| !message.is_empty()).unwrap_or("a client gave up on a gate".into());
            return Ok(Err(Error { hint: why.hint, ..Error::unanswered(message) }));
        }
        (Given::Choose(choice), _) => gate.choose(&choice.labels)?,
        (Given::Answers(answers), _) => {
            gate.answer_each(answers.items.into_iter().map(pick).collect(), Leniency::Channel)?
        }
        (Given::Permission(given), Gate::Permission(_)) if given.allow => Answer::Allow {
            updated_input: match parse("updated_input_json", given.updated_input_json)? {
                Some(input) if !input.is_object() => return Err(Error::usage("a tool's input is a JSON object")),
                input => input,
            },
            grant: if given.whole_domain { Grant::Domain } else { Grant::Once },
        },
        (Given::Permission(given), Gate::Permission(_)) => {
            gate.refusal(given.message.as_deref().unwrap_or(cowork_types::tools::DENIED_BY_DECIDER))
        }
        (Given::Dialog(given), Gate::Dialog { .. }) => {
            Answer::Dialog { is_ok: given.ok, choice: parse("choice_json", given.choice_json)? }
        }
        (Given::Elicitation(given), Gate::Elicit { .. }) => Answer::Elicit {
            action: match given.action() {
                Action::Accept => "accept".into(),
                Action::Cancel => "cancel".into(),
                Action::Decline | Action::Unspecified => "decline".into(),
            },
            content: parse("content_json", given.content_json)?,
        },
        _ => return Err(Error::usage(format!("this gate is a {}, and the answer is for another kind", gate.kind()))),
    }))
}
