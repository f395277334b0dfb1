//! Facts about this machine that take milliseconds to learn and seldom change, so that a batch learns each once.

use crate::lock;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const LIFE: Duration = Duration::from_secs(60);

pub struct Recent<Key, Fact>(Mutex<Vec<(Key, Instant, Fact)>>);

impl<Key, Fact> Default for Recent<Key, Fact> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: PartialEq, Fact: Clone> Recent<Key, Fact> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, wanted: &Key) -> Option<Fact> {
        let mut facts = lock(&self.0);
        facts.retain(|(_, learned, _)| learned.elapsed() < LIFE);
        facts.iter().find(|(key, ..)| key == wanted).map(|(.., fact)| fact.clone())
    }

    pub fn keep(&self, key: Key, fact: Fact) -> Fact {
        lock(&self.0).push((key, Instant::now(), fact.clone()));
        fact
    }
}
