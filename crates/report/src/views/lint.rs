//! `lint` and `lint-skill`

use crate::text::line;
use cowork_types::views::lint::{Finding, Lint, Severity};

pub fn text(Lint { findings }: &Lint) -> Vec<String> {
    let [errors, warnings, notes] = [Severity::Error, Severity::Warn, Severity::Info]
        .map(|severity| findings.iter().filter(|finding| finding.severity == severity).count());
    findings
        .iter()
        .map(describe)
        .chain([format!("{errors} error(s), {warnings} warning(s), {notes} note(s)")])
        .collect()
}

fn describe(finding: &Finding) -> String {
    let mark = match finding.severity {
        Severity::Error => "✗ ERROR",
        Severity::Warn => "⚠ WARN",
        Severity::Info => "ℹ INFO",
    };
    let place: String = [finding.line, finding.column].iter().flatten().map(|number| format!(":{number}")).collect();
    let [file, message, fix] = [&finding.file, &finding.message, &finding.fix].map(|text| line(text));
    format!("{mark} [{}] {file}{place}\n    - {message}\n    fix: {fix}", finding.rule)
}

/// The level of a GitHub Actions annotation.
pub fn annotation_level(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warn => "warning",
        Severity::Info => "notice",
    }
}
