//! Makes a reply to a gate from what a person gives `cowork answer`.

use super::channel::{answer_of, gate_of, read_reply};
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::agent::gate::{Answer, Gate, Question};
use cowork_types::json::{self, merged};
use cowork_types::text::listing;
use cowork_types::views::gates::Answered;
use cowork_types::{Error, Result};
use serde_json::{Value, json};
use std::path::Path;

/// A gate in a decider's folder. `None` if it has just been answered.
pub fn read_request(file: &Path) -> Result<Option<Value>> {
    let unreadable = |why: String| Error::usage(format!("{} is not a gate: {why}", file.display()));
    let request = read_text(file, "the gate", MAX_CONFIG_BYTES).and_then(|text| match json::parse::<Value>(&text) {
        Ok(request) if request.is_object() => Ok(request),
        Ok(_) => Err(unreadable("it is no JSON object".into())),
        Err(error) => Err(unreadable(json::explain(&error))),
    });
    request.map(Some).or_else(|error| if file.exists() { Err(error) } else { Ok(None) })
}

pub struct Given<'a> {
    pub gate: u32,
    /// Labels for the first question.
    pub labels: &'a [String],
    /// Each `QUESTION=LABEL`.
    pub pairs: &'a [String],
    /// The whole reply as JSON, in place of those.
    pub whole: Option<&'a str>,
}

impl Given<'_> {
    /// For a gate that is parked in the daemon.
    pub fn answer(&self, request_json: &str) -> Result<Answer> {
        let request = json::parse(request_json).unwrap_or_default();
        answer_of(&gate_of(&request)?, &self.unchecked_reply(&request)?)
    }

    /// For a gate in a decider's folder: the reply to write there, and what it answers.
    pub fn reply(&self, request: &Value) -> Result<(Value, Answered)> {
        let reply = self.unchecked_reply(request)?;
        read_reply(request, &reply.to_string())?;
        let answers = reply.get("answers").cloned().unwrap_or(json!({}));
        Ok((reply, Answered { gate: self.gate, answers }))
    }

    fn unchecked_reply(&self, request: &Value) -> Result<Value> {
        let body = match (self.whole, gate_of(request)) {
            (Some(text), _) => {
                let reply = json::parse::<Value>(text).ok().filter(Value::is_object);
                reply.ok_or_else(|| Error::usage("--reply must be a JSON object"))?
            }
            (None, Ok(Gate::Question { questions, .. })) => json!({"answers": self.answers(&questions)?}),
            (None, other) => {
                let message = format!("gate {} is a {}, and not a question", self.gate, other?.kind());
                return Err(Error::usage(message).hint("Answer it with --reply."));
            }
        };
        Ok(merged([json!({"id": request["id"]}), body]))
    }

    fn answers(&self, questions: &[Question]) -> Result<Value> {
        let first = questions.iter().take(1);
        let mut chosen = Vec::from_iter(first.flat_map(|first| self.labels.iter().map(move |label| (first, &**label))));
        for pair in self.pairs {
            let splits = questions
                .iter()
                .filter_map(|asked| Some((asked, pair.strip_prefix(&asked.question)?.strip_prefix('=')?)));
            chosen.push(splits.max_by_key(|(asked, _)| asked.question.len()).ok_or_else(|| {
                let titles = listing(questions.iter().map(Question::title));
                Error::usage(format!("--answer {pair:?} starts with none of the gate's questions"))
                    .hint(format!("Write QUESTION=LABEL, for each of: {titles}"))
            })?);
        }
        let answer = |asked: &Question| {
            let labels: Vec<_> = chosen.iter().filter(|(other, _)| *other == asked).map(|(_, label)| *label).collect();
            let is_list = labels.len() > 1 || asked.multi_select == Some(true);
            labels.first().map(|first| (asked.question.clone(), if is_list { json!(labels) } else { json!(first) }))
        };
        Ok(questions.iter().filter_map(answer).collect())
    }
}
