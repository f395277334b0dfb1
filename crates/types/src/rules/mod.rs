//! Scripted answers: the rules of a scenario, and how a written choice finds an offered label.

pub mod choice;
pub mod from_answer;
pub mod shadows;
pub mod tools;

use crate::agent::gate::{Grant, Question, WEB_FETCH_PREFIX};
use crate::input::shapes::{OneOrMany, Predicate, Regex, Valid, Validate};
use crate::text::{listing, nearest};
use crate::{Error, Result, pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Rule = Valid<RuleFields>;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub struct RuleFields {
    /// Matches the text of a question.
    pub when_question: Option<Regex>,
    /// The label, position or labels to pick.
    pub choose: Option<OneOrMany<String>>,
    /// Free text, as typed in the "Other" box.
    pub answer: Option<String>,
    /// The exact name of a tool, or `webfetch:<host>`.
    pub when_tool: Option<String>,
    /// Whether the tool may run.
    pub decide: Option<Decide>,
    /// A JavaScript expression over the tool's input.
    pub allow_if: Option<Predicate>,
    /// The outcome when `allow_if` is false. The default is `deny`.
    #[serde(rename = "else")]
    pub otherwise: Option<Decide>,
    /// For a rule that allows `webfetch:<host>`: how far the approval reaches.
    pub grant: Option<Grant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decide {
    Allow,
    Deny,
}

impl Validate for RuleFields {
    fn problem(&self) -> Option<&'static str> {
        match (&self.when_question, &self.when_tool) {
            (Some(_), None) if self.choose.is_some() == self.answer.is_some() => {
                Some("a `when_question` rule needs exactly one of `choose` and `answer`")
            }
            (None, Some(_)) if self.decide.is_some() == self.allow_if.is_some() => {
                Some("a `when_tool` rule needs exactly one of `decide` and `allow_if`")
            }
            (None, Some(tool)) if self.grant.is_some() => (!tool.starts_with(WEB_FETCH_PREFIX)
                || self.decide == Some(Decide::Deny))
            .then_some("`grant` belongs only on a rule that allows `webfetch:<host>`"),
            (Some(_), None) | (None, Some(_)) => None,
            _ => Some("a rule needs exactly one of `when_question` and `when_tool`"),
        }
    }
}

/// The answer that the first matching rule gives. A choice that was not offered is an error.
pub fn answer_question(rules: &[Rule], question: &Question) -> Result<Option<String>> {
    for rule in rules {
        let Some(pattern) = rule.when_question.as_ref().filter(|pattern| !pattern.0.is_empty()) else { continue };
        if pattern.is_match(&question.question).map_err(Error::usage)? {
            return match &rule.choose {
                Some(choices) => choose(choices.items(), question, Leniency::Rule).map(Some),
                None => Ok(rule.answer.clone()),
            };
        }
    }
    Ok(None)
}

/// A pattern, on one line, that matches just this text.
pub fn escape(text: &str) -> String {
    let spell = |found: &regex::Captures| format!("\\u{:04x}", found[0].chars().next().map_or(0, u32::from));
    pattern!(r"\p{Cc}").replace_all(&pattern!(r"[.*+?^${}()|\[\]\\]").replace_all(text, r"\$0"), spell).into_owned()
}

/// A rule, as it is written, that gives this answer to just this question.
pub fn giving(question: &Question, answer: &str) -> Value {
    let is_offered = |pick: &str| question.labels().any(|label| label == pick);
    let (key, value) = match answer.split(", ").collect::<Vec<_>>() {
        _ if is_offered(answer) => ("choose", answer.into()),
        picks if question.multi_select == Some(true) && picks.iter().all(|pick| is_offered(pick)) => {
            ("choose", picks.into())
        }
        _ => ("answer", Value::from(answer)),
    };
    serde_json::json!({"when_question": format!("^{}$", escape(&question.question)), key: value})
}

/// The mark that a model puts at the end of the label that it favours.
pub fn recommendation() -> &'static regex::Regex {
    pattern!(r"(?i)\s*\(recommended\)\s*$")
}

