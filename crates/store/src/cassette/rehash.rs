//! Moves a cassette of format 10 or 11 to format 12, when its skills are provably what they were.

use super::document::{read_document, write_document};
use super::{Cassette, SCHEMA_ID, VERSION};
use cowork_plan::fingerprint::files::FileSet;
use cowork_plan::fingerprint::sources::Sources;
use cowork_plan::fingerprint::{HASH_FORMAT, session};
use cowork_types::fingerprint::Fingerprint;
use cowork_types::json::KeyOrder;
use cowork_types::settings::Settings;
use cowork_types::views::cassettes::{Rehash, RehashAction, Rehashed};
use cowork_types::{Error, Note, Result};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// One that cannot be moved does not stop the others.
pub fn all(
    files: &[PathBuf],
    session: Option<&Path>,
    dry_run: bool,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Rehash {
    let verb = if dry_run { "would move to" } else { "is now" };
    let rehash = |file: &PathBuf| {
        let (action, reason) = match migrate(file, session, dry_run, settings, notes) {
            Ok(true) => (RehashAction::Migrated, format!("its skills are unchanged, so it {verb} format {VERSION}")),
            Ok(false) => (RehashAction::Skipped, format!("it is format {VERSION} or later")),
            Err(error) => (RehashAction::Error, error.message),
        };
        Rehashed { file: file.to_string_lossy().into(), action, reason }
    };
    let results: Vec<_> = files.iter().map(rehash).collect();
    let [migrated, skipped, errors] = [RehashAction::Migrated, RehashAction::Skipped, RehashAction::Error]
        .map(|action| results.iter().filter(|result| result.action == action).count());
    Rehash { dry_run, migrated, skipped, errors, results }
}

/// `false` when the cassette needs nothing.
pub fn migrate(
    file: &Path,
    other_session: Option<&Path>,
    is_dry_run: bool,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<bool> {
    let mut document = read_document(file)?;
    let cassette = Cassette::from_document(file, document.clone())?;
    match cassette.data.cassette_version {
        VERSION.. => return Ok(false),
        ..=9 => return Err(again("format 9 did not record links")),
        _ => {}
    }
    let sources = cassette.sources(other_session, settings)?;
    match &cassette.data.fingerprint {
        Some(recorded) if recorded.skill_hash.is_some() => {
            let files = FileSet::read(&sources, &cassette.strings("skills"), settings, notes)?
                .filter(|_| !sources.roots().is_empty());
            let files = files.ok_or_else(|| {
                Error::usage("its skill folders are missing or unreadable; if it has moved, pass --session")
            })?;
            redigest(recorded, &files, &mut document["fingerprint"])?;
        }
        _ => check_no_skills(&cassette, &sources)?,
    }
    document["$schema"] = SCHEMA_ID.into();
    document["cassetteVersion"] = VERSION.into();
    if cassette.data.fingerprint.is_some() {
        document["fingerprint"]["hashFormat"] = HASH_FORMAT.into();
    }
    if is_dry_run { Ok(true) } else { write_document(file, &document).map(|()| true) }
}

fn again(why: &str) -> Error {
    Error::usage(format!("{why}; record it again"))
}

fn check_no_skills(cassette: &Cassette, sources: &Sources) -> Result<()> {
    let is_same = |recorded: &String| {
        session::digest(&sources.session) == *recorded || session::matches_older_shape(&sources.session, recorded)
    };
    if !cassette.data.session_fingerprint.as_ref().is_some_and(is_same) {
        return Err(again("it has no skill hash, and its session cannot be shown to be unchanged"));
    }
    if sources.declared.is_empty() { Ok(()) } else { Err(again("it has no skill hash, though its session has skills")) }
}

fn redigest(recorded: &Fingerprint, files: &FileSet, stored: &mut Value) -> Result<()> {
    if recorded.is_git_mode() != files.is_tracked_only || recorded.agent_scope.is_some() != files.scopes_agents {
        return Err(again("its skills were hashed over another set of files (git's, or with another agent scope)"));
    }
    let digests =
        |signatures: &[(String, String)]| signatures.iter().map(|(_, digest)| digest.clone()).collect::<Vec<_>>();
    let has_same_files =
        recorded.file_sigs.as_ref().is_none_or(|then| digests(then) == digests(&files.signatures(KeyOrder::Source)));
    if recorded.skill_hash != Some(files.hash(KeyOrder::Source)) || !has_same_files {
        return Err(again("its skills have changed"));
    }
    for (key, digest) in [
        ("skillHash", Some(files.hash(KeyOrder::Sorted))),
        ("contentSig", files.content_signature()),
        ("sharedHash", files.shared_hash.clone()),
    ] {
        digest.into_iter().for_each(|digest| stored[key] = digest.into());
    }
    // The paths stay, since they may have been redacted.
    let pairs = stored.get_mut("fileSigs").and_then(Value::as_array_mut).into_iter().flatten();
    pairs.zip(files.signatures(KeyOrder::Sorted)).for_each(|(pair, (_, digest))| pair[1] = digest.into());
    Ok(())
}
