//! Fresh sandboxes, kept ready for the kinds of run that were asked for lately. Each serves one run.

use crate::backend::{Journal, Leftover};
use crate::guest::{Guest, Lease};
use crate::warm::Recipe;
use crate::{blocking, lock};
use cowork_types::result::SandboxFacts;
use indexmap::IndexMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio_util::task::TaskTracker;

/// A short run is over by then, and its agent has not had to share the processor with the engine.
const RENAME_DELAY: Duration = Duration::from_secs(3);

pub struct PoolSize {
    /// For each kind of sandbox in use.
    pub per_kind: usize,
    pub max_total: usize,
    pub idle_limit: Duration,
}

pub struct PoolStatus {
    pub hits: u64,
    pub misses: u64,
    pub kinds: Vec<KindStatus>,
}

pub struct KindStatus {
    pub facts: SandboxFacts,
    pub ready: usize,
    pub starting: usize,
}

pub struct Pool {
    size: PoolSize,
    journal: Arc<dyn Journal>,
    state: Mutex<State>,
    /// Starts and teardowns, for which no run waits.
    tasks: TaskTracker,
}

#[derive(Default)]
struct State {
    /// The one that was wanted longest ago comes first.
    kinds: IndexMap<String, WarmSet>,
    hits: u64,
    misses: u64,
}

struct WarmSet {
    recipe: Arc<dyn Recipe>,
    revision: String,
    ready: Vec<Lease>,
    starting: usize,
    wanted_at: Instant,
    /// How many to keep.
    target: usize,
    /// It has folders of its own, and only one run has wanted it.
    is_a_guess: bool,
    /// Its refill waits until no run is going on.
    is_put_off: bool,
}

impl WarmSet {
    fn size(&self) -> usize {
        self.ready.len() + self.starting
    }
}

