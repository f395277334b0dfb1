//! `scaffold` with no recording: a first scenario from flags.

use crate::{Severity, lint};
use cowork_types::{Error, Note, Result};
use serde_json::Value;

#[derive(Default)]
pub struct Starter {
    pub name: Option<String>,
    pub session: Option<String>,
    pub tier: Option<String>,
    pub prompt: Option<String>,
    pub skill: Option<String>,
    /// Each `REGEX=CHOICE`.
    pub gates: Vec<String>,
    pub web_fetch: Vec<String>,
    /// Assertion keys with their arguments, in order.
    pub checks: Vec<(&'static str, String)>,
    pub forbids_deletes: bool,
}

/// Single quotes keep a backslash as it is, and cannot hold a control character.
pub(crate) fn quoted(text: &str) -> String {
    if text.contains(char::is_control) {
        Value::from(text).to_string()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

impl Starter {
    pub fn yaml(&self, notes: &mut Vec<Note>) -> Result<String> {
        let gates = self.gates.iter().map(|gate| {
            gate.split_once('=').ok_or_else(|| Error::usage(format!("--gate {gate:?} must be REGEX=CHOICE")))
        });
        let gates = gates.collect::<Result<Vec<_>>>()?;
        let mut tier = self.tier.as_deref().unwrap_or("cowork");
        if tier == "protocol" && self.checks.iter().any(|(key, _)| key.starts_with("egress_")) {
            notes.push(Note::Notice("`protocol` has no network boundary, so the tier is `cowork`".into()));
            tier = "cowork";
        }
        let mut lines = Vec::from_iter(
            self.skill
                .iter()
                .map(|skill| format!("# List {} under `plugins.local_plugins` in the session.", quoted(skill))),
        );
        lines.extend([
            format!("name: {}", quoted(self.name.as_deref().unwrap_or("my-scenario"))),
            "baseline: latest".into(),
        ]);
        lines.extend(self.session.iter().map(|session| format!("session: {}", quoted(session))));
        lines.extend([format!("fidelity: {tier}"), "on_unanswered: fail".into(), "prompt: |2".into()]);
        lines
            .extend(self.prompt.as_deref().unwrap_or("Write the prompt here.").lines().map(|line| format!("  {line}")));
        lines.extend((gates.len() + self.web_fetch.len() > 0).then(|| "answers:".into()));
        lines.extend(gates.iter().map(|(question, choice)| {
            format!("  - when_question: {}\n    choose: {}", quoted(question), quoted(choice))
        }));
        lines.extend(self.web_fetch.iter().map(|host| {
            format!("  - when_tool: {}\n    decide: allow\n    grant: domain", quoted(&format!("webfetch:{host}")))
        }));
        lines.push("assert:\n  - result: success".into());
        lines.extend(self.checks.iter().map(|(key, argument)| format!("  - {key}: {}", quoted(argument))));
        lines.extend(gates.iter().map(|(question, _)| format!("  - question_asked: {}", quoted(question))));
        lines.extend(
            (!gates.is_empty())
                .then(|| format!("  # - questions_count_max: {}\n  - gate_answers_delivered: true", gates.len())),
        );
        lines.extend(self.forbids_deletes.then(|| "  - no_delete_in_outputs: true".into()));
        Ok(lines.join("\n") + "\n")
    }
}

pub fn validate(yaml: &str) -> Result<()> {
    match lint::text("the new scenario".as_ref(), yaml)?.into_iter().find(|finding| finding.severity == Severity::Error)
    {
        Some(finding) => Err(Error::usage(format!("the scenario would not load: {}", finding.message))
            .hint("Mend that flag, or pass --no-validate.")),
        None => Ok(()),
    }
}
