//! Adds to the agent's log what the verdict needs and the agent does not print unasked.

use super::{Driver, Exchange};
use crate::mcp::Relay;
use cowork_plan::connectors::why_withheld;
use cowork_types::agent::event::Event;
use cowork_types::agent::frames::mcp_status_frame;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::faults::{DECLARED_LINE, HOST_LOOP_LINE, SERVERS_LINE};
use cowork_types::json::{self, Fields, present, to_value};
use cowork_types::tools::is_own_server;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

const STATUS_ID: &str = "cowork-mcp-status";
/// The agent itself gives up on a server after 30 s.
const CONNECT_LIMIT: Duration = Duration::from_secs(35);
const POLL_GAP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct StatusQuery {
    has_declared: bool,
    has_servers: bool,
    /// Holds the agent's stdin open, and so the agent alive, from the end of a turn until its servers have settled.
    asking: Option<(mpsc::Sender<String>, Instant)>,
}

fn ask_status(stdin: mpsc::Sender<String>, after: Duration) {
    let request = mcp_status_frame(STATUS_ID);
    tokio::spawn(async move {
        tokio::time::sleep(after).await;
        stdin.send(format!("{request}\n")).await
    });
}

impl Driver<'_, '_> {
    pub(super) fn query_status(&mut self, exchange: &mut Exchange, event: &Event) {
        let (status_query, script, declared) =
            (&mut exchange.status_query, self.run.gateway.scripted(), &self.run.plan.catalog.declared);
        match (event, script) {
            (Event::Init(init), _) => {
                let mut names = init.mcp_servers.iter().filter_map(|server| server.text("name"));
                status_query.has_servers = !declared.servers.is_empty()
                    || !self.run.plan.connectors.withheld.is_empty()
                    || !names.all(is_own_server);
                if std::mem::replace(&mut status_query.has_declared, true) {
                    return;
                }
                if *declared != Declared::default() {
                    self.recorder.system_line(DECLARED_LINE, to_value(declared));
                }
                if self.run.plan.is_host_loop() {
                    let (outputs, rewrites) =
                        (self.run.launch.places.of("outputs"), self.run.plan.behaviour.shell_rewrites_plugin_paths);
                    self.recorder
                        .system_line(HOST_LOOP_LINE, json!({"outputs": outputs, "rewritesPluginPaths": rewrites}));
                }
            }
            (Event::System { subtype, data }, Some(script)) if subtype == "task_started" => {
                data.text("task_id").zip(data.text("tool_use_id")).inspect(|(agent, call)| script.bind(agent, call));
            }
            (Event::ToolResult(result), Some(script)) => {
                script.player().settle(result.call_id.as_deref().unwrap_or_default(), result.is_error, &result.text)
            }
            (Event::Result(_), _) if status_query.has_servers && status_query.asking.is_none() => {
                status_query.asking = exchange.stdin.clone().map(|stdin| (stdin, Instant::now()));
                exchange.stdin.iter().for_each(|stdin| ask_status(stdin.clone(), Duration::ZERO));
            }
            _ => {}
        }
    }

    /// Whether the line answers our own question. It holds each server's headers, so only a digest of it is logged.
    pub(super) fn read_status(&mut self, exchange: &mut Exchange, line: &str) -> bool {
        let is_ours = |frame: &Value| frame["response"]["request_id"] == STATUS_ID;
        let Some((stdin, since)) = &exchange.status_query.asking else { return false };
        let Some(frame) = json::parse(line).ok().filter(is_ours) else { return false };
        let servers = frame["response"]["response"].list("mcpServers");
        if servers.iter().any(|server| server["status"] == "pending") && since.elapsed() < CONNECT_LIMIT {
            ask_status(stdin.clone(), POLL_GAP);
            return true;
        }
        exchange.status_query.asking = None;
        let digest = |server: &Value| {
            let name = server.text("name").filter(|name| !is_own_server(name))?;
            let tools = Vec::from_iter(server.list("tools").iter().map(|tool| &tool["name"]));
            Some(present(json!({"name": name, "status": server["status"], "error": server["error"], "tools": tools})))
        };
        let (withheld, why) = (self.run.plan.connectors.withheld.iter(), why_withheld(&self.run.plan.session.mcp));
        let withheld = withheld.map(|name| json!({"name": name, "status": "disabled", "error": why}));
        let servers = servers.iter().filter_map(digest).chain(withheld);
        let servers = Value::from_iter(servers.chain(self.servers.relays.iter().map(Relay::status)));
        self.recorder.system_line(SERVERS_LINE, json!({"servers": servers}));
        true
    }
}
