//! `cowork decide`

use crate::Context;
use crate::ad_hoc::RuleArgs;
use crate::connection::{self, refused};
use crate::deciders::{self, Decider};
use crate::output::Exit;
use crate::watcher::count_interrupts;
use cowork_plan::gates::channel;
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_types::agent::gate::{Choice, Gate, Question};
use cowork_types::json::present;
use cowork_types::{Category, Error, Result, rules};
use serde_json::json;

const CONTEXT: &str = "(sample transcript context)";

#[derive(clap::Args)]
#[group(id = "deciding")]
pub struct Args {
    #[arg(long, value_name = "TEXT", default_value = "Confirm the detected stage before proceeding?")]
    question: String,
    /// Repeatable
    #[arg(long, value_name = "LABEL", default_values = ["Looks right", "Change it", "Correct or add data"])]
    option: Vec<String>,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    decider: deciders::Args,
    /// No effect
    #[arg(long, short)]
    quiet: bool,
    /// No effect
    #[arg(long)]
    verbose: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    args.decider.refuse_idle_model()?;
    if args.rules.are_given() == args.decider.chosen().is_some() {
        return Err(Error::usage(
            "give exactly one of: --answer or --answer-policy, --decider-cmd, --decider-dir, --decider-llm",
        ));
    }
    let options = args.option.iter().map(|label| Choice { label: label.clone(), description: None }).collect();
    let question = Question { question: args.question.clone(), options, ..Question::default() };
    let (rules, decider) = (args.rules.rules()?, args.decider.open(context)?);
    let answer = match args.rules.are_given() {
        true => rules::answer_question(&rules, &question),
        false => connection::block_on(ask(context, args, decider.as_ref(), question)).map(Some),
    };
    let answer = answer.map_err(|error| Error { category: Category::Runtime, ..error })?;
    if !context.output.is_json {
        context.output.say(&line(
            &answer.as_ref().map_or("no rule matches the question".into(), |answer| format!("answer: {answer}")),
        ));
    }
    let by = args.decider.decider_dir.as_ref().map(|_| "in-band").or(args.decider.decider_llm.then_some("llm"));
    let matched = args.rules.are_given().then_some(answer.is_some());
    context.output.own(answer.is_some(), present(json!({"matched": matched, "answer": answer, "by": by})));
    Ok(Exit::passing(answer.is_some()))
}

async fn ask(context: &Context, args: &Args, decider: Option<&Decider>, question: Question) -> Result<String> {
    let Some(decider) = decider else {
        let options = args
            .option
            .iter()
            .map(|label| v1::question::Option { label: label.clone(), ..Default::default() })
            .collect();
        let request = v1::AskModelRequest {
            caller: connection::caller(context)?,
            question: Some(v1::Question { question: question.question, options, ..v1::Question::default() }),
            context: CONTEXT.into(),
            model_decider: Some(args.decider.model()),
        };
        return Ok(connection::connect(context)
            .await?
            .gates()
            .ask_model(request)
            .await
            .map_err(refused)?
            .into_inner()
            .answer);
    };
    let mut interrupts = count_interrupts()?;
    let gate = Gate::Question { raw: json!([question]), questions: vec![question], call_id: None };
    let mut request = channel::request(&gate, "check", "decide-check", CONTEXT);
    context.output.scrubber.value(&mut request);
    tokio::select! {
        answer = decider.decide(context, &request) => answer.map(|answer| answer.to_string()),
        _ = interrupts.changed() => Err(Error::runtime("it was interrupted")),
    }
}
