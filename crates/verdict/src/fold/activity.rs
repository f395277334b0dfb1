//! Lists each call with whoever made it, and each run of a hook.

use super::event_log::{Actor, EventLog, PlacedCall};
use cowork_types::evidence::activity::{HookRun, ToolCall};
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::records::Origin;
use cowork_types::evidence::{Collected, Evidence};
use cowork_types::json::Fields;
use cowork_types::tools::CONNECTOR_HOOK;
use std::collections::HashMap;

/// `failure_blocks` is what a cassette of `cowork-harness` says of the events whose hooks block when they fail.
pub(super) fn derive(log: &EventLog, declared: &Declared, failure_blocks: &serde_json::Value, evidence: &mut Evidence) {
    let watched = log.hooks.iter().filter(|(_, hook)| hook.callback_id == CONNECTOR_HOOK);
    let exchanges: HashMap<_, _> = watched.filter_map(|(_, hook)| Some((hook.call_id.as_ref()?, hook))).collect();
    let record = |PlacedCall { call, actor, .. }: &PlacedCall| {
        let (origin, dispatch) = match actor {
            Actor::Main => (Origin::Main, None),
            Actor::Subagent(index) => (Origin::Subagent, Some(&log.calls[*index].call)),
            Actor::Unknown => (Origin::Unknown, None),
        };
        let names = dispatch.into_iter().flat_map(|it| [it.dispatch_type(), it.input.text("description")]);
        let exchange = call.id.as_ref().and_then(|id| exchanges.get(id));
        ToolCall {
            id: call.id.clone(),
            tool: call.name.clone(),
            input: call.input.clone(),
            origin,
            made_by: names.flatten().map(str::to_owned).collect(),
            exchange: exchange.map(|hook| (hook.tool_input.clone(), hook.tool_response.clone())),
        }
    };
    evidence.calls = Collected::Yes(log.calls.iter().map(record).collect());

    let may_block = |event: &str| {
        declared.hooks.iter().any(|hook| hook.event == event && hook.blocks_on_failure == Some(true))
            || failure_blocks.get("unknown").is_some()
            || failure_blocks.list("events").iter().any(|listed| listed == event)
    };
    let runs = log.system_events(HookRun::SUBTYPE).map(HookRun::of);
    let runs = runs.map(|run| HookRun { is_unsure: run.has_failed() && may_block(&run.event), ..run });
    evidence.hook_runs = Collected::Yes(runs.collect());
    evidence.unreported_hooks = declared.hooks.iter().filter(|hook| !hook.is_reported()).cloned().collect();
    let feedback = log.injected.iter().filter(|text| text.contains(" hook feedback:"));
    evidence.hook_feedback = feedback.cloned().collect();
}
