//! The parts of a result that only a replay has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MutationCaps {
    pub per_file: usize,
    pub total: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mutation {
    pub sampled: usize,
    pub eligible: usize,
    /// `total`, `per-file` or null
    pub truncated_by: Option<String>,
    pub caps: MutationCaps,
    pub uncaught: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Staleness {
    pub class: StalenessClass,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StalenessClass {
    UnverifiableTier,
    ResolvedTier,
    UnverifiableBaseline,
    Baseline,
    UnverifiablePromptAssets,
    PromptAssets,
    UnverifiableSkill,
    Format,
    SharedRoot,
    Skill,
    /// The scenario or its session would make another recording.
    Scenario,
    /// Of the `workspace_fixture`.
    Fixture,
    UnverifiableFixture,
}

impl StalenessClass {
    pub fn is_unverifiable(self) -> bool {
        matches!(
            self,
            Self::UnverifiableTier
                | Self::UnverifiableBaseline
                | Self::UnverifiablePromptAssets
                | Self::UnverifiableSkill
                | Self::UnverifiableFixture
        )
    }

    /// The others are the platform's doing.
    pub fn is_the_projects(self) -> bool {
        matches!(
            self,
            Self::UnverifiableSkill
                | Self::Format
                | Self::SharedRoot
                | Self::Skill
                | Self::Scenario
                | Self::Fixture
                | Self::UnverifiableFixture
        )
    }
}

/// How many entries replay could not evaluate at all, and how many only in part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub full: u64,
    pub partial: u64,
}

/// One key that was not evaluated.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkippedCheck {
    pub assertion: Value,
    pub reason: String,
}
