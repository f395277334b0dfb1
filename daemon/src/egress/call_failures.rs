//! Follows a run's calls of a real model, for what the agent does not own up to: it takes a reply that was cut short for a
//! whole one, goes on without a sub-agent whose model failed, and retries a silent endpoint for a quarter of an hour.

use super::SAFEGUARD_RESULTS;
use crate::lock;
use cowork_types::Result;
use cowork_types::evidence::ending::{Interruption, Mishap};
use cowork_types::json::{self, Fields};
use cowork_types::settings::{Settings, Var};
use cowork_types::text::{excerpt, sha256_hex};
use hyper::HeaderMap;
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Context;
use std::time::Duration;
use tokio::sync::SetOnce;
use tokio::time::{Instant, Sleep, sleep};

const DEFAULT_SILENCE_MS: u64 = 300_000;
/// A call that the agent drops after this much silence was given up on, and not merely interrupted.
const STALL: Duration = Duration::from_secs(60);
const QUOTED_BYTES: usize = 2000;

pub struct CallFailures {
    silence_limit: Duration,
    /// By conversation: what went wrong with its latest call.
    standing: Mutex<IndexMap<String, Interruption>>,
    /// By conversation: how long its calls had heard nothing when the agent dropped them.
    unanswered_for: Mutex<HashMap<String, Duration>>,
    /// Whether any reply has held the review of its tool calls that a newer agent asks for.
    has_seen_review: AtomicBool,
    /// Set when a conversation has waited for the whole limit.
    pub silence: SetOnce<Interruption>,
}

impl CallFailures {
    pub fn new(settings: &Settings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            silence_limit: settings.duration(Var::ModelSilence, DEFAULT_SILENCE_MS)?,
            standing: Mutex::default(),
            unanswered_for: Mutex::default(),
            has_seen_review: AtomicBool::new(false),
            silence: SetOnce::new(),
        }))
    }

    /// The first that no later call of its conversation has made up for. All are then forgotten.
    pub fn take(&self) -> Option<Interruption> {
        std::mem::take(&mut *lock(&self.standing)).into_values().next()
    }

    /// An endpoint that drops the review has every shell call refused, and the run would go on without its shell.
    fn notice_missing_review(&self, request: &Value) {
        if request.list("safeguards").is_empty() || self.has_seen_review.load(Ordering::Relaxed) {
            return;
        }
        let blocks = request.list("messages").iter().flat_map(|message| message.list("content"));
        let mut errors = blocks.filter(|block| block["is_error"] == true).map(|block| block["content"].to_string());
        if errors.any(|text| text.contains("safety check gave no verdict")) {
            let why = format!(
                "the agent refused a tool call, because no reply of the model held `{SAFEGUARD_RESULTS}`; a gateway must pass on that \
                 field, the request's `safeguards` and the anthropic-beta header"
            );
            lock(&self.standing).insert(SAFEGUARD_RESULTS.into(), Interruption { mishap: Mishap::Infrastructure, why });
        }
    }

    pub(super) fn watch(self: &Arc<Self>, headers: &HeaderMap, body: &[u8]) -> Call {
        let request: Value = json::parse(&String::from_utf8_lossy(body)).unwrap_or_default();
        let [session, agent] =
            ["x-claude-code-session-id", "x-claude-code-agent-id"].map(|name| headers.get(name)?.to_str().ok());
        let opening = &request["messages"][0]["content"];
        let texts = request["messages"][0].list("content").iter().filter_map(|block| block.text("text"));
        let conversation =
            sha256_hex(session.into_iter().chain(agent).chain(opening.as_str()).chain(texts).collect::<String>());
        self.notice_missing_review(&request);
        let waited = lock(&self.unanswered_for).remove(&conversation).unwrap_or_default();
        Call {
            // The agent does well without its chores, such as a title, and a skill's own calls are the skill's affair.
            matters: session.is_some() && (agent.is_some() || request.is_null() || !request.list("tools").is_empty()),
            is_subagents: agent.is_some(),
            wants_stream: request["stream"] == true || request.is_null(),
            deadline: Box::pin(sleep(self.silence_limit.saturating_sub(waited))),
            call_failures: Arc::clone(self),
            conversation,
            session: session.map(str::to_owned),
            model: request.string("model").unwrap_or_default(),
            status: 200,
            head: Vec::new(),
            open_block: None,
            is_settled: false,
        }
    }
}

/// One call, from its request to the end of its reply.
pub(super) struct Call {
    call_failures: Arc<CallFailures>,
    conversation: String,
    /// The agent's id for its session. A skill's own call has none.
    pub session: Option<String>,
    /// The one that was asked for.
    pub model: String,
    matters: bool,
    is_subagents: bool,
    wants_stream: bool,
    deadline: Pin<Box<Sleep>>,
    status: u16,
    /// The start of the reply, to quote if it is an error.
    head: Vec<u8>,
    /// The type of the content block that has begun and not ended.
    open_block: Option<String>,
    is_settled: bool,
}

