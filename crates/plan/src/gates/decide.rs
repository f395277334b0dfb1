//! The chain that settles a gate: the scenario's rules, then Cowork's default for permissions, then the policy.

use cowork_types::agent::gate::{
    AUTO_ALLOWED, Answer, FETCH_REFUSED, Gate, Grant, Permission, Question, Ruling, WEB_FETCH_PREFIX,
};
use cowork_types::rules::{self, Decide, Rule, tools};
use cowork_types::session::Parity;
use cowork_types::text::{cut, excerpt, listing};
use cowork_types::tier::OnUnanswered;
use cowork_types::tools::{REQUEST_FOLDER, as_access_tool};
use cowork_types::{Error, Note, Result};
use indexmap::IndexMap;

pub struct Decider<'a> {
    pub rules: &'a [Rule],
    pub parity: Parity,
    pub policy: OnUnanswered,
    /// The scenario accepts that a tool is allowed with no rule, so nobody is asked about one.
    pub accepts_auto_allow: bool,
    /// How the names of the mocked tools start.
    pub mocked: Vec<String>,
}

fn deny(message: &str) -> Answer {
    Answer::Deny { message: message.to_owned() }
}

fn denial() -> Ruling {
    Ruling::new(deny("denied by scenario policy"), "scripted")
}

impl Decider<'_> {
    /// `None` leaves the gate to a person, a program or a model. An error ends the run.
    pub fn decide(&self, gate: &Gate, notes: &mut Vec<Note>) -> Result<Option<Ruling>> {
        let declined = |what: String| match self.policy {
            OnUnanswered::First => Ok(Some(Ruling::new(gate.refusal(""), "first"))),
            OnUnanswered::Llm => Ok(Some(Ruling::new(gate.refusal(""), "llm"))),
            OnUnanswered::Prompt | OnUnanswered::Wait => Ok(None),
            OnUnanswered::Fail => Err(Error::unanswered(format!("{what}, and no rule can answer that"))
                .hint("Set `on_unanswered: first` to decline it and go on, or `wait` to answer it yourself.")),
        };
        match gate {
            Gate::Question { raw, .. } if tools::denies(self.rules, cowork_types::tools::ASK_USER, raw)? => {
                Ok(Some(denial()))
            }
            Gate::Question { questions, .. } => self.questions(questions, notes),
            Gate::Permission(permission) => self.permission(permission),
            Gate::Dialog { kind, .. } => declined(format!("the agent opened a {kind} dialog")),
            Gate::Elicit { server, prompt, .. } => {
                declined(format!("the MCP server {server} asked {:?}", excerpt(prompt, 200)))
            }
        }
    }

    fn permission(&self, Permission { tool, input, .. }: &Permission) -> Result<Option<Ruling>> {
        let allow = |grant| Answer::Allow { updated_input: None, grant };
        let by = if self.parity == Parity::Strict { "strict" } else { "cowork" };
        let by_default = |answer, rationale: &str| Some(Ruling::new(answer, by).because(rationale));
        Ok(match tools::decide_tool(self.rules, tool, input)? {
            Some((Decide::Allow, grant)) => Some(Ruling::new(allow(grant), "scripted")),
            Some((Decide::Deny, _)) => Some(denial()),
            None if tool.starts_with(WEB_FETCH_PREFIX) || as_access_tool(tool).is_some() => {
                return self.without_default(tool, input);
            }
            None if ["Read", "Glob", "Grep"].contains(&tool.as_str()) => {
                by_default(allow(Grant::Once), "default-allow built-in")
            }
            None if self.mocked.iter().any(|prefix| tool.starts_with(prefix)) => {
                Some(Ruling::new(allow(Grant::Once), "scripted").because("it is mocked"))
            }
            None if self.parity == Parity::Strict => {
                by_default(deny("denied (strict, off-registry)"), "deny (strict parity)")
            }
            None if self.policy == OnUnanswered::Wait && !self.accepts_auto_allow => None,
            None => by_default(allow(Grant::Once), AUTO_ALLOWED),
        })
    }

    /// Cowork waits for the user here. To allow would reach the user's files or the network with nobody's consent.
    fn without_default(&self, tool: &str, input: &serde_json::Value) -> Result<Option<Ruling>> {
        let refusal = if tool.starts_with(WEB_FETCH_PREFIX) { FETCH_REFUSED } else { "The user declined." };
        match self.policy {
            OnUnanswered::Llm if as_access_tool(tool) != Some(REQUEST_FOLDER) => Ok(None),
            OnUnanswered::Prompt | OnUnanswered::Wait => Ok(None),
            OnUnanswered::Fail if self.parity == Parity::Cowork => {
                let (subject, name) = (excerpt(&input.to_string(), 300), serde_json::Value::from(tool));
                Err(Error::unanswered(format!("no rule answers the request for {tool}: {subject}")).hint(format!(
                    "Add this to the scenario:\nanswers:\n  - when_tool: {name}\n    decide: allow  # or deny"
                )))
            }
            _ => Ok(Some(Ruling::new(deny(refusal), "abstain-fallback"))),
        }
    }

    fn questions(&self, questions: &[Question], notes: &mut Vec<Note>) -> Result<Option<Ruling>> {
        if let Some(answers) = scripted_answers(self.rules, questions, notes)? {
            return Ok(Some(Ruling::new(Answer::Answers(answers), "scripted")));
        }
        let firsts = questions.iter().map(|asked| Some((asked.question.clone(), asked.labels().next()?.to_owned())));
        match firsts.collect::<Option<IndexMap<_, _>>>() {
            _ if self.policy.asks_someone() => Ok(None),
            Some(answers) if self.policy == OnUnanswered::First => {
                let warn = |(question, label)| {
                    Note::Warning(format!("no rule answers {question:?}, so its first option, {label:?}, was taken"))
                };
                notes.extend(answers.iter().map(warn));
                Ok(Some(Ruling::new(Answer::Answers(answers), "first")))
            }
            _ => Err(unanswered(questions)),
        }
    }
}

