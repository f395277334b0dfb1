//! The control protocol up to the prompt, which a standby agent goes through with no driver.

use crate::mcp::handshake;
use crate::run::Run;
use crate::run::drive::HeadStart;
use cowork_plan::Plan;
use cowork_types::agent::frames::{self, INITIALIZE_ID};
use cowork_types::error::Context;
use cowork_types::json::{self, Fields};
use cowork_types::{Error, Result};
use serde_json::Value;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::Instant;

const STATUS_ID: &str = "cowork-standby-status";
/// A cold agent takes its prompt while its servers connect, and a call of one's tool waits 10 s for it.
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// A short cold run can be over before a server that takes longer has connected.
const PROMPT_CONNECT: Duration = Duration::from_millis(300);
const POLL_GAP: Duration = Duration::from_millis(25);
/// For an agent that should be idle.
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
const MAX_PRINTED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Opening {
    head_start: HeadStart,
    /// What follows the last whole line.
    unread: Vec<u8>,
    /// Each message to one of the daemon's MCP servers: the server, the message and the reply.
    replies: Vec<(String, Value, Value)>,
    /// What the agent said of its servers once they had settled.
    servers: Value,
    pub has_seen_hooks: bool,
    pub has_slow_server: bool,
    /// From then on, anything but a handshake is a sign that time has done what it does not do in a cold run.
    is_over: bool,
}

async fn write(stdio: &mut DuplexStream, frame: &Value) -> Result<()> {
    stdio.write_all(format!("{frame}\n").as_bytes()).await.cannot("write to the agent")
}

fn unexpected(frame: &Value) -> Error {
    let kind = frame.text("subtype").or(frame["request"].text("subtype")).or(frame.text("type"));
    Error::runtime(format!("the agent printed `{}` before its prompt", kind.unwrap_or_default()))
}

impl Opening {
    async fn send(&mut self, stdio: &mut DuplexStream, frame: &Value) -> Result<()> {
        write(stdio, frame).await?;
        self.head_start.sent.insert(frame.to_string());
        Ok(())
    }

    /// The next frame that is not a part of an MCP handshake. Nothing is lost if it is cancelled while it waits.
    async fn next(&mut self, plan: &Plan, stdio: &mut DuplexStream) -> Result<Value> {
        loop {
            let Some(end) = memchr::memchr(b'\n', &self.unread) else {
                let is_too_much = self.head_start.printed.len() + self.unread.len() > MAX_PRINTED_BYTES;
                if is_too_much || stdio.read_buf(&mut self.unread).await.cannot("read from the agent")? == 0 {
                    return Err(Error::runtime("the agent has ended, or prints too much"));
                }
                continue;
            };
            let line = Vec::from_iter(self.unread.drain(..=end));
            let frame: Value = json::parse(&String::from_utf8_lossy(&line)).unwrap_or_default();
            // It holds each server's headers, and a cold run's log has no such line.
            if frame["response"]["request_id"] != STATUS_ID {
                self.head_start.printed.extend(line);
            }
            let (server, message) = (frame["request"].text("server_name"), &frame["request"]["message"]);
            let reply = server.and_then(|server| Some((server, handshake(plan, &[], server, message)?)));
            let Some((id, (server, reply))) = frame.text("request_id").zip(reply) else { return Ok(frame) };
            self.send(stdio, &frames::reply_frame(id, &reply)).await?;
            self.replies.push((server.into(), message.clone(), reply));
        }
    }

    async fn ask_of_servers(&mut self, plan: &Plan, stdio: &mut DuplexStream) -> Result<Value> {
        write(stdio, &frames::mcp_status_frame(STATUS_ID)).await?;
        loop {
            match self.next(plan, stdio).await? {
                mut frame if frame["response"]["request_id"] == STATUS_ID => {
                    return Ok(frame["response"]["response"].take());
                }
                other if self.is_over || other["type"] == "control_request" => return Err(unexpected(&other)),
                _ => {}
            }
        }
    }

    /// Returns once the hooks have ended and the servers have settled.
    pub async fn begin(&mut self, run: &Run<'_>, stdio: &mut DuplexStream) -> Result<()> {
        let (plan, began, mut open_hooks) = (&run.plan, Instant::now(), 0);
        self.send(stdio, &frames::initialize_frame(&run.launch.initialize)).await?;
        loop {
            let frame = self.next(plan, stdio).await?;
            match (frame.text("type"), frame.text("subtype")) {
                _ if frame["response"]["request_id"] == INITIALIZE_ID => break,
                (Some("system"), Some("hook_started")) => (open_hooks, self.has_seen_hooks) = (open_hooks + 1, true),
                (Some("system"), Some("hook_response")) => open_hooks -= 1,
                (Some("control_request"), _) => return Err(unexpected(&frame)),
                _ => {}
            }
        }
        self.head_start.took = began.elapsed();
        if open_hooks != 0 {
            return Err(Error::runtime("a hook runs on in the background"));
        }
        let ours = run.launch.initialize.list("sdkMcpServers");
        loop {
            self.servers = self.ask_of_servers(plan, stdio).await?;
            let is_pending = self.servers.list("mcpServers").iter().any(|server| server["status"] == "pending");
            let listings = self.replies.iter().filter(|(_, message, _)| message["method"] == "tools/list").count();
            let is_listed = |name: &Value| self.servers.list("mcpServers").iter().any(|server| server["name"] == *name);
            if !is_pending && listings >= ours.len() && ours.iter().all(is_listed) {
                self.is_over = true;
                return Ok(());
            }
            let waited = began.elapsed() - self.head_start.took;
            self.has_slow_server |= is_pending && waited > PROMPT_CONNECT;
            if waited > CONNECT_LIMIT {
                return Err(Error::runtime("a server is so slow to connect that a cold agent might not wait for it"));
            }
            tokio::time::sleep(POLL_GAP).await;
        }
    }

    /// Ends only with an error.
    pub async fn stay_quiet(&mut self, plan: &Plan, stdio: &mut DuplexStream) -> Result<()> {
        Err(unexpected(&self.next(plan, stdio).await?))
    }

    /// That the agent is alive, and no server has died or changed its tools.
    pub async fn confirm(&mut self, plan: &Plan, stdio: &mut DuplexStream) -> Result<()> {
        let asked = tokio::time::timeout(ANSWER_LIMIT, self.ask_of_servers(plan, stdio));
        match asked.await.cannot("hear from the agent")?? {
            servers if servers == self.servers => Ok(()),
            _ => Err(Error::runtime("a server has changed while it waited")),
        }
    }

    /// Whether a run of this plan would have told the agent the same of its servers and their tools.
    pub fn suits(&self, plan: &Plan) -> bool {
        self.replies
            .iter()
            .all(|(server, message, reply)| handshake(plan, &[], server, message).as_ref() == Some(reply))
    }

    pub fn into_head_start(mut self) -> HeadStart {
        self.head_start.printed.extend(self.unread);
        self.head_start
    }
}
