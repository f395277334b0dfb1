//! `lint` and `lint-skill`

use crate::text::line;
use cowork_types::views::lint::{Finding, Lint, Severity};

pub fn text(Lint { findings, waived }: &Lint) -> Vec<String> {
    let [errors, warnings, notes] = [Severity::Error, Severity::Warn, Severity::Info]
        .map(|severity| findings.iter().filter(|finding| finding.severity == severity).count());
    let waived = if waived.is_empty() { String::new() } else { format!(", {} waived", waived.len()) };
    findings
        .iter()
        .map(describe)
        .chain([format!("{errors} error(s), {warnings} warning(s), {notes} note(s){waived}")])
        .collect()
}

pub(super) fn describe(finding: &Finding) -> String {
    let mark = match finding.severity {
        Severity::Error => "✗ ERROR",
        Severity::Warn => "⚠ WARN",
        Severity::Info => "ℹ INFO",
    };
    let [place, message, fix] = [&where_it_holds(finding), &finding.message, &finding.fix].map(|text| line(text));
    format!("{mark} [{}] {place}\n    - {message}\n    fix: {fix}", finding.rule)
}

pub(crate) fn where_it_holds(finding: &Finding) -> String {
    finding.place() + &finding.lane.map(|lane| format!(" ({lane} lane)")).unwrap_or_default()
}
