//! Answering any gate by naming its options.

use super::Leniency;
use crate::agent::gate::{Answer, FETCH_REFUSED, Gate, Grant, Question, WEB_FETCH_PREFIX};
use crate::rules;
use crate::text::listing;
use crate::{Error, Result};
use indexmap::IndexMap;

/// One question's answer, before it is checked.
pub enum Pick {
    Labels(Vec<String>),
    /// As typed in the "Other" box.
    Text(String),
}

impl Gate {
    pub fn is_fetch_approval(&self) -> bool {
        matches!(self, Self::Permission(asked) if asked.tool.starts_with(WEB_FETCH_PREFIX))
    }

    /// The options of a gate that is no question, each with the answer that it stands for.
    pub fn options(&self) -> Vec<(&'static str, Answer)> {
        let allow = |grant| Answer::Allow { updated_input: None, grant };
        let deny = |message: &str| Answer::Deny { message: message.into() };
        let act = |action: &str| Answer::Elicit { action: action.into(), content: None };
        match self {
            Self::Question { .. } => Vec::new(),
            Self::Permission(_) if self.is_fetch_approval() => vec![
                ("Allow once", allow(Grant::Once)),
                ("Allow all for website", allow(Grant::Domain)),
                ("Deny", deny(FETCH_REFUSED)),
            ],
            Self::Permission(_) => vec![("Allow", allow(Grant::Once)), ("Deny", deny(crate::tools::DENIED_BY_DECIDER))],
            Self::Dialog { .. } => [("OK", true), ("Cancel", false)]
                .map(|(label, is_ok)| (label, Answer::Dialog { is_ok, choice: None }))
                .into(),
            Self::Elicit { .. } => {
                vec![("Accept", act("accept")), ("Decline", act("decline")), ("Cancel", act("cancel"))]
            }
        }
    }

    /// The answer that these labels or positions give. A gate with several questions needs [`Gate::answer_each`].
    pub fn choose(&self, choices: &[String]) -> Result<Answer> {
        if let Self::Question { .. } = self {
            return self.answer_each(vec![Pick::Labels(choices.to_vec())], Leniency::Channel);
        }
        let mut options = self.options();
        let labels: Vec<_> = options.iter().map(|(label, _)| *label).collect();
        let index = match choices {
            [choice] if self.is_fetch_approval() && choice.trim().eq_ignore_ascii_case("allow") => Some(0),
            [choice] => rules::find_label(choice, &labels, Leniency::Channel)
                .and_then(|found| labels.iter().position(|label| *label == found)),
            _ => None,
        };
        index.map(|index| options.swap_remove(index).1).ok_or_else(|| {
            Error::usage(format!("this {} does not offer {}", self.kind(), listing(choices)))
                .hint(format!("Choose one of: {}.", listing(labels)))
        })
    }

    /// `picks` are in the order of the questions.
    pub fn answer_each(&self, picks: Vec<Pick>, leniency: Leniency) -> Result<Answer> {
        let Self::Question { questions, .. } = self else {
            return Err(Error::usage(format!("this gate is a {}, and not a question", self.kind())));
        };
        if picks.len() != questions.len() {
            let titles = listing(questions.iter().map(Question::title));
            return Err(Error::usage(format!(
                "this gate asks {} question(s), and {} were answered",
                questions.len(),
                picks.len()
            ))
            .hint(format!("Answer each of: {titles}")));
        }
        let resolve = |(asked, pick): (&Question, Pick)| {
            let answer = match pick {
                Pick::Labels(labels) => rules::choose(&labels, asked, leniency).map_err(Error::into_usage)?,
                Pick::Text(text) => text,
            };
            match answer.trim().is_empty() {
                true => Err(Error::usage(format!("the answer to {:?} is blank", asked.title()))),
                false => Ok((asked.question.clone(), answer)),
            }
        };
        questions.iter().zip(picks).map(resolve).collect::<Result<IndexMap<_, _>>>().map(Answer::Answers)
    }
}
