//! Numbers that a result reports from the run's files. They never change a verdict.

use crate::input::shapes::{Text, True, Validate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub id: Text,
    /// A JSON file, and the place of the number in it, as for `artifact_json`.
    pub artifact: Text,
    pub path: Text,
    pub better: Better,
    /// The highest value that it can have.
    pub scale: Option<Number>,
    pub unbounded: Option<True>,
    /// The lowest.
    pub min: Option<Number>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Validate for Metric {
    fn problem(&self) -> Option<&'static str> {
        (self.scale.is_some() == self.unbounded.is_some()).then_some("it needs exactly one of `scale` and `unbounded`")
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub id: String,
    pub value: Option<Number>,
    /// Why there is no value.
    pub unavailable: Option<String>,
}
