//! How the run started and ended, what it said, and what it cost.

use super::records::*;
use super::trail::{Actor, Trail};
use super::{Ending, Evidence, unless_empty};
use crate::agent::ASK_USER;
use crate::json::{Fields, is_truthy};
use crate::pattern;
use crate::text::{cut, excerpt};
use serde_json::Value;

const KEPT_THOUGHTS: usize = 50;
/// These are read elsewhere, or arrive once per step and say nothing of the context.
const ROUTINE_EVENTS: [&str; 3] = ["api_metrics", "thinking", "thinking_tokens"];

pub fn derive(trail: &Trail, ending: Option<Ending>, evidence: &mut Evidence) {
    settle(trail.last_result.as_ref(), ending, evidence);
    if let Some(result) = &trail.last_result {
        evidence.result_subtype = result.string("subtype");
        evidence.final_message = result.string("result");
        evidence.cost = result["total_cost_usd"].as_f64().map(|usd| Cost { usd: Some(usd) });
        evidence.model_usage = result.get("modelUsage").filter(|usage| usage.is_object()).cloned();
        let mut usage = result["usage"].as_object().cloned().unwrap_or_default();
        usage.extend(
            result.get("num_turns").filter(|turns| turns.is_number()).map(|turns| ("turns".to_owned(), turns.clone())),
        );
        evidence.usage = (!usage.is_empty()).then(|| usage.into());
    }
    evidence.transcript = Some(trail.main_texts().collect::<Vec<_>>().join("\n"));
    evidence.stalled_on_question = (evidence.result == RunOutcome::Success && has_stalled(trail)).then_some(true);
    evidence.infra_errors = unless_empty(trail.infra_errors.clone());

    evidence.skill_tool_available = trail.init.as_ref().map(|init| init.tools.iter().any(|tool| tool == "Skill"));
    evidence.context = trail.init.as_ref().map(|init| AgentContext {
        tools: Some(init.tools.clone()),
        mcp_servers: Some(init.mcp_servers.clone()),
        available_skills: Some(
            init.skills.iter().map(|id| OfferedSkill { id: id.clone(), when_to_use: None }).collect(),
        ),
    });
    let notable = trail.system.iter().filter(|(subtype, _)| !ROUTINE_EVENTS.contains(&subtype.as_str()));
    evidence.context_events = Some(
        notable.map(|(subtype, data)| ContextEvent { subtype: subtype.clone(), data: Some(data.clone()) }).collect(),
    );

    let is_main = |parent: &Option<String>| trail.actor_inside(parent.as_deref()) == Actor::Main;
    let models: indexmap::IndexSet<_> =
        trail.models.iter().filter(|(_, parent)| is_main(parent)).map(|(name, _)| name.clone()).collect();
    evidence.models = unless_empty(models.into_iter().collect());
    let thoughts: Vec<_> = trail.utterances.iter().filter(|said| said.is_thinking && is_main(&said.parent)).collect();
    let elided = thoughts.len().saturating_sub(KEPT_THOUGHTS);
    let kept = thoughts[elided..]
        .iter()
        .map(|said| Thought { text: cut(&said.text, STORED_CHARS).into(), redacted: said.is_redacted.then_some(true) });
    evidence.thinking = unless_empty(kept.collect());
    evidence.thinking_elided = Some(elided as u64);
}

