//! `verify-cassettes` and `rehash`

use super::lines;
use crate::text::{Colour, Style, line};
use cowork_types::json::name_of;
use cowork_types::text::excerpt;
use cowork_types::views::cassettes::{CassetteReport, Margin, Rehash, Standing, Verification};

const FINDINGS_SHOWN: usize = 20;
const SAMPLE_CHARS: usize = 200;

/// `is_quiet` leaves out the cassettes that are clean, and `is_verbose` shows every finding.
pub fn verification(verification: &Verification, style: Style, is_quiet: bool, is_verbose: bool) -> Vec<String> {
    let (reports, has_margins, mut lines) = (&verification.results, verification.margins.is_some(), Vec::new());
    for report in reports {
        let (colour, word) = match report.standing() {
            Standing::Failed => (Colour::Red, "FAIL"),
            Standing::Unverified => (Colour::Yellow, "UNVERIFIED"),
            Standing::Clean if is_quiet && !has_margins => continue,
            Standing::Clean => (Colour::Green, "OK"),
        };
        lines.push(format!("{} {}", style.paint(colour, word), line(&report.file)));
        lines.extend(remarks(report, if is_verbose { usize::MAX } else { FINDINGS_SHOWN }));
        lines.extend(report.margins.iter().filter(|_| has_margins).map(margin));
    }
    let clean = reports.iter().filter(|report| report.standing() == Standing::Clean).count();
    lines.push(format!("{clean} of {} cassette(s) clean", reports.len()));
    lines
}

fn remark(kind: &str, text: &str) -> String {
    line(&format!("  [{kind}] {text}"))
}

fn remarks(report: &CassetteReport, shown: usize) -> Vec<String> {
    let mut lines = Vec::from_iter(report.findings.iter().take(shown).map(|finding| {
        remark(&name_of(finding.class), &format!("{}: {}", finding.place, excerpt(&finding.sample, SAMPLE_CHARS)))
    }));
    if report.findings.len() > shown {
        lines.push(remark("…", &format!("{} more; --verbose shows them all", report.findings.len() - shown)));
    }
    for (kind, texts) in [
        ("stale", report.staleness.as_slice()),
        ("scenario-drift", &report.scenario_drift),
        ("unverifiable", &report.unverifiable),
        ("version", &report.version),
        ("note", &report.notes),
        ("error", report.error.as_slice()),
    ] {
        lines.extend(texts.iter().map(|text| remark(kind, text)));
    }
    lines
}

fn margin(Margin { key, budget, recorded, margin, .. }: &Margin) -> String {
    let margin = match margin {
        Some(margin) => format!("{margin:.2}×"),
        None if recorded.is_null() => "unknown".into(),
        None => "∞".into(),
    };
    remark("margin", &format!("{key}: {recorded} recorded, {budget} allowed, {margin}"))
}

pub fn rehash(rehash: &Rehash) -> Vec<String> {
    lines(rehash.results.iter().map(|one| format!("{:8} {}: {}", name_of(one.action), one.file, one.reason)))
}
