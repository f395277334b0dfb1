//! Adds rules to a scenario's `answers` by one insertion, so that its comments and layout stay.

use super::{buffer, offset_of, position_of};
use cowork_plan::yaml::{Document, to_yaml};
use cowork_types::input::strict;
use cowork_types::json::Fields;
use cowork_types::rules::Rule;
use cowork_types::{Error, Result, pattern};
use serde_json::Value;
use std::path::Path;

pub struct Insertion {
    /// A line and a column, from 1.
    pub position: (usize, usize),
    pub text: String,
}

/// The rules as items of a list whose dashes stand at `indent`.
fn block(rules: &[Value], indent: &str) -> String {
    let scalar = |value: &Value| match value.as_str().filter(|text| !text.contains(char::is_control)) {
        Some(text)
            if pattern!(r"^[A-Za-z]\w*( \w+)*$").is_match(text) && to_yaml(value).is_ok_and(|it| it.trim() == text) =>
        {
            text.into()
        }
        Some(text) => format!("'{}'", text.replace('\'', "''")),
        None => value.to_string(),
    };
    let lines = rules.iter().flat_map(|rule| rule.as_object().into_iter().flatten().enumerate());
    lines
        .map(|(at, (key, value))| format!("{indent}{} {key}: {}\n", if at == 0 { '-' } else { ' ' }, scalar(value)))
        .collect()
}

/// Where the line of `offset` starts, or the comment right above that line.
fn above(text: &str, offset: usize) -> usize {
    let start = text[..offset].rfind('\n').map_or(0, |at| at + 1);
    let comments = text[..start].split_inclusive('\n').rev().take_while(|line| line.starts_with('#'));
    start - comments.map(str::len).sum::<usize>()
}

/// Each insertion that may do it, the neatest first.
fn candidates(document: &Document, text: &str, rules: &[Value]) -> Vec<(usize, String)> {
    let offset =
        |key| document.position(key, true).map(|(line, column)| offset_of(text, (line as usize, column as usize)));
    let inline = Vec::from_iter(rules.iter().map(Value::to_string)).join(", ");
    // A last line may lack its end.
    let on_new_line = |at: usize, lines: String| {
        (at, if at == 0 || text[..at].ends_with('\n') { lines } else { format!("\n{lines}") })
    };
    let first_dash = |from: usize| Some(pattern!(r"(?m)^( *)-\s").captures(&text[from..])?.get(1)?.as_str());
    let Some(key) = offset("answers") else {
        let lines = format!("answers:\n{}", block(rules, first_dash(0).filter(|it| it.is_empty()).unwrap_or("  ")));
        let before = ["model_script", "assert", "prompt"].into_iter().filter_map(offset).map(|at| above(text, at));
        let spaced = |at: usize| {
            (at, if pattern!(r"\n\r?\n\z").is_match(&text[..at]) { format!("{lines}\n") } else { lines.clone() })
        };
        let in_braces = pattern!(r"(?m)^\s*\{").find(text).map(|it| (it.end(), format!("\"answers\": [{inline}], ")));
        return before
            .filter(|at| *at > 0)
            .map(spaced)
            .chain([on_new_line(text.len(), lines.clone())])
            .chain(in_braces)
            .collect();
    };
    let next_line = text[key..].find('\n').map_or(text.len(), |at| key + at + 1);
    let comma = if document.value.list("answers").is_empty() { "" } else { ", " };
    let in_brackets = text[key..].find('[').map(|at| (key + at + 1, format!("{inline}{comma}")));
    [on_new_line(next_line, block(rules, first_dash(next_line).unwrap_or("  ")))]
        .into_iter()
        .chain(in_brackets)
        .collect()
}

