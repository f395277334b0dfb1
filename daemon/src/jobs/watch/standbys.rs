//! Keeps an agent started for each of the tests that the next save is likely to affect.

use crate::run::Standby;
use cowork_store::suite::watched::Key;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

/// Each is replaced before it is too old to use.
const REPLACE_AFTER: Duration = Duration::from_secs(60);
/// Whoever has saved nothing for so long is not editing.
const IDLE_LIMIT: Duration = Duration::from_secs(1800);

/// With the time of its start. `None` for a test that can have none.
pub type Started = Option<(Standby, Instant)>;

pub struct Standbys {
    limit: usize,
    /// The tests of the latest round, in the order in which they ran, and then those of earlier rounds.
    likely: Vec<Key>,
    /// How many of those belong to the round that is going on.
    in_round: usize,
    /// A test that can have none is not tried again before its next run.
    started: HashMap<Key, Started>,
    last_run: Instant,
}

impl Standbys {
    pub fn new(limit: usize) -> Self {
        Self { limit, likely: Vec::new(), in_round: 0, started: HashMap::new(), last_run: Instant::now() }
    }

    /// For a test that is about to run.
    pub fn take(&mut self, key: &Key) -> Option<Standby> {
        if !self.likely[..self.in_round].contains(key) {
            self.likely.retain(|other| other != key);
            self.likely.insert(self.in_round, key.clone());
            self.in_round += 1;
        }
        self.last_run = Instant::now();
        self.started.remove(key).flatten().map(|(standby, _)| standby)
    }

    /// Once no test is due.
    pub fn end_round(&mut self, is_wanted: impl Fn(&Key) -> bool) {
        self.likely.retain(is_wanted);
        self.likely.truncate(self.limit);
        self.started.retain(|key, _| self.likely.contains(key));
        self.in_round = 0;
    }

    /// The test that needs one next, and when.
    pub fn next(&self) -> Option<(Key, Instant)> {
        let due = |key: &Key| match self.started.get(key) {
            None => Some((key.clone(), self.last_run)),
            Some(started) => started.as_ref().map(|(_, at)| (key.clone(), *at + REPLACE_AFTER)),
        };
        self.likely.iter().filter_map(due).filter(|(_, at)| *at < self.last_run + IDLE_LIMIT).min_by_key(|(_, at)| *at)
    }

    pub fn put(&mut self, key: Key, started: Started) {
        self.started.insert(key, started);
    }
}
