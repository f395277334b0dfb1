//! The jobs that are under way, and those that are kept on disk.

use super::stored;
use crate::hub::{Feed, KEPT_BYTES, Reader};
use crate::lock;
use cowork_proto::v1;
use cowork_types::pattern;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tokio_util::sync::CancellationToken;

pub struct Registry {
    pub(super) dir: PathBuf,
    active: Mutex<HashMap<String, Arc<Active>>>,
}

pub(super) struct Active {
    /// Without its tests and groups.
    pub summary: Mutex<v1::Job>,
    pub events: Feed<v1::JobEvent>,
    cancel: CancellationToken,
}

/// They sort by time.
pub(super) fn new_id() -> String {
    format!("job_{:011x}{:05x}", crate::epoch_ms(), uuid::Uuid::new_v4().as_u128() & 0xf_ffff)
}

impl Registry {
    pub fn new(state_dir: &Path) -> Self {
        Self { dir: state_dir.join("jobs"), active: Mutex::default() }
    }

    pub(super) fn admit(&self, job: v1::Job, cancel: CancellationToken) -> Arc<Active> {
        let id = job.job_id.clone();
        // An eval always fills its log, and its folder has all that a late reader has missed.
        let limit = if job.mode() == v1::JobMode::Eval { KEPT_BYTES / 8 } else { KEPT_BYTES };
        let active = Arc::new(Active { summary: job.into(), events: Feed::new(0, limit), cancel });
        lock(&self.active).insert(id, Arc::clone(&active));
        active
    }

    pub(super) fn release(&self, id: &str) {
        lock(&self.active).remove(id);
    }

    /// Says whether it was running.
    pub fn cancel(&self, id: &str) -> bool {
        lock(&self.active).get(id).map(|job| job.cancel.cancel()).is_some()
    }

    /// `None` unless it is running.
    pub fn events(&self, id: &str, after: Option<u64>) -> Option<Reader<v1::JobEvent>> {
        lock(&self.active).get(id).map(|job| job.events.read(after))
    }

    pub fn get(&self, id: &str) -> Option<v1::Job> {
        let active = lock(&self.active).get(id).map(|job| lock(&job.summary).clone());
        let kept = pattern!("^job_[0-9a-f]+$").is_match(id).then(|| stored::read(&self.dir.join(id))).flatten();
        match (active, kept) {
            (Some(active), Some(kept)) => Some(v1::Job { tests: kept.tests, groups: kept.groups, ..active }),
            (active, kept) => active.or(kept),
        }
    }

    /// Newest first.
    pub fn list(&self) -> Vec<v1::Job> {
        let brief = |job: &Arc<Active>| v1::Job { not_run: Vec::new(), ..lock(&job.summary).clone() };
        let active = Vec::from_iter(lock(&self.active).values().map(brief));
        let kept = stored::files(&self.dir).into_iter().filter_map(|path| stored::read(&path));
        let kept = kept.map(|job| v1::Job {
            tests: Vec::new(),
            groups: Vec::new(),
            check: None,
            coverage: None,
            eval: None,
            not_run: Vec::new(),
            ..job
        });
        BTreeMap::from_iter(kept.chain(active).map(|job| (job.job_id.clone(), job))).into_values().rev().collect()
    }
}
