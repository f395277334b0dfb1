//! Counts a run's model calls as their answers stream by, and ends them when the budget is spent.

use super::Response;
use crate::lock;
use cowork_core::json::Fields;
use cowork_core::{Error, prices};
use http_body_util::BodyExt;
use serde_json::{Map, Value};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use tokio::sync::SetOnce;

const MAX_LINE_BYTES: usize = 8 << 20;
const MAX_KEPT_CALLS: usize = 1000;

#[derive(Default)]
pub struct Meter {
    budget_usd: Option<f64>,
    spent_usd: Mutex<f64>,
    calls: Mutex<Vec<ModelCall>>,
    /// Set when a call was refused.
    pub overdrawn: SetOnce<Error>,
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
struct Tap {
    meter: Arc<Meter>,
    call: ModelCall,
    line: Vec<u8>,
    charged_usd: f64,
}

impl Meter {
    pub fn new(budget_usd: Option<f64>) -> Arc<Self> {
        Arc::new(Self { budget_usd, ..Self::default() })
    }

    pub fn spent_usd(&self) -> f64 {
        *lock(&self.spent_usd)
    }

    pub fn calls(&self) -> Vec<ModelCall> {
        lock(&self.calls).clone()
    }

    /// An answer that is paid for is not cut off, so the budget is met at the next call.
    pub(super) fn permits_call(&self) -> bool {
        let Some(budget) = self.budget_usd.filter(|budget| self.spent_usd() >= *budget) else { return true };
        let why =
            format!("the run was stopped at its budget of ${budget:.4}, having spent about ${:.4}", self.spent_usd());
        let _ = self.overdrawn.set(Error::runtime(why).hint("Raise --max-budget-usd."));
        false
    }

    pub(super) fn tap(self: &Arc<Self>, began: SystemTime, response: Response) -> Response {
        let status = response.status().as_u16();
        let call = ModelCall { began, ended: began, status, model: String::new(), usage: Map::new() };
        let mut tap = Tap { meter: Arc::clone(self), call, line: Vec::new(), charged_usd: 0.0 };
        response.map(|body| {
            reqwest::Body::wrap(body.map_frame(move |frame| {
                frame.data_ref().into_iter().for_each(|bytes| tap.read(bytes));
                frame
            }))
        })
    }
}

impl Tap {
    /// An event of a stream is one line. An answer that is not streamed is one document, of any number of lines.
    fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") && !self.line.starts_with(b"{") {
                self.settle();
            }
        }
    }

    fn settle(&mut self) {
        let line = std::mem::take(&mut self.line);
        let Ok(event) = serde_json::from_slice::<Value>(line.strip_prefix(b"data:").unwrap_or(&line)) else { return };
        let message = event.get("message").unwrap_or(&event);
        let Some(usage) = message["usage"].as_object() else { return };
        message.text("model").into_iter().for_each(|model| self.call.model = cowork_core::text::cut(model, 100).into());
        // Later counts replace earlier ones.
        self.call.usage.extend(usage.clone().into_iter().filter(|(_, count)| !count.is_null()));
        let cost = prices::cost_usd(&self.call.model, &self.call.usage.clone().into());
        *lock(&self.meter.spent_usd) += cost - std::mem::replace(&mut self.charged_usd, cost);
    }
}

impl Drop for Tap {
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

    async fn spent_on(answer: &'static str, chunk: usize) -> f64 {
        let meter = Meter::new(None);
        let chunks = futures_util::stream::iter(answer.as_bytes().chunks(chunk).map(Ok::<_, std::io::Error>));
        let response = meter.tap(SystemTime::now(), Response::new(reqwest::Body::wrap_stream(chunks)));
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), answer);
        meter.spent_usd()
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
            assert_eq!(spent_on(whole, chunk).await, 15.0);
        }
    }
}
