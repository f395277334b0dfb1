//! Fetches a rare part when a run's sandbox asks for it, and keeps that time apart from the run's own.

use super::fetch::fetch;
use crate::lock;
use crate::observer::{Message, Observer};
use crate::progress::Progress;
use cowork_types::evidence::observation::Observation;
use cowork_types::settings::Settings;
use cowork_types::toolchain::INVENTORY;
use cowork_types::{Error, Result};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Supply {
    settings: Settings,
    time: Mutex<Time>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Time {
    /// How many downloads are under way, and since when there has been any.
    busy: Option<(usize, Instant)>,
    spent: Duration,
}

/// Tells the run's log of a program that gave up waiting, as at a time limit of its own.
struct Waiter(Option<(Observer, Observation)>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0
            .take()
            .into_iter()
            .for_each(|(observer, observation)| observer.tell(Message::Observed(observation.into())));
    }
}

/// A run's own. Its downloads end when it is dropped.
pub struct OwnedSupply {
    pub shared: Arc<Supply>,
    _stop: DropGuard,
}

impl OwnedSupply {
    pub fn new(settings: &Settings) -> Self {
        let stop = CancellationToken::new();
        let supply = Supply { settings: settings.clone(), time: Mutex::default(), stop: stop.clone() };
        Self { shared: supply.into(), _stop: stop.drop_guard() }
    }
}

impl Supply {
    pub fn is_busy(&self) -> bool {
        lock(&self.time).busy.is_some()
    }

    pub fn time_spent(&self) -> Duration {
        let time = lock(&self.time);
        time.spent + time.busy.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }

    fn begin(&self) {
        lock(&self.time).busy.get_or_insert((0, Instant::now())).0 += 1;
    }

    fn end(&self) {
        let time = &mut *lock(&self.time);
        match &mut time.busy {
            Some((1, since)) => (time.spent, time.busy) = (time.spent + since.elapsed(), None),
            Some((count, _)) => *count -= 1,
            None => {}
        }
    }

    /// `path` is `/<a part's id>/<what needs it>`. It comes from the sandbox, so it can only pick among the pins.
    pub async fn answer(self: &Arc<Self>, path: &str, observer: &Observer) -> Result<()> {
        let (id, name) = path.trim_start_matches('/').rsplit_once('/').unwrap_or_default();
        let has_it = |programs: &[String], modules: &[String]| match name.strip_prefix("python:") {
            Some(module) => modules.iter().any(|it| it == module),
            None => programs.iter().any(|it| it == name),
        };
        let part = INVENTORY.parts.iter().find(|part| part.id == id && has_it(&part.programs, &part.modules));
        let part = part.ok_or_else(|| Error::usage("the toolchain has no such part"))?;
        let lack = |why: &str| Observation::Unsupplied { name: name.into(), why: why.into() };
        let mut waiter = Waiter(Some((observer.clone(), lack("the command ended while that was still being fetched"))));
        let (supply, to_log, (done, fetched)) = (Arc::clone(self), observer.clone(), oneshot::channel());
        self.begin();
        // On a task of its own, so that a command which gives up finds the part when it is tried again.
        tokio::spawn(async move {
            let report = |progress| match progress {
                Progress::Note(note) => to_log.tell(Message::Note(note)),
                Progress::Download(download) => to_log.tell(Message::Download(download)),
            };
            let outcome = supply.stop.run_until_cancelled(fetch(&[part], &supply.settings, &report)).await;
            supply.end();
            outcome.map(|outcome| done.send(outcome))
        });
        let fetched = fetched.await.unwrap_or_else(|_| Err(Error::cancelled()));
        waiter.0 = None;
        if let Err(error) = &fetched {
            observer.observe(lack(&error.message)).await;
        }
        fetched.map(drop)
    }
}
