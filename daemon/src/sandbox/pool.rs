//! Fresh sandboxes, kept ready for the kinds of run that were asked for lately. Each serves one run.

use super::warm::{self, Recipe};
use super::{Guest, Lease};
use crate::config::Config;
use crate::journal::{Entry, Journal};
use crate::lock;
use cowork_proto::v1;
use futures_util::FutureExt;
use indexmap::IndexMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio_util::task::TaskTracker;

/// A short run is over by then, and its agent has not had to share the processor with the engine.
const RENAME_DELAY: Duration = Duration::from_secs(3);

pub struct Pool {
    per_kind: usize,
    max_total: usize,
    idle_limit: Duration,
    journal: Arc<Journal>,
    state: Mutex<State>,
    /// Starts and teardowns, for which no run waits.
    tasks: TaskTracker,
}

#[derive(Default)]
struct State {
    /// The one that was wanted longest ago comes first.
    kinds: IndexMap<(String, PathBuf, bool, PathBuf), WarmSet>,
    hits: u64,
    misses: u64,
}

struct WarmSet {
    recipe: Arc<Recipe>,
    revision: String,
    ready: Vec<Lease>,
    starting: usize,
    wanted_at: Instant,
}

impl WarmSet {
    fn size(&self) -> usize {
        self.ready.len() + self.starting
    }
}

impl Pool {
    pub fn new(config: &Config, journal: Arc<Journal>) -> Arc<Self> {
        Arc::new(Self {
            per_kind: config.warm_sandboxes.min(config.max_warm_sandboxes),
            max_total: config.max_warm_sandboxes,
            idle_limit: Duration::from_secs(config.warm_idle_seconds.into()),
            journal,
            state: Mutex::default(),
            tasks: TaskTracker::new(),
        })
    }

    /// Projects share one shelf, unless a runs root is on another file system.
    pub fn warm_dir(&self, runs_root: &Path) -> Option<PathBuf> {
        if self.per_kind == 0 {
            return None;
        } else if runs_root.metadata().ok()?.dev() == self.journal.dir.metadata().ok()?.dev() {
            return Some(self.journal.dir.join("warm"));
        }
        let warm_dir = runs_root.join(".warm").join(self.journal.id());
        self.journal.write(&Entry::Folder(warm_dir.clone())).ok().map(|_| warm_dir)
    }

    /// `None` is a miss, as it is for a run that no recipe fits.
    pub async fn take(&self, recipe: Option<&Arc<Recipe>>, run_id: &str, session: &Path) -> Option<Lease> {
        let mut taken = None;
        if let Some(recipe) = recipe {
            self.want(recipe);
            while taken.is_none()
                && let Some((guest, connections)) = self.pop(recipe)
            {
                // One that failed may have left its empty session there.
                let _ = std::fs::remove_dir_all(session);
                if warm::adopt(&guest, run_id, session).await {
                    let rename = recipe.backend.rename(&guest, run_id);
                    tokio::spawn(tokio::time::sleep(RENAME_DELAY).then(|()| rename));
                    taken = Some((guest, connections));
                } else {
                    self.discard(guest);
                }
            }
        }
        let mut state = lock(&self.state);
        *(if taken.is_some() { &mut state.hits } else { &mut state.misses }) += 1;
        taken
    }

    fn pop(&self, recipe: &Recipe) -> Option<Lease> {
        lock(&self.state).kinds.get_mut(&recipe.kind())?.ready.pop()
    }

    fn want(&self, recipe: &Arc<Recipe>) {
        let (revision, mut state) = (recipe.revision(), lock(&self.state));
        let (ready, starting) = match state.kinds.shift_remove(&recipe.kind()) {
            Some(warm_set) if warm_set.revision == revision => (warm_set.ready, warm_set.starting),
            outdated => {
                outdated.into_iter().for_each(|warm_set| self.discard_all(warm_set));
                (Vec::new(), 0)
            }
        };
        let warm_set = WarmSet { recipe: Arc::clone(recipe), revision, ready, starting, wanted_at: Instant::now() };
        state.kinds.insert(recipe.kind(), warm_set);
    }

    /// A start that fails is not tried again before the next run, which meets the cause itself and reports it.
    pub fn refill(self: &Arc<Self>, recipe: &Recipe) {
        let (kind, mut state) = (recipe.kind(), lock(&self.state));
        let Some(warm_set) = state.kinds.get_mut(&kind) else { return };
        for _ in warm_set.size()..self.per_kind {
            warm_set.starting += 1;
            self.tasks.spawn(Arc::clone(self).start_one(Arc::clone(&warm_set.recipe), warm_set.revision.clone()));
        }
        while state.kinds.values().map(WarmSet::size).sum::<usize>() > self.max_total
            && let Some((_, oldest)) = state.kinds.shift_remove_index(0)
        {
            self.discard_all(oldest);
        }
    }

    async fn start_one(self: Arc<Self>, recipe: Arc<Recipe>, revision: String) {
        let started = recipe.start(&self.journal).await;
        let started = started.inspect_err(|error| tracing::warn!(%error, "cannot warm a sandbox")).ok();
        let mut state = lock(&self.state);
        match state
            .kinds
            .get_mut(&recipe.kind())
            .filter(|warm_set| warm_set.revision == revision && warm_set.starting > 0)
        {
            Some(warm_set) => {
                warm_set.starting -= 1;
                warm_set.ready.extend(started);
            }
            None => started.into_iter().for_each(|(guest, _)| self.discard(guest)),
        }
    }

    pub fn discard(&self, guest: Guest) {
        self.tasks.spawn(guest.close());
    }

    fn discard_all(&self, warm_set: WarmSet) {
        warm_set.ready.into_iter().for_each(|(guest, _)| self.discard(guest));
    }

    /// Lets go of the kinds that nobody has wanted for long, and replaces the sandboxes that have died.
    pub fn sweep(self: &Arc<Self>) {
        let (mut state, mut depleted) = (lock(&self.state), Vec::new());
        let idle = state.kinds.extract_if(.., |_, warm_set| warm_set.wanted_at.elapsed() > self.idle_limit);
        idle.for_each(|(_, warm_set)| self.discard_all(warm_set));
        for warm_set in state.kinds.values_mut() {
            for (guest, _) in warm_set.ready.extract_if(.., |(_, connections)| connections.is_closed()) {
                self.discard(guest);
                depleted.push(Arc::clone(&warm_set.recipe));
            }
        }
        drop(state);
        depleted.iter().for_each(|recipe| self.refill(recipe));
    }

    pub async fn close(&self) {
        let kinds = std::mem::take(&mut lock(&self.state).kinds);
        kinds.into_values().for_each(|warm_set| self.discard_all(warm_set));
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn status(&self) -> v1::PoolStatus {
        let state = lock(&self.state);
        let describe = |warm_set: &WarmSet| {
            let facts = warm_set.recipe.backend.facts();
            v1::pool_status::Kind {
                backend: facts.backend,
                image: facts.image.map(|image| image.name),
                ready: warm_set.ready.len() as u32,
                starting: warm_set.starting as u32,
            }
        };
        v1::PoolStatus { hits: state.hits, misses: state.misses, kinds: state.kinds.values().map(describe).collect() }
    }
}
