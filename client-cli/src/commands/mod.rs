pub mod analyze;
pub mod answer;
pub mod assertions;
pub mod cancel;
pub mod chat;
pub mod check;
pub mod checkup;
pub mod critique;
pub mod daemon;
pub mod decide;
pub mod diff;
mod dry_run;
pub mod eval;
pub mod fixture;
pub mod gates;
pub mod init;
pub mod init_redact;
pub mod jobs;
pub mod lint;
pub mod manual;
pub mod migrate;
pub mod probe_dispatch;
pub mod prune;
pub mod record;
pub mod regrade;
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
pub mod toolchain;
pub mod trace;
pub mod verify_cassettes;
pub mod verify_run;
pub mod vm;
pub mod watch;

use crate::Context;
use cowork_store::suite;
use cowork_types::Result;
use std::path::{Path, PathBuf};

/// The cassettes that a target names.
fn cassettes(context: &Context, target: &Path, session: Option<&Path>, allows_empty: bool) -> Result<Vec<PathBuf>> {
    context.output.noting(|notes| suite::cassettes(target, session, allows_empty, &context.settings, notes))
}

fn runs_root(context: &Context, given: Option<&str>) -> Result<PathBuf> {
    given.map_or_else(|| context.settings.runs_root(), |dir| context.settings.path(dir, &context.settings.cwd))
}