impl Call {
    /// For while there is nothing to read. It wakes the task at the limit.
    pub fn poll_silence(&mut self, context: &mut Context) {
        if self.deadline.as_mut().poll(context).is_ready() {
            let why = format!(
                "the run was stopped at the limit of {} ms without a byte from the model; {} changes it",
                self.call_failures.silence_limit.as_millis(),
                Var::ModelSilence.name()
            );
            let _ = self.call_failures.silence.set(Interruption { mishap: Mishap::Infrastructure, why });
        }
    }

    pub fn answered(&mut self, status: u16, headers: &HeaderMap) {
        self.status = status;
        self.heard(&[]);
        // A reply that we cannot read must not be taken for a broken one.
        if status == 200 && headers.get(hyper::header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            self.settle(None);
        }
    }

    pub fn heard(&mut self, bytes: &[u8]) {
        self.head.extend(bytes.iter().take(QUOTED_BYTES - self.head.len()));
        self.deadline.as_mut().reset(Instant::now() + self.call_failures.silence_limit);
    }

    /// An event of a stream, or the whole of a reply that is not streamed.
    pub fn read(&mut self, event: &Value) {
        if [event, &event["delta"]].iter().any(|part| part[SAFEGUARD_RESULTS].is_array()) {
            self.call_failures.has_seen_review.store(true, Ordering::Relaxed);
        }
        let is_last = event["type"] == "message_stop" || event["delta"]["stop_reason"].is_string();
        match event.text("type") {
            _ if self.status != 200 => {}
            Some("content_block_start") => self.open_block = event["content_block"].string("type"),
            Some("content_block_stop") => self.open_block = None,
            Some("error") => {
                let mishap = Mishap::of_refusal(None, &event.to_string()).unwrap_or(Mishap::Infrastructure);
                self.fail(mishap, format!("broke off with {}", quote(event)));
            }
            _ if event["content"].is_array() || (is_last && self.open_block.is_none()) => self.settle(None),
            _ => {}
        }
    }

    /// The body is over, cleanly or not.
    pub fn ended(&mut self) {
        if self.status == 200 {
            let is_in_call = self.open_block.as_ref().is_some_and(|kind| kind.ends_with("tool_use"));
            let place = if is_in_call { " inside a tool call" } else { "" };
            return self.fail(Mishap::Infrastructure, format!("was cut short{place}"));
        }
        let text = String::from_utf8_lossy(&self.head).into_owned();
        let said = json::parse(&text).map_or_else(|_| excerpt(&text, 300), |error| quote(&error));
        match Mishap::of_refusal(Some(self.status.into()), &text) {
            Some(mishap) => self.fail(mishap, format!("was HTTP {}: {said}", self.status)),
            None => self.settle(None),
        }
    }

    fn fail(&mut self, mishap: Mishap, how: String) {
        let whose = if self.is_subagents { " to a sub-agent" } else { "" };
        let remedy = match mishap {
            Mishap::AgentTooOld => " (the agent is too old for the model: choose a newer baseline, or another model)",
            _ => "",
        };
        self.settle(Some(Interruption { mishap, why: format!("the model's reply{whose} {how}{remedy}") }));
    }

    fn settle(&mut self, interruption: Option<Interruption>) {
        // After a broken stream the agent asks for a plain reply. It cannot use another stream, so the first cause stands.
        let is_unusable = !self.wants_stream && (self.head.starts_with(b"event:") || self.head.starts_with(b"data:"));
        if std::mem::replace(&mut self.is_settled, true) || !self.matters || is_unusable {
            return;
        }
        let mut standing = lock(&self.call_failures.standing);
        match interruption {
            Some(interruption) => standing.insert(self.conversation.clone(), interruption),
            None => standing.shift_remove(&self.conversation),
        };
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.status != 200 {
            self.ended();
        } else if !self.is_settled {
            let waited = self
                .call_failures
                .silence_limit
                .saturating_sub(self.deadline.deadline().duration_since(Instant::now()));
            lock(&self.call_failures.unanswered_for).insert(self.conversation.clone(), waited);
            if waited > STALL {
                self.fail(Mishap::Infrastructure, format!("stalled for {} s", waited.as_secs()));
            }
        }
    }
}

/// An error of the Messages API, by its type and message.
fn quote(reply: &Value) -> String {
    match reply["error"].text("type").zip(reply["error"].text("message")) {
        Some((kind, message)) => excerpt(&format!("{kind}: {message}"), 300),
        None => excerpt(&reply.to_string(), 300),
    }
}
