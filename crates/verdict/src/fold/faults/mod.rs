//! What the agent reports as broken in a plugin, whatever the scenario asserts.

pub mod hooks;
mod servers;

use super::event_log::EventLog;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::faults::{Code, FAULT_LINE, Fault, quote};
use cowork_types::json::Fields;
use cowork_types::pattern;
use serde::Deserialize;
use serde_json::Value;

pub fn derive(log: &EventLog, declared: &Declared, evidence: &mut Evidence) {
    let mut faults = indexmap::IndexSet::new();
    faults.extend(log.init.iter().flat_map(|init| &init.plugin_errors).map(of_plugin));
    faults.extend(declared.unreadable.iter().map(|why| Fault::new(Code::PluginError, why.clone())));
    faults.extend(hooks::failed(log, declared));
    faults.extend(servers::derive(log, declared, evidence));
    faults.extend(super::skills::faults(log, declared));
    faults.extend(log.system_events(FAULT_LINE).filter_map(|line| Fault::deserialize(line).ok()));
    evidence.faults = faults.into_iter().collect();
}

fn of_plugin(error: &Value) -> Fault {
    let [plugin, kind, message] = ["plugin", "type", "message"].map(|key| error.text(key).unwrap_or_default());
    let lacks_value = pattern!("(?i)missing environment variable|user.?config|needs? config").is_match(message);
    match kind.starts_with("mcp") && (lacks_value || kind.contains("duplicate")) {
        true => {
            Fault::new(Code::McpServerUntested, format!("an MCP server of {plugin} was not tested: {}", quote(message)))
        }
        false => Fault::new(Code::PluginError, format!("the agent could not load all of {plugin}: {}", quote(message))),
    }
}