fn settle(result: Option<&Value>, ending: Option<Ending>, evidence: &mut Evidence) {
    let failed_result = result.filter(|result| is_truthy(&result["is_error"]));
    let (source, kind, message) = match (ending, failed_result) {
        (Some(Ending::NotStarted(why)), _) => {
            (Some(ErrorSource::Spawn), ErrorKind::Agent, format!("the agent did not start: {why}"))
        }
        (Some(Ending::Protocol(why)), _) => (Some(ErrorSource::Protocol), ErrorKind::Agent, why),
        (Some(Ending::TimedOut { after_ms }), _) => (
            Some(ErrorSource::Timeout),
            ErrorKind::Agent,
            format!("the agent was killed at the time-out of {after_ms} ms"),
        ),
        (Some(Ending::Stopped(why)), _) => (None, ErrorKind::Agent, why),
        (_, Some(result)) => {
            let errors = result.list("errors").iter().filter_map(Value::as_str);
            let text = result
                .text("subtype")
                .filter(|name| *name != "success")
                .into_iter()
                .chain(result.text("result"))
                .chain(errors);
            let text = text.collect::<Vec<_>>().join(" ");
            (Some(ErrorSource::Result), classify(&text, result["api_error_status"].as_u64()), excerpt(&text, 600))
        }
        (Some(Ending::Exited { how, stderr_tail }), None) => {
            let kind =
                if result.is_some() && is_transport(&stderr_tail) { ErrorKind::Transport } else { ErrorKind::Agent };
            let said = if stderr_tail.trim().is_empty() {
                String::new()
            } else {
                format!(": {}", excerpt(&stderr_tail, 2000))
            };
            (Some(ErrorSource::Exit), kind, format!("the agent ended {how}{said}"))
        }
        (None, None) if result.is_some() => {
            evidence.result = RunOutcome::Success;
            return;
        }
        (None, None) => (Some(ErrorSource::NoResult), ErrorKind::Agent, "the agent stopped without a result".into()),
    };
    (evidence.error_source, evidence.result_error_kind, evidence.error_message) = (source, Some(kind), Some(message));
}

pub fn mishap(last_result: Option<&Value>, evidence: &Evidence) -> Option<Mishap> {
    let status = last_result.and_then(|result| result["api_error_status"].as_u64());
    let is_unreachable = evidence
        .error_message
        .as_ref()
        .is_some_and(|why| pattern!("API Error: (Unable to connect|Connection|Request timed out)").is_match(why));
    match (evidence.error_source?, evidence.result_error_kind?, status) {
        (ErrorSource::Timeout, ..) => Some(Mishap::Timeout),
        (_, ErrorKind::UsageLimit, _) | (_, _, Some(429)) => Some(Mishap::RateLimit),
        // A request that the model refuses, such as one that is too long, is the run's own doing.
        (ErrorSource::Result, ErrorKind::Agent, None | Some(400 | 413)) if !is_unreachable => None,
        _ => Some(Mishap::Infrastructure),
    }
}

fn is_transport(text: &str) -> bool {
    pattern!("(?i)connection closed|ECONNRESET|socket hang up|fetch failed").is_match(text)
}

fn classify(text: &str, status: Option<u64>) -> ErrorKind {
    let is_passing = pattern!("(?i)rate limit|overloaded|try again").is_match(text);
    let names_quota = pattern!(concat!(
        r"(?i)you['’]?ve (hit your|reached your|used)[^.]*limit|you['’]?re out of usage|your org is out of usage",
        r"|(out of|requires) usage credits|this service is disabled for your org|your seat type doesn['’]?t include"
    ));
    if status.is_none_or(|status| status == 429) && !is_passing && names_quota.is_match(text) {
        ErrorKind::UsageLimit
    } else if is_transport(text) {
        ErrorKind::Transport
    } else {
        ErrorKind::Agent
    }
}

pub fn is_spent_quota(text: &str) -> bool {
    classify(text, None) == ErrorKind::UsageLimit || pattern!("(?i)credit balance is too low").is_match(text)
}

/// It ended on a question in prose, and did nothing after the last one that it asked properly.
fn has_stalled(trail: &Trail) -> bool {
    let did_nothing_since = trail.calls.last().is_none_or(|placed| placed.call.name == ASK_USER);
    did_nothing_since && trail.main_texts().next_back().is_some_and(|text| text.trim_end().ends_with('?'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_quota_is_told_from_a_busy_server() {
        for (text, status, kind) in [
            ("You've hit your weekly limit", Some(429), ErrorKind::UsageLimit),
            ("Youre out of usage", None, ErrorKind::UsageLimit),
            ("You've hit your rate limit", Some(429), ErrorKind::Agent),
            ("You've used it. The limit is near", Some(429), ErrorKind::Agent),
            ("You've hit your limit", Some(500), ErrorKind::Agent),
            ("API Error: Socket hang up", None, ErrorKind::Transport),
        ] {
            assert_eq!(classify(text, status), kind, "{text}");
        }
    }
}
