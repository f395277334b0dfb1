//! Cowork's cloud lane: what is known of it, and what a run there has seen. The facts are in `baselines/cloud.yaml`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::Path;
use std::sync::LazyLock;

pub static CLOUD: LazyLock<CloudFacts> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../baselines/cloud.yaml")).expect("a test reads the facts")
});

/// The subtype of the `system` line that holds a [`CloudRun`]. The last one counts.
pub const CLOUD_LINE: &str = "cowork_cloud";
/// The device tools name a connected folder by this and its name, so that no path of the host's reaches the model.
pub const DEVICE_ROOT: &str = "/device";
/// The home of `device_bash`.
pub const DEVICE_HOME: &str = "/sessions/device";

/// For a line of a run's event log.
pub fn is_cloud_line(line: &str) -> bool {
    line.contains(CLOUD_LINE) && crate::json::parse::<Value>(line).is_ok_and(|event| event["subtype"] == CLOUD_LINE)
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CloudFacts {
    pub cwd: String,
    pub home: String,
    /// The agent's config dir.
    pub config: String,
    pub user_data: String,
    pub outputs: String,
    /// The folder that holds each plugin under its name.
    pub plugins: String,
    pub env: IndexMap<String, String>,
    /// Variables that only a local session has.
    pub unset: Vec<String>,
    /// Plugins arrive after a new session has started, and so miss these events.
    pub hooks_only_on_resume: Vec<String>,
    pub scheduled_entrypoint: String,
    pub permission_mode: String,
    /// Where `device_stage_files` puts its copies.
    pub staged_files: String,
    /// Where a skill that the first message invokes is said to lie.
    pub missing_skill_folders: String,
    pub uploads: IndexMap<String, Uploads>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Uploads {
    /// Here each name has eight hex digits and a dash in front.
    pub folder: String,
    /// A folder that has them under their own names too.
    pub read_only_copy: Option<String>,
}

impl CloudFacts {
    /// Whether a path that looks like one in somebody's home is the container's own. A host can have a `/root` too, so
    /// there only the hidden folders count.
    pub fn owns(&self, path: &str) -> bool {
        let in_cwd = path.strip_prefix(&self.cwd).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
        in_cwd || path.strip_prefix(&self.home).is_some_and(|rest| rest.starts_with("/."))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudRun {
    /// The day of the upload paths that were imitated.
    pub uploads: String,
    /// What `SendUserFile` has delivered.
    pub sent: Vec<SentFile>,
    /// The files of connected folders whose staged copies were changed and not committed, relative to `mnt`.
    pub uncommitted: Vec<String>,
    /// The skill that the first message invoked, before there was a container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early_skill: Option<EarlySkill>,
    /// How the cloud differs from a local session, where this run has met that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SentFile {
    /// Its path in the container.
    pub from: String,
    /// Where checks find it, relative to `mnt`.
    pub to: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EarlySkill {
    pub id: String,
    /// The variables and commands in its text that reached the model as they are written.
    pub unexpanded: Vec<String>,
}

impl CloudRun {
    /// Whether the user has this file or folder, which is relative to `mnt`. In `outputs` that takes sending.
    pub fn delivers(&self, path: &str) -> bool {
        !Path::new(path).starts_with("outputs") || self.sent.iter().any(|file| Path::new(&file.to).starts_with(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_upload_paths_are_in_order_of_their_days() {
        assert!(CLOUD.uploads.len() > 1 && CLOUD.uploads.keys().is_sorted());
    }

    #[test]
    fn a_hosts_home_is_not_taken_for_the_containers() {
        for path in ["/home/claude", "/home/claude/a.md", "/home/claude.", "/root/.claude/plugins"] {
            assert!(CLOUD.owns(path), "{path}");
        }
        for path in ["/home/claudette/a", "/home/ada", "/root/project"] {
            assert!(!CLOUD.owns(path), "{path}");
        }
    }
}
