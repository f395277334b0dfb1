//! What an eval's runs add up to.

use super::Stop;
use crate::result::Outcome;
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Debug, Clone)]
pub struct Summary {
    pub outcome: Outcome,
    /// Why it has not passed, beyond what its cases say.
    pub reasons: Vec<String>,
    pub stopped_early: Option<Stop>,
    pub cost_usd: f64,
    /// In the order of the manifest's.
    pub cases: Vec<CaseSummary>,
    pub triggers: Vec<TriggerSummary>,
    /// Only a comparison has them.
    pub rows: Vec<Row>,
}

/// A share or a difference, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Debug, Clone)]
pub struct CaseSummary {
    /// Of the arm with the plugin, or of a comparison's second.
    pub outcome: Outcome,
    /// Why it has not passed.
    pub why: Option<String>,
    pub cells: Vec<Cell>,
}

/// One case in one arm.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    pub arm: String,
    /// The runs that have a score, those of them with a full one, and those that are left out.
    pub scored: u32,
    pub passes: u32,
    pub lost: u32,
    pub score: Option<Estimate>,
    /// In how many runs a question got the default answer.
    pub default_answers: u32,
    /// For a query: in how many of the scored runs each other skill loaded and its own did not.
    pub taken_by: IndexMap<String, u32>,
}

/// The queries of one skill in one arm.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TriggerSummary {
    pub skill: String,
    pub arm: String,
    pub queries: u32,
    pub passed: u32,
    pub lost_runs: u32,
    pub recall: Option<Estimate>,
    pub precision: Option<Estimate>,
}

/// One check or one measure of one case, in the second arm against the first.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Its case's place in the manifest.
    pub case: usize,
    pub name: String,
    pub kind: RowKind,
    pub is_holdout: bool,
    /// For each arm: how many runs count, and their pass rate or median.
    pub runs: [u32; 2],
    pub values: [Option<f64>; 2],
    pub difference: Option<Estimate>,
    pub p: Option<f64>,
    pub corrected_p: Option<f64>,
    pub label: Label,
    /// Where no change is seen: the smallest that these runs could have shown.
    pub detectable: Option<f64>,
    /// Whether a drop is for the worse. It is not for cost, turns and time.
    pub is_higher_better: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    Check,
    /// One of a scenario's `metrics`.
    Metric,
    /// It follows from other rows, and is never confirmed.
    Derived,
    /// Cost, turns, time, and how often the skill loaded. They fail nothing.
    Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Label {
    #[serde(rename = "confirmed drop")]
    ConfirmedDrop,
    #[serde(rename = "possible drop")]
    PossibleDrop,
    #[serde(rename = "confirmed rise")]
    ConfirmedRise,
    #[serde(rename = "possible rise")]
    PossibleRise,
    #[serde(rename = "no detectable change")]
    NoChange,
    /// No outcome of so few runs could have shown a change.
    #[serde(rename = "underpowered")]
    Underpowered,
    /// Too many of its runs were lost.
    #[serde(rename = "insufficient")]
    Insufficient,
}

impl Row {
    /// `Some(true)` for a confirmed change for the worse, and `Some(false)` for a possible one.
    pub fn worsening(&self) -> Option<bool> {
        match (self.label, self.is_higher_better) {
            (Label::ConfirmedDrop, true) | (Label::ConfirmedRise, false) => Some(true),
            (Label::PossibleDrop, true) | (Label::PossibleRise, false) => Some(false),
            _ => None,
        }
    }

    pub fn fails(&self, fail_on: Option<super::options::Certainty>) -> bool {
        let is_enough =
            |is_confirmed| fail_on.is_some_and(|it| is_confirmed || it == super::options::Certainty::Possible);
        self.kind != RowKind::Usage && self.worsening().is_some_and(is_enough)
    }
}
