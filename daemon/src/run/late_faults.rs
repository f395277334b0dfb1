//! The faults that are known only once the agent has exited.

use super::Run;
use super::recorder::Recorder;
use cowork_store::file_tree::Tree;
use cowork_types::cloud::CLOUD;
use cowork_types::evidence::faults::{Code, FAULT_LINE, Fault, SERVERS_LINE};
use cowork_types::files::Files;
use cowork_types::json::{self, Fields, to_value};
use cowork_types::pattern;
use cowork_verdict::fold::faults::hooks;
use serde_json::{Value, json};

const MAX_SERVER_LOG_BYTES: u64 = 4 << 20;

impl Run<'_> {
    /// The errors in the log that the agent keeps of a server, under its home. At `protocol` that is the user's, and is not read.
    fn server_errors(&self, name: &str) -> Option<Vec<String>> {
        let home = match &self.container {
            Some(container) => Tree::open(&container.root, Vec::new()).and_then(|root| root.beneath(&CLOUD.home[1..])),
            None if self.plan.is_host_loop() => Tree::open(self.launch.places.config.as_ref(), Vec::new()),
            None => Tree::open(&self.dir.session(), Vec::new()),
        };
        let home = home.ok()?;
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

    pub(super) fn log_last_faults(&self, recorder: &mut Recorder) {
        let settled = recorder.fold.last_system(SERVERS_LINE).map_or(&[][..], |line| line.list("servers"));
        let explained = Vec::from_iter(settled.iter().map(|server| self.with_cause(server.clone())));
        if explained != settled {
            recorder.system_line(SERVERS_LINE, json!({"servers": explained}));
        }
        let of_script = self.gateway.scripted().into_iter().flat_map(|script| script.player().take_faults());
        let of_hooks = hooks::at_session_end(&recorder.stderr_tail, &self.plan.catalog.declared);
        for fault in of_script.map(|why| Fault::new(Code::ModelScript, why)).chain(of_hooks) {
            recorder.system_line(FAULT_LINE, to_value(fault));
        }
    }
}
