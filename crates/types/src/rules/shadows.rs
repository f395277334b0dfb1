//! Rules that never get their turn.

use super::tools::names;
use super::{Rule, escape};
use crate::agent::gate::Question;
use crate::input::strict::Issue;

pub fn shadowed(rules: &[Rule], asked: &[Question]) -> Vec<Issue> {
    let report = |(index, rule): (usize, &Rule)| {
        let (earlier, what) = match &rule.when_tool {
            Some(tool) => {
                let is_same = |other: &Rule| other.when_tool.as_ref().is_some_and(|other| names(other, tool));
                (rules[..index].iter().position(is_same)?, tool.clone())
            }
            None => of_question(&rules[..index], rule, asked)?,
        };
        let why = format!("it is never used, because the earlier rule answers[{earlier}] shadows it for {what}");
        Some(Issue::at(format!("answers[{index}]"), why).fix("put the narrower rule first"))
    };
    rules.iter().enumerate().filter_map(report).collect()
}

fn fits(rule: &Rule, text: &str) -> bool {
    rule.when_question.as_ref().is_some_and(|pattern| !pattern.0.is_empty() && pattern.is_match(text) == Ok(true))
}

/// The earlier rule that takes what `rule` is for, and what that is.
fn of_question(earlier: &[Rule], rule: &Rule, asked: &[Question]) -> Option<(usize, String)> {
    let pattern = rule.when_question.as_ref()?;
    if let Some(same) = earlier.iter().position(|other| other.when_question.as_ref() == Some(pattern)) {
        return Some((same, pattern.to_string()));
    }
    let taker = |text: &str| earlier.iter().position(|other| fits(other, text));
    let mut own = Vec::from_iter(asked.iter().map(|asked| asked.question.as_str()).filter(|text| fits(rule, text)));
    if own.iter().any(|text| taker(text).is_none()) {
        return None;
    }
    // A pattern of plain words stands for the questions that it is meant for.
    own.extend(Some(pattern.0.as_str()).filter(|source| escape(source) == *source));
    let (index, text) = own.into_iter().find_map(|text| Some((taker(text)?, text)))?;
    // A broad rule after a narrow one is a fallback, and may go unused.
    let is_fallback = earlier[index].when_question.as_ref().is_some_and(|narrow| fits(rule, &narrow.0));
    (!is_fallback).then(|| (index, format!("{text:?}")))
}
