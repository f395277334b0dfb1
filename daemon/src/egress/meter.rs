//! Counts a run's model calls as their answers stream by, and ends them when the budget is spent.

use super::Response;
use super::account::{Account, Pace, Ticket};
use super::call_failures::Call;
use crate::lock;
use cowork_types::evidence::observation::Observation;
use cowork_types::json::Fields;
use cowork_types::{Error, Note, Result};
use cowork_verdict::prices;
use hyper::body::{Body, Bytes, Frame, SizeHint};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::SetOnce;

const MAX_LINE_BYTES: usize = 8 << 20;
const MAX_KEPT_CALLS: usize = 1000;

#[derive(Default)]
pub struct Meter {
    budget_usd: Option<f64>,
    account: Option<Account>,
    /// How much of its spending the account has been told of.
    booked_usd: Mutex<f64>,
    /// How long its calls have waited for room in the account's budget.
    queued: Mutex<Duration>,
    /// By the agent's session: what the agent last reported, and our estimate of the calls since.
    spent_usd: Mutex<HashMap<Option<String>, f64>>,
    /// In the order of [`Helper`]. `None` for one that was never asked.
    helpers_usd: Mutex<[Option<f64>; 2]>,
    calls: Mutex<Vec<ModelCall>>,
    /// Whether a call has gone to a real model.
    has_called: AtomicBool,
    /// Set when a call was refused.
    pub overdrawn: SetOnce<Error>,
}

/// A model that a run pays for beside its agent's.
#[derive(Clone, Copy)]
pub enum Helper {
    Judge,
    Decider,
}

#[derive(Clone)]
pub struct ModelCall {
    pub began: SystemTime,
    pub ended: SystemTime,
    pub status: u16,
    pub model: String,
    pub usage: Map<String, Value>,
}

/// Reads one answer. It holds nothing back.
struct UsageReader {
    meter: Arc<Meter>,
    call: ModelCall,
    line: Vec<u8>,
    charged_usd: f64,
    body: reqwest::Body,
    /// Only a real model has calls that fail.
    watched: Option<Call>,
    ticket: Option<Ticket>,
}

impl Meter {
    pub fn new(budget_usd: Option<f64>, account: Option<Account>) -> Arc<Self> {
        Arc::new(Self { budget_usd, account, ..Self::default() })
    }

    pub fn pace(&self) -> Option<&Pace> {
        self.account.as_ref().map(|account| &*account.pace)
    }

    /// For a helper's own gateway, whose cost is charged here once the helper has ended.
    pub fn account_for_helper(&self) -> Option<Account> {
        self.account.as_ref().map(|account| Account { pace: Arc::clone(&account.pace), ..Account::default() })
    }

    /// It only grows. By as much as it does, the job has held the run back.
    pub fn time_held(&self) -> Duration {
        self.pace().map(Pace::time_paused).unwrap_or_default() + *lock(&self.queued)
    }

    fn book(&self) {
        let (mut booked, total) = (lock(&self.booked_usd), self.total_usd());
        self.account.iter().for_each(|account| account.budget.add(total - *booked));
        *booked = total;
    }

    pub fn agents_usd(&self) -> f64 {
        lock(&self.spent_usd).values().fold(0.0, |sum, usd| sum + usd)
    }

    /// Takes the `result` that ends a turn. The agent knows newer prices than we do, so its figure replaces our estimate.
    pub fn adopt_report(&self, result: &Value) {
        let Some(reported) = result["total_cost_usd"].as_f64().filter(|usd| *usd > 0.0) else { return };
        let mut sessions = lock(&self.spent_usd);
        let spent = sessions.entry(result.string("session_id")).or_default();
        // A turn that failed may have calls that the agent has not counted.
        *spent = if result["is_error"] == true { spent.max(reported) } else { reported };
        drop(sessions);
        self.book();
        if result["subtype"] == "error_max_budget_usd" {
            let _ = self.permit_call();
        }
    }

    pub(super) fn budget_usd(&self) -> Option<f64> {
        self.budget_usd
    }

    /// A call that is under way has no price yet.
    pub fn may_have_spent(&self) -> bool {
        self.has_called.load(Relaxed) || self.total_usd() > 0.0
    }

    fn total_usd(&self) -> f64 {
        self.agents_usd() + lock(&self.helpers_usd).iter().flatten().sum::<f64>()
    }

    pub fn charge(&self, helper: Helper, usd: f64) {
        *lock(&self.helpers_usd)[helper as usize].get_or_insert_default() += usd;
        self.book();
    }

    pub fn spent(&self) -> Observation {
        let [judge_usd, decider_usd] = *lock(&self.helpers_usd);
        Observation::Spent { agent_usd: self.agents_usd(), judge_usd, decider_usd }
    }

    /// For a run whose last call took it past the budget.
    pub fn overspending(&self) -> Option<Note> {
        let (budget, spent) = (self.budget_usd?, self.total_usd());
        (spent > budget && !self.overdrawn.initialized()).then(|| {
            Note::Warning(format!("the run's last model call took it to ${spent:.4}, past its budget of ${budget:.4}"))
        })
    }

    pub fn calls(&self) -> Vec<ModelCall> {
        lock(&self.calls).clone()
    }

