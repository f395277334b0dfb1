//! The paths that file checks name: relative to `mnt`, with placeholders and globs.

use crate::paths::normalize;
use crate::pattern;
use std::path::Path;

/// Why a path can name no value of any file.
pub(super) fn json_path_problem(path: &str) -> Option<String> {
    let found = crate::pattern!(r#"^\.|\.\.|\.$|(^|\.)\*+($|\.)|\[(\*?|-[0-9]+|[0-9]*:[0-9]*|\?.*|['"].*['"])\]"#)
        .find(path)?;
    Some(format!(
        "`{}` in the JSON path {path} means nothing; join keys and indexes by dots, as in rows.0.name",
        found.as_str()
    ))
}

/// Spells out the placeholders that stand for a place under `mnt`.
pub fn expand(written: &str) -> String {
    let under_mnt = pattern!(r"^\{\{\s*(?:mnt\s*\}\}|root\s*\}\}/mnt)(?:/|$)").replace(written, "./");
    let expanded = pattern!(r"^\{\{\s*(outputs|uploads)\s*\}\}").replace(&under_mnt, "$1");
    let clean = normalize(Path::new(&*expanded)).to_string_lossy().into_owned();
    if clean.is_empty() { ".".into() } else { clean }
}

/// Whether a check's path, as written, names this file.
pub fn names(written: &str, path: &str) -> bool {
    crate::glob::matches(&expand(written), path)
}

/// Why the path can name no file of any run.
pub fn problem(written: &str) -> Option<String> {
    let path = expand(written);
    if path.contains(['{', '$'])
        && let Some(found) = pattern!(r"\{\{\s*\w+\s*\}\}|^\$\{?\w+\}?(/|$)").find(&path)
    {
        let found = found.as_str().trim_end_matches('/');
        return Some(format!(
            "{found} stands for nothing here; a path may start with {{{{outputs}}}} or {{{{uploads}}}}"
        ));
    }
    let is_outside = path.starts_with('/') || Path::new(&path).starts_with("..") || path.starts_with("~/");
    is_outside.then(|| format!("{written} is outside the work root; write it relative to mnt, as in outputs/report.md"))
}
