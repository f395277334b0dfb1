//! The agent has no switch for one server of a plugin, so its entry is taken out of the run's copy of that plugin.

use crate::Plan;
use crate::mounts::Mount;
use crate::mounts::staged::{MANIFEST, read_staged, real_place};
use cowork_types::json;
use serde_json::Value;
use std::path::PathBuf;

/// Says whether there was one. `value` is a file of servers, or what a manifest has under `mcpServers`.
fn remove(value: &mut Value, keys: &[&str]) -> bool {
    match value {
        Value::Array(sources) => sources.iter_mut().map(|it| remove(it, keys)).filter(|found| *found).count() > 0,
        Value::Object(fields) => match fields.get_mut("mcpServers") {
            Some(servers) => remove(servers, keys),
            None => keys.iter().filter_map(|key| fields.shift_remove(*key)).count() > 0,
        },
        _ => false,
    }
}

impl Plan {
    /// Each file of the plugin that declares a server which is not to start, with its text less that server.
    pub fn without_replaced_servers(&self, plugin: &Mount) -> Vec<(PathBuf, String)> {
        let own = self.catalog.servers.iter().filter(|server| server.plugin_at == plugin.at);
        let keys =
            Vec::from_iter(own.filter(|server| self.connectors.replaces(&server.name)).map(|server| &*server.key));
        let read =
            |path: &str| json::parse::<Value>(&read_staged(plugin, path.as_ref())?).ok().filter(|_| !keys.is_empty());
        let named = read(MANIFEST).unwrap_or_default()["mcpServers"].take();
        let files = [&named].into_iter().chain(named.as_array().into_iter().flatten()).filter_map(Value::as_str);
        let edit = |path: &str| {
            let mut file = read(path).filter(|_| path != MANIFEST || !named.is_null())?;
            remove(&mut file, &keys).then_some(())?;
            Some((real_place(plugin, path.as_ref())?, format!("{file:#}\n")))
        };
        [MANIFEST, ".mcp.json"].into_iter().chain(files).filter_map(edit).collect()
    }
}