/// A gate is answered whole or not at all.
pub fn scripted_answers(
    rules: &[Rule],
    questions: &[Question],
    notes: &mut Vec<Note>,
) -> Result<Option<IndexMap<String, String>>> {
    if questions.is_empty() || questions.iter().any(|asked| asked.question.is_empty()) {
        return Err(Error::unanswered("the agent asked a question that has no text, so no answer can be tied to it"));
    }
    let (mut answers, mut unruled) = (IndexMap::new(), Vec::new());
    for asked in questions {
        match rules::answer_question(rules, asked)? {
            Some(answer) => drop(answers.insert(asked.question.clone(), answer)),
            None => unruled.push(&asked.question),
        }
        notes.extend(label_doubt(asked).map(|doubt| Note::Warning(format!("{:?} {doubt}", asked.question))));
    }
    if !unruled.is_empty() && !answers.is_empty() {
        notes.push(Note::Warning(format!(
            "a gate is answered whole, so its scripted answers are dropped: no rule matches {}",
            listing(&unruled)
        )));
    }
    Ok(unruled.is_empty().then_some(answers))
}

fn label_doubt(asked: &Question) -> Option<&'static str> {
    let labels: Vec<_> = asked.labels().collect();
    let shadows = |(index, label): (usize, &&str)| {
        label.parse().is_ok_and(|n: usize| n != index + 1 && (1..=labels.len()).contains(&n))
    };
    if labels.iter().collect::<std::collections::HashSet<_>>().len() < labels.len() {
        Some("offers the same label twice")
    } else if labels.iter().enumerate().any(shadows) {
        Some("has a label that is also another option's position; `choose` takes the label")
    } else {
        let is_ambiguous = asked.multi_select == Some(true) && labels.iter().any(|label| label.contains(','));
        is_ambiguous.then_some("has a label with a comma, which is also what joins several picks")
    }
}

