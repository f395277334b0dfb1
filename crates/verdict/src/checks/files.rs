//! Checks on the files that a run left, and on how they were delivered.

use super::paths::{self, file_miss, tree, visible_roots};
use super::{Finding, Miss, Subject, holds, need, none_of, select};
use cowork_types::evidence::Collected;
use cowork_types::files::FileError;
use cowork_types::input::shapes::{Glob, Text, True};
use cowork_types::text::listing;
use std::collections::HashSet;
use std::path::Path;

pub(super) fn sees_delivery(run: &Subject) -> Result<(), Miss> {
    let why = "on `lane: remote` a file's place says nothing of its delivery";
    holds(!run.evidence.hides_delivery(), why.into()).map(drop)
}

fn has_present_files(run: &Subject) -> Result<(), Miss> {
    holds(run.evidence.cloud.is_none(), "the cloud lane has no present_files".into()).map(drop)
}

/// Those of the files that the user has. If there are some and the user has none, that fails.
fn delivered(found: Vec<String>, run: &Subject) -> Result<Vec<String>, Miss> {
    match found.into_iter().partition::<Vec<_>, _>(|path| run.evidence.delivers(path)) {
        (sent, left) if sent.is_empty() && !left.is_empty() => Err(Miss::Failed(format!(
            "{} was left in outputs, and on the cloud lane only SendUserFile delivers a file (`present:` in a script)",
            listing(left)
        ))),
        (sent, _) => Ok(sent),
    }
}

pub(super) fn is_read_only(path: &str, run: &Subject) -> bool {
    run.evidence.readonly_folder_roots.seen().iter().any(|root| Path::new(path).starts_with(root))
}

pub(super) fn exists((path, authored): (&str, Option<bool>), run: &Subject) -> Finding {
    Ok(format!("{} exists", listing(written_by_run(paths::find_some(path, run)?, authored, run)?)))
}

pub(super) fn absent(path: &Text, run: &Subject) -> Finding {
    sees_delivery(run)?;
    match paths::find(path, run)?.as_slice() {
        [] => Ok(format!("{path} does not exist")),
        found => Err(Miss::Failed(format!("{} exists", listing(found)))),
    }
}

pub(super) fn user_visible((path, authored): (&str, Option<bool>), run: &Subject) -> Finding {
    sees_delivery(run)?;
    let roots = visible_roots(run);
    let is_visible = |path: &String| roots.iter().any(|root| Path::new(path).starts_with(root));
    let (mut found, written) = (delivered(paths::find(path, run)?, run)?, paths::clean(path)?);
    found.retain(is_visible);
    match found.is_empty() {
        true if is_visible(&written) => Err(file_miss(path, FileError::Absent, run)),
        true => Err(Miss::Failed(format!("{path} is not where the user can see it: {}", listing(&roots)))),
        false => Ok(format!("{} exists", listing(written_by_run(found, authored, run)?))),
    }
}

/// The files whose content a check looks at.
pub(super) fn deliverables(written: &str, authored: Option<bool>, run: &Subject) -> Result<Vec<String>, Miss> {
    written_by_run(delivered(paths::find_some(written, run)?, run)?, authored, run)
}

/// With `authored: true`, those that are regular files, and new or changed. If there is none, that fails.
fn written_by_run(found: Vec<String>, authored: Option<bool>, run: &Subject) -> Result<Vec<String>, Miss> {
    if authored != Some(true) {
        return Ok(found);
    }
    let (hashes, files) = (before(&run.evidence.pre_run_hashes, run)?, tree(run)?);
    let mut links = HashSet::new();
    for root in HashSet::<_>::from_iter(found.iter().filter_map(|path| path.split('/').next())) {
        let listed = files.list(root).map_err(|error| file_miss(root, error, run))?;
        links.extend(listed.into_iter().filter(|(_, is_link)| *is_link).map(|(path, _)| path));
    }
    let is_written = |path: &&String| match (files.sha256(path), hashes.get(*path)) {
        _ if links.contains(*path) => Ok(false),
        (Err(FileError::Absent | FileError::Wrong(_)), _) => Ok(false),
        (Err(error), _) => Err(file_miss(path, error, run)),
        (_, Some(None)) => Err(Miss::Unavailable(format!("{path} was not hashed before the run"))),
        (Ok(now), was) => Ok(was != Some(&Some(now))),
    };
    let written = Vec::from_iter(select(&found, is_written)?.into_iter().cloned());
    holds(!written.is_empty(), format!("{} is no file that the run wrote or changed", listing(&found))).map(|_| written)
}

