//! What a run did outside its visible folders. Only digests are kept, so that they need no redaction.

use crate::evidence::Evidence;
use crate::evidence::records::{FileClass, Passage};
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
    /// The paths of the files that were left in the scratchpad.
    scratchpad: BTreeSet<String>,
}

fn digest(name: &str) -> String {
    sha256_hex(&*noise::shape(name))[..12].to_owned()
}

impl Effects {
    pub fn of(evidence: &Evidence) -> Option<Self> {
        let egress = evidence.egress.as_ref()?;
        let hosts = |passage| {
            egress.iter().filter(|entry| entry.decision == passage).map(|entry| digest(&entry.host)).collect()
        };
        let left = evidence.workspace_files.as_ref()?.iter().filter(|file| file.class == FileClass::Scratchpad);
        Some(Self {
            allowed: hosts(Passage::Allow),
            refused: hosts(Passage::Deny),
            scratchpad: left.map(|file| digest(&file.path)).collect(),
        })
    }

    pub fn has_host(&self, host: &str, is_refused: bool) -> bool {
        (if is_refused { &self.refused } else { &self.allowed }).contains(&digest(host))
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.scratchpad.contains(&digest(path))
    }
}
