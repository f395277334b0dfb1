//! What a run did outside its visible folders. Only digests are kept, so that they need no redaction.

use crate::evidence::Evidence;
use crate::evidence::files::{Found, Tree};
use crate::evidence::records::Passage;
use crate::plan::RESERVED;
use crate::run_dir::RunDir;
use crate::tape::noise;
use crate::text::sha256_hex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Effects {
    /// The hosts that the proxy let through.
    allowed: BTreeSet<String>,
    refused: BTreeSet<String>,
    /// The paths of the files that were left where the user cannot see them.
    strays: BTreeSet<String>,
}

fn digest(name: &str) -> String {
    sha256_hex(&*noise::shape(name))[..12].to_owned()
}

/// The files in a session that lie in none of its mounts. Hidden ones are programs' caches.
pub fn strays(session: &Tree, evidence: &Evidence) -> Vec<Found> {
    let is_mount =
        |name: &str| RESERVED.contains(&name) || evidence.user_visible_roots.iter().flatten().any(|root| root == name);
    let is_hidden = |path: &str| path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    session.walk("", &|path| !is_hidden(path) && !path.strip_prefix("mnt/").is_some_and(is_mount)).files
}

impl Effects {
    pub fn of(evidence: &Evidence, dir: &RunDir) -> Option<Self> {
        let egress = evidence.egress.as_ref()?;
        let hosts = |passage| {
            egress.iter().filter(|entry| entry.decision == passage).map(|entry| digest(&entry.host)).collect()
        };
        let left = strays(&Tree::open(&dir.session(), Vec::new()).ok()?, evidence);
        Some(Self {
            allowed: hosts(Passage::Allow),
            refused: hosts(Passage::Deny),
            strays: left.iter().map(|file| digest(&file.path)).collect(),
        })
    }

    pub fn has_host(&self, host: &str, is_refused: bool) -> bool {
        (if is_refused { &self.refused } else { &self.allowed }).contains(&digest(host))
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.strays.contains(&digest(path))
    }
}
