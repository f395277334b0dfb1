//! How much room a recording leaves under each of its numeric bounds.

use crate::assertions::{Assertion, checks};
use crate::evidence::{Evidence, count};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Serialize)]
pub struct Row {
    pub key: &'static str,
    /// `max` or `min`
    pub kind: &'static str,
    pub budget: Value,
    pub recorded: Value,
    /// Below 1 the bound is broken. `None` when the divisor is 0 or unknown.
    pub margin: Option<f64>,
}

pub fn rows(assertions: &[Assertion], evidence: &Evidence) -> Vec<Row> {
    let recorded: [(&str, Value); 10] = [
        ("tool_calls_max", evidence.tool_calls().into()),
        ("max_tokens", evidence.tokens().into()),
        ("max_cost_usd", evidence.cost_usd().into()),
        ("max_turns", evidence.turns().into()),
        ("max_tool_errors", evidence.tool_error_count().into()),
        ("max_redundant_tool_calls", evidence.redundant_calls().into()),
        ("dispatch_count_max", count(&evidence.subagents).into()),
        ("task_count_min", count(&evidence.tasks).into()),
        ("gate_answer_count_min", evidence.delivered_gates().into()),
        ("questions_count_max", count(&evidence.question_titles).into()),
    ];
    let row = |(key, recorded): (&'static str, Value)| {
        let check = checks(assertions).find(|check| check.key().name == key)?;
        let budget = crate::json::to_value(Assertion(vec![check.clone()]))[key].take();
        let (kind, above, below) =
            if key.ends_with("_min") { ("min", &recorded, &budget) } else { ("max", &budget, &recorded) };
        let margin =
            above.as_f64().zip(below.as_f64()).map(|(above, below)| above / below).filter(|margin| margin.is_finite());
        Some(Row { key, kind, budget, recorded, margin })
    };
    recorded.into_iter().filter_map(row).collect()
}
