//! What the runs of one job share: a budget, and the endpoint's rate limit.

use crate::lock;
use cowork_types::{Error, Result};
use hyper::HeaderMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;

/// The agent gives up on a call after ten minutes.
const MAX_WAIT: Duration = Duration::from_secs(480);
const MAX_TRIES: u32 = 30;

#[derive(Clone, Default)]
pub struct Account {
    pub budget: Arc<Budget>,
    pub pace: Arc<Pace>,
}

#[derive(Default)]
pub struct Budget {
    limit_usd: Option<f64>,
    state: watch::Sender<Spending>,
}

#[derive(Default)]
struct Spending {
    usd: f64,
    /// Of the calls that have ended.
    dearest_usd: Option<f64>,
    open_calls: u32,
}

/// The right to make one model call. Dropping it says that the call has ended.
pub struct Ticket {
    budget: Arc<Budget>,
    pub cost_usd: f64,
}

impl Budget {
    pub fn new(limit_usd: Option<f64>, spent_usd: f64) -> Self {
        Self { limit_usd, state: watch::Sender::new(Spending { usd: spent_usd, ..Spending::default() }) }
    }

    pub fn spent_usd(&self) -> f64 {
        self.state.borrow().usd
    }

    pub(super) fn add(&self, usd: f64) {
        self.state.send_modify(|state| state.usd += usd);
    }

    pub fn check(&self) -> Result<()> {
        match (self.limit_usd, self.spent_usd()) {
            (Some(limit), spent) if spent >= limit => {
                Err(Error::runtime(format!("the budget of ${limit} is spent, at about ${spent:.4}"))
                    .hint("Run it again with a higher --max-budget-usd, and it goes on from there."))
            }
            _ => Ok(()),
        }
    }

    /// Calls run side by side only while the budget would cover each at the price of the dearest so far. So the job ends
    /// within about one call of its budget, however many runs it has under way.
    pub(super) async fn admit(self: &Arc<Self>) -> Result<Ticket> {
        let mut changes = self.state.subscribe();
        loop {
            self.check()?;
            let is_admitted = self.state.send_if_modified(|state| {
                let reserved = state.dearest_usd.map(|usd| usd * f64::from(state.open_calls + 1));
                let is_covered =
                    self.limit_usd.is_none_or(|limit| reserved.is_some_and(|usd| state.usd + usd <= limit));
                let is_admitted = is_covered || state.open_calls == 0;
                state.open_calls += u32::from(is_admitted);
                is_admitted
            });
            if is_admitted {
                return Ok(Ticket { budget: Arc::clone(self), cost_usd: 0.0 });
            }
            let _ = changes.changed().await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.budget.state.send_modify(|state| {
            state.open_calls -= 1;
            if self.cost_usd > 0.0 {
                state.dearest_usd = Some(state.dearest_usd.unwrap_or_default().max(self.cost_usd));
            }
        });
    }
}

/// One refusal for the rate holds back every call of the job.
#[derive(Default)]
pub struct Pace {
    /// Until when, and how long all pauses have come to by then.
    pause: Mutex<(Option<Instant>, Duration)>,
    is_unauthorized: AtomicBool,
}

impl Pace {
    pub async fn wait(&self) {
        loop {
            let Some(until) = lock(&self.pause).0.filter(|until| *until > Instant::now()) else { return };
            tokio::time::sleep_until(until).await;
        }
    }

    /// It includes the rest of a pause that is under way.
    pub fn time_paused(&self) -> Duration {
        lock(&self.pause).1
    }

    /// For a call that began at `began` and has been refused `tries` times. Says whether it is worth another.
    pub fn slow_down(&self, headers: &HeaderMap, tries: u32, began: Instant) -> bool {
        let delay = retry_after(headers).unwrap_or(Duration::from_secs(1 << tries.min(6)));
        let delay = delay.max(Duration::from_millis(100) * tries);
        if tries >= MAX_TRIES || began.elapsed().saturating_add(delay) > MAX_WAIT {
            return false;
        }
        let (now, pause) = (Instant::now(), &mut *lock(&self.pause));
        let earlier = pause.0.unwrap_or(now).max(now);
        *pause = (Some(earlier.max(now + delay)), pause.1 + (now + delay).saturating_duration_since(earlier));
        true
    }

    pub(super) fn note_unauthorized(&self) {
        self.is_unauthorized.store(true, Relaxed);
    }

    /// Whether the endpoint has refused the credential.
    pub fn is_unauthorized(&self) -> bool {
        self.is_unauthorized.load(Relaxed)
    }
}

/// It is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(hyper::header::RETRY_AFTER)?.to_str().ok()?.trim();
    let of_date =
        || Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64());
    let seconds: f64 = text.parse().ok().or_else(of_date)?;
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[tokio::test]
    async fn calls_go_one_at_a_time_until_their_price_is_known_and_again_near_the_limit() {
        let budget = Arc::new(Budget::new(Some(4.0), 0.0));
        let admit = || budget.admit().now_or_never();
        let pay = |mut ticket: Ticket| {
            ticket.cost_usd = 1.0;
            budget.add(1.0);
        };
        let first = admit().unwrap().unwrap();
        assert!(admit().is_none());
        pay(first);
        let open = Vec::from_iter(std::iter::from_fn(admit).flatten());
        assert_eq!(open.len(), 3);
        open.into_iter().for_each(pay);
        assert!(admit().unwrap().is_err());
    }

    #[tokio::test]
    async fn a_pause_is_as_long_as_the_endpoint_asks_unless_that_is_too_long() {
        let asking = |text: &str| HeaderMap::from_iter([(hyper::header::RETRY_AFTER, text.parse().unwrap())]);
        let pace = Pace::default();
        assert!(pace.slow_down(&asking("30"), 1, Instant::now()) && pace.slow_down(&asking("2"), 1, Instant::now()));
        assert_eq!(pace.time_paused(), Duration::from_secs(30));
        for never in ["3600", "1e99", "Fri, 01 Jan 2100 00:00:00 GMT"] {
            assert!(!pace.slow_down(&asking(never), 1, Instant::now()), "{never}");
        }
    }
}
