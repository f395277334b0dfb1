//! How the run started and ended, what it said, and what it cost.

use super::event_log::{Actor, EventLog};
use cowork_types::agent::event::COMMAND_ERROR;
use cowork_types::cloud::CLOUD_LINE;
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::Ending;
use cowork_types::evidence::faults::REFUSED_LINE;
use cowork_types::evidence::faults::{DECLARED_LINE, FAULT_LINE, SERVERS_LINE};
use cowork_types::evidence::records::{
    AgentContext, ContextEvent, Cost, OfferedSkill, RunOutcome, STORED_CHARS, Thought,
};
use cowork_types::json::Fields;
use cowork_types::text::cut;
use cowork_types::tools::ASK_USER;

const KEPT_THOUGHTS: usize = 50;
/// These are read elsewhere, or arrive once per step and say nothing of the context.
const ROUTINE_EVENTS: [&str; 9] = [
    "api_metrics",
    "thinking",
    "thinking_tokens",
    COMMAND_ERROR,
    DECLARED_LINE,
    SERVERS_LINE,
    FAULT_LINE,
    CLOUD_LINE,
    REFUSED_LINE,
];

pub fn derive(log: &EventLog, ending: Option<Ending>, evidence: &mut Evidence) {
    super::ending::settle(log, ending, evidence);
    if let Some(result) = &log.last_result {
        evidence.result_subtype = result.string("subtype");
        evidence.final_message = result.string("result");
        evidence.cost = result["total_cost_usd"].as_f64().map(|usd| Cost { usd: Some(usd), ..Cost::default() }).into();
        evidence.model_usage = result.get("modelUsage").filter(|usage| usage.is_object()).cloned().into();
        let mut usage = result["usage"].as_object().cloned().unwrap_or_default();
        usage.extend(
            result.get("num_turns").filter(|turns| turns.is_number()).map(|turns| ("turns".to_owned(), turns.clone())),
        );
        evidence.usage = (!usage.is_empty()).then(|| usage.into()).into();
    }
    evidence.transcript = Collected::Yes(log.main_texts().collect::<Vec<_>>().join("\n"));
    evidence.stalled_on_question = evidence.result == RunOutcome::Success && has_stalled(log);
    evidence.refused_to_agent = log.system_events(REFUSED_LINE).filter_map(|line| line.string("host")).collect();
    evidence.infra_errors = log.infra_errors.clone();

    evidence.skill_tool_available = log.init.as_ref().map(|init| init.tools.iter().any(|tool| tool == "Skill")).into();
    evidence.context = log
        .init
        .as_ref()
        .map(|init| AgentContext {
            tools: Some(init.tools.clone()),
            mcp_servers: Some(init.mcp_servers.clone()),
            available_skills: Some(
                init.skills.iter().map(|id| OfferedSkill { id: id.clone(), when_to_use: None }).collect(),
            ),
        })
        .into();
    let notable = log.system.iter().filter(|(subtype, _)| !ROUTINE_EVENTS.contains(&subtype.as_str()));
    evidence.context_events = Collected::Yes(
        notable.map(|(subtype, data)| ContextEvent { subtype: subtype.clone(), data: Some(data.clone()) }).collect(),
    );

    let is_main = |parent: &Option<String>| log.actor_inside(parent.as_deref()) == Actor::Main;
    let models: indexmap::IndexSet<_> =
        log.models.iter().filter(|(_, parent)| is_main(parent)).map(|(name, _)| name.clone()).collect();
    evidence.models = models.into_iter().collect();
    let thoughts: Vec<_> = log.utterances.iter().filter(|said| said.is_thinking && is_main(&said.parent)).collect();
    let elided = thoughts.len().saturating_sub(KEPT_THOUGHTS);
    let kept = thoughts[elided..]
        .iter()
        .map(|said| Thought { text: cut(&said.text, STORED_CHARS).into(), redacted: said.is_redacted.then_some(true) });
    evidence.thinking = kept.collect();
    evidence.thinking_elided = Collected::Yes(elided as u64);
}

/// It ended on a question in prose, and did nothing after the last one that it asked properly.
fn has_stalled(log: &EventLog) -> bool {
    let did_nothing_since = log.calls.last().is_none_or(|placed| placed.call.name == ASK_USER);
    did_nothing_since && log.main_texts().next_back().is_some_and(|text| text.trim_end().ends_with('?'))
}
