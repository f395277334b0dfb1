//! `lint` and `lint-skill`: faults that are found by reading.

use crate::tier::Lane;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Debug, Serialize)]
pub struct Lint {
    /// By file, and in each file the gravest first.
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waived: Vec<Finding>,
}

impl Lint {
    pub fn new(mut findings: Vec<Finding>) -> Self {
        findings.sort_by(|a, b| (&a.file, a.severity, a.line).cmp(&(&b.file, b.severity, b.line)));
        Self { findings, waived: Vec::new() }
    }

    /// Whether every finding is milder than `severity`.
    pub fn is_milder_than(&self, severity: Severity) -> bool {
        self.findings.iter().all(|finding| finding.severity > severity)
    }
}

/// The gravest sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Severity {
    Error,
    Warn,
    Info,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub rule: Cow<'static, str>,
    pub message: String,
    pub fix: String,
    pub file: String,
    pub line: Option<u64>,
    pub column: Option<u64>,
    /// The only lane on which it matters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<Lane>,
}

impl Finding {
    pub fn place(&self) -> String {
        let numbers = [self.line, self.column].into_iter().flatten().map(|number| format!(":{number}"));
        self.file.clone() + &String::from_iter(numbers)
    }
}

/// The rules, each perhaps with `=GLOB`, and the file of suppressions by which a user waives findings.
#[derive(Debug, Clone, Default)]
pub struct Waivers {
    pub rules: Vec<String>,
    pub file: Option<std::path::PathBuf>,
}
