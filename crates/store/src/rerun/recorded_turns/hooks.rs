//! The answers that a model gave to prompt hooks. The agent logs none, so each is read from what it did next.

use super::RecordedTurns;
use cowork_types::json::Fields;
use serde_json::{Value, json};
use std::collections::HashSet;

/// A hook that left no such trace was told to go on.
#[derive(Default)]
pub struct HookDenials {
    /// The last words of a conversation, and what a Stop hook then fed back.
    pub to_stopping: Vec<(String, String)>,
    /// The calls after which a hook ended the turn.
    pub after_calls: HashSet<String>,
    /// The turns came from a script that answers no hook, so there is no answer to give again.
    pub were_unanswered: bool,
}

/// The hook's input, which the agent writes into its prompt.
pub(crate) fn input_of(prompt: &str) -> Option<Value> {
    let parsed = |(at, _)| serde_json::Deserializer::from_str(&prompt[at..]).into_iter::<Value>().next()?.ok();
    prompt.match_indices("{\"session_id\"").filter_map(parsed).find(|input| input.text("hook_event_name").is_some())
}

/// The reason in `[<the hook's prompt>]: <reason>`, if that is the hook which is asking.
fn reason<'a>(objection: &'a str, prompt: &str) -> Option<&'a str> {
    let objection = objection.strip_prefix('[')?;
    let is_asking = |own: &str| own.split("$ARGUMENTS").all(|words| prompt.contains(words));
    objection.rmatch_indices("]: ").find(|(at, _)| is_asking(&objection[..*at])).map(|(at, _)| &objection[at + 3..])
}

/// `used` holds the objections to stopping that were given already. `today` rewrites recorded text for this run.
pub(crate) fn answer(
    recorded_turns: &RecordedTurns,
    prompt: &str,
    input: &Value,
    used: &mut HashSet<usize>,
    today: &dyn Fn(&str) -> String,
) -> Value {
    let call = input.text("tool_use_id").unwrap_or_default();
    let objection = match input.text("hook_event_name") {
        Some("PreToolUse") => {
            let refusal =
                recorded_turns.steps.get(call).and_then(|step| step.result.as_ref()).filter(|result| result.is_error);
            refusal.and_then(|refusal| reason(refusal.text.split_once(" hook error: ")?.1, prompt))
        }
        Some("PostToolUse" | "PostToolUseFailure") => {
            recorded_turns.denials.after_calls.contains(call).then_some("The recorded run was stopped here.")
        }
        Some("Stop" | "SubagentStop") => {
            let said = input.text("last_assistant_message").map(str::trim);
            recorded_turns.denials.to_stopping.iter().enumerate().find_map(|(index, (words, feedback))| {
                let is_here = said.is_none_or(|said| said.ends_with(today(words).trim()));
                reason(feedback, prompt).filter(|_| is_here && used.insert(index))
            })
        }
        _ => None,
    };
    json!({"ok": objection.is_none(), "reason": objection.map_or("As recorded.".into(), today)})
}
