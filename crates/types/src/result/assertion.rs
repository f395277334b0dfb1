//! What came of one assertion.

use super::verdict::{Failure, FailureKind};
use crate::location::Location;
use crate::rubric::Grade;
use crate::tier::ModelSource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct AssertionResult {
    pub assertion: Value,
    pub pass: bool,
    pub message: Option<String>,
    pub evidence: Option<String>,
    /// For a check that was made and does not hold: what it asks for, and what was found.
    pub expected: Option<String>,
    pub actual: Option<String>,
    /// Set on the failures that `cowork` adds itself.
    pub source: Option<FailureKind>,
    /// Set when the entry only checks what this model source dictated.
    pub restates: Option<ModelSource>,
    /// It fails because the evidence that it needs was not collected.
    pub unavailable: Option<bool>,
    /// Where it is written. An assertion that is frozen in a recording has none.
    pub location: Option<Location>,
    #[serde(flatten)]
    pub grade: Grade,
    #[serde(skip)]
    pub failed_key: Option<&'static str>,
}

impl AssertionResult {
    /// A failure that `cowork` adds itself, under `key` if it has one.
    pub fn added(source: FailureKind, key: Option<&str>, message: String) -> Self {
        let assertion = key.into_iter().map(|key| (key.to_owned(), Value::Bool(true))).collect();
        Self { assertion: Value::Object(assertion), message: Some(message), source: Some(source), ..Self::default() }
    }

    pub fn first_key(&self) -> Option<&str> {
        self.assertion.as_object()?.keys().next().map(String::as_str)
    }
}

impl Failure {
    pub fn of(result: &AssertionResult) -> Self {
        Self {
            kind: result.source.unwrap_or(FailureKind::Assertion),
            message: result.message.clone().unwrap_or_default(),
            assertion: result.failed_key.or(result.first_key()).map(str::to_owned),
            location: result.location.clone(),
        }
    }
}

/// An entry of `assert` on one line.
pub fn as_written(assertion: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let keys = assertion.as_object().into_iter().flatten();
    Vec::from_iter(keys.map(|(key, value)| format!("{key}: {}", plain(value)))).join(", ")
}
