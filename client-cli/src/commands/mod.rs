pub mod analyze;
pub mod answer;
pub mod assertions;
pub mod cancel;
pub mod chat;
pub mod checkup;
pub mod critique;
pub mod daemon;
pub mod decide;
pub mod diff;
mod dry_run;
pub mod gates;
pub mod init;
pub mod init_redact;
pub mod lint;
pub mod manual;
pub mod migrate;
pub mod probe_dispatch;
pub mod prune;
pub mod record;
pub mod rehash;
pub mod replay;
pub mod report;
pub mod rerun;
pub mod run;
pub mod scaffold;
pub mod setup;
pub mod skill;
pub mod stats;
pub mod status;
pub mod sync;
pub mod trace;
pub mod verify_cassettes;
pub mod verify_run;
pub mod vm;
pub mod watch;

use crate::Context;
use cowork_store::locate;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};

/// The cassettes that a target names. `--session` stands in for one cassette's session, so it rules out a folder.
fn cassettes(context: &Context, target: &Path, session: Option<&Path>, allows_empty: bool) -> Result<Vec<PathBuf>> {
    if !target.exists() {
        return Err(Error::usage(format!("there is no cassette or folder at {}", target.display())));
    } else if let Some(session) = session.filter(|session| !session.is_file()) {
        return Err(Error::usage(format!("--session: {} is not a file", session.display())));
    } else if session.is_some() && target.is_dir() {
        return Err(Error::usage("--session is for one cassette, and not for a folder"));
    }
    let mut notes = Vec::new();
    let files = cowork_plan::targets::cassettes(target, &context.settings, &mut notes)?;
    context.output.notes(&notes);
    if files.is_empty() && !allows_empty {
        return Err(Error::usage(format!(
            "{} holds no *{} file",
            target.display(),
            cowork_types::file_names::CASSETTE_ENDING
        )));
    }
    Ok(files)
}

/// The cassettes that a target names, or the one run dir.
fn recordings(context: &Context, target: &str, session: Option<&Path>) -> Result<Vec<PathBuf>> {
    let path = Path::new(target);
    let is_run = locate::is_run_dir(path) || path.ends_with(cowork_types::file_names::EVENTS);
    if !is_run && (path.exists() || target.ends_with(".json")) {
        return cassettes(context, path, session, false);
    }
    let mut notes = Vec::new();
    let dir = locate::run(target, &context.settings, &mut notes)?;
    context.output.notes(&notes);
    Ok(vec![dir])
}

fn runs_root(context: &Context, given: Option<&str>) -> Result<PathBuf> {
    given.map_or_else(|| context.settings.runs_root(), |dir| context.settings.path(dir, &context.settings.cwd))
}
