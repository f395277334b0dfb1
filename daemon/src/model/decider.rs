//! The model decider: one call for each question of a gate.

use super::BilledRun;
use crate::sandbox::Sandboxes;
use cowork_plan::gates::model;
use cowork_proto::v1;
use cowork_types::agent::gate::{Gate, Ruling};
use cowork_types::rules::Leniency;
use cowork_types::rules::choice::Pick;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::{excerpt, listing};
use cowork_types::{Error, Result};

pub struct ModelDecider(v1::ModelDecider);

impl From<v1::ModelDecider> for ModelDecider {
    fn from(options: v1::ModelDecider) -> Self {
        Self(options)
    }
}

impl ModelDecider {
    /// For a caller that is no run.
    pub async fn decide(
        &self,
        sandboxes: Sandboxes<'_>,
        settings: &Settings,
        gate: &Gate,
        context: &str,
    ) -> Result<Ruling> {
        self.decide_for(None, sandboxes, settings, gate, context).await
    }

    pub async fn decide_for(
        &self,
        billed_run: Option<BilledRun<'_>>,
        sandboxes: Sandboxes<'_>,
        settings: &Settings,
        gate: &Gate,
        context: &str,
    ) -> Result<Ruling> {
        let (intent, scrubber) = (self.0.intent.as_deref(), Scrubber::new(settings));
        let wanted = self.0.model.as_deref().or(settings.get(Var::DeciderModel)).unwrap_or("sonnet");
        let (mut picks, mut model, mut rationale) = (Vec::new(), None, intent.unwrap_or("LLM judgment").to_owned());
        for question in model::questions(gate) {
            let said = super::ask_for(
                billed_run,
                sandboxes,
                settings,
                super::Question::new(wanted, &scrubber.text(&model::prompt(&question, context, intent))),
            )
            .await?;
            let pick = model::read(&question, &said.text)
                .filter(|pick| !gate.is_fetch_approval() || matches!(pick, Pick::Labels(_)));
            picks.push(pick.ok_or_else(|| {
                Error::unanswered(format!(
                    "the model's reply to {:?} names no option: {:?}",
                    question.question,
                    excerpt(&said.text, 200)
                ))
                .hint(format!("The options are: {}. Write an `answers:` rule for it.", listing(question.labels())))
            })?);
            model = Some(said.model);
        }
        if picks.iter().any(|pick| matches!(pick, Pick::Text(_))) {
            rationale += " [via Other free-text]";
        }
        let answer = match picks.as_slice() {
            [Pick::Labels(labels)] => gate.choose(labels)?,
            _ => gate.answer_each(picks, Leniency::Channel)?,
        };
        Ok(Ruling { model, ..Ruling::new(answer, "llm").because(rationale) })
    }
}
