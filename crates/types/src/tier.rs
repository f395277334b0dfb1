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

impl Tier {
    /// What it stands for on that lane. The cloud has no host loop.
    #[must_use]
    pub fn on(self, lane: Lane) -> Self {
        if lane == Lane::Remote && matches!(self, Self::Hostloop | Self::Cowork) { Self::Container } else { self }
    }
}

impl std::fmt::Display for Tier {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&json::name_of(self))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    /// A session on the user's own computer.
    #[default]
    Local,
    /// A session in Cowork's cloud.
    Remote,
}

impl Lane {
    pub const ALL: [Self; 2] = [Self::Local, Self::Remote];
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&json::name_of(self))
    }
}

impl std::str::FromStr for Lane {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        let found = Self::ALL.into_iter().find(|lane| lane.to_string() == name);
        found.ok_or_else(|| crate::Error::usage(format!("{name:?} is no lane; it must be local or remote")))
    }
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
