//! Which skill files spell out the options that a recording's questions offered.

use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::source_tree::{self, Kind};
use cowork_types::fingerprint::LabelSource;
use cowork_types::text::stored_order;
use std::path::Path;

const PROSE: [&str; 6] = ["md", "markdown", "txt", "yaml", "yml", "json"];
const MAX_FOLDER_DEPTH: usize = 6;
const MAX_LABELS: usize = 100;

fn found_in(file: &Path, labels: &[String]) -> Option<Vec<String>> {
    let text = read_text(file, "a skill file", MAX_CONFIG_BYTES).ok()?;
    let mut found: Vec<_> = labels.iter().filter_map(|label| Some((text.find(label)?, label.clone()))).collect();
    found.sort_by_key(|(position, _)| *position);
    Some(found.into_iter().map(|(_, label)| label).collect())
}

pub fn trace(roots: &[&Path], labels: &[String]) -> Vec<LabelSource> {
    let is_searched = |path: &Path, kind: std::fs::FileType| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_prose =
            PROSE.iter().any(|extension| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension)));
        let fits = if kind.is_dir() {
            path.iter().count() <= MAX_FOLDER_DEPTH
        } else {
            is_prose && !name.ends_with(cowork_types::file_names::CASSETTE_ENDING)
        };
        fits && !name.starts_with('.') && name != "node_modules" && name != "dist"
    };
    let (mut sources, mut room) = (Vec::new(), MAX_LABELS);
    for root in roots.iter().filter(|_| !labels.is_empty()) {
        for entry in source_tree::list(root, is_searched)
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| entry.kind == Kind::File)
        {
            let mut labels = found_in(&root.join(&entry.path), labels).unwrap_or_default();
            labels.truncate(room);
            room -= labels.len();
            sources.extend(
                (!labels.is_empty()).then(|| LabelSource { file: entry.path.to_string_lossy().into(), labels }),
            );
        }
    }
    sources.sort_by(|a, b| stored_order(&a.file, &b.file));
    sources
}

/// A label is gone or has moved. A file that is gone is for the skill hash to notice.
pub fn has_drifted(source: &LabelSource, roots: &[&Path]) -> bool {
    let now: Vec<_> = roots.iter().filter_map(|root| found_in(&root.join(&source.file), &source.labels)).collect();
    !now.is_empty() && !now.contains(&source.labels)
}
