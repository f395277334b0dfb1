//! The pods that this daemon has in one namespace. One watch follows them all.

use super::api::{Api, WATCH_SECONDS};
use super::status::{self, Pod, State};
use crate::lock;
use futures_util::TryStreamExt;
use kube::api::WatchEvent;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::watch;

const RECONNECT_GAP: Duration = Duration::from_millis(500);

struct Entry {
    state: watch::Sender<State>,
    /// When the API server said that it exists.
    created: Option<Instant>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It does no work that would end and make room.
    Waiting,
    /// No run has it, so it can give way.
    Warm,
    Working,
}

pub struct Pods {
    pub api: Api,
    entries: Mutex<HashMap<String, Entry>>,
    /// When a pod last stopped working.
    last_work: Mutex<Option<Instant>>,
}

/// Dropping it deletes the pod.
pub struct Owned {
    pods: Arc<Pods>,
    pub name: String,
    pub state: watch::Receiver<State>,
    /// Whether the API server may have it.
    pub may_exist: bool,
}

impl Pods {
    pub fn new(api: Api) -> Arc<Self> {
        Arc::new(Self { api, entries: Mutex::default(), last_work: Mutex::default() })
    }

    /// It comes before the pod is created, so that no news of it is missed.
    pub fn expect(self: &Arc<Self>, name: String) -> Owned {
        let (sender, state) = watch::channel(State::Starting);
        lock(&self.entries).insert(name.clone(), Entry { state: sender, created: None, stage: Stage::Waiting });
        Owned { pods: Arc::clone(self), name, state, may_exist: false }
    }

    pub fn state_of(&self, name: &str) -> Option<State> {
        lock(&self.entries).get(name).map(|entry| entry.state.borrow().clone())
    }

    /// The first cause of a pod's end is the one that counts.
    fn set(&self, name: &str, new: State) {
        if let Some(entry) = lock(&self.entries).get(name) {
            entry.state.send_if_modified(|old| {
                !matches!(old, State::Lost(_) | State::Finished) && std::mem::replace(old, new) != *old
            });
        }
    }

    /// Says whether a warm pod was still to be had.
    pub fn claim(&self, name: &str) -> bool {
        let mut entries = lock(&self.entries);
        let entry = entries
            .get_mut(name)
            .filter(|it| it.stage == Stage::Warm && matches!(*it.state.borrow(), State::Running { .. }));
        entry.map(|entry| entry.stage = Stage::Working).is_some()
    }

    /// Deletes one pod that no run has.
    pub async fn give_way(&self) {
        let spare =
            lock(&self.entries).iter_mut().find(|(_, entry)| entry.stage == Stage::Warm).map(|(name, entry)| {
                entry.stage = Stage::Waiting;
                name.clone()
            });
        if let Some(name) = spare {
            self.delete(&name).await;
        }
    }

    /// How long there has been no pod whose end would make room, counted from `since` at the earliest.
    pub fn stalled_for(&self, since: Instant) -> Duration {
        match lock(&self.entries).values().any(|entry| entry.stage == Stage::Working) {
            true => Duration::ZERO,
            false => lock(&self.last_work).map_or(since, |last| last.max(since)).elapsed(),
        }
    }

    async fn delete(&self, name: &str) {
        if let Err(error) = self.api.delete(name).await {
            tracing::warn!(%error, name, "cannot delete a pod; it ends by itself, and is cleared later");
        }
    }

    /// It never returns.
    pub async fn follow(self: Arc<Self>, labels: String) {
        loop {
            let limit = Duration::from_secs((WATCH_SECONDS + 30).into());
            if let Ok(Err(error)) = tokio::time::timeout(limit, self.follow_once(&labels)).await {
                tracing::debug!(%error, "the watch of the pods broke off");
            }
            tokio::time::sleep(RECONNECT_GAP).await;
        }
    }

    async fn follow_once(&self, labels: &str) -> kube::Result<()> {
        let (asked, listed) = (Instant::now(), self.api.list(labels).await?);
        let names = HashSet::<_>::from_iter(listed.items.iter().map(|pod| &pod.metadata.name));
        let is_gone =
            |(name, entry): &(&String, &Entry)| entry.created.is_some_and(|at| at < asked) && !names.contains(name);
        let gone = Vec::from_iter(lock(&self.entries).iter().filter(is_gone).map(|(name, _)| name.clone()));
        gone.iter().for_each(|name| self.set(name, status::deleted(name)));
        let note = |pod: &Pod| self.set(&pod.metadata.name, pod.state());
        listed.items.into_iter().for_each(|pod| note(&pod));
        let mut events = Box::pin(self.api.watch(labels, &listed.metadata.resource_version.unwrap_or_default()).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => note(&pod),
                WatchEvent::Deleted(pod) => {
                    note(&pod);
                    self.set(&pod.metadata.name, status::deleted(&pod.metadata.name));
                }
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
        }
        Ok(())
    }
}

impl Owned {
    pub fn set_created(&self) {
        lock(&self.pods.entries).entry(self.name.clone()).and_modify(|entry| entry.created = Some(Instant::now()));
    }

    pub fn set_stage(&self, stage: Stage) {
        lock(&self.pods.entries).entry(self.name.clone()).and_modify(|entry| entry.stage = stage);
    }

    pub async fn delete(mut self) {
        self.pods.delete(&self.name).await;
        self.may_exist = false;
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if lock(&self.pods.entries).remove(&self.name).is_some_and(|entry| entry.stage == Stage::Working) {
            *lock(&self.pods.last_work) = Some(Instant::now());
        }
        if let (true, Ok(runtime)) = (self.may_exist, tokio::runtime::Handle::try_current()) {
            let (pods, name) = (Arc::clone(&self.pods), std::mem::take(&mut self.name));
            runtime.spawn(async move { pods.delete(&name).await });
        }
    }
}