impl Pool {
    pub fn new(size: PoolSize, journal: Arc<dyn Journal>) -> Arc<Self> {
        Arc::new(Self {
            size: PoolSize { per_kind: size.per_kind.min(size.max_total), ..size },
            journal,
            state: Mutex::default(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn is_off(&self) -> bool {
        self.size.per_kind == 0
    }

    /// Projects share one folder of warm sessions, unless a runs root is on another file system.
    pub fn warm_dir(&self, runs_root: &Path) -> Option<PathBuf> {
        if self.is_off() {
            return None;
        } else if blocking(|| Some(runs_root.metadata().ok()?.dev() == self.journal.dir().metadata().ok()?.dev()))? {
            return Some(self.journal.dir().join("warm"));
        }
        let warm_dir = runs_root.join(".warm").join(self.journal.id());
        self.journal.record(Leftover::Folder(warm_dir.clone())).ok().map(|()| warm_dir)
    }

    /// `None` is a miss, as it is for a run that no recipe fits.
    pub async fn take(&self, recipe: Option<&Arc<dyn Recipe>>, run_id: &str, run_dir: &Path) -> Option<Lease> {
        let mut taken = None;
        if let Some(recipe) = recipe {
            self.want(recipe);
            while taken.is_none()
                && let Some((guest, connections)) = self.pop(&**recipe)
            {
                if recipe.adopt(&guest, run_id, run_dir).await {
                    if let Some(id) = guest.id.clone() {
                        let (backend, run_id) = (Arc::clone(recipe.backend()), run_id.to_owned());
                        tokio::spawn(async move {
                            tokio::time::sleep(RENAME_DELAY).await;
                            backend.rename(&id, &run_id).await;
                        });
                    }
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

    fn pop(&self, recipe: &dyn Recipe) -> Option<Lease> {
        lock(&self.state).kinds.get_mut(&recipe.kind())?.ready.pop()
    }

    fn want(&self, recipe: &Arc<dyn Recipe>) {
        let (kind, revision, mut state) = (recipe.kind(), blocking(|| recipe.revision()), lock(&self.state));
        let is_repeated = state.kinds.last().is_some_and(|(last, _)| *last == kind);
        let earlier = state.kinds.shift_remove(&kind);
        let mut warm_set = WarmSet {
            recipe: Arc::clone(recipe),
            revision,
            ready: Vec::new(),
            starting: 0,
            wanted_at: Instant::now(),
            target: if recipe.is_plain() || is_repeated { self.size.per_kind } else { 1 },
            is_a_guess: !recipe.is_plain() && earlier.is_none(),
            is_put_off: false,
        };
        match earlier {
            Some(earlier) if earlier.revision == warm_set.revision => {
                (warm_set.ready, warm_set.starting) = (earlier.ready, earlier.starting)
            }
            outdated => outdated.into_iter().for_each(|warm_set| self.discard_all(warm_set)),
        }
        state.kinds.insert(kind, warm_set);
        if state.kinds.len() > self.size.max_total {
            state.kinds.shift_remove_index(0).into_iter().for_each(|(_, oldest)| self.discard_all(oldest));
        }
    }

    /// In a suite whose tests each have other folders, refills would slow the runs and serve none of them. So while
    /// runs go on, only one kind is warmed on a guess.
    pub fn refill(self: &Arc<Self>, recipe: &dyn Recipe) {
        let mut state = lock(&self.state);
        let has_guessed = state.kinds.values().any(|warm_set| warm_set.is_a_guess && warm_set.size() > 0);
        match state.kinds.get_mut(&recipe.kind()) {
            Some(warm_set) if warm_set.is_a_guess && has_guessed => warm_set.is_put_off = true,
            _ => self.fill(&mut state, &recipe.kind()),
        }
    }

    /// A start that fails is not tried again before the next run, which meets the cause itself and reports it.
    fn fill(self: &Arc<Self>, state: &mut State, kind: &str) {
        let Some(warm_set) = state.kinds.get_mut(kind) else { return };
        warm_set.is_put_off = false;
        for _ in warm_set.size()..warm_set.target {
            warm_set.starting += 1;
            self.tasks.spawn(Arc::clone(self).start_one(Arc::clone(&warm_set.recipe), warm_set.revision.clone()));
        }
        while state.kinds.values().map(WarmSet::size).sum::<usize>() > self.size.max_total
            && let Some((_, oldest)) = state.kinds.shift_remove_index(0)
        {
            self.discard_all(oldest);
        }
    }

    async fn start_one(self: Arc<Self>, recipe: Arc<dyn Recipe>, revision: String) {
        let started = recipe.start(&*self.journal).await;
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
    pub fn sweep(self: &Arc<Self>, has_runs: bool) {
        let (mut state, mut depleted) = (lock(&self.state), Vec::new());
        let idle = state.kinds.extract_if(.., |_, warm_set| warm_set.wanted_at.elapsed() > self.size.idle_limit);
        idle.for_each(|(_, warm_set)| self.discard_all(warm_set));
        for (kind, warm_set) in &mut state.kinds {
            let dead = warm_set.ready.extract_if(.., |(_, connections)| connections.is_closed());
            if dead.map(|(guest, _)| self.discard(guest)).count() > 0 || (warm_set.is_put_off && !has_runs) {
                depleted.push(kind.clone());
            }
        }
        depleted.iter().for_each(|kind| self.fill(&mut state, kind));
    }

    /// Ends every warm sandbox, and waits for that. A later run fills the pool again.
    pub async fn close(&self) {
        let kinds = std::mem::take(&mut lock(&self.state).kinds);
        kinds.into_values().for_each(|warm_set| self.discard_all(warm_set));
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn status(&self) -> PoolStatus {
        let state = lock(&self.state);
        let describe = |warm_set: &WarmSet| KindStatus {
            facts: warm_set.recipe.backend().facts(),
            ready: warm_set.ready.len(),
            starting: warm_set.starting,
        };
        PoolStatus { hits: state.hits, misses: state.misses, kinds: state.kinds.values().map(describe).collect() }
    }
}
