//! A series of commands, with each one's exit code and output, for a snapshot.

use super::{Outcome, Project};
use serde_json::Value;

/// What differs from one run or machine to the next.
const FILTERS: &[(&str, &str)] = &[
    (r"[^\s\x22'(]*/cowork e2e é\w+", "[ROOT]"),
    (r"[^\s\x22']*/agents/[^\s\x22']*/claude", "[AGENT]"),
    (r"local_[0-9a-z]{10,}\b", "[RUN]"),
    (r"job_[0-9a-z]+", "[JOB]"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]"),
    (r"\b\d+(\.\d+)? (s|ms)\b *", "[SPAN] "),
    (r#"(Ms"|"pid"|durationMs|time)(: |=)"?[\d.]+"?"#, "$1$2[N]"),
    (r"pid \d+", "pid [N]"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{12,}\b", "[HEX]"),
    (r"toolu_\w+", "[CALL]"),
    (r"(?m) +$", ""),
];

pub struct Transcript<'a> {
    project: &'a Project,
    text: String,
}

/// A result has tests of its own, and would fill the snapshot.
fn in_brief(stdout: &str) -> Option<String> {
    let mut document: Value = serde_json::from_str(stdout).ok()?;
    let results = document.get_mut("results").and_then(Value::as_array_mut).into_iter().flatten();
    for result in results.filter(|result| result["verdict"].is_object()) {
        let is_kept = |key: &str| ["scenario", "command", "verdict", "mishap", "partial"].contains(&key);
        result.as_object_mut()?.retain(|key, _| is_kept(key));
    }
    Some(format!("{document:#}\n"))
}

impl<'a> Transcript<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, text: String::new() }
    }

    /// `command` is split at spaces.
    pub fn run(&mut self, command: &str) -> Outcome {
        let outcome = self.project.cowork(&Vec::from_iter(command.split_whitespace()));
        let stdout = in_brief(&outcome.stdout).unwrap_or(outcome.stdout.clone());
        self.text += &format!("$ cowork {command}\nexit: {}\n", outcome.code.unwrap());
        for (name, text) in [("stdout", &stdout), ("stderr", &outcome.stderr)] {
            self.text.extend((!text.is_empty()).then(|| format!("--- {name}\n{text}")));
        }
        self.text.push('\n');
        outcome
    }

    pub fn each(&mut self, commands: &[&str]) {
        commands.iter().for_each(|command| drop(self.run(command)));
    }

    /// Runs each as text and as JSON.
    pub fn both(&mut self, commands: &[&str]) {
        commands.iter().for_each(|command| self.each(&[command, &format!("{command} --output-format json")]));
    }

    pub fn file(&mut self, name: &str) {
        self.text += &format!("$ cat {name}\n{}\n\n", self.project.read(name));
    }

    #[track_caller]
    pub fn check(self, name: &str) {
        insta::with_settings!(
            {filters => FILTERS.to_vec(), snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true},
            { insta::assert_snapshot!(name, self.text) }
        );
    }
}
