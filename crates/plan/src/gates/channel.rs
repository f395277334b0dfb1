//! The JSON lines in which a helper program or a folder gets a gate, and gives its answer.

use cowork_types::agent::gate::{Answer, Gate, Grant, Permission, Question};
use cowork_types::json::Fields;
use cowork_types::rules::Leniency;
use cowork_types::rules::choice::Pick;
use cowork_types::text::excerpt;
use cowork_types::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

const CONTEXT_CHARS: usize = 1000;

/// Adds to the main agent's words so far, of which only the end is kept.
pub fn extend_context(context: &mut String, text: &str) {
    let whole = if context.is_empty() { text.to_owned() } else { format!("{context}\n{text}") };
    let start = whole.char_indices().rev().nth(CONTEXT_CHARS - 1).map_or(0, |(start, _)| start);
    *context = if start == 0 { whole } else { format!("…{}", &whole[start..]) };
}

pub fn request(gate: &Gate, id: &str, run_id: &str, context: &str) -> Value {
    let one = "<label or 1-based index>";
    let (fields, reply) = match gate {
        Gate::Question { questions, raw, .. } => {
            let blank =
                |asked: &Question| if asked.multi_select == Some(true) { json!([one, "…"]) } else { json!(one) };
            let answers: Value = questions.iter().map(|asked| (asked.question.clone(), blank(asked))).collect();
            (json!({"questions": raw}), json!({"id": id, "answers": answers}))
        }
        Gate::Permission(Permission { tool, input, .. }) if gate.is_fetch_approval() => {
            let options: Vec<_> = gate.options().into_iter().map(|(label, _)| label).collect();
            let reply = json!({"id": id, "behavior": "allow|deny", "grant": "once|domain"});
            (json!({"tool": tool, "input": input, "options": options}), reply)
        }
        Gate::Permission(Permission { tool, input, .. }) => {
            (json!({"tool": tool, "input": input}), json!({"id": id, "behavior": "allow|deny"}))
        }
        Gate::Dialog { kind, payload } => {
            (json!({"dialogKind": kind, "payload": payload}), json!({"id": id, "behavior": "ok|cancelled"}))
        }
        Gate::Elicit { server, prompt, schema } => (
            json!({"server": server, "prompt": prompt, "schema": schema}),
            json!({"id": id, "action": "accept|cancel|decline"}),
        ),
    };
    let head = json!({"type": "decision_request", "id": id, "runId": run_id, "kind": gate.kind(), "context": context});
    cowork_types::json::merged([head, fields, json!({"reply_with": reply.to_string()})])
}

/// The gate that a request describes.
pub fn gate_of(request: &Value) -> Result<Gate> {
    let text = |key: &str| request.string(key).unwrap_or_default();
    let malformed = |why: &str| Error::usage(format!("the request is not a gate: {why}"));
    Ok(match request.text("kind") {
        Some("question") => Gate::Question {
            questions: Vec::deserialize(&request["questions"]).map_err(|error| malformed(&error.to_string()))?,
            raw: request["questions"].clone(),
            call_id: None,
        },
        Some("permission") => Gate::Permission(Permission {
            tool: text("tool"),
            input: request["input"].clone(),
            ..Permission::default()
        }),
        Some("dialog") => Gate::Dialog { kind: text("dialogKind"), payload: request["payload"].clone() },
        Some("elicit") => {
            Gate::Elicit { server: text("server"), prompt: text("prompt"), schema: request["schema"].clone() }
        }
        _ => return Err(malformed("it has no known `kind`")),
    })
}

/// Reads the text of a reply to `request`.
pub fn read_reply(request: &Value, text: &str) -> Result<Answer> {
    let reply: Value = cowork_types::json::parse(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Error::usage(format!("the reply {:?} is not JSON: {}", excerpt(text, 100), cowork_types::json::explain(&error)))
    })?;
    if reply["id"] != request["id"] {
        return Err(Error::usage(format!("the reply's `id` is {}, and the gate's is {}", reply["id"], request["id"])));
    }
    answer_of(&gate_of(request)?, &reply)
}

