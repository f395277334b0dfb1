//! Which of a suite's runs go at once.

use super::job::Job;
use crate::claims::Claim;
use crate::launch;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_proto::v1;
use cowork_proto::v1::run_request::OnUnanswered as Policy;
use cowork_types::scenario::spends;
use cowork_types::tier::OnUnanswered;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

/// How many runs that must wait a later one may overtake. It bounds the search for the next.
const LOOKAHEAD: usize = 256;

/// Whether a run spends, may ask somebody, continues a named session or takes a virtual machine.
fn prefers_to_be_alone(job: &Job, request: &v1::RunRequest, file: &ScenarioFile) -> bool {
    let scenario = &file.scenario;
    (request.rerun.is_none() && spends(scenario))
        || matches!(scenario.on_unanswered, Some(OnUnanswered::Wait | OnUnanswered::Llm))
        || matches!(request.on_unanswered(), Policy::Wait | Policy::Llm | Policy::Person | Policy::Program)
        || request.session_id.is_some()
        || cowork_sandbox::lima::serves(scenario.fidelity.unwrap_or_default(), &job.settings)
}

/// A test that does not load claims nothing, and its run says why.
pub fn claim(job: &Job, file: &Path, request: &v1::RunRequest) -> Claim {
    let of_file = v1::RunRequest { scenario: file.to_string_lossy().into(), ..request.clone() };
    let Ok(file) = launch::spec(of_file, job.settings.clone()).and_then(|spec| spec.load()) else {
        return Claim::default();
    };
    let mut claim = Claim::of(&file, &job.settings);
    claim.serial_in =
        (job.request.concurrency == 0 && prefers_to_be_alone(job, request, &file)).then(|| job.id.clone());
    claim
}

/// A job's runs, numbered from 0, with those that must not overlap.
pub struct Runs<F> {
    count: usize,
    limit: usize,
    conflict: F,
}

impl<F: Fn(usize, usize) -> bool> Runs<F> {
    pub fn new(job: &Job, count: usize, conflict: F) -> Self {
        let limit = match job.request.concurrency {
            0 if job.request.queue_all => usize::MAX,
            0 if job.settings.uses_pods() => crate::config::PODS_AT_ONCE,
            0 => crate::config::runs_to_fill_cores().min(job.daemon.scheduler.status().limit as usize),
            _ => job.concurrency(),
        };
        Self { count, limit, conflict }
    }

    /// The most that can be under way together.
    pub fn at_once(&self) -> u32 {
        let is_chain = (1..self.count).all(|index| (self.conflict)(index - 1, index));
        if is_chain { 1 } else { self.limit.min(self.count) as u32 }
    }

    /// Starts each as soon as there is room, and every earlier one that it conflicts with has ended.
    pub async fn each<T>(&self, run: impl AsyncFn(usize) -> T) -> Vec<T> {
        let (mut waiting, mut running) = (VecDeque::from_iter(0..self.count), BTreeSet::new());
        let (mut under_way, mut done) = (FuturesUnordered::new(), Vec::new());
        let numbered = async |index: usize| (index, run(index).await);
        loop {
            let mut at = 0;
            while let Some(&index) = waiting.get(at).filter(|_| running.len() < self.limit && at < LOOKAHEAD) {
                let mut ahead = running.iter().chain(waiting.range(..at));
                if ahead.any(|other| (self.conflict)(*other, index)) {
                    at += 1;
                } else {
                    waiting.remove(at);
                    running.insert(index);
                    under_way.push(numbered(index));
                }
            }
            let Some((index, outcome)) = under_way.next().await else { break };
            running.remove(&index);
            done.push((index, outcome));
        }
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    /// Runs with the same letter conflict. Gives each start with the others that were under way then.
    async fn starts(letters: &str, limit: usize) -> (u32, Vec<(usize, Vec<usize>)>) {
        let letters = letters.as_bytes();
        let runs = Runs { count: letters.len(), limit, conflict: |a: usize, b: usize| letters[a] == letters[b] };
        let (running, log) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
        let run = async |index: usize| {
            log.borrow_mut().push((index, running.borrow().clone()));
            running.borrow_mut().push(index);
            tokio::task::yield_now().await;
            running.borrow_mut().retain(|other| *other != index);
            index
        };
        assert_eq!(runs.each(run).await, Vec::from_iter(0..letters.len()));
        (runs.at_once(), log.take())
    }

    #[tokio::test]
    async fn a_run_that_must_wait_keeps_its_order_and_holds_up_no_other() {
        let (at_once, log) = starts("aaabc", 2).await;
        assert_eq!((at_once, &log[..2]), (2, &[(0, vec![]), (3, vec![0])][..]));
        let of_a = Vec::from_iter(log.iter().filter(|(index, _)| *index < 3));
        assert_eq!(Vec::from_iter(of_a.iter().map(|(index, _)| *index)), [0, 1, 2]);
        assert!(of_a.iter().all(|(_, others)| others.iter().all(|other| *other > 2)), "{log:?}");
        assert!(log.iter().all(|(_, others)| others.len() < 2), "{log:?}");
    }

    #[tokio::test]
    async fn one_at_a_time_is_in_order() {
        let alone = Vec::from_iter((0..3).map(|index| (index, vec![])));
        assert_eq!(starts("aab", 1).await, (1, alone.clone()));
        assert_eq!(starts("aaa", 4).await, (1, alone));
    }
}
