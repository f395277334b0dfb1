//! `cowork answer`

use crate::Context;
use crate::connection::{self, refused};
use crate::deciders::{folder, wire_answer};
use crate::output::Exit;
use cowork_plan::gates::reply::{Given, read_request};
use cowork_report::text::line;
use cowork_sdk::v1::answer_gate_request::answers::Item;
use cowork_sdk::v1::{self, answer_gate_request as wire};
use cowork_store::locate;
use cowork_types::json::to_value;
use cowork_types::views::gates::Answered;
use cowork_types::{Error, Result};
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
    let given = Given { gate: args.gate, labels: &args.choose, pairs: &args.answer, whole: args.reply.as_deref() };
    let answered = match locate::run_id(&args.target) {
        Some(id) => connection::block_on(to_run(context, id, &given, args.text.clone()))?,
        None if args.text.is_some() => {
            let refusal = Error::usage("a folder takes no free text beside its options");
            return Err(refusal.hint("Give the run's id instead of the folder."));
        }
        None => to_folder(Path::new(&args.target), &given)?,
    };
    let text = line(&format!("answered gate {} of {}", args.gate, args.target));
    Ok(context.output.say_own_view(true, &answered, |_| vec![text]))
}

fn to_folder(dir: &Path, given: &Given) -> Result<Answered> {
    let number = given.gate.into();
    let (pending, reply_name) = (dir.join(folder::request_name(number)), folder::reply_name(number));
    let request = match read_request(&pending)? {
        None if !given.pairs.is_empty() => read_request(&pending.with_added_extension("done"))?,
        request => request,
    };
    let (reply, answered) = given.reply(&request.ok_or_else(|| {
        let why = if dir.join(&reply_name).exists() { "has already been answered" } else { "is not pending" };
        Error::usage(format!("gate {number} of {} {why}", dir.display())).hint("`cowork gates` lists those that are.")
    })?)?;
    folder::write(dir, &reply_name, &reply).map(|()| answered)
}

async fn to_run(context: &Context, id: &str, given: &Given<'_>, text: Option<String>) -> Result<Answered> {
    let absent = || Error::usage(format!("{id} is not running, and neither is the daemon"));
    let mut gates = connection::find(context).await?.ok_or_else(absent)?.gates();
    let answer = if text.is_some() {
        Some(wire::Answer::Answers(wire::Answers { items: vec![Item { labels: Vec::new(), text }] }))
    } else if !given.labels.is_empty() {
        Some(wire::Answer::Choose(wire::Choice { labels: given.labels.into() }))
    } else {
        let scope = Some(v1::Scope { run_id: Some(id.into()), project: None });
        let open = gates.list_gates(v1::ListGatesRequest { scope }).await.map_err(refused)?.into_inner().gates;
        // For a gate that is not open, the daemon says what became of it.
        let gate = open.iter().find(|gate| gate.number == given.gate);
        gate.map(|gate| given.answer(&gate.request_json).map(wire_answer)).transpose()?
    };
    let request = v1::AnswerGateRequest { run_id: id.into(), gate: given.gate, answer, by_human: false };
    let answers = gates.answer_gate(request).await.map_err(refused)?.into_inner().answers;
    Ok(Answered { gate: given.gate, answers: to_value(answers) })
}
