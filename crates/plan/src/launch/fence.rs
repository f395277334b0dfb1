//! The rules by which the host loop's agent keeps its own file tools to the task's folders.

use super::options::LaunchContext;
use super::places::Places;
use crate::Plan;
use crate::fs::real_path;
use cowork_types::text::nfc;
use indexmap::IndexSet;
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const SYSTEM_EMPTY_FOLDER: &str = "/var/empty";
/// On macOS every path has a twin below this.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// As given, and as it really is.
fn both_ways(path: String) -> [String; 2] {
    [real_path(path.as_ref()).map_or(path.clone(), |real| real.to_string_lossy().into()), path]
}

impl Plan {
    /// Where the agent starts, if that is not `outputs`. A sandbox can always be given the system's folder.
    pub(super) fn empty_folder(&self, run_dir: &Path) -> Option<String> {
        let is_sound = |found: std::fs::Metadata| found.is_dir() && found.uid() == 0 && found.mode() & 0o022 == 0;
        (self.is_host_loop() && self.behaviour.starts_in_empty_folder).then(|| {
            match self.confines_agent() || Path::new(SYSTEM_EMPTY_FOLDER).metadata().is_ok_and(is_sound) {
                true => SYSTEM_EMPTY_FOLDER.into(),
                false => run_dir.join(cowork_types::file_names::HOST_CWD).to_string_lossy().into(),
            }
        })
    }

    /// The `permissions` of the agent's `--settings`.
    pub(super) fn permissions(&self, launch_context: &LaunchContext, places: &Places) -> Option<Value> {
        let outputs = places.empty_folder.as_ref().map(|_| places.of("outputs"))?;
        if !self.behaviour.fences(launch_context.agent_version.as_ref().unwrap_or(&self.baseline.agent_version)) {
            return Some(json!({"additionalDirectories": [outputs]}));
        }
        let folders = IndexSet::<_>::from_iter(self.connected().map(|mount| places.of(&mount.at)));
        let plugins = self.mounts.iter().filter(|mount| mount.kind.is_plugin()).map(|mount| places.of(&mount.at));
        let exempt = [places.of("uploads"), format!("{}/projects", places.config), places.own_skills()];
        let exempt = IndexSet::<_>::from_iter(exempt.into_iter().chain(plugins).flat_map(both_ways));
        Some(json!({
            "additionalDirectories": Vec::from_iter([&outputs].into_iter().chain(&folders)),
            "workingDirectoriesAsGiven": folders,
            "blockReadsOutsideWorkingDirectories": true,
            "blockWritesOutsideWorkingDirectories": true,
            "blockReadsExemptPaths": exempt,
        }))
    }
}

/// Deny rules for the agent's own directory, by which it refuses a relative path.
pub(super) fn deny_rules(folder: &str) -> Vec<String> {
    let forms = both_ways(folder.into()).into_iter().flat_map(|path| [nfc(&path).to_string(), path]);
    let twin = |path: &String| path.strip_prefix(DATA_VOLUME).map_or(format!("{DATA_VOLUME}{path}"), str::to_owned);
    let spellings = forms.flat_map(|path| cfg!(target_os = "macos").then(|| twin(&path)).into_iter().chain([path]));
    let rules = IndexSet::<_>::from_iter(spellings).into_iter().flat_map(|path| {
        // These would end the rule, or be read as a glob.
        let pattern = cowork_types::pattern!(r"[*?\[\]\\(){}]").replace_all(&path, "?").into_owned();
        ["Edit", "Write", "MultiEdit", "Read"].map(|tool| format!("{tool}(/{pattern}/**)"))
    });
    rules.collect()
}
