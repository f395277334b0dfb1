//! A person answers: the gate in a box, and a menu that repeats until the input fits.

use crate::lines::Lines;
use crate::output::Output;
use cowork_plan::gates::channel::gate_of;
use cowork_report::text::Colour;
use cowork_report::text::{block, line};
use cowork_types::agent::gate::{Answer, Gate, Question};
use cowork_types::rules::choice::Pick;
use cowork_types::rules::{self, Leniency};
use cowork_types::text::{cut, listing};
use cowork_types::{Error, Result, pattern};
use serde_json::Value;

const SHOWN_CHARS: usize = 4000;

pub async fn ask(output: &Output, lines: &mut Lines, request: &Value) -> Result<Answer> {
    let gate = gate_of(request)?;
    let json = |value: &Value| match format!("{value:#}") {
        _ if value.is_null() => String::new(),
        text if cut(&text, SHOWN_CHARS).len() < text.len() => {
            format!("{}\n… and {} more bytes", cut(&text, SHOWN_CHARS), text.len() - cut(&text, SHOWN_CHARS).len())
        }
        text => text,
    };
    let (title, body) = match &gate {
        Gate::Question { questions, .. } => {
            let mut picks = Vec::new();
            for question in questions {
                picks.push(Pick::Text(ask_question(output, lines, question).await?));
            }
            return gate.answer_each(picks, Leniency::Terminal);
        }
        Gate::Permission(asked) => (format!("Allow {}?", asked.tool), json(&asked.input)),
        Gate::Dialog { kind, payload } => (format!("Dialog: {kind}"), json(payload)),
        Gate::Elicit { server, prompt, .. } => (format!("The server {server} asks"), prompt.clone()),
    };
    let labels: Vec<_> = gate.options().into_iter().map(|(label, _)| label).collect();
    let menu = Menu {
        title: &title,
        body: &body,
        options: labels.iter().map(|label| label.to_string()).collect(),
        help: "a number",
    };
    menu.ask(output, lines, |typed| {
        let by_initial = || labels.iter().find(|label| typed.to_uppercase().starts_with(&label[..1]));
        gate.choose(&[typed.into()]).or_else(|error| match gate {
            Gate::Permission(_) => Err(error),
            // Whatever else is typed at a dialog or an elicitation says no.
            _ => by_initial().map_or(Ok(gate.refusal("")), |label| gate.choose(&[label.to_string()])),
        })
    })
    .await
}

async fn ask_question(output: &Output, lines: &mut Lines, question: &Question) -> Result<String> {
    let describe = |option: &cowork_types::agent::gate::Choice| match option
        .description
        .as_ref()
        .filter(|text| **text != option.label && !text.is_empty())
    {
        Some(description) => format!("{}: {description}", option.label),
        None => option.label.clone(),
    };
    let is_multi = question.multi_select == Some(true);
    let help = match is_multi {
        _ if question.options.is_empty() => "your answer",
        true => "numbers or labels, with commas between; or `other: text`",
        false => "a number or label; or `other: text`",
    };
    let title = question.header.as_deref().unwrap_or("Question");
    let menu = Menu { title, body: &question.question, options: question.options.iter().map(describe).collect(), help };
    menu.ask(output, lines, |typed| {
        let choose = |choices: Vec<String>| rules::choose(&choices, question, Leniency::Terminal);
        let other = pattern!(r"(?i)^other:\s*(\S.*)$").captures(typed).map(|found| found[1].to_owned());
        choose(vec![typed.into()]).or_else(|error| match other {
            Some(text) => Ok(text),
            None if is_multi => choose(typed.split(',').map(str::to_owned).collect()),
            None => Err(error),
        })
    })
    .await
}

struct Menu<'a> {
    title: &'a str,
    body: &'a str,
    options: Vec<String>,
    help: &'a str,
}

impl Menu<'_> {
    async fn ask<T>(&self, output: &Output, lines: &mut Lines, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        let edge = |text: &str| output.style.paint(Colour::Yellow, text);
        loop {
            output.say(&format!("{} {}", edge("┌─"), line(self.title)));
            self.body.lines().next().into_iter().for_each(|_| output.say(&block(&edge("│ "), self.body)));
            for (index, option) in self.options.iter().enumerate() {
                output.say(&format!("{}  {}. {}", edge("│ "), index + 1, line(option)));
            }
            output.say(&format!("{} {}", edge("└─"), self.help));
            let closed = || Error::unanswered(format!("input ended with no answer to: {}", listing([self.body])));
            let typed = lines.read("answer> ", false).await.ok_or_else(closed)?;
            match Some(typed.trim()).filter(|typed| !typed.is_empty()).map(&read) {
                Some(Ok(answer)) => return Ok(answer),
                Some(Err(error)) => output.say(&line(&error.message)),
                None => {}
            }
        }
    }
}