fn before<'a, T>(listing: &'a Collected<T>, run: &Subject) -> Result<&'a T, Miss> {
    need(listing.get().filter(|_| run.evidence.has_whole_pre_run()), "all the files that were there before it")
}

pub(super) fn no_unexpected(globs: &[Glob], run: &Subject) -> Finding {
    let known: HashSet<_> = before(&run.evidence.pre_run_paths, run)?.iter().collect();
    // An older listing left links out, so it cannot tell which are new.
    let judges_links = run.evidence.pre_run_link_aware == Collected::Yes(true);
    let mut unexpected = Vec::new();
    for root in visible_roots(run) {
        let files = tree(run)?.list(root).map_err(|error| file_miss(root, error, run))?;
        let paths = files.into_iter().filter(|(_, is_link)| judges_links || !is_link).map(|(path, _)| path);
        unexpected.extend(paths.filter(|path| {
            !known.contains(path) && !globs.iter().any(|glob| cowork_types::assertions::paths::names(glob, path))
        }));
    }
    none_of(unexpected, "unexpected files")
}

pub(super) fn unmodified(globs: &[Glob], run: &Subject) -> Finding {
    let hashes = before(&run.evidence.pre_run_hashes, run)?;
    let inputs: Vec<_> = hashes
        .iter()
        .filter(|(path, _)| globs.iter().any(|glob| cowork_types::assertions::paths::names(glob, path)))
        .collect();
    holds(!inputs.is_empty(), format!("no input matches; the inputs are: {}", listing(hashes.keys())))?;
    let mut changes = Vec::new();
    for (path, digest) in &inputs {
        let unhashed = || {
            Miss::Unavailable(format!("{path} was not hashed; if it is large, raise COWORK_HARNESS_PRERUN_HASH_CAP"))
        };
        let digest = digest.as_ref().ok_or_else(unhashed)?;
        let change = match tree(run)?.sha256(path) {
            Ok(now) if now == *digest => continue,
            Ok(_) if is_read_only(path, run) => "was edited from outside the run",
            Ok(_) => "was changed",
            Err(FileError::Absent | FileError::Wrong(_)) => "was removed",
            Err(error) => return Err(file_miss(path, error, run)),
        };
        changes.push(format!("{path} {change}"));
    }
    none_of(changes, &format!("changes among {} input(s)", inputs.len()))
}

pub(super) fn presented(_: &True, run: &Subject) -> Finding {
    has_present_files(run)?;
    let evidence = run.evidence;
    let calls =
        need(evidence.present_files_calls.into_option().or(evidence.presented_files.count()), "presented files")?;
    holds(calls > 0, format!("calls of present_files: {calls}"))
}

pub(super) fn no_scratchpad_leak(_: &True, run: &Subject) -> Finding {
    sees_delivery(run).and(has_present_files(run))?;
    if run.evidence.evidence_errors.as_ref().is_some_and(|errors| errors.present_files_malformed > 0) {
        return Err(Miss::Unavailable("a present_files call has no result that pairs with its paths".into()));
    }
    let presented = need(run.evidence.presented_files.get(), "presented files")?;
    none_of(
        presented.iter().filter(|file| file.leaked).map(|file| &file.from),
        "presented files that stayed in the scratchpad",
    )
}
