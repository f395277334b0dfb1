//! Loopback HTTP servers: a stand-in for the Messages API, a website, a proxy or a download site.

use serde_json::{Value, json};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone)]
pub struct Seen {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub bytes: Vec<u8>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

pub struct Server {
    pub port: u16,
    listener: Arc<tiny_http::Server>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    /// `answer` writes the whole response, and so decides when each byte is sent.
    pub fn start(answer: impl Fn(&Seen, &mut dyn Write) + Send + Sync + 'static) -> Self {
        let listener = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let server = Self {
            port: listener.server_addr().to_ip().unwrap().port(),
            listener: listener.clone(),
            seen: Arc::default(),
        };
        let (seen, answer) = (server.seen.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut request in listener.incoming_requests() {
                let (seen, answer) = (seen.clone(), answer.clone());
                std::thread::spawn(move || {
                    let headers = request
                        .headers()
                        .iter()
                        .map(|header| (header.field.to_string().to_lowercase(), header.value.to_string()))
                        .collect();
                    let mut bytes = Vec::new();
                    let _ = request.as_reader().read_to_end(&mut bytes);
                    let (method, body) = (request.method().to_string(), String::from_utf8_lossy(&bytes).into());
                    let this = Seen { method, url: request.url().into(), headers, body, bytes };
                    seen.lock().unwrap().push(this.clone());
                    answer(&this, &mut request.into_writer());
                });
            }
        });
        server
    }

    /// A model that takes these turns, and starts again with each conversation.
    pub fn model(turns: Vec<Value>) -> Self {
        Self::start(move |seen, out| {
            let request: Value = serde_json::from_str(&seen.body).unwrap();
            let messages = request["messages"].as_array().unwrap();
            let root = seen
                .body
                .split("/sessions/")
                .nth(1)
                .unwrap_or_default()
                .split(['/', '\\', '"', ' ', '`'])
                .next()
                .unwrap();
            let blocks = &turns[messages.iter().filter(|message| message["role"] == "assistant").count()];
            let blocks = blocks.to_string().replace("{{root}}", &format!("/sessions/{root}"));
            turn(out, &serde_json::from_str(&blocks).unwrap());
        })
    }

    /// It takes requests, and never says a word.
    pub fn silent() -> Self {
        Self::start(|_, _| std::thread::sleep(std::time::Duration::from_secs(600)))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.unblock();
    }
}

/// `headers` are whole lines, each ending in CRLF.
pub fn respond(out: &mut dyn Write, status: u16, headers: &str, body: impl AsRef<[u8]>) {
    let head = format!("HTTP/1.1 {status} Status\r\n{headers}content-length: {}\r\n\r\n", body.as_ref().len());
    let _ = out.write_all(&[head.as_bytes(), body.as_ref()].concat()).and_then(|()| out.flush());
}

pub fn say(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

pub fn call(name: &str, input: Value) -> Value {
    json!([{"type": "tool_use", "name": name, "input": input}])
}

pub fn bash(command: &str) -> Value {
    call("Bash", json!({"command": command}))
}

/// One streamed assistant message.
pub fn turn(out: &mut dyn Write, blocks: &Value) {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    let serial = SERIAL.fetch_add(1, SeqCst);
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    let message = json!({"id": format!("msg_{serial}"), "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": [], "usage": usage});
    let (mut events, mut stop_reason) = (vec![json!({"type": "message_start", "message": message})], "end_turn");
    for (index, block) in blocks.as_array().unwrap().iter().enumerate() {
        let (start, delta) = if block["type"] == "text" {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": block["text"]}))
        } else {
            stop_reason = "tool_use";
            let start = json!({"type": "tool_use", "id": format!("toolu_{serial}_{index}"), "name": block["name"], "input": {}});
            (start, json!({"type": "input_json_delta", "partial_json": block["input"].to_string()}))
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    // A newer agent runs no shell command without the API's review of it.
    let calls = events.iter().filter_map(|event| event["content_block"]["id"].as_str());
    let verdicts: Value = calls.map(|id| (id, json!({"type": "evaluated", "outcome": "not_flagged"}))).collect();
    let review = json!([{"type": "dangerous_tool_use", "status": {"type": "available", "tool_uses": verdicts}}]);
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason, "safeguard_results": review}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    let body: String =
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect();
    respond(out, 200, "content-type: text/event-stream\r\n", body);
}
