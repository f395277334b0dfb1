//! A plugin's MCP server as the cloud lane has it: a program on the user's computer, whose tools Desktop relays.

use crate::lock;
use cowork_guest::frame::{Command, Exit};
use cowork_plan::cloud::bridge::{Bridged, Start};
use cowork_sandbox::{Handle, Process};
use cowork_types::json::{self, Fields, present};
use futures_util::StreamExt;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

/// The same as the agent gives a server that it starts itself.
const START_LIMIT: Duration = Duration::from_secs(30);
const CALL_LIMIT: Duration = Duration::from_secs(180);
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_PAGES: usize = 100;
const KEPT_STDERR_BYTES: usize = 2000;
const PROTOCOL_VERSION: &str = "2025-06-18";

pub struct Relay {
    name: String,
    prefix: String,
    tools: Vec<Value>,
    /// `None` unless it has connected. Calls take turns.
    connection: Option<tokio::sync::Mutex<Connection>>,
    /// The status that the agent would report, and why.
    trouble: Mutex<Option<(&'static str, String)>>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

struct Connection {
    lines: FramedRead<DuplexStream, AnyDelimiterCodec>,
    exit: Option<(oneshot::Receiver<Exit>, JoinHandle<()>)>,
    requests: u64,
}

impl Connection {
    async fn send(&mut self, message: Value) {
        // A server that has gone shows in what is read next.
        let _ = self.lines.get_mut().write_all(format!("{message}\n").as_bytes()).await;
    }

    async fn why_closed(&mut self) -> String {
        let Some((exit, stderr)) = self.exit.take() else { return "Connection closed".into() };
        let ended = tokio::time::timeout(Duration::from_secs(1), async { (exit.await, stderr.await) }).await;
        match ended {
            Ok((Ok(Exit::NotStarted(why)), _)) => format!("Executable not found, or not to be run: {why}"),
            Ok((Ok(Exit::Code(code)), _)) => format!("Connection closed, with exit code {code}"),
            _ => "Connection closed".into(),
        }
    }

    /// Returns the whole response. An error says why there is none.
    async fn ask(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})).await;
        while let Some(Ok(line)) = self.lines.next().await {
            let message: Value = json::parse(&String::from_utf8_lossy(&line)).unwrap_or_default();
            match (message.get("id"), message.text("method")) {
                (Some(id), Some("ping")) => self.send(json!({"jsonrpc": "2.0", "id": id, "result": {}})).await,
                (Some(id), Some(_)) => {
                    let error = json!({"code": super::NO_SUCH_SERVER, "message": "Method not found"});
                    self.send(json!({"jsonrpc": "2.0", "id": id, "error": error})).await;
                }
                (Some(id), None) if *id == self.requests => return Ok(message),
                _ => {}
            }
        }
        Err(self.why_closed().await)
    }

    async fn result_of(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let mut response = self.ask(method, params).await?;
        response.get_mut("result").map(Value::take).ok_or_else(|| format!("{method} failed: {}", response["error"]))
    }

    /// Returns the server's tools.
    async fn open(&mut self) -> Result<Vec<Value>, String> {
        let client = json!({"name": "cowork", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client});
        let has_tools = self.result_of("initialize", hello).await?["capabilities"].get("tools").is_some();
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in (0..MAX_PAGES).filter(|_| has_tools) {
            let page = self.result_of("tools/list", present(json!({"cursor": cursor}))).await?;
            tools.extend(page.list("tools").iter().filter(|tool| tool["name"].is_string()).cloned());
            cursor = page.string("nextCursor");
            if cursor.is_none() {
                break;
            }
        }
        Ok(tools)
    }
}

async fn keep_tail(mut stderr: DuplexStream, kept: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let mut kept = lock(&kept);
        kept.extend(&buffer[..count]);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }
}

impl Relay {
    /// `guest` is `None` only if no server is to be started.
    pub async fn start(Bridged { name, prefix, start }: Bridged, guest: Option<Handle<'_>>) -> Self {
        let (trouble, stderr) = Default::default();
        let mut relay = Self { name, prefix, tools: Vec::new(), connection: None, trouble, stderr };
        let (Ok(Start { argv, env, cwd }), Some(guest)) = (&start, guest) else {
            relay.trouble = Some(("disabled", start.err().unwrap_or_default().into())).into();
            return relay;
        };
        let command = Command { cwd: cwd.clone().unwrap_or("/tmp".into()), argv: argv.clone(), env: env.clone() };
        let Process { stdio, stderr, exit, .. } = guest.spawn(command).await;
        let mut connection = Connection {
            lines: FramedRead::new(
                stdio,
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
            ),
            exit: Some((exit, tokio::spawn(keep_tail(stderr, Arc::clone(&relay.stderr))))),
            requests: 0,
        };
        let timed_out = || Err(format!("it did not answer in {} s", START_LIMIT.as_secs()));
        match tokio::time::timeout(START_LIMIT, connection.open()).await.unwrap_or_else(|_| timed_out()) {
            Ok(tools) => (relay.tools, relay.connection) = (tools, Some(connection.into())),
            Err(why) => relay.trouble = Some(("failed", why)).into(),
        }
        relay
    }

    /// In the shape in which the agent reports a server of its own.
    pub fn status(&self) -> Value {
        let Some((status, why)) = lock(&self.trouble).clone() else {
            return json!({"name": self.name, "status": "connected"});
        };
        let stderr = Some(String::from_utf8_lossy(&lock(&self.stderr)).into_owned()).filter(|said| !said.is_empty());
        present(json!({"name": self.name, "status": status, "error": why, "stderr": stderr}))
    }

    pub(super) fn declarations(&self) -> impl Iterator<Item = Value> {
        self.tools.iter().cloned().map(|mut tool| {
            tool["name"] = format!("{}__{}", self.prefix, tool.text("name").unwrap_or_default()).into();
            tool
        })
    }

    /// The server's own name for a tool, if it is one of its tools.
    pub(super) fn own_name<'a>(&self, relayed: &'a str) -> Option<&'a str> {
        let own = relayed.strip_prefix(&self.prefix)?.strip_prefix("__")?;
        self.tools.iter().any(|tool| tool["name"] == own).then_some(own)
    }

    /// The call's result, or its error's code and message.
    pub(super) async fn call(&self, own_name: &str, arguments: &Value) -> Result<Value, (i64, String)> {
        let asked = async {
            let params = json!({"name": own_name, "arguments": arguments.as_object().cloned().unwrap_or_default()});
            self.connection.as_ref().ok_or("Not connected")?.lock().await.ask("tools/call", params).await
        };
        let mut response = match tokio::time::timeout(CALL_LIMIT, asked).await {
            Ok(Ok(response)) => response,
            Ok(Err(why)) => {
                lock(&self.trouble).get_or_insert(("failed", why.clone()));
                return Err((super::SERVER_FAILED, why));
            }
            Err(_) => return Err((super::SERVER_FAILED, "Request timed out".into())),
        };
        response.get_mut("result").map(Value::take).ok_or_else(|| {
            let error = &response["error"];
            (error["code"].as_i64().unwrap_or(super::SERVER_FAILED), error.string("message").unwrap_or_default())
        })
    }
}
