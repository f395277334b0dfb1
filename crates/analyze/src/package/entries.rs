//! The hooks and the MCP servers that a package declares, each with its place.

use super::{MANIFEST, Package, join, line_of};
use cowork_plan::catalog::{hooks, server};
use cowork_types::evidence::declared::{Hook, Server};
use cowork_types::json::{self, Fields};
use serde_json::{Value, json};

pub struct HookEntry {
    pub file: String,
    pub line: usize,
    pub declared: Hook,
    pub written: Value,
}

pub struct ServerEntry {
    pub file: String,
    pub line: usize,
    pub key: String,
    pub declared: Server,
    pub written: Value,
}

/// What the shell is given for a hook or a server.
pub(crate) fn command_of(entry: &Value) -> Option<String> {
    let (command, quote) = (entry.text("command")?, |word: &str| format!("\"{}\"", word.replace('"', "\\\"")));
    let words =
        entry.get("args").map(|_| [command].into_iter().chain(entry.list("args").iter().filter_map(Value::as_str)));
    Some(words.map_or(command.into(), |words| Vec::from_iter(words.map(quote)).join(" ")))
}

impl HookEntry {
    pub fn command(&self) -> Option<String> {
        command_of(&self.written)
    }

    pub fn name(&self) -> String {
        let Hook { event, matcher, label, .. } = &self.declared;
        let script = cowork_types::pattern!(r"[\w-]+\.(py|sh|[cm]?js|ts|rb|cmd)\b").find_iter(label).last();
        let what = script.map_or_else(|| cowork_types::text::excerpt(label, 30), |script| script.as_str().into());
        format!(
            "{event}{} {what}",
            matcher.iter().find(|it| !it.is_empty()).map(|it| format!(":{it}")).unwrap_or_default()
        )
    }
}

impl Package {
    /// The usual file and those that the manifest names, and the manifest itself where it spells them out.
    fn sources(&self, key: &str, usual: &str) -> Vec<(String, Value)> {
        let named = self.declared(key).into_iter().map(|path| join("", path));
        let files = indexmap::IndexSet::<_>::from_iter([usual.to_owned()].into_iter().chain(named));
        let files =
            files.into_iter().filter(|file| self.is_plugin && self.files.contains(file) && file.ends_with(".json"));
        let read = |file: String| {
            (file.clone(), self.read(&file).ok().and_then(|text| json::parse(&text).ok()).unwrap_or_default())
        };
        let inline = [&self.manifest[key]].into_iter().chain(self.manifest.list(key)).filter(|it| it.is_object());
        files.map(read).chain(inline.map(|it| (MANIFEST.into(), it.clone()))).collect()
    }

    pub(crate) fn server_files(&self) -> Vec<String> {
        self.sources("mcpServers", ".mcp.json")
            .into_iter()
            .map(|(file, _)| file)
            .filter(|file| file != MANIFEST)
            .collect()
    }

    pub(super) fn read_entries(&mut self) {
        let mut of_plugin = self.sources("hooks", "hooks/hooks.json");
        self.hook_files = of_plugin.iter().map(|(file, _)| file.clone()).collect();
        let asked = self.scope.iter().filter(|file| may_hold_hooks(file) && !self.hook_files.contains(file));
        of_plugin.extend(asked.filter_map(|file| Some((file.clone(), json::parse(&self.read(file).ok()?).ok()?))));
        let of_pages = self.pages.iter().filter(|page| page.fields["hooks"].is_object());
        let of_pages = Vec::from_iter(of_pages.map(|page| (page.path.clone(), page.fields["hooks"].clone())));
        for (file, document) in of_plugin.into_iter().chain(of_pages) {
            let (text, mut seen) = (self.read(&file).unwrap_or_default(), 0);
            for (event, groups) in document.get("hooks").unwrap_or(&document).as_object().into_iter().flatten() {
                let groups = groups.as_array().into_iter().flatten();
                for (group, written) in
                    groups.flat_map(|group| group.list("hooks").iter().map(move |hook| (group, hook)))
                {
                    let alone = json!({event: [{"matcher": group["matcher"], "hooks": [written]}]});
                    let Some(declared) = hooks::listed(&alone, &self.name, !file.ends_with(".json")).pop() else {
                        continue;
                    };
                    let key = cowork_types::pattern!(r#"\b(command|prompt|url|tool)["']?\s*:"#).find_at(&text, seen);
                    seen = key.map_or(seen, |key| key.end());
                    self.hooks.push(HookEntry {
                        file: file.clone(),
                        line: super::line_at(&text, seen),
                        declared,
                        written: written.clone(),
                    });
                }
            }
        }
        for (file, document) in self.sources("mcpServers", ".mcp.json") {
            let text = self.read(&file).unwrap_or_default();
            let entries = document.get("mcpServers").unwrap_or(&document).as_object().into_iter().flatten();
            for (key, written) in entries.filter(|(_, entry)| entry.is_object()) {
                let (line, declared) = (line_of(&text, &format!("\"{key}\":")), server(&self.name, key, written));
                self.servers.push(ServerEntry {
                    file: file.clone(),
                    line,
                    key: key.clone(),
                    declared,
                    written: written.clone(),
                });
            }
        }
    }
}

/// For a file that the user has named by itself.
pub(crate) fn may_hold_hooks(file: &str) -> bool {
    file.ends_with(".json") && !file.ends_with("plugin.json") && !file.ends_with(".mcp.json")
}
