//! How Cowork's rules differ from one release of Desktop to the next. The table is `baselines/behaviour.yaml`.

use super::{Baseline, version_key};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::sync::LazyLock;

const PROACTIVE_SUGGEST_GATE: &str = "1598976391";
const AUTO_MEMORY_GATE: &str = "123929380";

static TABLE: LazyLock<IndexMap<String, Map<String, Value>>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../../baselines/behaviour.yaml")).expect("a test reads the table")
});

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Behaviour {
    /// A folder is mounted under its own name, and not under `.projects`.
    pub mounts_by_name: bool,
    /// The host loop's shell turns the host path of a plugin, or of the skills, into its mount.
    pub shell_rewrites_plugin_paths: bool,
    pub suggests_proactively: bool,
    pub has_auto_memory: bool,
    /// The agent gets `CLAUDE_CODE_DESKTOP_APP_VERSION`.
    pub tells_app_version: bool,
    /// The host loop's agent starts in a folder that it may not touch, so its file tools refuse a relative path.
    pub starts_in_empty_folder: bool,
    pub allows_deletes_in_outputs: bool,
    /// Hosts, with their subdomains, that a fetch refuses even where the allow-list has them.
    pub fetch_deny_list: Vec<String>,
    pub scheduled_tasks_ignore_file_mentions: bool,
    /// Desktop looks up a typed `/command` itself, and knows fewer spellings than the agent.
    pub resolves_slash_commands: bool,
    /// The first agent that is told to keep its own file tools to the task's folders.
    pub fence_from_agent: Option<String>,
}

impl Behaviour {
    fn of_release(app_version: &str) -> Self {
        let rows = TABLE.iter().filter(|(from, _)| version_key(from) <= version_key(app_version));
        let fields = Map::from_iter(rows.flat_map(|(_, changes)| changes.clone()));
        serde_json::from_value(fields.into()).expect("a test reads the table")
    }

    pub fn fences(&self, agent_version: &str) -> bool {
        self.fence_from_agent.as_ref().is_some_and(|first| version_key(first) <= version_key(agent_version))
    }
}

impl Baseline {
    pub fn with_behaviour(self) -> (Self, Behaviour) {
        let behaviour = self.behaviour();
        (self, behaviour)
    }

    /// That of its release, except where its own file says otherwise.
    pub fn behaviour(&self) -> Behaviour {
        let usual = Behaviour::of_release(&self.app_version);
        let outputs = self.mount_layout.mounts.iter().find(|mount| mount.name == "outputs");
        Behaviour {
            allows_deletes_in_outputs: outputs.map_or(usual.allows_deletes_in_outputs, |mount| mount.mode == "rwd"),
            fetch_deny_list: self.network.web_fetch_vendor_deny.clone().unwrap_or(usual.fetch_deny_list),
            fence_from_agent: self
                .host_loop_fence
                .as_ref()
                .map(|fence| fence.min_cli.clone())
                .or(usual.fence_from_agent),
            suggests_proactively: usual.suggests_proactively || self.is_on(PROACTIVE_SUGGEST_GATE) == Some(true),
            has_auto_memory: self.is_on(AUTO_MEMORY_GATE).unwrap_or(usual.has_auto_memory),
            ..usual
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_table_is_in_order_and_each_row_changes_something() {
        let releases = Vec::from_iter(["1"].into_iter().chain(TABLE.keys().map(String::as_str)));
        for pair in releases.windows(2) {
            assert!(version_key(pair[0]) < version_key(pair[1]), "{pair:?}");
            assert_ne!(Behaviour::of_release(pair[0]), Behaviour::of_release(pair[1]), "{pair:?}");
        }
    }

    #[test]
    fn a_release_has_the_rules_up_to_its_own_unless_its_file_differs() {
        let of = |version: &str, mounts: Value| {
            let layout = json!({"sessionRoot": "", "cwd": "", "mounts": mounts});
            let file = json!({"appVersion": version, "agentVersion": "2", "mountLayout": layout, "network": {"allowDomains": []}});
            serde_json::from_value::<Baseline>(file).unwrap().behaviour()
        };
        let between = of("2.9939.2", json!([]));
        assert!(between.starts_in_empty_folder && between.suggests_proactively && !between.allows_deletes_in_outputs);
        let future = of("10.1.0", json!([]));
        assert!(future.allows_deletes_in_outputs && future.fences("2.1.315") && !future.fences("2.1.99"));
        assert!(!of("10.1.0", json!([{"name": "outputs", "mode": "rw"}])).allows_deletes_in_outputs);
    }
}
