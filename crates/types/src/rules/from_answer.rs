//! The rules that give an answer again.

use super::{Rule, answer_question, giving};
use crate::agent::gate::{Answer, Gate, Grant, Question};
use crate::scrub::Scrubber;
use serde::Deserialize;
use serde_json::{Value, json};

fn of_question(question: &Question, answer: &str) -> Option<Value> {
    let gives_it = |rule: &Value| {
        let given = Rule::deserialize(rule).ok().and_then(|rule| answer_question(&[rule], question).ok()?);
        given.as_deref() == Some(answer)
    };
    // `choose` ignores case, so of two labels that differ only in that it would take the first.
    let chosen = giving(question, answer);
    let typed = json!({"when_question": chosen["when_question"], "answer": answer});
    [chosen, typed].into_iter().find(gives_it)
}

/// As they are written. There are none if no rule can give all of the answer, or if one would hold a secret.
pub fn rules(gate: &Gate, answer: &Answer, scrubber: &Scrubber) -> Vec<Value> {
    let is_public = |text: &str| scrubber.text(text) == text;
    match (gate, answer) {
        (Gate::Question { questions, .. }, Answer::Answers(answers)) => {
            let rule = |asked: &Question| {
                let answer = answers.get(&asked.question).filter(|it| is_public(it) && is_public(&asked.question))?;
                of_question(asked, answer)
            };
            questions.iter().map(rule).collect::<Option<_>>().unwrap_or_default()
        }
        (Gate::Permission(asked), _) if !is_public(&asked.tool) => Vec::new(),
        (Gate::Permission(asked), Answer::Allow { updated_input: None, grant }) => {
            let mut rule = json!({"when_tool": asked.tool, "decide": "allow"});
            if *grant == Grant::Domain && gate.is_fetch_approval() {
                rule["grant"] = "domain".into();
            }
            vec![rule]
        }
        (Gate::Permission(asked), Answer::Deny { .. }) => vec![json!({"when_tool": asked.tool, "decide": "deny"})],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(tool: &str, input: Value, choices: &[&str]) -> Vec<Value> {
        let gate = Gate::parse(json!({"subtype": "can_use_tool", "tool_name": tool, "input": input})).unwrap();
        let scrubber = Scrubber::default();
        scrubber.learn(vec!["hunter.2".into()]);
        rules(&gate, &gate.choose(&Vec::from_iter(choices.iter().map(|it| it.to_string()))).unwrap(), &scrubber)
    }

    fn asked(question: &str, choices: &[&str]) -> Vec<Value> {
        let options = json!([{"label": "A"}, {"label": "B, or C"}]);
        let questions = json!([{"question": question, "options": options, "multiSelect": true}]);
        of("AskUserQuestion", json!({"questions": questions}), choices)
    }

    #[test]
    fn a_question_gets_a_rule_for_just_its_text_unless_that_holds_a_secret() {
        assert_eq!(asked("Which (one)?", &["a"]), [json!({"when_question": r"^Which \(one\)\?$", "choose": "A"})]);
        assert_eq!(asked("Which", &["1", "2"]), [json!({"when_question": "^Which$", "answer": "A, B, or C"})]);
        assert_eq!(asked("Is it hunter.2?", &["1"]), [] as [Value; 0]);
    }

    #[test]
    fn a_permission_gets_a_rule_for_its_tool() {
        assert_eq!(of("Bash", json!({}), &["deny"]), [json!({"when_tool": "Bash", "decide": "deny"})]);
        let whole = json!({"when_tool": "webfetch:a.test", "decide": "allow", "grant": "domain"});
        assert_eq!(of("webfetch:a.test", json!({}), &["2"]), [whole]);
    }
}
