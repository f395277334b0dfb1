//! Scripts and recordings as the model: the gateway answers the Messages API itself, and nothing leaves the machine.

use super::{Response, SAFEGUARD_RESULTS, api_error, json_reply, reply, unserved};
use crate::observer::Observer;
use crate::player::{ModelRequest, Player, Reply};
use cowork_types::Note;
use cowork_types::evidence::observation::Observation;
use cowork_types::json::{self, Fields};
use cowork_types::tools::MODEL_HOST;
use http_body_util::BodyExt;
use http_body_util::Limited;
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, StatusCode};
use serde_json::{Value, json};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use tokio::sync::Notify;

const MAX_REQUEST_BYTES: usize = 64 << 20;
const BYTES_PER_TOKEN: usize = 4;
/// How long a sub-agent with a twin waits for the agent to name its call, before it takes the first that fits.
const BIND_LIMIT: Duration = Duration::from_secs(3);

pub struct Scripted {
    player: Mutex<Player>,
    bound: Notify,
}

impl Scripted {
    pub fn new(player: Player) -> Self {
        Self { player: Mutex::new(player), bound: Notify::new() }
    }

    pub fn player(&self) -> MutexGuard<'_, Player> {
        crate::lock(&self.player)
    }

    pub fn bind(&self, agent_id: &str, call_id: &str) {
        self.player().bind(agent_id, call_id);
        self.bound.notify_waiters();
    }

    async fn play(&self, headers: &HeaderMap, body: &Value) -> Reply {
        let [session_id, agent_id] =
            ["x-claude-code-session-id", "x-claude-code-agent-id"].map(|name| headers.get(name)?.to_str().ok());
        let mut can_wait = true;
        loop {
            let bound = self.bound.notified();
            let reply = self.player().respond(&ModelRequest {
                session_id,
                agent_id,
                body,
                now: jiff::Timestamp::now(),
                can_wait,
            });
            if reply != Reply::Undecided {
                return reply;
            }
            can_wait = tokio::time::timeout(BIND_LIMIT, bound).await.is_ok();
        }
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        input: &super::ModelInput,
        observer: &Observer,
    ) -> Response {
        let (parts, body) = request.into_parts();
        let bytes =
            Limited::new(body, MAX_REQUEST_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let body: Value = match parts.uri.path() {
            "/v1/messages" => {
                input.add(&bytes);
                json::parse(&String::from_utf8_lossy(&bytes)).unwrap_or_default()
            }
            // The agent asks before it reads a large file.
            "/v1/messages/count_tokens" => {
                return json_reply(StatusCode::OK, &json!({"input_tokens": bytes.len() / BYTES_PER_TOKEN}));
            }
            path => return unserved(path),
        };
        match self.play(&parts.headers, &body).await {
            Reply::Turn(content) if body["stream"] == true => {
                reply(StatusCode::OK, "text/event-stream", event_stream(message(content, &body)))
            }
            Reply::Turn(content) => json_reply(StatusCode::OK, &message(content, &body)),
            Reply::Unscripted | Reply::Undecided => {
                let what = "a web search or the skill's own API call asked the model something";
                observer
                    .note(Note::Warning(format!("{what}; this run has no answer for that, so it got an error")))
                    .await;
                observer.observe(Observation::Unreached { host: MODEL_HOST.into(), at_ms: crate::epoch_ms() }).await;
                api_error(StatusCode::BAD_REQUEST, "No model is behind this run")
            }
            Reply::Refused => api_error(StatusCode::BAD_REQUEST, "No model is behind this run"),
            Reply::Fault(why) => {
                observer.observe(Observation::ScriptFault(why)).await;
                api_error(StatusCode::BAD_REQUEST, "The turns that stand in for the model do not fit this run")
            }
        }
    }
}

/// No model ran, so no token was used.
fn message(content: Vec<Value>, request: &Value) -> Value {
    let stop_reason = if content.iter().any(|block| block["type"] == "tool_use") { "tool_use" } else { "end_turn" };
    let results = safeguard_results(&content, request);
    let mut message = json!({
        "id": format!("msg_{}", uuid::Uuid::new_v4().simple()), "type": "message", "role": "assistant", "model": request["model"],
        "content": content, "stop_reason": stop_reason, "stop_sequence": null, "usage": {"input_tokens": 0, "output_tokens": 0},
    });
    if !results.is_empty() {
        message[SAFEGUARD_RESULTS] = results.into();
    }
    message
}

/// A newer agent asks the API to review each tool call, and runs no shell command without a verdict. These calls are the
/// test's own, so none is flagged.
fn safeguard_results(content: &[Value], request: &Value) -> Vec<Value> {
    let calls = content.iter().filter(|block| block["type"] == "tool_use").filter_map(|block| block.string("id"));
    let verdicts: Value = calls.map(|id| (id, json!({"type": "evaluated", "outcome": "not_flagged"}))).collect();
    let answer = |kind| match kind {
        "dangerous_tool_use" => json!({"type": kind, "status": {"type": "available", "tool_uses": verdicts}}),
        _ => json!({"type": kind, "status": {"type": "unsupported"}}),
    };
    request.list("safeguards").iter().filter_map(|safeguard| safeguard.text("type")).map(answer).collect()
}

fn event_stream(mut message: Value) -> String {
    let content = std::mem::replace(&mut message["content"], json!([]));
    let mut ending = json!({"stop_reason": message["stop_reason"].take(), "stop_sequence": null});
    if let Some(results) = message.as_object_mut().and_then(|message| message.remove(SAFEGUARD_RESULTS)) {
        ending[SAFEGUARD_RESULTS] = results;
    }
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, mut block) in content.as_array().into_iter().flatten().cloned().enumerate() {
        let delta = match block["type"] == "text" {
            true => json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], "".into())}),
            false => {
                json!({"type": "input_json_delta", "partial_json": std::mem::replace(&mut block["input"], json!({})).to_string()})
            }
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 0}}));
    events.push(json!({"type": "message_stop"}));
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
        .collect()
}
