//! A script's answers to the hooks that ask a model: those of type `prompt` and `agent`.

use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::script::HookAnswer;
use cowork_types::script::turns::{Block, ModelTurn};
use serde_json::{Value, json};

/// The tool through which an `agent` hook takes its answer.
const ANSWER_TOOL: &str = "StructuredOutput";

pub(super) struct Written {
    pub place: String,
    pub answer: HookAnswer,
    pub is_used: bool,
}

pub(super) fn is_request(body: &Value) -> bool {
    let opening = pattern!(r"^You are (evaluating a (\S+ )?hook|verifying a stop condition)");
    let blocks = body.list("system").iter().filter_map(|block| block.text("text"));
    body.text("system").into_iter().chain(blocks).any(|text| opening.is_match(text))
}

/// The first answer that fits and is not yet used, or else the last that fits.
pub(super) fn take(written: &mut [Written], prompt: &str) -> Option<Value> {
    let mut fitting = Vec::from_iter(written.iter_mut().filter(|written| {
        written.answer.selector.as_ref().is_none_or(|selector| selector.is_match(prompt) == Ok(true))
    }));
    let index = fitting.iter().position(|written| !written.is_used).or(fitting.len().checked_sub(1))?;
    fitting[index].is_used = true;
    let HookAnswer { ok, reason, .. } = &fitting[index].answer;
    Some(json!({"ok": ok, "reason": reason.as_deref().unwrap_or("The script says so.")}))
}

/// Quotes the hook's own words, without what the agent puts around them.
pub(super) fn unanswered(prompt: &str) -> String {
    let found = pattern!(r#"(?s)^(?:Based on .*?\nCondition: )?(.*?)\s*(?:ARGUMENTS: )?(?:\{"|$)"#).captures(prompt);
    let asked = cowork_types::text::excerpt(found.as_ref().map_or(prompt, |found| &found[1]), 120);
    format!("a prompt hook asked {asked:?}, and got no answer; add `- hook: {{ok: true}}` to `model_script`")
}

/// The block that carries `answer` to the hook that sent `body`.
pub(super) fn reply(body: &Value, answer: Value) -> Value {
    match body.list("tools").iter().any(|tool| tool["name"] == ANSWER_TOOL) {
        true => json!({"type": "tool_use", "id": "toolu_hook", "name": ANSWER_TOOL, "input": answer}),
        false => json!({"type": "text", "text": answer.to_string()}),
    }
}

/// Takes the answers to hooks out of `turns`, at every depth.
pub(super) fn lift_answers(turns: &mut Vec<ModelTurn>, answers: &mut Vec<Written>) {
    fn lift(blocks: &mut Vec<Block>, place: &str, answers: &mut Vec<Written>) {
        blocks.retain_mut(|block| {
            match block {
                Block::HookAnswer(answer) => {
                    answers.push(Written { place: place.into(), answer: answer.clone(), is_used: false });
                    return false;
                }
                Block::Call { turns, .. } => lift_answers(turns, answers),
                Block::Failing(blocks) => lift(blocks, place, answers),
                Block::Text(_) => {}
            }
            true
        });
    }
    turns.retain_mut(|turn| {
        lift(&mut turn.blocks, &turn.place, answers);
        !turn.blocks.is_empty()
    });
}
