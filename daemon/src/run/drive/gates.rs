//! The driver's handling of gates: by the rules at once, or by someone else while the run goes on.

use super::{Driver, Exchange, Halt};
use crate::blocking;
use cowork_plan::{Plan, path_gate};
use cowork_types::Result;
use cowork_types::agent::event::Hook;
use cowork_types::agent::frames;
use cowork_types::agent::gate::{Answer, FETCH_REFUSED, Gate, Grant, Permission, Ruling};
use cowork_types::evidence::observation::Observation;
use cowork_types::rules::tools;
use cowork_types::tools::{RULES_HOOK, STOP_HOOK, WEB_FETCH, skill_files_read};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, abortable};

/// Yields nothing for a gate that the agent has withdrawn.
pub type Deciding<'a> = BoxFuture<'a, Option<(Asked, Result<Ruling>)>>;

pub struct Asked {
    id: String,
    /// As the agent asked it.
    gate: Gate,
    /// As it is decided: for a fetch, the approval of its host.
    subject: Gate,
}

impl<'a> Driver<'a, '_> {
    pub(super) fn open_gate(&mut self, exchange: &mut Exchange<'a>, id: String, gate: Gate) -> Result<(), Halt> {
        let subject = match (&gate, &self.servers.fetcher) {
            (Gate::Permission(asked), Some(fetcher)) if asked.tool == WEB_FETCH => {
                let denied = blocking(|| tools::denied_fetch(&self.run.plan.scenario.answers, asked));
                denied.map_err(Halt::Stopped)?.or_else(|| fetcher.approval_for(asked)).map(Gate::Permission)
            }
            _ => Some(gate.clone()),
        };
        // A URL of known provenance is allowed with no decision.
        let Some(subject) = subject else {
            let allowed = gate.reply(&Answer::Allow { updated_input: None, grant: Grant::Once });
            return self.send(exchange, &frames::reply_frame(&id, &allowed));
        };
        let asked = Asked { id, gate, subject };
        if let Some(ruling) = self.decide_at_once(&asked.subject).map_err(Halt::Stopped)? {
            return self.settle_gate(exchange, asked, ruling);
        }
        let (run, context, id) = (self.run, self.context.clone(), asked.id.clone());
        let (answered, handle) = abortable(async move {
            let ruling = run.ask(&asked.id, &asked.subject, &context).await;
            (asked, ruling)
        });
        exchange.owed.insert(id, Some(handle));
        exchange.deciding.push(answered.map(Result::ok).boxed());
        Ok(())
    }

    pub(super) fn answer_hook(&mut self, hook: &Hook) -> Result<serde_json::Value> {
        let (answers, tool) = (&self.run.plan.scenario.answers, hook.tool.as_deref().unwrap_or_default());
        match hook.callback_id.as_str() {
            RULES_HOOK => blocking(|| tools::hook_reply(answers, tool, &hook.tool_input)),
            STOP_HOOK => Ok(self.stop_on_skill(tool, &hook.tool_input)),
            _ => Ok(blocking(|| path_gate::hook_reply(hook, self.servers.path_gate.as_ref()))),
        }
    }

    /// After a call that has succeeded. If a sub-agent made it, the main agent is stopped when that has returned.
    fn stop_on_skill(&mut self, tool: &str, input: &serde_json::Value) -> serde_json::Value {
        let Plan { scenario, catalog, .. } = &self.run.plan;
        let called =
            input["skill"].as_str().filter(|_| tool == "Skill").map(|name| name.trim().trim_start_matches('/'));
        let mut ids = called
            .into_iter()
            .chain(skill_files_read(tool, input))
            .filter_map(|name| catalog.meant_by(name).or(catalog.declared.aliases.get(name)));
        let is_wanted =
            |id: &String| scenario.stop_on_skill.as_ref().is_some_and(|it| blocking(|| it.is_match(id)) == Ok(true));
        self.has_met_skill |= ids.any(is_wanted);
        match self.has_met_skill {
            true => serde_json::json!({"continue": false, "stopReason": "The test has seen the skill load."}),
            false => serde_json::json!({}),
        }
    }

    fn decide_at_once(&mut self, gate: &Gate) -> Result<Option<Ruling>> {
        if let (Gate::Permission(asked), true) = (gate, self.run.plan.is_host_loop())
            && let Some(message) = path_gate::refusal(asked)
        {
            return Ok(Some(Ruling::new(Answer::Deny { message }, "cowork").because("the host loop's path gate")));
        }
        if let (Gate::Permission(asked), Some(grants)) = (gate, self.grants)
            && let Some(message) = grants.refusal(asked)
        {
            return Ok(Some(
                Ruling::new(Answer::Deny { message: message.into() }, "cowork")
                    .because("a folder that Cowork never connects"),
            ));
        }
        let (mut notes, decider) = (Vec::new(), self.run.plan.decider());
        let mut decide = || decider.decide(gate, &mut notes);
        // Only a rule's pattern or predicate can take long.
        let ruling = if decider.rules.is_empty() { decide() } else { blocking(decide) };
        notes.into_iter().for_each(|note| self.recorder.note(note));
        let Some(recorded) = &mut self.recorded_gates else { return ruling };
        Ok(recorded.answer(gate, ruling.ok().flatten()).or_else(|| {
            self.recorder.observe(Observation::UnrecordedGate(gate.clone()));
            Some(Ruling::new(gate.refusal("The recording has no answer to this."), "none"))
        }))
    }

    pub(super) fn settle_gate(&mut self, exchange: &mut Exchange, asked: Asked, ruling: Ruling) -> Result<(), Halt> {
        let Asked { id, gate, subject } = asked;
        let answer =
            match (&gate, self.servers.fetcher.as_ref().filter(|_| subject.is_fetch_approval()), &ruling.answer) {
                (Gate::Permission(asked), Some(fetcher), Answer::Allow { grant, .. }) => {
                    fetcher.approve(asked, *grant);
                    Answer::Allow { updated_input: None, grant: Grant::Once }
                }
                (_, Some(_), _) => Answer::Deny { message: FETCH_REFUSED.into() },
                (.., answer) => answer.clone(),
            };
        if let (Gate::Permission(asked), Some(grants), Answer::Allow { updated_input, .. }) =
            (&gate, self.grants, &answer)
            && cowork_types::tools::as_access_tool(&asked.tool).is_some()
        {
            let approved = Permission { input: updated_input.clone().unwrap_or(asked.input.clone()), ..asked.clone() };
            blocking(|| grants.approve(&approved, &ruling)).map_err(Halt::Stopped)?;
        }
        exchange.owed.remove(&id);
        self.send(exchange, &frames::reply_frame(&id, &gate.reply(&answer)))?;
        self.recorder.observe(Observation::Decided { request_id: id, gate: subject, ruling });
        Ok(())
    }
}
