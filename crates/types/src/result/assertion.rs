//! What came of one assertion.

use super::verdict::FailureKind;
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
    /// Set on the failures that `cowork` adds itself.
    pub source: Option<FailureKind>,
    /// Set when the entry only checks what this model source dictated.
    pub restates: Option<ModelSource>,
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
