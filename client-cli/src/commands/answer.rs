//! `cowork answer`

use super::gates::{read_request, run_id};
use crate::Context;
use crate::connection::{self, refused};
use crate::deciders::{folder, wire_answer};
use crate::output::Exit;
use cowork_plan::gates::channel::{answer_of, gate_of};
use cowork_report::text::line;
use cowork_sdk::v1::answer_gate_request::answers::Item;
use cowork_sdk::v1::{self, answer_gate_request as wire};
use cowork_types::agent::gate::{Gate, Question};
use cowork_types::json::{self, merged};
use cowork_types::text::listing;
use cowork_types::{Error, Result};
use serde_json::{Value, json};
use std::path::Path;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("given").args(["choose", "answer", "text", "reply"]).required(true)))]
pub struct Args {
    /// A run's id, or a --decider-dir folder
    #[arg(value_name = "RUN|DIR")]
    target: String,
    /// The gate's `seq`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    gate: u32,
    /// An option's label or position; repeat it for a multi-select
    #[arg(long, value_name = "LABEL")]
    choose: Vec<String>,
    /// For a gate with several questions: each one's exact text, and its option; repeatable
    #[arg(long, value_name = "QUESTION=LABEL")]
    answer: Vec<String>,
    /// Free text, as typed in the "Other" box; for a run, and not a folder
    #[arg(long, value_name = "TEXT")]
    text: Option<String>,
    /// The whole reply, in the shape of the gate's `reply_with`; its `id` may be left out
    #[arg(long, value_name = "JSON")]
    reply: Option<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let answers = match run_id(&args.target) {
        Some(id) => connection::block_on(to_run(context, id, args))?,
        None => to_folder(Path::new(&args.target), args)?,
    };
    if !context.output.is_json {
        context.output.say(&line(&format!("answered gate {} of {}", args.gate, args.target)));
    }
    context.output.own(true, json!({"gate": args.gate, "answers": answers}));
    Ok(Exit::OK)
}

impl Args {
    /// The flags as a channel's reply to `request`, not yet checked.
    fn as_reply(&self, request: &Value) -> Result<Value> {
        let id = json!({"id": request["id"]});
        if let Some(text) = &self.reply {
            let reply = json::parse::<Value>(text)
                .ok()
                .filter(Value::is_object)
                .ok_or_else(|| Error::usage("--reply must be a JSON object"))?;
            return Ok(merged([id, reply]));
        }
        let gate = gate_of(request)?;
        let Gate::Question { questions, .. } = &gate else {
            return Err(Error::usage(format!("gate {} is a {}, and not a question", self.gate, gate.kind()))
                .hint("Answer it with --reply."));
        };
        let mut pairs: Vec<_> = questions
            .iter()
            .take(1)
            .flat_map(|first| self.choose.iter().map(move |label| (first, label.as_str())))
            .collect();
        for pair in &self.answer {
            let split = questions
                .iter()
                .filter_map(|asked| Some((asked, pair.strip_prefix(&asked.question)?.strip_prefix('=')?)));
            pairs.push(split.max_by_key(|(asked, _)| asked.question.len()).ok_or_else(|| {
                Error::usage(format!("--answer {pair:?} starts with none of the gate's questions")).hint(format!(
                    "Write QUESTION=LABEL, for each of: {}",
                    listing(questions.iter().map(Question::title))
                ))
            })?);
        }
        let given = |asked: &Question| {
            let labels: Vec<_> = pairs.iter().filter(|(other, _)| *other == asked).map(|(_, label)| *label).collect();
            let value = if labels.len() > 1 || asked.multi_select == Some(true) {
                json!(labels)
            } else {
                json!(labels.first())
            };
            (!labels.is_empty()).then(|| (asked.question.clone(), value))
        };
        Ok(merged([id, json!({"answers": questions.iter().filter_map(given).collect::<Value>()})]))
    }
}

fn to_folder(dir: &Path, args: &Args) -> Result<Value> {
    let number = args.gate.into();
    let (pending, reply_file) = (dir.join(folder::request_name(number)), dir.join(folder::reply_name(number)));
    if args.text.is_some() {
        return Err(Error::usage("a folder takes no free text beside its options")
            .hint("Give the run's id instead of the folder."));
    }
    let finished =
        || if args.answer.is_empty() { Ok(None) } else { read_request(&pending.with_added_extension("done")) };
    let request = read_request(&pending)?.map_or_else(finished, |request| Ok(Some(request)))?.ok_or_else(|| {
        let why = if reply_file.exists() { "has already been answered" } else { "is not pending" };
        Error::usage(format!("gate {number} of {} {why}", dir.display())).hint("`cowork gates` lists those that are.")
    })?;
    let reply = args.as_reply(&request)?;
    cowork_plan::gates::channel::read_reply(&request, &reply.to_string())?;
    folder::write(dir, &folder::reply_name(number), &reply)?;
    Ok(reply.get("answers").cloned().unwrap_or(json!({})))
}

async fn to_run(context: &Context, id: &str, args: &Args) -> Result<Value> {
    let client = connection::find(context)
        .await?
        .ok_or_else(|| Error::usage(format!("{id} is not running, and neither is the daemon")))?;
    let answer = if let Some(text) = &args.text {
        Some(wire::Answer::Answers(wire::Answers {
            items: vec![Item { labels: Vec::new(), text: Some(text.clone()) }],
        }))
    } else if !args.choose.is_empty() {
        Some(wire::Answer::Choose(wire::Choice { labels: args.choose.clone() }))
    } else {
        let scope = Some(v1::Scope { run_id: Some(id.into()), project: None });
        let open = client.gates().list_gates(v1::ListGatesRequest { scope }).await.map_err(refused)?.into_inner().gates;
        let read = |gate: &v1::Gate| {
            let request = json::parse(&gate.request_json).unwrap_or_default();
            answer_of(&gate_of(&request)?, &args.as_reply(&request)?).map(wire_answer)
        };
        // For a gate that is not open, the daemon says what became of it.
        open.iter().find(|gate| gate.number == args.gate).map(read).transpose()?
    };
    let request = v1::AnswerGateRequest { run_id: id.into(), gate: args.gate, answer, by_human: false };
    Ok(json!(client.gates().answer_gate(request).await.map_err(refused)?.into_inner().answers))
}
