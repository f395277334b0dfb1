//! How much room a recording leaves under each of its numeric bounds.

use cowork_types::assertions::KeyName;
use cowork_types::assertions::{Assertion, checks};
use cowork_types::evidence::Evidence;
use cowork_types::views::cassettes::Margin;
use serde_json::Value;

pub fn rows(assertions: &[Assertion], evidence: &Evidence) -> Vec<Margin> {
    let recorded: [(KeyName, Value); 10] = [
        (KeyName::tool_calls_max, evidence.tool_calls().into()),
        (KeyName::max_tokens, evidence.tokens().into()),
        (KeyName::max_cost_usd, evidence.cost_usd().into()),
        (KeyName::max_turns, evidence.turns().into()),
        (KeyName::max_tool_errors, evidence.tool_error_count().into()),
        (KeyName::max_redundant_tool_calls, evidence.redundant_calls().into()),
        (KeyName::dispatch_count_max, evidence.subagents.count().into()),
        (KeyName::task_count_min, evidence.tasks.count().into()),
        (KeyName::gate_answer_count_min, evidence.delivered_gates().into()),
        (KeyName::questions_count_max, evidence.question_titles.count().into()),
    ];
    let row = |(name, recorded): (KeyName, Value)| {
        let (key, budget) = (name.key().name, checks(assertions).find(|check| check.key().id == name)?.argument());
        let (kind, above, below) =
            if key.ends_with("_min") { ("min", &recorded, &budget) } else { ("max", &budget, &recorded) };
        let margin =
            above.as_f64().zip(below.as_f64()).map(|(above, below)| above / below).filter(|margin| margin.is_finite());
        Some(Margin { key, kind, budget, recorded, margin })
    };
    recorded.into_iter().filter_map(row).collect()
}
