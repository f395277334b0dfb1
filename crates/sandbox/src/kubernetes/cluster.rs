//! What the runs share that are one user's in one namespace. It lasts while a run or a warm pod needs it.

use super::isolation::Probe;
use super::manifest::{DAEMON_LABEL, OWN_PODS};
use super::pods::Pods;
use super::reaper;
use super::start::Lines;
use crate::backend::{ClusterAccess, Journal, Leftover};
use crate::{blocking, lock};
use cowork_types::Result;
use cowork_types::settings::Settings;
use kube::api::ListParams;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

/// So that runs which follow each other share one probe.
const LINGER: Duration = Duration::from_secs(60);

pub struct Cluster {
    pub access: ClusterAccess,
    pub key: String,
    pub pods: Arc<Pods>,
    pub lines: Lines,
    pub probe: tokio::sync::Mutex<Probe>,
    /// By an image's name, what a node last had under it.
    pub image_ids: Mutex<HashMap<String, String>>,
    watch: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Cluster {
    pub async fn of(settings: &Settings) -> Result<Arc<Self>> {
        type Slot = Arc<tokio::sync::Mutex<Weak<Cluster>>>;
        static KNOWN: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());
        let (access, key) = blocking(|| ClusterAccess::of(settings))?;
        let slot = {
            let mut known = lock(&KNOWN);
            known
                .retain(|_, slot| Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|it| it.strong_count() > 0));
            Arc::clone(known.entry(key.clone()).or_default())
        };
        let mut slot = slot.lock().await;
        if let Some(cluster) = slot.upgrade() {
            return Ok(cluster);
        }
        let api = access.connect().await?;
        // Those of a daemon whose machine went away. This is also the first test of the caller's rights.
        let have_ended = ListParams::default().labels(OWN_PODS).fields("status.phase!=Pending,status.phase!=Running");
        api.delete_all(&have_ended).await.map_err(|error| api.explain("manage pods", &error))?;
        let (lines, probe, image_ids, watch) = Default::default();
        let cluster = Arc::new(Self { access, key, pods: Pods::new(api), lines, probe, image_ids, watch });
        *slot = Arc::downgrade(&cluster);
        let kept = Arc::clone(&cluster);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LINGER).await;
                if Arc::strong_count(&kept) == 1 {
                    return;
                }
            }
        });
        Ok(cluster)
    }

    /// Before the first pod: sees to it that the pods are followed, and that none outlives the daemon.
    pub fn open_for(&self, journal: &dyn Journal) -> Result<()> {
        let mut watch = lock(&self.watch);
        if watch.is_none() {
            journal.record(Leftover::Cluster(self.access.without_secrets()))?;
            reaper::entrust(&self.access, journal.id())?;
            let following = Arc::clone(&self.pods).follow(format!("{DAEMON_LABEL}={}", journal.id()));
            *watch = Some(AbortOnDropHandle::new(tokio::spawn(following)));
        }
        Ok(())
    }
}
