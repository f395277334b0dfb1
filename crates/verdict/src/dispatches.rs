//! What `probe-dispatch` reports of each dispatch in a stored result.

use cowork_types::json::{Fields, present};
use serde_json::{Value, json};

const UNAVAILABLE: &str = "unavailable";

/// A dispatch has delivered if it wrote a file itself, with a path that ends in `suffix`.
pub fn project(result: &Value, suffix: &str) -> Vec<Value> {
    let [attempts, denials, results] =
        ["fileToolAttempts", "pathDenials", "toolResults"].map(|key| result[key].as_array());
    let describe = |dispatch: &Value| {
        let is_own = |attempt: &&Value| attempt["parentToolUseId"] == dispatch["toolUseId"];
        let own = attempts.map(|attempts| attempts.iter().filter(is_own).collect::<Vec<_>>());
        let is_same_call = |a: &Value, b: &Value| a.text("toolUseId").is_some_and(|id| b["toolUseId"] == id);
        let delivered = own.as_ref().zip(results).map(|(own, results)| {
            own.iter().any(|attempt| {
                cowork_types::tools::WRITING_TOOLS.contains(&attempt.text("tool").unwrap_or_default())
                    && attempt.text("gatePath").is_some_and(|path| path.ends_with(suffix))
                    && results.iter().any(|result| is_same_call(attempt, result) && result["isError"] != true)
            })
        });
        let (denied, scope) = match (denials, &own) {
            (None, _) => (json!(UNAVAILABLE), UNAVAILABLE),
            (Some(denials), None) => (json!(denials), "run-level"),
            (Some(denials), Some(own)) => {
                let its = denials.iter().filter(|denial| own.iter().any(|attempt| is_same_call(attempt, denial)));
                (its.cloned().collect(), "per-dispatch")
            }
        };
        let mut described = json!({"pathDenials": denied, "pathDenialsScope": scope, "delivered": delivered.map_or(json!(UNAVAILABLE), Value::from)});
        for key in [
            "toolUseId",
            "dispatchAgentType",
            "resolvedAgentType",
            "dispatchTypeOmitted",
            "referencesRead",
            "referencesAccessed",
        ] {
            described[key] = dispatch[key].clone();
        }
        present(described)
    };
    result.list("subagents").iter().map(describe).collect()
}
