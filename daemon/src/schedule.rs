//! Decides which run starts next: the oldest of the project that has the fewest under way.

use crate::lock;
use cowork_proto::v1;
use cowork_types::{Error, Result};
use indexmap::IndexMap;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use tokio::sync::SetOnce;

const MAX_QUEUED: usize = 10_000;

pub struct Scheduler(Mutex<State>);

struct State {
    max_working: usize,
    max_held: usize,
    held: usize,
    /// Those of `held` that wait for a person. They take memory, and no processor.
    resting: usize,
    /// The project that was served longest ago comes first.
    projects: IndexMap<String, Project>,
}

#[derive(Default)]
struct Project {
    held: usize,
    queue: VecDeque<Arc<SetOnce<()>>>,
}

/// A place in the queue, and then the right to run. Dropping it gives up either.
pub struct Slot<'a> {
    scheduler: &'a Scheduler,
    project: String,
    grant: Arc<SetOnce<()>>,
    is_resting: AtomicBool,
}

impl State {
    fn queued(&self) -> usize {
        self.projects.values().map(|project| project.queue.len()).sum()
    }

    fn dispatch(&mut self) {
        while self.held - self.resting < self.max_working && self.held < self.max_held {
            let waiting = self.projects.values_mut().enumerate().filter(|(_, project)| !project.queue.is_empty());
            let Some((at, project)) = waiting.min_by_key(|(_, project)| project.held) else { return };
            project.queue.pop_front().map(|grant| grant.set(()));
            project.held += 1;
            self.held += 1;
            self.projects.move_index(at, self.projects.len() - 1);
        }
    }
}

impl Scheduler {
    pub fn new((max_working, max_held): (usize, usize)) -> Self {
        Self(Mutex::new(State { max_working, max_held, held: 0, resting: 0, projects: IndexMap::new() }))
    }

    pub fn enter(&self, project: &str) -> Result<Slot<'_>> {
        let (mut state, grant) = (lock(&self.0), Arc::new(SetOnce::new()));
        if state.queued() >= MAX_QUEUED {
            return Err(
                Error::runtime(format!("{MAX_QUEUED} runs are queued already")).hint("Try again when some have ended.")
            );
        }
        state.projects.entry(project.into()).or_default().queue.push_back(Arc::clone(&grant));
        state.dispatch();
        Ok(Slot { scheduler: self, project: project.into(), grant, is_resting: false.into() })
    }

    pub fn status(&self) -> v1::QueueStatus {
        let state = lock(&self.0);
        let describe = |(name, project): (&String, &Project)| v1::queue_status::Project {
            project: name.clone(),
            running: project.held as u32,
            queued: project.queue.len() as u32,
        };
        v1::QueueStatus {
            limit: state.max_working as u32,
            running: state.held as u32,
            queued: state.queued() as u32,
            projects: state.projects.iter().map(describe).collect(),
        }
    }
}

impl Slot<'_> {
    pub fn is_granted(&self) -> bool {
        self.grant.initialized()
    }

    pub async fn granted(&self) {
        self.grant.wait().await;
    }

    /// A run that wakes goes on at once, even above the limit: its agent is waiting, and may be paid for.
    pub fn rest(&self, is_resting: bool) {
        if self.is_resting.swap(is_resting, Relaxed) != is_resting {
            let mut state = lock(&self.scheduler.0);
            state.resting = if is_resting { state.resting + 1 } else { state.resting - 1 };
            state.dispatch();
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.rest(false);
        let mut state = lock(&self.scheduler.0);
        let Some(mut project) = state.projects.shift_remove(&self.project) else { return };
        if self.is_granted() {
            project.held -= 1;
            state.held -= 1;
        } else {
            project.queue.retain(|grant| !Arc::ptr_eq(grant, &self.grant));
        }
        if project.held > 0 || !project.queue.is_empty() {
            state.projects.insert(self.project.clone(), project);
        }
        state.dispatch();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(slots: &[Slot]) -> usize {
        slots.iter().filter(|slot| slot.is_granted()).count()
    }

    #[test]
    fn one_run_goes_ahead_of_another_projects_two_hundred() {
        for limit in [1, 4] {
            let scheduler = Scheduler::new((limit, limit));
            let mut many: Vec<_> = (0..200).map(|_| scheduler.enter("big").unwrap()).collect();
            let one = scheduler.enter("small").unwrap();
            assert_eq!((granted(&many), one.is_granted()), (limit, false));
            many.remove(0);
            assert_eq!((granted(&many), one.is_granted()), (limit - 1, true));
            drop(one);
            assert_eq!(granted(&many[..limit]), limit);
        }
    }

    #[test]
    fn busy_projects_end_up_with_equal_shares() {
        let scheduler = Scheduler::new((6, 6));
        let mut slots = ["a", "b", "c"].map(|name| Vec::from_iter((0..50).map(|_| scheduler.enter(name).unwrap())));
        slots[0].drain(..6);
        assert_eq!(slots.each_ref().map(|slots| granted(slots)), [2, 2, 2]);
        drop(slots);
        assert_eq!(scheduler.status(), v1::QueueStatus { limit: 6, ..Default::default() });
    }

    #[test]
    fn a_run_that_waits_for_a_person_makes_room_while_memory_lasts() {
        let scheduler = Scheduler::new((1, 2));
        let slots: Vec<_> = (0..3).map(|_| scheduler.enter("a").unwrap()).collect();
        slots[0].rest(true);
        assert_eq!(granted(&slots), 2);
        slots[1].rest(true);
        assert_eq!(granted(&slots), 2);
    }
}
