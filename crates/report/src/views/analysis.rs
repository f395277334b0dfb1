//! `analyze-skill`

use super::lines;
use cowork_types::text::listing;
use cowork_types::views::analysis::{Analysis, Confirmation, Failure, PathFinding};

pub fn text(Analysis { report, runtime_confirmations, .. }: &Analysis) -> Vec<String> {
    let flaws = report.files.iter().flat_map(|file| file.findings.iter().map(|found| flaw(&file.file, found)));
    let mut texts = Vec::from_iter(flaws);
    let total =
        format!("{} finding(s) in {} file(s)", texts.len(), report.scanned.len() + report.artifact_scanned.len());
    texts.extend(report.analysis_failures.iter().map(failure));
    texts.extend(runtime_confirmations.iter().flatten().map(confirmation));
    let unscanned = [report.unscanned.as_slice(), &report.unscanned_artifact_sources].concat();
    texts.extend((!unscanned.is_empty()).then(|| format!("not scanned: {}", listing(&unscanned))));
    lines(texts.into_iter().chain([total]))
}

fn flaw(file: &str, PathFinding { line, rule, severity, path, message }: &PathFinding) -> String {
    format!("{severity} [{rule}] {file}:{line}: {path}: {message}")
}

fn failure(Failure { path, stage, reason }: &Failure) -> String {
    format!("not analysed [{stage}] {path}: {reason}")
}

fn confirmation(seen: &Confirmation) -> String {
    let why = seen.reason.clone().unwrap_or_else(|| listing(seen.evidence.iter().flatten()));
    format!("runtime: {} is {}: {why}", seen.path, seen.verdict.unwrap_or("not tried"))
}
