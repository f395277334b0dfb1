//! The digests of what a run depended on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Fingerprint {
    /// The version of Claude Desktop.
    pub baseline: String,
    pub hash_format: Option<String>,
    pub skill_hash: Option<String>,
    pub prompt_assets_hash: Option<String>,
    pub content_sig: Option<String>,
    pub skill_sources: Option<Vec<String>>,
    /// `git` when only tracked files were hashed.
    pub mode: Option<String>,
    pub agent_scope: Option<String>,
    /// Each file's path and digest.
    pub file_sigs: Option<Vec<(String, String)>>,
    pub file_sigs_omitted: Option<bool>,
    /// The digests of the files that can be run.
    pub executables: Option<BTreeSet<String>>,
    pub skill_scope: Option<Vec<String>>,
    pub shared_hash: Option<String>,
    pub workspace_fixture_sig: Option<String>,
    pub label_provenance: Option<Vec<LabelSource>>,
    /// In a replay's result: it describes the recording, and not today's files.
    pub frozen: Option<bool>,
}

impl Fingerprint {
    /// Today's files that could be run when this was taken, and cannot now.
    pub fn lost_executables(&self, files: &[(String, String)], executables: Option<&BTreeSet<String>>) -> Vec<String> {
        let holds = |all: Option<&BTreeSet<String>>, digest| all.is_some_and(|all| all.contains(digest));
        let lost =
            files.iter().filter(|(_, digest)| holds(self.executables.as_ref(), digest) && !holds(executables, digest));
        lost.map(|(path, _)| path.clone()).collect()
    }

    pub fn is_git_mode(&self) -> bool {
        self.mode.as_deref() == Some("git")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelSource {
    pub file: String,
    /// In the order in which the file first has them.
    pub labels: Vec<String>,
}
