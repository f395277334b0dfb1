//! `analyze-skill`: paths that file tools refuse, and pages that lose what is typed into them.

use serde::Serialize;
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    #[serde(flatten)]
    pub report: Report,
    pub runtime_confirmations: Option<Vec<Confirmation>>,
    /// An error fails it.
    pub strict: bool,
}

impl Analysis {
    pub fn has_failed(&self) -> bool {
        self.strict && self.report.files.iter().flat_map(|file| &file.findings).any(|flaw| flaw.severity == "error")
    }
}

/// What a browser made of one page.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
pub struct Confirmation {
    pub path: String,
    /// The page was tried. Otherwise there is only a `reason`.
    pub available: bool,
    pub reason: Option<String>,
    /// `lost`, `suspect`, `clean` or `inconclusive`
    pub verdict: Option<&'static str>,
    pub confidence: Option<&'static str>,
    pub evidence: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PathFinding {
    pub line: usize,
    pub rule: &'static str,
    /// `error` or `advisory`
    pub severity: &'static str,
    /// The path or address that it is about.
    pub path: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct FileReport {
    pub file: String,
    pub findings: Vec<PathFinding>,
    pub suppressed: bool,
}

/// A file that could not be analysed, and so is not known to be clean.
#[derive(Debug, Clone, Serialize)]
pub struct Failure {
    pub path: String,
    pub stage: &'static str,
    pub reason: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub files: Vec<FileReport>,
    pub scanned: Vec<String>,
    pub markdown_scanned: Vec<String>,
    pub artifact_scanned: Vec<String>,
    pub unscanned: Vec<String>,
    pub unscanned_artifact_sources: Vec<String>,
    pub analysis_failures: Vec<Failure>,
}
