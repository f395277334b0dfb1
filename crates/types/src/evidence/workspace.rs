//! The listings of a session's files.

use super::records::WorkspaceFile;
use crate::text::stored_order;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

pub const WHOLE_WALK: &str = "local-walk";

/// `pre-run-manifest.json`
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PreRunManifest {
    pub version: u32,
    pub origin: &'static str,
    pub paths: Vec<String>,
    pub hashes: IndexMap<String, Option<String>>,
    pub stats: IndexMap<String, Value>,
    pub unavailable_reasons: IndexMap<String, &'static str>,
}

impl PreRunManifest {
    pub fn extend(&mut self, other: Self) {
        if other.origin != WHOLE_WALK {
            self.origin = other.origin;
        }
        self.paths.extend(other.paths);
        self.paths.sort_by(|a, b| stored_order(a, b));
        self.hashes.extend(other.hashes);
    }
}

#[derive(Debug, Clone)]
pub struct Workspace {
    pub visible_roots: Vec<String>,
    pub readonly_roots: Vec<String>,
    /// `None` when a visible root could not be listed whole.
    pub files: Option<Vec<WorkspaceFile>>,
    pub is_scratchpad_whole: bool,
}
