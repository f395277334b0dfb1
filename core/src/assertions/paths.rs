//! The paths that file checks name: relative to `mnt`, with placeholders and globs.

use super::{Miss, Subject, files};
use crate::evidence::files::Trouble;
use crate::paths::normalize;
use crate::pattern;
use std::path::Path;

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
pub(super) fn problem(written: &str) -> Option<String> {
    let path = expand(written);
    if let Some(found) = pattern!(r"\{\{\s*\w+\s*\}\}|^\$\{?\w+\}?(/|$)").find(&path) {
        let found = found.as_str().trim_end_matches('/');
        return Some(format!(
            "{found} stands for nothing here; a path may start with {{{{outputs}}}} or {{{{uploads}}}}"
        ));
    }
    let is_outside = path.starts_with('/') || Path::new(&path).starts_with("..") || path.starts_with("~/");
    is_outside.then(|| format!("{written} is outside the work root; write it relative to mnt, as in outputs/report.md"))
}

pub(super) fn clean(written: &str) -> Result<String, Miss> {
    problem(written).map_or_else(|| Ok(expand(written)), |why| Err(Miss::Failed(why)))
}

/// The files and folders that `written` names. A name in another Unicode form counts.
pub(super) fn find(written: &str, run: &Subject) -> Result<Vec<String>, Miss> {
    let (path, tree) = (clean(written)?, files::tree(run)?);
    let is_plain = |text: &str| text.is_ascii() && !text.contains(['*', '?', '\\']);
    match tree.look(&path) {
        Ok(()) if !path.contains(['*', '?']) => return Ok(vec![path]),
        Err(Trouble::Absent) if is_plain(&path) => return Ok(Vec::new()),
        Ok(()) | Err(Trouble::Absent) => {}
        Err(trouble) => return Err(files::miss(written, trouble, run)),
    }
    let fixed = Vec::from_iter(path.split('/').take_while(|segment| is_plain(segment))).join("/");
    let roots = match fixed.is_empty() {
        true => files::visible_roots(run).into_iter().chain(["uploads"]).collect(),
        false => vec![fixed.as_str()],
    };
    let mut found = indexmap::IndexSet::new();
    for root in roots {
        for (file, _) in tree.list(root).map_err(|trouble| files::miss(root, trouble, run))? {
            let folders =
                file.match_indices('/').map(|(end, _)| &file[..end]).filter(|folder| folder.len() > root.len());
            let named = [file.as_str()].into_iter().chain(folders).find(|name| crate::glob::matches(&path, name));
            found.extend(named.map(str::to_owned));
        }
    }
    Ok(found.into_iter().collect())
}

/// The same, where there must be one.
pub(super) fn find_some(written: &str, run: &Subject) -> Result<Vec<String>, Miss> {
    Some(find(written, run)?)
        .filter(|found| !found.is_empty())
        .ok_or_else(|| files::miss(written, Trouble::Absent, run))
}
