//! `verify-cassettes` and `rehash`.

use super::privacy::{Class, Finding};
use crate::scrub::Scrubber;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct Verification {
    pub coverage: Coverage,
    pub results: Vec<CassetteReport>,
    /// When they were asked for.
    pub margins: Option<Vec<Margins>>,
}

impl Verification {
    /// That of its worst cassette.
    pub fn standing(&self) -> Standing {
        self.results.iter().map(CassetteReport::standing).max().unwrap_or(Standing::Clean)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Clean,
    /// Nothing was found, but some check could not be made.
    Unverified,
    Failed,
}

/// Which checks are made.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub privacy: bool,
    pub staleness: bool,
    pub scenario_drift: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CassetteReport {
    pub file: String,
    pub findings: Vec<Finding>,
    pub staleness: Vec<String>,
    pub unverifiable: Vec<String>,
    pub notes: Vec<String>,
    pub version: Vec<String>,
    pub scenario_drift: Vec<String>,
    pub privacy_scanned: bool,
    pub error: Option<String>,
    #[serde(skip)]
    pub margins: Vec<Margin>,
}

impl CassetteReport {
    pub fn standing(&self) -> Standing {
        let is_private = self.findings.iter().any(|finding| finding.class != Class::Unscanned);
        if is_private || !self.staleness.is_empty() || !self.scenario_drift.is_empty() {
            Standing::Failed
        } else if !self.unverifiable.is_empty() || !self.version.is_empty() || self.error.is_some() {
            Standing::Unverified
        } else {
            Standing::Clean
        }
    }

    pub fn scrub(&mut self, scrubber: &Scrubber) {
        let Self { file, findings, staleness, unverifiable, notes, version, scenario_drift, error, .. } = self;
        let found = findings.iter_mut().flat_map(|finding| [&mut finding.place, &mut finding.sample]);
        let listed = [staleness, unverifiable, notes, version, scenario_drift].into_iter().flatten();
        found.chain(listed).chain(error).chain([file]).for_each(|text| *text = scrubber.text(text).into_owned());
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct Margins {
    pub file: String,
    pub rows: Vec<Margin>,
    pub error: Option<String>,
}

/// How much room a recording leaves under one numeric bound.
#[derive(Debug, Clone, Serialize)]
pub struct Margin {
    pub key: &'static str,
    /// `max` or `min`
    pub kind: &'static str,
    pub budget: Value,
    pub recorded: Value,
    /// Below 1 the bound is broken. `None` when the divisor is 0 or unknown.
    pub margin: Option<f64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rehash {
    pub dry_run: bool,
    pub migrated: usize,
    pub skipped: usize,
    pub errors: usize,
    pub results: Vec<Rehashed>,
}

#[derive(Debug, Serialize)]
pub struct Rehashed {
    pub file: String,
    pub action: RehashAction,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RehashAction {
    Migrated,
    Skipped,
    Error,
}
