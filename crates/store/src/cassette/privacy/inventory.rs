//! Finds the recorder's own MCP servers, account, agents and skills, which an agent on the host lists in its frames.

use super::{Class, Finding};
use cowork_types::json::Fields;
use serde_json::Value;
use std::collections::HashSet;

const OWN_SERVERS: [&str; 4] = ["cowork", "plugins", "skills", "workspace"];
const BUILT_IN_AGENTS: [&str; 6] =
    ["claude", "claude-code-guide", "Explore", "general-purpose", "Plan", "statusline-setup"];

#[rustfmt::skip]
const BUILT_IN_SKILLS: [&str; 17] = [
    "batch", "claude-api", "code-review", "dataviz", "debug", "deep-research", "design", "design-sync",
    "doctor", "fewer-permission-prompts", "loop", "run", "run-skill-generator", "simplify", "update-config", "verify",
    "workflow-authoring",
];

#[derive(Default)]
pub struct Inventory {
    found: Vec<Finding>,
    /// What the scenario mounted, whose agents and skills are no one's secret. A later frame may name them.
    plugins: HashSet<String>,
}

fn names<'a>(frame: &'a Value, key: &str) -> impl Iterator<Item = &'a str> {
    frame.list(key).iter().filter_map(|item| item.as_str().or(item.text("name")))
}

impl Inventory {
    pub fn inspect(&mut self, line: &str, value: &Value) {
        let mut add = |suffix: &str, sample: &str| {
            self.found.push(Finding {
                place: format!("{line} {suffix}"),
                class: Class::HostInventory,
                sample: sample.into(),
            });
        };
        for (key, expected) in
            [("mcp_servers", &OWN_SERVERS[..]), ("agents", &BUILT_IN_AGENTS), ("skills", &BUILT_IN_SKILLS)]
        {
            let suffix = if key == "mcp_servers" { format!("{key}[].name") } else { format!("{key}[]") };
            names(value, key).filter(|name| !expected.contains(name)).for_each(|name| add(&suffix, name));
        }
        for tool in value.list("tools").iter().filter_map(Value::as_str) {
            let server = tool.strip_prefix("mcp__").and_then(|rest| Some(rest.split_once("__")?.0));
            server
                .into_iter()
                .filter(|server| !OWN_SERVERS.contains(server))
                .for_each(|server| add(&format!("tools[] ({tool})"), server));
        }
        let account =
            ["email", "organization", "subscriptionType"].into_iter().filter(|key| !value["account"][key].is_null());
        account.for_each(|key| add(&format!("account.{key}"), key));
        self.plugins.extend(names(value, "plugins").map(str::to_owned));
        let children = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
        children.for_each(|child| self.inspect(line, child));
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        let is_mounted = move |finding: &Finding| {
            finding.place.ends_with("[]")
                && finding.sample.split_once(':').is_some_and(|(plugin, _)| self.plugins.contains(plugin))
        };
        self.found.into_iter().filter(move |finding| !is_mounted(finding))
    }
}
