//! `stats`: earlier runs, summed up and listed.

use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;

#[derive(Debug, Serialize)]
pub struct Stats {
    #[serde(rename = "stats")]
    pub groups: Vec<Group>,
    /// Those that lack what is grouped by.
    #[serde(rename = "hashlessRuns")]
    pub ungrouped_runs: u64,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub scenario: String,
    #[serde(flatten)]
    pub key: Option<GroupKey>,
    pub model_source: String,
    pub runs: u64,
    #[serde(skip)]
    pub passes: u64,
    pub pass_rate: Figure,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mishaps: BTreeMap<String, u64>,
    pub distinct_skill_hashes: u64,
    pub distinct_tiers: usize,
    pub tiers: Vec<String>,
    pub total_usd: Option<Figure>,
    pub unpriced_runs: u64,
    pub last_green_ts: Option<String>,
    pub pruned_runs: u64,
    /// Of the metrics that some run has.
    #[serde(flatten, serialize_with = "percentiles")]
    pub spreads: BTreeMap<Metric, Spread>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupKey {
    SkillHash(String),
    RunLabel(String),
    Fidelity(String),
}

impl GroupKey {
    pub fn value(&self) -> &str {
        let (Self::SkillHash(value) | Self::RunLabel(value) | Self::Fidelity(value)) = self;
        value
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    PassRate,
    Cost,
    Tokens,
    Duration,
    Turns,
    CacheTokens,
    ModelCost,
}

impl Metric {
    pub const ALL: [Self; 7] =
        [Self::PassRate, Self::Cost, Self::Tokens, Self::Duration, Self::Turns, Self::CacheTokens, Self::ModelCost];

    /// Its name for people, and how its keys end in JSON.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::PassRate => ("pass-rate", "PassRate"),
            Self::Cost => ("cost", "CostUsd"),
            Self::Tokens => ("tokens", "Tokens"),
            Self::Duration => ("duration", "DurationMs"),
            Self::Turns => ("turns", "Turns"),
            Self::CacheTokens => ("cache-tokens", "CacheReadTokens"),
            Self::ModelCost => ("model-cost", "ModelCostUsd"),
        }
    }

    pub fn name(self) -> &'static str {
        self.names().0
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Spread {
    pub p50: f64,
    pub p95: f64,
}

fn percentiles<S: Serializer>(spreads: &BTreeMap<Metric, Spread>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(spreads.iter().flat_map(|(metric, spread)| {
        let (_, ending) = metric.names();
        [(format!("p50{ending}"), Figure(spread.p50)), (format!("p95{ending}"), Figure(spread.p95))]
    }))
}

/// In JSON a whole number has no `.0`, so that a reader may take it for an integer.
#[derive(Debug, Clone, Copy)]
pub struct Figure(pub f64);

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = self.0 as i64;
        if whole as f64 == self.0 { serializer.serialize_i64(whole) } else { serializer.serialize_f64(self.0) }
    }
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    pub ts: String,
    pub scenario: String,
    pub run_id: String,
    pub command: String,
    pub pass: bool,
    pub result: String,
    pub mishap: Option<String>,
    pub skill_hash: Option<String>,
    pub run_label: Option<String>,
    pub fidelity: String,
    pub model_source: String,
    pub turn: Option<u32>,
    pub critique_role: Option<String>,
    pub cost_usd: Option<Figure>,
    pub duration_ms: Option<Figure>,
    pub out_dir: String,
    pub pruned: bool,
    pub project: Option<String>,
}
