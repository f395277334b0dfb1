//! Passed, failed or inconclusive. Every tally, report and API gets that from here.

use super::RunResult;
use super::assertion::AssertionResult;
use crate::Error;
use crate::evidence::records::RunOutcome;

/// The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Failed,
    /// It says nothing about the skill: it was refused, stopped, cut short or never started.
    Inconclusive,
    Passed,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Passed, Self::Failed, Self::Inconclusive];

    /// `error` is what refused or stopped the run, or what went wrong after it.
    pub fn of(result: Option<&RunResult>, error: Option<&Error>) -> Self {
        match result.map(RunResult::outcome) {
            Some(Self::Passed) if error.is_some() => Self::Inconclusive,
            outcome => outcome.unwrap_or(Self::Inconclusive),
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

impl AssertionResult {
    pub fn outcome(&self) -> Outcome {
        match (self.pass, self.unavailable) {
            (true, _) => Outcome::Passed,
            (false, Some(true)) => Outcome::Inconclusive,
            (false, _) => Outcome::Failed,
        }
    }
}

impl RunResult {
    pub fn outcome(&self) -> Outcome {
        // A chat has no verdict.
        let is_chat = self.mode.as_deref() == Some("chat");
        match if is_chat { self.evidence.result == RunOutcome::Success } else { self.verdict.pass } {
            _ if self.partial == Some(true) || self.evidence.mishap.is_some() => Outcome::Inconclusive,
            true => Outcome::Passed,
            false => Outcome::Failed,
        }
    }
}
