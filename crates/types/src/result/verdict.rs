//! Whether a run passed, and why not.

use super::assertion::AssertionResult;
use crate::assertions::KeyName;
use crate::evidence::records::RunOutcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub pass: bool,
    pub exit_code: u8,
    pub signals: Vec<Signal>,
    /// What was watched for, whether or not it happened. They never affect `pass`.
    pub guards: Vec<Guard>,
    pub failures: Vec<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signal {
    pub code: String,
    pub severity: Severity,
    pub message: String,
    /// The key that would have kept it from being raised.
    #[serde(skip)]
    pub waiver: Option<KeyName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Fail,
    Warn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guard {
    pub name: String,
    pub status: GuardStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GuardStatus {
    Ok,
    Fired,
    Na,
    Unverified,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The key that failed.
    pub assertion: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Assertion,
    Guard,
    Staleness,
    CassetteFormat,
    Coverage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Errored,
    NoDeliverable,
    DeliveredClean,
    DeliveredWithVerdictFail,
}

impl Failure {
    pub fn of(result: &AssertionResult) -> Self {
        Self {
            kind: result.source.unwrap_or(FailureKind::Assertion),
            message: result.message.clone().unwrap_or_default(),
            assertion: result.failed_key.or(result.first_key()).map(str::to_owned),
        }
    }
}

impl Verdict {
    pub fn outcome(&self, result: RunOutcome) -> Outcome {
        match result {
            RunOutcome::Error => Outcome::Errored,
            _ if self
                .signals
                .iter()
                .any(|signal| ["stalled", "ended_with_question"].contains(&signal.code.as_str())) =>
            {
                Outcome::NoDeliverable
            }
            _ if self.pass => Outcome::DeliveredClean,
            _ => Outcome::DeliveredWithVerdictFail,
        }
    }
}
