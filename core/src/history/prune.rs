//! Chooses the run dirs that `prune` removes.

use super::layout::{self, MIGRATING, name};
use crate::run_dir::{PINNED_PREFIX, RunDir};
use jiff::Timestamp;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

pub struct Policy {
    pub keep_last: usize,
    /// Pinned sessions that were last touched before this go too.
    pub pinned_before: Option<Timestamp>,
}

#[derive(Default)]
pub struct Selection {
    pub doomed: Vec<PathBuf>,
    pub kept: usize,
    /// The scenario folders that an unfinished migration protects.
    pub migrating: Vec<PathBuf>,
}

fn is_real(dir: &RunDir) -> bool {
    dir.join(RunDir::EVENTS).exists() || !layout::turns(dir).is_empty() || !layout::markers(dir).is_empty()
}

/// Anything else is the user's own, as when the wrong folder is given.
fn is_run(dir: &RunDir) -> bool {
    crate::pattern!(r"^(local_[0-9a-z]+|sess-.+)$").is_match(&name(&dir.0))
        || is_real(dir)
        || dir.json(RunDir::STATUS)["schemaVersion"] == 1
}

pub fn select(runs_root: &Path, policy: &Policy, is_running: impl Fn(&RunDir) -> bool) -> Selection {
    let mut selection = Selection::default();
    for scenario in layout::scenario_folders(runs_root) {
        if !super::migrate::journals(&runs_root.join(MIGRATING).join(&*name(&scenario))).is_empty() {
            selection.migrating.push(scenario);
            continue;
        }
        let (pinned, mut others): (Vec<_>, Vec<_>) = (layout::folders(&scenario).into_iter().map(RunDir))
            .filter(is_run)
            .partition(|dir| name(&dir.0).starts_with(PINNED_PREFIX));
        others.sort_by_cached_key(|dir| Reverse((is_real(dir), layout::modified(&dir.0), dir.0.clone())));
        let is_old = |dir: &&RunDir| {
            policy.pinned_before.zip(layout::modified(&dir.0)).is_some_and(|(limit, time)| time < limit)
        };
        let unwanted = others.iter().skip(policy.keep_last).chain(pinned.iter().filter(is_old));
        let doomed: Vec<_> = unwanted.filter(|dir| !is_running(dir)).map(|dir| dir.0.clone()).collect();
        selection.kept += pinned.len() + others.len() - doomed.len();
        selection.doomed.extend(doomed);
    }
    selection
}
