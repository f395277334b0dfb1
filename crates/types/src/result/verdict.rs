//! Whether a run passed, and why not.

use crate::assertions::KeyName;
use crate::evidence::records::RunOutcome;
use crate::location::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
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
    /// Where that key is written.
    pub location: Option<Location>,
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
pub enum Delivery {
    Errored,
    NoDeliverable,
    DeliveredClean,
    DeliveredWithVerdictFail,
}

impl Verdict {
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.signals.iter().filter(|signal| signal.severity == Severity::Warn).map(|signal| &*signal.message)
    }

    pub fn delivery(&self, result: RunOutcome) -> Delivery {
        match result {
            RunOutcome::Error => Delivery::Errored,
            _ if self
                .signals
                .iter()
                .any(|signal| ["stalled", "ended_with_question"].contains(&signal.code.as_str())) =>
            {
                Delivery::NoDeliverable
            }
            _ if self.pass => Delivery::DeliveredClean,
            _ => Delivery::DeliveredWithVerdictFail,
        }
    }
}
