//! Where a run takes place, and where its turns and answers come from.

use crate::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Protocol,
    #[default]
    Container,
    Microvm,
    Hostloop,
    Cowork,
}

impl Tier {
    /// Whether the agent itself is outside any sandbox.
    pub fn runs_on_host(self) -> bool {
        matches!(self, Self::Protocol | Self::Hostloop)
    }
}

impl std::fmt::Display for Tier {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&json::name_of(self))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    #[default]
    Local,
    Remote,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnUnanswered {
    #[default]
    Fail,
    First,
    Llm,
    /// The caller answers. A scenario cannot ask for this.
    Prompt,
    /// The gate is parked in the daemon until someone answers it.
    Wait,
}

impl OnUnanswered {
    pub fn asks_someone(self) -> bool {
        !matches!(self, Self::Fail | Self::First)
    }
}

/// Where the model's turns come from. Only `live` says anything about what a model would choose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModelSource {
    Live,
    Script,
    /// A recording's turns.
    #[serde(rename = "tape")]
    Recording,
}