fn unanswered(questions: &[Question]) -> Error {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let rule = |asked: &Question| {
        let pattern = rules::escape(cut(&asked.question, 40));
        let action =
            asked.labels().next().map_or("answer: \"…\"".into(), |label| format!("choose: {}", quoted(label)));
        format!("  - when_question: {}\n    {action}  # offered: {}", quoted(&pattern), listing(asked.labels()))
    };
    let rules: Vec<_> = questions.iter().map(rule).collect();
    Error::unanswered(format!(
        "no rule answers the question {:?}",
        excerpt(&cowork_types::agent::gate::joined_titles(questions), 300)
    ))
    .hint(format!("Add this to the scenario:\nanswers:\n{}", rules.join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;
    use cowork_types::Category;
    use cowork_types::tools::{ACCESS_TOOLS, DEVICE_ACCESS_TOOLS};
    use serde_json::Value;
    use serde_json::json;

    fn decide(answers: &str, parity: Parity, policy: OnUnanswered, request: Value) -> Result<(Value, &'static str)> {
        let scenario = parse(&format!("prompt: x\n{answers}")).unwrap().scenario;
        let gate = Gate::parse(request).unwrap();
        let ruling =
            Decider { rules: &scenario.answers, parity, policy, accepts_auto_allow: false, mocked: Vec::new() }
                .decide(&gate, &mut Vec::new())?
                .unwrap();
        Ok((gate.reply(&ruling.answer), ruling.by))
    }

    fn two_questions() -> Value {
        let options = json!([{"label": "A"}, {"label": "B", "preview": "kept"}]);
        let questions = json!([{"question": "Which (one)?", "options": options}, {"question": "And?", "options": options, "multiSelect": true}]);
        json!({"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": {"questions": questions}})
    }

    #[test]
    fn answers_echo_the_questions_whole() {
        let rules = "answers: [{when_question: which, answer: Other}, {when_question: '.', choose: [b, '1', B]}]";
        let (reply, by) = decide(rules, Parity::Cowork, OnUnanswered::Fail, two_questions()).unwrap();
        assert_eq!(reply["updatedInput"]["answers"], json!({"Which (one)?": "Other", "And?": "B, A"}));
        assert_eq!(reply["updatedInput"]["questions"], two_questions()["input"]["questions"]);
        assert_eq!(by, "scripted");
    }

    #[test]
    fn a_half_scripted_gate_goes_whole_to_the_policy() {
        let rules = "answers: [{when_question: which, choose: B}]";
        let (reply, by) = decide(rules, Parity::Cowork, OnUnanswered::First, two_questions()).unwrap();
        assert_eq!((&reply["updatedInput"]["answers"], by), (&json!({"Which (one)?": "A", "And?": "A"}), "first"));
    }

    #[test]
    fn the_hint_of_an_unanswered_gate_answers_it() {
        let error = decide("", Parity::Cowork, OnUnanswered::Fail, two_questions()).unwrap_err();
        assert_eq!(error.category, Category::Unanswered);
        let pasted = error.hint.unwrap().split_once('\n').unwrap().1.to_owned();
        assert_eq!(decide(&pasted, Parity::Cowork, OnUnanswered::Fail, two_questions()).unwrap().1, "scripted");
    }

    #[test]
    fn a_choice_that_is_not_offered_ends_the_run_under_any_policy() {
        for rules in ["answers: [{when_question: '.', choose: C}]", "answers: [{when_question: '.', choose: [A, B]}]"] {
            assert_eq!(
                decide(rules, Parity::Cowork, OnUnanswered::First, two_questions()).unwrap_err().category,
                Category::Unanswered
            );
        }
    }

    #[test]
    fn permissions_go_by_rule_and_then_by_parity() {
        let rules = "answers: [{when_tool: Bash, allow_if: \"!command.includes('rm')\"}]";
        for (tool, command, parity, behavior, by) in [
            ("Bash", "ls", Parity::Strict, "allow", "scripted"),
            ("Bash", "rm a", Parity::Cowork, "deny", "scripted"),
            ("Read", "", Parity::Strict, "allow", "strict"),
            ("mcp__crm__send", "", Parity::Strict, "deny", "strict"),
            ("mcp__crm__send", "", Parity::Cowork, "allow", "cowork"),
            ("webfetch:a.test", "", Parity::Strict, "deny", "abstain-fallback"),
        ] {
            let request = json!({"subtype": "can_use_tool", "tool_name": tool, "input": {"command": command}});
            let (reply, who) = decide(rules, parity, OnUnanswered::Fail, request).unwrap();
            assert_eq!((reply["behavior"].as_str().unwrap(), who), (behavior, by), "{tool} {command}");
        }
        let no_command = json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": {}});
        assert_eq!(
            decide(rules, Parity::Cowork, OnUnanswered::Fail, no_command).unwrap_err().category,
            Category::Usage
        );
    }

    #[test]
    fn a_fetch_a_delete_and_a_folder_are_never_settled_by_default() {
        for tool in [ACCESS_TOOLS, DEVICE_ACCESS_TOOLS].concat().into_iter().chain(["webfetch:a.test"]) {
            let request = || json!({"subtype": "can_use_tool", "tool_name": tool, "input": {}});
            let error = decide("", Parity::Cowork, OnUnanswered::Fail, request()).unwrap_err();
            assert_eq!(error.category, Category::Unanswered);
            let pasted = error.hint.unwrap().split_once('\n').unwrap().1.to_owned();
            assert_eq!(decide(&pasted, Parity::Cowork, OnUnanswered::Fail, request()).unwrap().0["behavior"], "allow");
            assert_eq!(decide("", Parity::Cowork, OnUnanswered::First, request()).unwrap().0["behavior"], "deny");
        }
    }

    #[test]
    fn dialogs_and_elicitations_follow_the_policy() {
        for (subtype, declined) in
            [("request_user_dialog", json!({"behavior": "cancelled"})), ("elicitation", json!({"action": "decline"}))]
        {
            assert_eq!(
                decide("", Parity::Cowork, OnUnanswered::First, json!({"subtype": subtype})).unwrap().0,
                declined
            );
            assert!(decide("", Parity::Cowork, OnUnanswered::Fail, json!({"subtype": subtype})).is_err());
        }
    }
}
