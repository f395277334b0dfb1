//! Whether a plugin or skill has the agent start a program by itself, with no tool call to permit or refuse.

use crate::mounts::staged::{MANIFEST, read_staged};
use crate::mounts::{Mount, MountKind};
use crate::source_tree::Kind;
use crate::yaml;
use cowork_types::{json, pattern};
use serde_json::Value;
use std::path::Path;

fn has_content(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => items.iter().any(has_content),
        Value::Object(fields) => fields.values().any(has_content),
        _ => true,
    }
}

/// `None` if there is no such file. One that is not JSON gives its text, as the agent may make more of it.
fn read(mount: &Mount, path: &str) -> Option<Value> {
    read_staged(mount, path.as_ref()).map(|text| json::parse(&text).unwrap_or(Value::String(text)))
}

/// A server at a URL runs elsewhere, unless a program makes its headers.
fn has_command(servers: &Value) -> bool {
    match servers {
        Value::Array(items) => items.iter().any(has_command),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            (field.is_string() && ["command", "headersHelper"].contains(&key.as_str())) || has_command(field)
        }),
        _ => false,
    }
}

fn file_has_command(file: Value) -> bool {
    file.is_string() || has_command(&file)
}

/// A manifest gives the servers, the path of their file or bundle, or a list of those.
fn starts_server(mount: &Mount, declared: &Value) -> bool {
    match declared {
        Value::String(path) => read(mount, path).is_none_or(file_has_command),
        Value::Array(items) => items.iter().any(|item| starts_server(mount, item)),
        servers => has_command(servers),
    }
}

fn front_matter_starts_one(text: &str) -> bool {
    match yaml::frontmatter(text) {
        Some(Ok(fields)) => has_content(&fields["hooks"]) || has_command(&fields["mcpServers"]),
        // The agent mends some YAML that is not valid.
        _ => pattern!(r#"(?sm)\A\s*---.*?^\s*["']?(hooks|mcpServers)["']?\s*:.*?^---"#).is_match(text),
    }
}

/// The files that declare one, relative to the mount.
pub(crate) fn declared_in(mount: &Mount) -> Vec<String> {
    if !mount.kind.is_plugin() && mount.kind != MountKind::Skill {
        return Vec::new();
    }
    let manifest = read(mount, MANIFEST).unwrap_or_default();
    let in_manifest = ["hooks", "lspServers", "monitors"].iter().any(|key| has_content(&manifest[key]))
        || has_content(&manifest["experimental"]["monitors"])
        || starts_server(mount, &manifest["mcpServers"]);
    let has_hooks = |file: Value| has_content(file.get("hooks").unwrap_or(&file)) || file.get("modules").is_some();
    let in_files =
        [(MANIFEST, in_manifest), ("hooks/hooks.json", read(mount, "hooks/hooks.json").is_some_and(has_hooks))];
    let servers = [".mcp.json", ".lsp.json", "monitors/monitors.json"];
    let in_files =
        in_files.into_iter().chain(servers.map(|path| (path, read(mount, path).is_some_and(file_has_command))));
    // The agent takes a skill's folder for a plugin if it has a manifest.
    let is_plugin = mount.kind.is_plugin() || !manifest.is_null();
    let in_files = in_files.filter(|(_, declares)| is_plugin && *declares).map(|(path, _)| path.to_owned());

    // A manifest or a link can make any Markdown file an agent or a command.
    let is_markdown = |path: &Path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
    let pages = mount.entries.iter().filter(|entry| entry.kind != Kind::Dir && is_markdown(&entry.path));
    let pages = pages.filter(|page| read_staged(mount, &page.path).is_some_and(|text| front_matter_starts_one(&text)));
    in_files.chain(pages.map(|page| page.path.to_string_lossy().into_owned())).collect()
}
