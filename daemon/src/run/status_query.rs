//! Adds to the agent's log what the verdict needs and the agent does not print unasked.

use super::Run;
use super::drive::{Driver, Exchange};
use super::recorder::Recorder;
use cowork_store::file_tree::Tree;
use cowork_types::agent::event::Event;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::faults::{Code, DECLARED_LINE, FAULT_LINE, Fault, HOST_LOOP_LINE, SERVERS_LINE};
use cowork_types::evidence::observation::Observation;
use cowork_types::files::Files;
use cowork_types::json::{self, Fields, merged, present, to_value};
use cowork_types::pattern;
use cowork_types::tools::is_own_server;
use cowork_verdict::fold::faults::hooks;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

const STATUS_ID: &str = "cowork-mcp-status";
/// The agent itself gives up on a server after 30 s.
const CONNECT_LIMIT: Duration = Duration::from_secs(35);
const POLL_GAP: Duration = Duration::from_millis(200);
const MAX_SERVER_LOG_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct StatusQuery {
    has_declared: bool,
    has_servers: bool,
    /// Holds the agent's stdin open, and so the agent alive, from the end of a turn until its servers have settled.
    asking: Option<(mpsc::Sender<String>, Instant)>,
}

fn log(recorder: &mut Recorder, subtype: &str, fields: Value) {
    let data = merged([json!({"type": "system", "subtype": subtype}), fields]);
    recorder.agent_line(&data.to_string());
    recorder.observe(Observation::Agent(Event::System { subtype: subtype.into(), data }));
}

fn ask_status(stdin: mpsc::Sender<String>, after: Duration) {
    let request = json!({"type": "control_request", "request_id": STATUS_ID, "request": {"subtype": "mcp_status"}});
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
                status_query.has_servers = !declared.servers.is_empty() || !names.all(is_own_server);
                if std::mem::replace(&mut status_query.has_declared, true) {
                    return;
                }
                if *declared != Declared::default() {
                    log(self.recorder, DECLARED_LINE, to_value(declared));
                }
                if self.run.plan.is_host_loop() {
                    let (outputs, rewrites) =
                        (self.run.launch.places.of("outputs"), self.run.plan.behaviour.shell_rewrites_plugin_paths);
                    log(self.recorder, HOST_LOOP_LINE, json!({"outputs": outputs, "rewritesPluginPaths": rewrites}));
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

            Some(present(json!({"name": name, "status": server["status"], "error": server["error"]})))
        };
        let servers = Value::from_iter(servers.iter().filter_map(digest));
        log(self.recorder, SERVERS_LINE, json!({"servers": servers}));
        true
    }
}

impl Run<'_> {
    /// The errors in the log that the agent keeps of a server, under its home. At `protocol` that is the user's, and is not read.
    fn server_errors(&self, name: &str) -> Option<Vec<String>> {
        let home = if self.plan.is_host_loop() { self.launch.places.config.clone().into() } else { self.dir.session() };
        let home = Tree::open(&home, Vec::new()).ok()?;
        let folder = format!("/mcp-logs-{}/", pattern!("[^A-Za-z0-9]").replace_all(name, "-"));
        let logs = home.walk(".cache/claude-cli-nodejs", &|_| true).files;
        let log = home.read(&logs.iter().rfind(|log| log.path.contains(&folder))?.path, MAX_SERVER_LOG_BYTES).ok()?;
        let log = String::from_utf8_lossy(&log);
        Some(log.lines().filter_map(|line| json::parse::<Value>(line).ok()?.string("error")).collect())
    }

    /// Adds what a failed server printed. Its status may also say only that an earlier attempt failed, and not why.
    fn with_cause(&self, mut server: Value) -> Value {
        let name = server.text("name").filter(|_| server["status"] != "connected");
        let errors = name.and_then(|name| self.server_errors(name)).unwrap_or_default();
        let stderr: String = errors.iter().filter_map(|error| error.strip_prefix("Server stderr: ")).collect();
        if !stderr.is_empty() {
            server["stderr"] = stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(2000))..].into();
        }
        if let Some(first) = errors.iter().find(|error| error.starts_with("Connection failed"))
            && server.text("error").is_none_or(|error| error.starts_with("Skipping connection"))
        {
            server["error"] = first.as_str().into();
        }
        server
    }

    /// Logs the faults that are known only once the agent has exited.
    pub(super) fn log_last_faults(&self, recorder: &mut Recorder) {
        let settled = recorder.fold.last_system(SERVERS_LINE).map_or(&[][..], |line| line.list("servers"));
        let explained = Vec::from_iter(settled.iter().map(|server| self.with_cause(server.clone())));
        if explained != settled {
            log(recorder, SERVERS_LINE, json!({"servers": explained}));
        }
        let of_script = self.gateway.scripted().into_iter().flat_map(|script| script.player().take_faults());
        let of_hooks = hooks::at_session_end(&recorder.stderr_tail, &self.plan.catalog.declared);
        for fault in of_script.map(|why| Fault::new(Code::ModelScript, why)).chain(of_hooks) {
            log(recorder, FAULT_LINE, to_value(fault));
        }
    }
}
