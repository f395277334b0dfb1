//! Finds the files that a check's path names.

use super::{Miss, Subject, files};
use cowork_types::assertions::paths::{expand, problem};
use cowork_types::files::FileError;

pub(super) fn clean(written: &str) -> Result<String, Miss> {
    problem(written).map_or_else(|| Ok(expand(written)), |why| Err(Miss::Failed(why)))
}

/// The files and folders that `written` names. A name in another Unicode form counts.
pub(super) fn find(written: &str, run: &Subject) -> Result<Vec<String>, Miss> {
    let (path, tree) = (clean(written)?, files::tree(run)?);
    let is_plain = |text: &str| text.is_ascii() && !text.contains(['*', '?', '\\']);
    match tree.look(&path) {
        Ok(()) if !path.contains(['*', '?']) => return Ok(vec![path]),
        Err(FileError::Absent) if is_plain(&path) => return Ok(Vec::new()),
        Ok(()) | Err(FileError::Absent) => {}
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
        .ok_or_else(|| files::miss(written, FileError::Absent, run))
}
