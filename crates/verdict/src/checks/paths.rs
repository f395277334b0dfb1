//! Finds the files that a check's path names.

use super::{Miss, Subject, need};
use cowork_types::assertions::paths::{expand, problem};
use cowork_types::files::{FileError, Files};
use cowork_types::text::listing;

pub(super) fn tree<'a>(run: &Subject<'a>) -> Result<&'a dyn Files, Miss> {
    need(run.files, "its files")
}

pub(super) fn file_miss(path: &str, error: FileError, run: &Subject) -> Miss {
    match error {
        FileError::Absent => {
            let written = run.evidence.artifacts.get().map(|files| listing(files.iter().map(|file| &file.path)));
            Miss::Failed(format!(
                "{path} does not exist{}",
                written.map(|files| format!("; the files there are: {files}")).unwrap_or_default()
            ))
        }
        FileError::Wrong(why) => Miss::Failed(format!("{path}: {why}")),
        FileError::Unknown(why) => Miss::Unavailable(format!("{path}: {why}")),
    }
}

pub(super) fn visible_roots<'a>(run: &Subject<'a>) -> Vec<&'a str> {
    let recorded = run.evidence.user_visible_roots.get();
    recorded.map_or(vec!["outputs", ".projects"], |roots| roots.iter().map(String::as_str).collect())
}

pub(super) fn clean(written: &str) -> Result<String, Miss> {
    problem(written).map_or_else(|| Ok(expand(written)), |why| Err(Miss::Failed(why)))
}

/// The files and folders that `written` names. A name in another Unicode form counts.
pub(super) fn find(written: &str, run: &Subject) -> Result<Vec<String>, Miss> {
    let (path, tree) = (clean(written)?, tree(run)?);
    let is_plain = |text: &str| text.is_ascii() && !text.contains(['*', '?', '\\']);
    match tree.look(&path) {
        Ok(()) if !path.contains(['*', '?']) => return Ok(vec![path]),
        Err(FileError::Absent) if is_plain(&path) => return Ok(Vec::new()),
        Ok(()) | Err(FileError::Absent) => {}
        Err(error) => return Err(file_miss(written, error, run)),
    }
    let fixed = Vec::from_iter(path.split('/').take_while(|segment| is_plain(segment))).join("/");
    let roots = match fixed.is_empty() {
        true => visible_roots(run).into_iter().chain(["uploads"]).collect(),
        false => vec![fixed.as_str()],
    };
    let mut found = indexmap::IndexSet::new();
    for root in roots {
        for (file, _) in tree.list(root).map_err(|error| file_miss(root, error, run))? {
            let folders =
                file.match_indices('/').map(|(end, _)| &file[..end]).filter(|folder| folder.len() > root.len());
            let named =
                [file.as_str()].into_iter().chain(folders).find(|name| cowork_types::glob::matches(&path, name));
            found.extend(named.map(str::to_owned));
        }
    }
    Ok(found.into_iter().collect())
}

/// The same, where there must be one.
pub(super) fn find_some(written: &str, run: &Subject) -> Result<Vec<String>, Miss> {
    Some(find(written, run)?)
        .filter(|found| !found.is_empty())
        .ok_or_else(|| file_miss(written, FileError::Absent, run))
}
