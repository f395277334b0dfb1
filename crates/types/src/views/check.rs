//! `check`, and `--coverage`: what is known of each part of a plugin.

use super::lint::{Finding, Severity};
use crate::tier::Lane;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    Plugin,
    Skill,
    Command,
    Agent,
    Hook,
    Server,
    Tool,
    Script,
    Reference,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub plugin: String,
    pub kind: PartKind,
    pub name: String,
    pub file: String,
    pub line: Option<u64>,
}

/// The gravest sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Breaks,
    NotChecked,
    Advice,
    Ok,
}

impl Status {
    pub fn words(self) -> &'static str {
        ["breaks", "not checked", "advice", "ok"][self as usize]
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckedPart {
    #[serde(flatten)]
    pub part: Part,
    pub lanes: BTreeMap<Lane, Status>,
    /// The places of its own among the findings, and among what was not checked.
    pub findings: Vec<u32>,
    #[serde(rename = "notChecked")]
    pub not_checked: Vec<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub lanes: Vec<Lane>,
    pub parts: Vec<CheckedPart>,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<Finding>,
    pub waived: Vec<Finding>,
}

impl Check {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn tally(&self) -> String {
        let (errors, warnings, open) =
            (self.count(Severity::Error), self.count(Severity::Warn), self.not_checked.len());
        let waived = if self.waived.is_empty() { String::new() } else { format!(", {} waived", self.waived.len()) };
        format!("{} part(s): {errors} error(s), {warnings} warning(s), {open} not checked{waived}", self.parts.len())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CoveredPart {
    #[serde(flatten)]
    pub part: Part,
    /// `None` for a hook whose runs the agent does not report.
    pub used: Option<bool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub parts: Vec<CoveredPart>,
    /// Of the parts whose use can be seen. `None` if there are none.
    pub percent: Option<f64>,
    pub minimum: Option<f64>,
}

impl Coverage {
    pub fn new(parts: Vec<CoveredPart>, minimum: Option<f64>) -> Self {
        let (used, all) = Self::count(parts.iter());
        Self { percent: (all > 0).then(|| 100.0 * used as f64 / all as f64), parts, minimum }
    }

    fn count<'a>(parts: impl Iterator<Item = &'a CoveredPart>) -> (usize, usize) {
        parts.filter_map(|part| part.used).fold((0, 0), |(used, all), is_used| (used + usize::from(is_used), all + 1))
    }

    /// How many were used, of how many.
    pub fn by_kind(&self) -> BTreeMap<PartKind, (usize, usize)> {
        let kinds = std::collections::BTreeSet::from_iter(self.parts.iter().map(|it| it.part.kind));
        kinds.into_iter().map(|kind| (kind, Self::count(self.parts.iter().filter(|it| it.part.kind == kind)))).collect()
    }

    /// With nothing to cover, no minimum is met.
    pub fn is_enough(&self) -> bool {
        self.minimum.is_none_or(|minimum| self.percent.is_some_and(|percent| percent >= minimum))
    }

    pub fn summary(&self) -> String {
        let (used, all) = Self::count(self.parts.iter());
        let share = self.percent.map_or("the tests load no plugin or skill".into(), |percent| {
            format!("{}% ({used} of {all} parts)", percent.floor())
        });
        let short = self.minimum.filter(|_| !self.is_enough()).map(|minimum| format!(", and {minimum}% is required"));
        format!("coverage: {share}{}", short.unwrap_or_default())
    }
}
