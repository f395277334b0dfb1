//! One run in a report, or one that was to be made and was not.

use crate::footer;
use crate::output::Output;
use crate::watcher::Stopped;
use cowork_store::run_dir::results::has_passed;
use cowork_types::Error;
use cowork_types::json::Fields;
use serde_json::Value;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Failed,
    /// It says nothing about the skill: it was refused, stopped or never started.
    Inconclusive,
    Passed,
}

impl Standing {
    pub const ALL: [Self; 3] = [Self::Passed, Self::Failed, Self::Inconclusive];

    /// `result` is null or partial for a run that was refused or stopped.
    pub fn of(result: &Value) -> Self {
        match result.is_null() || result["partial"] == true || result["mishap"].is_string() {
            true => Self::Inconclusive,
            false if has_passed(result) => Self::Passed,
            false => Self::Failed,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Inconclusive => "inconclusive",
        }
    }
}

pub struct Case {
    pub name: String,
    /// Scrubbed, as is `error`.
    pub result: Value,
    pub error: Option<Error>,
    /// The scenario or cassette that was given.
    pub source: Option<PathBuf>,
    /// The run dir or cassette that holds its events.
    pub recording: Option<String>,
    /// Runs end in any order, and are reported in this one.
    pub order: usize,
}

impl Case {
    pub fn new(name: String, result: Value) -> Self {
        let recording = result.string("outDir").filter(|_| result["command"] != "replay");
        Self { name, result, error: None, source: None, recording, order: 0 }
    }

    pub fn of_attempt(name: &str, outcome: &Result<Value, Stopped>, output: &Output) -> Self {
        let name = output.scrubber.text(name).into_owned();
        match outcome {
            Ok(result) => Self::new(name, result.clone()),
            Err(Stopped { error, partial }) => {
                Self::new(name, *partial.clone()).stopped(output.scrubber.error(error.clone()))
            }
        }
    }

    pub fn stopped(self, error: Error) -> Self {
        Self { error: Some(error), ..self }
    }

    pub fn standing(&self) -> Standing {
        if self.error.is_some() { Standing::Inconclusive } else { Standing::of(&self.result) }
    }

    /// Never empty for a case that has not passed.
    pub fn failures(&self) -> Vec<String> {
        if let Some(error) = &self.error {
            let told = [Some(&*error.message), error.hint.as_deref()].into_iter().flatten();
            return vec![Vec::from_iter(told.chain(footer::other_failures(&self.result, error))).join("\n")];
        }
        let failures = self.result["verdict"].list("failures").iter().filter_map(|failure| failure.string("message"));
        let mut failures: Vec<_> = failures.collect();
        if failures.is_empty() && self.standing() != Standing::Passed {
            failures.push(self.result.string("errorMessage").unwrap_or("the run did not pass".into()));
        }
        failures
    }

    /// What a reader should know that changes no verdict: warnings, staleness, and checks that were skipped.
    pub fn caveats(&self) -> Vec<String> {
        let (result, failures) = (&self.result, self.failures());
        let warned = result["verdict"].list("signals").iter().filter(|signal| signal["severity"] == "warn");
        let stale = result.list("staleness").iter().filter_map(|finding| finding.text("message"));
        let stale = stale.filter(|why| !failures.iter().any(|failure| failure.contains(why)));
        let skipped =
            self.skipped_checks().into_iter().map(|(check, reason)| format!("skipped, since {reason}: {check}"));
        let warnings = warned.filter_map(|signal| signal.string("message"));
        warnings.chain(stale.map(|why| format!("stale: {why}"))).chain(skipped).collect()
    }

    /// Each check that was skipped, and why. An older result only counts them.
    pub fn skipped_checks(&self) -> Vec<(String, &str)> {
        const MAX_UNNAMED: u64 = 10_000;
        let named = footer::skipped_checks(&self.result).map(|(check, reason)| (footer::as_written(check), reason));
        let mut all: Vec<_> = named.collect();
        let unnamed = all.len() as u64..footer::skipped(&self.result).min(MAX_UNNAMED);
        all.extend(unnamed.map(|index| (format!("check {}", index + 1), footer::NEEDS_LIVE_RUN)));
        all
    }

    pub fn seconds(&self) -> Option<f64> {
        self.result["durationMs"].as_f64().filter(|ms| *ms > 0.0).map(|ms| ms / 1000.0)
    }
}
