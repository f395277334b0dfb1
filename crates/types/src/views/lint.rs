//! `lint` and `lint-skill`: faults that are found by reading.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Lint {
    /// By file, and in each file the gravest first.
    pub findings: Vec<Finding>,
}

impl Lint {
    pub fn new(mut findings: Vec<Finding>) -> Self {
        findings.sort_by(|a, b| (&a.file, a.severity, a.line).cmp(&(&b.file, b.severity, b.line)));
        Self { findings }
    }

    /// Whether every finding is milder than `severity`.
    pub fn is_milder_than(&self, severity: Severity) -> bool {
        self.findings.iter().all(|finding| finding.severity > severity)
    }
}

/// The gravest sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Severity {
    Error,
    Warn,
    Info,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub rule: &'static str,
    pub message: String,
    pub fix: String,
    pub file: String,
    pub line: Option<u64>,
    pub column: Option<u64>,
}
