//! The flags of `cowork eval` and `cowork regrade`.

use crate::tier::{Lane, Tier};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Its paths are absolute.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub targets: Vec<PathBuf>,
    pub eval_dir: Option<String>,
    pub skill: Option<String>,
    /// Globs on the cases' names.
    pub cases: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub case_ids: Vec<String>,
    pub tags: Vec<String>,
    pub runs: Option<u32>,
    pub threshold: Option<f64>,
    pub trigger_threshold: Option<f64>,
    /// Whether each case is also run without the plugin. The default depends on its format.
    pub ablation: Option<bool>,

    pub model: Option<String>,
    pub judge_model: Option<String>,
    pub fidelity: Option<Tier>,
    pub lane: Option<Lane>,
    pub max_turns: Option<u64>,
    pub timeout_ms: Option<u64>,
    pub answers: Option<PathBuf>,
    pub skips_scaffolds: bool,
    pub ignores_mocks: bool,
    pub allows_real_servers: bool,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub includes_untracked: bool,

    /// Each is `NAME=SOURCE`.
    pub arms: Vec<String>,
    pub holdout: Vec<PathBuf>,
    pub alpha: Option<f64>,
    pub correction: Correction,
    pub fail_on: Option<Certainty>,
    pub allows_identical_arms: bool,
    pub allows_underpowered: bool,
    /// A difference of pass rates, from 0 to 1.
    pub target_effect: Option<f64>,

    pub out: Option<PathBuf>,
    pub concurrency: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Correction {
    /// Benjamini and Hochberg's.
    #[default]
    Bh,
    Holm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    Possible,
    Confirmed,
}

impl Options {
    pub fn alpha(&self) -> f64 {
        self.alpha.unwrap_or(0.05)
    }

    /// The most that a corrected p may be, for a change to be confirmed.
    pub fn confirmation_level(&self) -> f64 {
        if self.correction == Correction::Bh { 0.1 } else { self.alpha() }
    }
}
