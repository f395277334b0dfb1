//! Gets an answer to a gate that the rules have left open: from whoever answers it in the hub, or from a model.

use super::{Purpose, Run, RunSpec};
use crate::egress::Helper;
use cowork_plan::gates::channel;
use cowork_proto::v1::{self, gate};
use cowork_types::agent::gate::{Gate, Question, Ruling};
use cowork_types::settings::Var;
use cowork_types::text::excerpt;
use cowork_types::tier::OnUnanswered;
use cowork_types::{Error, Result};
use std::time::Duration;

const MAX_DIALOG_MS: u64 = 3_600_000;

/// How long a run waits. `None` is no limit.
#[derive(Clone, Copy)]
pub struct WaitLimits {
    gate: Option<Duration>,
    /// After this a dialog is cancelled, and the run goes on.
    dialog: Option<Duration>,
    /// For the user's next message.
    pub turn: Option<Duration>,
}

impl WaitLimits {
    pub fn of(spec: &RunSpec, policy: OnUnanswered) -> Result<Self> {
        let (settings, name) = (&spec.settings, Var::DialogTimeout.name());
        let dialog = match settings.get(Var::DialogTimeout) {
            None | Some("0" | "inf" | "infinite" | "-1") => None,
            Some(text) => Some(
                text.parse().ok().filter(|ms| *ms <= MAX_DIALOG_MS).map(Duration::from_millis).ok_or_else(|| {
                    Error::usage(format!(
                        "{name} is {text:?}; it must be a whole number up to {MAX_DIALOG_MS}, or `inf`"
                    ))
                })?,
            ),
        };
        if dialog.is_some() && matches!(policy, OnUnanswered::Prompt | OnUnanswered::Llm) {
            return Err(
                Error::usage(format!("{name} would cancel a dialog while a decider is answering it")).hint("Unset it.")
            );
        }
        let limit = settings.duration(Var::GateTimeout, 600_000)?;
        let is_attended = !spec.is_detached && (policy == OnUnanswered::Prompt || spec.purpose == Purpose::Chat);
        Ok(Self { gate: (!is_attended).then_some(limit), dialog, turn: spec.is_detached.then_some(limit) })
    }
}

impl Run<'_> {
    /// An error stops the run. Dropping the future closes the gate.
    pub(super) async fn ask(&self, request_id: &str, gate: &Gate, context: &str) -> Result<Ruling> {
        let (daemon, reporter) = (self.daemon, self.reporter);
        if self.plan.on_unanswered == OnUnanswered::Llm {
            return self
                .spec
                .model_decider
                .decide_for(
                    Some(self.billed_run(Helper::Decider)),
                    daemon.sandboxes(),
                    &self.spec.settings,
                    gate,
                    context,
                )
                .await;
        }
        let dialog_limit = self.wait_limits.dialog.filter(|_| matches!(gate, Gate::Dialog { .. }));
        let limit = dialog_limit.or(self.wait_limits.gate);
        let mut request = channel::request(gate, request_id, &reporter.run_id, context);
        reporter.scrubber.value(&mut request);
        let expires_at_unix_ms = limit.map(|limit| crate::epoch_ms().unsigned_abs() + limit.as_millis() as u64);
        let (context, for_program) = (reporter.scrubber.text(context).into(), self.spec.has_channel);
        let shown = v1::Gate { expires_at_unix_ms, context, for_program, ..describe(&request)? };
        let mut parked = daemon.hub.park(&reporter.run_id, gate.clone(), shown, reporter.scrubber.clone());
        if let Ok(Ok(ruling)) = tokio::time::timeout(limit.unwrap_or(Duration::MAX), &mut parked.reply).await {
            return ruling;
        }
        let late = Error::unanswered(format!(
            "nobody answered gate {} within {} ms: {:?}",
            parked.number,
            limit.unwrap_or_default().as_millis(),
            excerpt(&gate.subject(), 300)
        ));
        let late = late.hint(format!(
            "`cowork gates --follow` shows gates as they open. {} sets the limit.",
            Var::GateTimeout.name()
        ));
        parked.expire().unwrap_or(dialog_limit.map(|_| Ruling::new(gate.refusal(""), "none")).ok_or(late))
    }
}

fn describe(request: &serde_json::Value) -> Result<v1::Gate> {
    let question = |asked: Question| {
        let option = |option: cowork_types::agent::gate::Choice| v1::question::Option {
            label: option.label,
            description: option.description.unwrap_or_default(),
        };
        v1::Question {
            question: asked.question,
            header: asked.header.unwrap_or_default(),
            options: asked.options.into_iter().map(option).collect(),
            multi_select: asked.multi_select == Some(true),
        }
    };
    let gate = channel::gate_of(request)?;
    let options = gate.options().into_iter().map(|(label, _)| label.into()).collect();
    let kind = match gate {
        Gate::Question { questions, .. } => {
            gate::Kind::Questions(gate::Questions { questions: questions.into_iter().map(question).collect() })
        }
        Gate::Permission(asked) => {
            gate::Kind::Permission(gate::Permission { tool: asked.tool, input_json: asked.input.to_string() })
        }
        Gate::Dialog { kind, payload } => gate::Kind::Dialog(gate::Dialog { kind, payload_json: payload.to_string() }),
        Gate::Elicit { server, prompt, schema } => {
            gate::Kind::Elicitation(gate::Elicitation { server, prompt, schema_json: schema.to_string() })
        }
    };
    Ok(v1::Gate { kind: Some(kind), options, request_json: request.to_string(), ..v1::Gate::default() })
}
