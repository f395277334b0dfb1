pub mod assertions;
pub mod daemon;
mod dry_run;
pub mod init_redact;
pub mod record;
pub mod rehash;
pub mod replay;
pub mod run;
pub mod setup;
pub mod verify_cassettes;
pub mod verify_run;

use cowork_core::{Error, Result};
use std::path::{Path, PathBuf};

/// The cassettes that a target names. `--session` stands in for one cassette's session, so it rules out a folder.
fn cassette_files(target: &Path, session: Option<&Path>, allows_empty: bool) -> Result<Vec<PathBuf>> {
    if !target.exists() {
        return Err(Error::usage(format!("there is no cassette or folder at {}", target.display())));
    } else if let Some(session) = session.filter(|session| !session.is_file()) {
        return Err(Error::usage(format!("--session: {} is not a file", session.display())));
    } else if session.is_some() && target.is_dir() {
        return Err(Error::usage("--session is for one cassette, and not for a folder"));
    }
    let endings = [cowork_core::cassette::ENDING];
    if allows_empty && target.is_dir() {
        cowork_core::scenario::files_in(target, &endings)
    } else {
        cowork_core::scenario::expand_target(target, &endings)
    }
}