/// What a reply says, whatever its `id`.
pub fn answer_of(gate: &Gate, reply: &Value) -> Result<Answer> {
    // The first is the default.
    let word = |key: &str, known: &[&'static str]| match &reply[key] {
        Value::Null => Ok(known[0]),
        given => known.iter().copied().find(|word| given == word).ok_or_else(|| {
            Error::usage(format!(
                "the reply's `{key}` is {}; it must be one of {}",
                excerpt(&given.to_string(), 60),
                known.join(", ")
            ))
        }),
    };
    let extra = |key: &str| reply.get(key).filter(|value| !value.is_null()).cloned();
    Ok(match gate {
        Gate::Question { questions, .. } => {
            let picks = questions.iter().map(|asked| pick(asked, &reply["answers"][&asked.question]));
            gate.answer_each(picks.collect::<Result<_>>()?, Leniency::Channel)?
        }
        Gate::Permission(_) if word("behavior", &["deny", "allow"])? == "allow" => Answer::Allow {
            updated_input: extra("updatedInput"),
            grant: if word("grant", &["once", "domain"])? == "domain" { Grant::Domain } else { Grant::Once },
        },
        Gate::Permission(_) => {
            Answer::Deny { message: reply.string("message").unwrap_or(cowork_types::tools::DENIED_BY_DECIDER.into()) }
        }
        Gate::Dialog { .. } => {
            Answer::Dialog { is_ok: word("behavior", &["cancelled", "ok"])? == "ok", choice: extra("choice") }
        }
        Gate::Elicit { .. } => Answer::Elicit {
            action: word("action", &["decline", "accept", "cancel"])?.into(),
            content: extra("content"),
        },
    })
}

fn pick(asked: &Question, given: &Value) -> Result<Pick> {
    let refuse = |why: &str| Error::usage(format!("the reply to {:?} {why}", asked.question));
    let label = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if asked.options.is_empty() => Ok(number.to_string()),
        // A number is always a position, even where a label is that number.
        Value::Number(number) => (number.as_u64())
            .and_then(|position| asked.labels().nth(usize::try_from(position).ok()?.checked_sub(1)?))
            .map(str::to_owned)
            .ok_or_else(|| refuse(&format!("is option {number}, and there are {}", asked.options.len()))),
        _ => Err(refuse("is neither text nor a number")),
    };
    Ok(Pick::Labels(match given {
        Value::Null => return Err(refuse("is missing; `answers` needs each question's exact text as a key")),
        Value::Array(_) if asked.multi_select != Some(true) => {
            return Err(refuse("is a list, and it takes one option"));
        }
        Value::Array(items) => items.iter().map(label).collect::<Result<_>>()?,
        one => vec![label(one)?],
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(gate: Value, reply: Value) -> Result<Value> {
        let gate = gate_of(&gate).unwrap();
        let text = cowork_types::json::merged([json!({"id": "r"}), reply]).to_string();
        read_reply(&request(&gate, "r", "run", ""), &text).map(|answer| gate.reply(&answer))
    }

    #[test]
    fn a_question_takes_labels_and_positions_and_nothing_else() {
        let options = json!([{"label": "2"}, {"label": "Blue (Recommended)"}, {"label": "Red: warm"}]);
        let answer = |is_multi: bool, value: Value| {
            let gate = json!({"kind": "question", "questions": [{"question": "Q", "options": options, "multiSelect": is_multi}]});
            reply(gate, json!({"answers": {"Q": value}})).ok().map(|body| body["updatedInput"]["answers"]["Q"].clone())
        };
        for value in [json!(2), json!(" blue "), json!("recommended")] {
            assert_eq!(answer(false, value), Some(json!("Blue (Recommended)")));
        }
        assert_eq!(answer(true, json!(["2", 3, "3"])), Some(json!("2, Red: warm")));
        for value in [json!("first"), json!("Red"), json!(["2"]), json!(0), json!(4), json!(true), Value::Null] {
            assert_eq!(answer(false, value.clone()), None, "{value}");
        }
        assert_eq!((answer(true, json!([])), answer(true, json!("2, 3"))), (None, None));
    }

    #[test]
    fn the_other_kinds_say_no_unless_told_otherwise() {
        let [permission, dialog, elicit] = ["permission", "dialog", "elicit"].map(|kind| json!({"kind": kind}));
        assert_eq!(reply(permission.clone(), json!({})).unwrap()["behavior"], "deny");
        assert_eq!(reply(dialog, json!({})).unwrap(), json!({"behavior": "cancelled"}));
        let accepted = json!({"action": "accept", "content": {"n": 1}});
        assert_eq!(reply(elicit, accepted.clone()).unwrap(), accepted);
        assert!(reply(permission.clone(), json!({"behavior": "yes"})).is_err());
        assert!(reply(permission, json!({"id": "other"})).unwrap_err().message.contains("`id`"));
    }

    #[test]
    fn the_context_is_the_end_of_what_was_said() {
        let mut context = String::new();
        ["a", &"é".repeat(997), "b", "c"].iter().for_each(|text| extend_context(&mut context, text));
        assert_eq!(context, format!("…{}\nb\nc", "é".repeat(996)));
    }
}
