//! `analyze-skill`: instructions that hand a `/sessions` path to a file tool, and pages that lose what is typed into them.

mod rules;
mod targets;

pub(crate) use rules::examine;

use crate::writeback;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::Result;
use cowork_types::views::analysis::{Failure, FileReport, Report};
use std::path::{Path, PathBuf};
use targets::Targets;

fn shown(path: &Path) -> String {
    path.to_string_lossy().into()
}

pub fn analyze(arguments: &[PathBuf]) -> Result<Report> {
    let targets = Targets::of(arguments)?;
    let names = |paths: &std::collections::BTreeSet<PathBuf>| paths.iter().map(|path| shown(path)).collect::<Vec<_>>();
    let mut report = Report {
        scanned: names(&targets.markdown),
        markdown_scanned: names(&targets.markdown),
        artifact_scanned: names(&targets.sources),
        unscanned: names(&targets.passed_over),
        unscanned_artifact_sources: names(&targets.typescript),
        ..Report::default()
    };
    for file in targets.markdown.iter().chain(&targets.sources) {
        let (path, is_markdown) = (shown(file), targets.markdown.contains(file));
        let analysed = match read_text(file, "the file", MAX_CONFIG_BYTES) {
            Err(error) => {
                let is_too_large = file.metadata().is_ok_and(|found| found.len() > MAX_CONFIG_BYTES);
                Err((if is_too_large { "size" } else { "read" }, error.message))
            }
            Ok(text) if is_markdown => Ok(rules::examine(&text)),
            Ok(text) => writeback::examine(&path, &text).map(Some),
        };
        match analysed {
            Err((stage, reason)) => report.analysis_failures.push(Failure { path, stage, reason }),
            Ok(Some(findings)) if findings.is_empty() && !is_markdown => {}
            Ok(findings) => report.files.push(FileReport {
                file: path,
                suppressed: findings.is_none(),
                findings: findings.unwrap_or_default(),
            }),
        }
    }
    Ok(report)
}