/// They go first, since the first rule that matches wins. `None` if the scenario starts with them already.
pub fn add(file: &Path, text: &str, rules: &[Value]) -> Result<Option<Insertion>> {
    if let Some(rule) = rules.iter().find(|rule| strict::read::<Rule>(rule).is_err()) {
        return Err(Error::usage(format!("{rule} is no rule")));
    }
    let (text, paste) =
        (buffer(file, text)?, format!("Add this to the scenario:\nanswers:\n{}", block(rules, "  ").trim_end()));
    let refusal =
        || Error::usage(format!("cannot add to the `answers` of {} as it is written", file.display())).hint(&*paste);
    let document = Document::parse(file, text).map_err(|error| error.hint(&*paste))?;
    let (mut wanted, earlier) = (document.value.clone(), document.value.list("answers"));
    if earlier.starts_with(rules) {
        return Ok(None);
    }
    wanted.as_object_mut().ok_or_else(refusal)?.insert("answers".into(), [rules, earlier].concat().into());
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut all = candidates(&document, text, rules).into_iter().map(|(at, new)| (at, new.replace('\n', line_end)));
    // Reading it back shows that nothing else has changed its meaning.
    let found = all.find(|(at, new)| {
        Document::parse(file, &[&text[..*at], new, &text[*at..]].concat()).is_ok_and(|it| it.value == wanted)
    });
    found.map(|(at, new)| Some(Insertion { position: position_of(text, at), text: new })).ok_or_else(refusal)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn added(text: &str, rule: Value) -> Result<String> {
        let mut edited = text.to_owned();
        if let Some(Insertion { position, text: new }) = add("a.yaml".as_ref(), text, &[rule])? {
            edited.insert_str(offset_of(text, position), &new);
        }
        Ok(edited)
    }

    #[test]
    fn a_rule_goes_first_and_the_layout_stays() {
        let (list, inline) =
            ("- when_question: '^It''s\\?$'\n  choose: A\n", r#"{"when_question":"^It's\\?$","choose":"A"}"#);
        let (indented, old) =
            (String::from_iter(list.lines().map(|line| format!("  {line}\n"))), "{when_tool: Bash, decide: deny}");
        for (before, after) in [
            ("prompt: x".to_owned(), format!("prompt: x\nanswers:\n{indented}")),
            (
                "prompt: x\n\n# Checks\nassert: []\n".into(),
                format!("prompt: x\n\nanswers:\n{indented}\n# Checks\nassert: []\n"),
            ),
            (format!("answers: # all\n# old\n- {old}\n"), format!("answers: # all\n{list}# old\n- {old}\n")),
            ("answers:\r\nprompt: x\r\n".into(), format!("answers:\n{indented}prompt: x\n").replace('\n', "\r\n")),
            ("answers: []\n".into(), format!("answers: [{inline}]\n")),
            (format!("answers: [{old}]\n"), format!("answers: [{inline}, {old}]\n")),
            ("{\"prompt\": \"é\"}".into(), format!("{{\"answers\": [{inline}], \"prompt\": \"é\"}}")),
            (format!("answers:\n{list}"), format!("answers:\n{list}")),
        ] {
            assert_eq!(added(&before, json!({"when_question": r"^It's\?$", "choose": "A"})).unwrap(), after);
        }
    }

    #[test]
    fn any_answer_reads_back_as_it_was_given() {
        for answer in ["true", "null", "1", "two\nlines", " a: #b ", "\"é\"\t"] {
            let edited = added("prompt: x\n", json!({"when_question": "x", "answer": answer})).unwrap();
            assert_eq!(Document::parse("".as_ref(), &edited).unwrap().value["answers"][0]["answer"], answer);
        }
    }

    #[test]
    fn what_cannot_be_edited_is_refused_with_the_rule_to_paste() {
        for text in ["prompt: [", "- a", "answers: none"] {
            let error = added(text, json!({"when_tool": "Bash", "decide": "allow"})).unwrap_err();
            assert!(error.hint.unwrap().ends_with("answers:\n  - when_tool: Bash\n    decide: allow"), "{text}");
        }
    }
}
