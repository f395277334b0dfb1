//! An eval: cases of any format, each run several times in one or two arms. These types are the files of its folder.

pub mod cases;
pub mod options;
pub mod summary;

use crate::json::name_of;
use crate::result::Outcome;
use cases::{Case, Run};
use indexmap::IndexMap;
use options::Options;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use summary::{RowKind, Summary};

/// Above this estimate an eval needs consent, or a budget.
pub const CONSENT_USD: f64 = 5.0;

/// `manifest.json`: all that was to be run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub format_version: u32,
    pub id: String,
    /// A digest of the cases, their files and the models. Only an eval with the same one is resumed.
    pub key: String,
    pub started_at: String,
    pub agent_version: String,
    pub options: Options,
    pub arms: Vec<Arm>,
    pub cases: Vec<Case>,
    pub refused: Vec<Refusal>,
    /// Null until it has ended.
    pub end: Option<End>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    /// As `--arm` gave it.
    pub source: Option<String>,
    pub digest: Option<String>,
}

/// A case, or a whole file, that did not load.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub file: PathBuf,
    pub why: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct End {
    pub seconds: u64,
    /// With the runs that were lost and then made again.
    pub cost_usd: f64,
    pub stopped_early: Option<Stop>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    CostCeiling,
    Interrupted,
    AuthFailed,
    /// No run could have got a result: the quota is spent, say, or no sandbox starts.
    Unavailable,
}

impl Stop {
    pub fn words(self) -> &'static str {
        match self {
            Self::CostCeiling => "its budget is spent",
            Self::Interrupted => "it was interrupted",
            Self::AuthFailed => "the credential was refused",
            Self::Unavailable => "its runs could not be made",
        }
    }
}

impl Manifest {
    /// Whether its arms are two versions, and not one with the plugin and one without.
    pub fn is_comparison(&self) -> bool {
        !self.options.arms.is_empty()
    }

    pub fn lacks_plugin(&self, arm: usize) -> bool {
        arm == 1 && !self.is_comparison()
    }
}

#[derive(Debug, Clone)]
pub struct Eval {
    pub dir: PathBuf,
    pub manifest: Manifest,
    /// By case, arm and number.
    pub runs: Vec<Run>,
    pub summary: Summary,
}

impl Eval {
    pub fn runs_in(&self, case: usize, arm: usize) -> &[Run] {
        cases::runs_in(&self.runs, case, arm)
    }

    /// How many of a comparison's checks have each label.
    pub fn labels(&self) -> IndexMap<String, usize> {
        let mut counts = IndexMap::new();
        let rows = self.summary.rows.iter().filter(|row| matches!(row.kind, RowKind::Check | RowKind::Metric));
        rows.for_each(|row| *counts.entry(name_of(row.label)).or_default() += 1);
        counts
    }

    /// Such as `3 passed, 1 failed; 24 run(s), $1.20`.
    pub fn tally(&self) -> String {
        let count = |outcome| self.summary.cases.iter().filter(|case| case.outcome == outcome).count();
        let of_cases = Outcome::ALL.into_iter().map(|outcome| (outcome.word().to_owned(), count(outcome)));
        let counts = if self.manifest.is_comparison() { self.labels() } else { of_cases.collect() };
        let counts = counts.into_iter().chain([("not loaded".into(), self.manifest.refused.len())]);
        let parts =
            Vec::from_iter(counts.filter(|(_, count)| *count > 0).map(|(word, count)| format!("{count} {word}")));
        format!("{}; {} run(s), {}", parts.join(", "), self.runs.len(), dollars(self.summary.cost_usd))
    }
}

/// What an eval is about to do.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub cases: u32,
    /// Those that are still to be made, and those of them that spend.
    pub runs: u32,
    pub paid_runs: u32,
    /// Those that an earlier attempt has finished.
    pub finished_runs: u32,
    pub estimate_usd: f64,
    /// How many of the paid runs are priced by a typical run, since their case has never run here.
    pub guessed_runs: u32,
    /// In a comparison: what it can detect.
    pub power: Option<String>,
    /// Each case that did not load or has nothing to grade, and each grader that can never pass.
    pub problems: Vec<String>,
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${:.2}", usd.abs()) }
}