/// How loosely a choice may name a label. Each allows what the ones before it do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leniency {
    /// The label, its position, or `recommended`.
    Channel,
    /// Also `first`.
    Terminal,
    /// Also a label's start.
    Rule,
}

/// The answer that these choices give, in the words of the labels.
pub fn choose(choices: &[String], question: &Question, leniency: Leniency) -> Result<String> {
    let (text, who) = (&question.question, if leniency == Leniency::Rule { "a rule" } else { "the answer" });
    if choices.len() > 1 && question.multi_select != Some(true) {
        return Err(Error::unanswered(format!("{who} chooses several options, and {text:?} takes one"))
            .hint("Choose a single label."));
    }
    let labels: Vec<&str> = question.labels().collect();
    let mut picked = Vec::new();
    for choice in choices {
        let label = if labels.is_empty() { Some(choice.as_str()) } else { find_label(choice, &labels, leniency) };
        let label = label.ok_or_else(|| {
            let near = nearest(choice, labels.iter().copied()).map(|near| format!(" Did you mean {near:?}?"));
            Error::unanswered(format!("{who} chooses {choice:?}, which {text:?} does not offer")).hint(format!(
                "The options are: {}.{}",
                listing(&labels),
                near.unwrap_or_default()
            ))
        })?;
        if !picked.contains(&label) {
            picked.push(label);
        }
    }
    Ok(picked.join(", "))
}

pub fn find_label<'a>(choice: &str, labels: &[&'a str], leniency: Leniency) -> Option<&'a str> {
    let recommended = recommendation();
    let folded = |text: &str| crate::text::nfc(text.trim()).to_lowercase();
    let plain = |text: &str| folded(&recommended.replace(text, ""));
    let choice = folded(choice);
    let first_that = |test: &dyn Fn(&str) -> bool| labels.iter().copied().find(|label| test(label));
    let by_position = || {
        let position: usize = choice.parse().ok().filter(|_| !choice.starts_with('+'))?;
        labels.get(position.checked_sub(1)?).copied()
    };
    let by_prefix = || {
        let continues = |rest: &str| rest.trim().is_empty() || rest.trim_start().starts_with([':', '(', ',', '—', '–']);
        let mut found = labels.iter().filter(|label| folded(label).strip_prefix(&choice).is_some_and(continues));
        found.next().copied().filter(|_| !choice.is_empty() && found.next().is_none())
    };
    first_that(&|label| folded(label) == choice)
        .or_else(by_position)
        .or_else(|| first_that(&|label| plain(label) == plain(&choice)))
        .or_else(|| first_that(&|label| choice == "recommended" && recommended.is_match(label)))
        .or_else(|| first_that(&|_| choice == "first" && leniency >= Leniency::Terminal))
        .or_else(|| by_prefix().filter(|_| leniency == Leniency::Rule))
}

#[cfg(test)]
mod tests {

    use crate::rules::Leniency;
    use crate::rules::find_label;

    #[test]
    fn a_choice_resolves_by_the_first_step_that_fits() {
        let labels = ["Seed (US)", "Series A (Recommended)", "1", "Growth round", "Exit: IPO", "Exit: sale"];
        for (choice, expected) in [
            (" seed (us) ", Some("Seed (US)")),
            ("1", Some("1")),
            ("2", Some("Series A (Recommended)")),
            ("series a", Some("Series A (Recommended)")),
            ("Recommended", Some("Series A (Recommended)")),
            ("first", Some("Seed (US)")),
            ("Seed", Some("Seed (US)")),
            ("Growth", None),
            ("Exit", None),
            ("0", None),
            ("7", None),
            ("last", None),
            ("", None),
        ] {
            assert_eq!(find_label(choice, &labels, Leniency::Rule), expected, "{choice}");
        }
    }
}