    /// An answer that is paid for is not cut off, so the budget is met at the next call.
    pub fn permit_call(&self) -> Result<()> {
        let spent = self.total_usd();
        let Some(budget) = self.budget_usd.filter(|budget| spent >= *budget) else { return Ok(()) };
        let why = format!("the run was stopped at its budget of ${budget:.4}, having spent about ${spent:.4}");
        let refusal = Error::runtime(why).hint("Raise --max-budget-usd.");
        let _ = self.overdrawn.set(refusal.clone());
        Err(refusal)
    }

    /// The same, for a call that costs money, and so needs room in the job's budget too.
    pub async fn admit_call(&self) -> Result<Option<Ticket>> {
        self.permit_call()?;
        self.has_called.store(true, Relaxed);
        let Some(account) = &self.account else { return Ok(None) };
        let began = Instant::now();
        let ticket = account.budget.admit().await;
        *lock(&self.queued) += began.elapsed();
        ticket.map(Some).inspect_err(|refusal| _ = self.overdrawn.set(refusal.clone()))
    }

    pub(super) fn tap(
        self: &Arc<Self>,
        began: SystemTime,
        response: Response,
        mut watched: Option<Call>,
        ticket: Option<Ticket>,
    ) -> Response {
        let status = response.status().as_u16();
        watched.iter_mut().for_each(|watched| watched.answered(status, response.headers()));
        let call = ModelCall { began, ended: began, status, model: String::new(), usage: Map::new() };
        response.map(|body| {
            let mut tap = UsageReader {
                meter: Arc::clone(self),
                call,
                line: Vec::new(),
                charged_usd: 0.0,
                body,
                watched,
                ticket,
            };
            if tap.is_end_stream() {
                tap.end();
            }
            reqwest::Body::wrap(tap)
        })
    }
}

impl Body for UsageReader {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        match &polled {
            Poll::Pending => self.watched.iter_mut().for_each(|watched| watched.poll_silence(context)),
            Poll::Ready(Some(Ok(frame))) => {
                frame.data_ref().into_iter().for_each(|bytes| self.read(bytes));
                // A body of known length is not polled again.
                if self.is_end_stream() {
                    self.end();
                }
            }
            Poll::Ready(_) => self.end(),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() || self.body.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl UsageReader {
    /// An event of a stream is one line. An answer that is not streamed is one document, of any number of lines.
    fn read(&mut self, bytes: &[u8]) {
        self.watched.iter_mut().for_each(|watched| watched.heard(bytes));
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") && !self.line.starts_with(b"{") {
                self.settle();
            }
        }
    }

    fn end(&mut self) {
        self.settle();
        self.watched.iter_mut().for_each(Call::ended);
        self.ticket = None;
    }

    fn settle(&mut self) {
        let line = std::mem::take(&mut self.line);
        let Ok(event) = serde_json::from_slice::<Value>(line.strip_prefix(b"data:").unwrap_or(&line)) else { return };
        self.watched.iter_mut().for_each(|watched| watched.read(&event));
        let message = event.get("message").unwrap_or(&event);
        let Some(usage) = message["usage"].as_object() else { return };
        message
            .text("model")
            .into_iter()
            .for_each(|model| self.call.model = cowork_types::text::cut(model, 100).into());
        // Later counts replace earlier ones.
        self.call.usage.extend(usage.clone().into_iter().filter(|(_, count)| !count.is_null()));
        // A gateway may answer under a name of its own.
        let asked = self.watched.as_ref().map(|watched| &watched.model).filter(|_| !prices::is_known(&self.call.model));
        let cost = prices::cost_usd(asked.unwrap_or(&self.call.model), &self.call.usage.clone().into());
        let session = self.watched.as_ref().and_then(|watched| watched.session.clone());
        *lock(&self.meter.spent_usd).entry(session).or_default() +=
            cost - std::mem::replace(&mut self.charged_usd, cost);
        self.meter.book();
        self.ticket.iter_mut().for_each(|ticket| ticket.cost_usd = cost);
    }
}

impl Drop for UsageReader {
    fn drop(&mut self) {
        self.settle();
        let mut calls = lock(&self.meter.calls);
        if calls.len() < MAX_KEPT_CALLS {
            calls.push(ModelCall { ended: SystemTime::now(), ..self.call.clone() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use http_body_util::BodyExt;

    async fn spent_on(answer: &'static str, chunk: usize) -> f64 {
        let meter = Meter::new(None, None);
        let chunks = futures_util::stream::iter(answer.as_bytes().chunks(chunk).map(Ok::<_, std::io::Error>));
        let response = meter.tap(SystemTime::now(), Response::new(reqwest::Body::wrap_stream(chunks)), None, None);
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), answer);
        meter.agents_usd()
    }

    #[tokio::test]
    async fn usage_is_found_however_the_answer_is_cut() {
        let streamed = concat!(
            "event: message_start\r\n",
            r#"data: {"message":{"model":"claude-haiku-4-5","usage":{"cache_read_input_tokens":10000000,"output_tokens":1}}}"#,
            "\r\n\r\n",
            r#"data: {"usage":{"cache_read_input_tokens":null,"output_tokens":1000000}}"#,
            "\n\n"
        );
        let whole = "{\n\"model\": \"unheard-of\",\n\"usage\": {\"input_tokens\": 1000000}\n}\n";
        for chunk in [1, 7, 1000] {
            assert!((spent_on(streamed, chunk).await - 6.0).abs() < 1e-9);
            assert_eq!(spent_on(whole, chunk).await, 10.0);
        }
    }
}
