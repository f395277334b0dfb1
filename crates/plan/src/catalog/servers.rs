//! The MCP servers that a plugin declares.

use crate::mounts::Mount;
use crate::mounts::staged::read_staged;
use cowork_types::evidence::declared::{Declared, Server};
use cowork_types::json::{self, Fields};
use cowork_types::pattern;
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct ServerEntry {
    /// As in [`Declared`].
    pub name: String,
    /// Its name in its own file.
    pub key: String,
    /// The plugin's path under `mnt`.
    pub plugin_at: String,
    pub entry: Value,
}

/// Adds those of `.mcp.json` and of the manifest's `mcpServers`, which is the servers, a path or a list of both.
pub(super) fn declare(mount: &Mount, plugin: &str, manifest: &Value, declared: &mut Declared) -> Vec<ServerEntry> {
    let (usual, named) = (Value::from(".mcp.json"), &manifest["mcpServers"]);
    let mut servers = serde_json::Map::new();
    for source in [&usual, named].into_iter().chain(named.as_array().into_iter().flatten()) {
        let path = source.as_str().filter(|path| path.ends_with(".json"));
        let file = match path.and_then(|path| read_staged(mount, path.as_ref())).map(|text| json::parse(&text)) {
            Some(Ok(file)) => file,
            Some(Err(error)) => {
                let (path, why) = (path.unwrap_or_default().trim_start_matches("./"), json::explain(&error));
                let message =
                    format!("the agent loads no MCP server from {path} of {plugin}, which is not JSON: {why}");
                declared.unreadable.push(message);
                continue;
            }
            None => source.clone(),
        };
        let entries = file.get("mcpServers").unwrap_or(&file).as_object().into_iter().flatten();
        servers
            .extend(entries.filter(|(_, entry)| entry.is_object()).map(|(name, entry)| (name.clone(), entry.clone())));
    }
    let add = |(key, entry): (String, Value)| {
        let name = declared.servers.push_mut(server(plugin, &key, &entry)).name.clone();
        ServerEntry { name, key, plugin_at: mount.at.clone(), entry }
    };
    servers.into_iter().map(add).collect()
}

pub fn server(plugin: &str, name: &str, entry: &Value) -> Server {
    let program = entry.text("command").map(|command| command.rsplit('/').next().unwrap_or_default());
    let args = || entry.list("args").iter().filter_map(Value::as_str);
    let flaw = match (entry.text("type"), program, entry.get("url")) {
        (None | Some("stdio"), None, Some(_)) => Some("it has a `url`, and no `type` such as `http`"),
        (None | Some("stdio"), None, None) => Some("it has no `command`"),
        (Some("http" | "sse" | "ws"), _, None) => Some("it has no `url`"),
        (None | Some("stdio" | "http" | "streamable-http" | "sse" | "ws"), ..) => None,
        _ => Some("its `type` is unknown"),
    };
    let runs_own_code = args().any(|arg| arg.contains("PLUGIN_ROOT"));
    Server {
        plugin: plugin.into(),
        name: format!("plugin:{plugin}:{name}"),
        program: program.map(str::to_owned),
        needs_network: program.is_some_and(|name| ["npx", "uvx", "bunx", "pipx", "pnpx", "mcp-remote"].contains(&name))
            && !runs_own_code,
        needs: users_value(entry),
        flaw: flaw.map(str::to_owned),
    }
}

/// A variable with no default or a blank to fill in. A variable that names a place is the plugin's own mistake.
fn users_value(entry: &Value) -> Option<String> {
    let text = Value::from_iter(["url", "args", "env", "headers"].map(|key| entry[key].clone())).to_string();
    let is_a_place =
        |name: &str| pattern!("(?i)^[a-z_]*(ROOT|DIR|DIRNAME|PATH|HOME|[PC]WD|FOLDER|PLUGIN_DATA)$").is_match(name);
    let variables = pattern!(r"\$\{([\w.]+)(?::-)?\}").captures_iter(&text).map(|found| found[1].to_owned());
    let is_blank = |value: &str| value.is_empty() || pattern!("(?i)your|^<.*>$|xxx|change.?me").is_match(value);
    let blanks = entry["env"].as_object().into_iter().flatten().filter(|(name, value)| {
        pattern!("(?i)token|key|secret|password").is_match(name) && value.as_str().is_some_and(is_blank)
    });
    let url = entry.text("url").filter(|url| !url.is_empty() && is_blank(url)).map(|_| "URL".to_owned());
    variables.filter(|name| !is_a_place(name)).chain(blanks.map(|(name, _)| name.clone())).chain(url).next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_users_value_is_told_from_a_place() {
        for (entry, expected) in [
            (json!({"args": ["${CLAUDE_PLUGIN_ROOT}/s.py"]}), None),
            (json!({"args": ["${PLUGIN_ROOT}/s.py"], "env": {"LEVEL": "${LEVEL:-info}"}}), None),
            (json!({"env": {"K": "${CRM_TOKEN}"}}), Some("CRM_TOKEN")),
            (json!({"args": ["${user_config.vault_path}"]}), Some("user_config.vault_path")),
            (json!({"env": {"API_KEY": "your-key-here"}}), Some("API_KEY")),
        ] {
            assert_eq!(users_value(&entry).as_deref(), expected, "{entry}");
        }
    }
}
