//! What a run did outside its visible folders. A rerun compares digests, which redaction leaves alone.

use crate::compare::noise;
use crate::file_tree::{Found, Tree};
use crate::run_dir::RunDir;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::{EgressEntry, Passage};
use cowork_types::file_names::RESERVED;
use cowork_types::text::sha256_hex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Effects {
    /// The hosts that the proxy let through.
    allowed: BTreeSet<String>,
    refused: BTreeSet<String>,
    /// Those that were allowed, and gave no answer. Not every writer keeps them.
    unreached: Option<BTreeSet<String>>,
    /// The paths of the files that were left where the user cannot see them.
    strays: BTreeSet<String>,
}

fn digest(name: &str) -> String {
    sha256_hex(&*noise::shape(name))[..12].to_owned()
}

/// The files in a session that lie in none of its mounts. Hidden ones and programs' caches are left out.
pub fn strays(session: &Tree, evidence: &Evidence) -> Vec<Found> {
    let is_mount =
        |name: &str| RESERVED.contains(&name) || evidence.user_visible_roots.seen().iter().any(|root| root == name);
    let is_hidden = |path: &str| {
        path.rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with('.') || ["__pycache__", "node_modules"].contains(&name))
    };
    session.walk("", &|path| !is_hidden(path) && !path.strip_prefix("mnt/").is_some_and(is_mount)).files
}

/// The network log, with one entry for each host and decision. The `protocol` tier has none.
pub fn egress(evidence: &Evidence) -> Option<Vec<EgressEntry>> {
    let log = evidence.egress.get().filter(|_| evidence.tier() != "protocol")?;
    let tried: BTreeSet<_> = log.iter().map(|entry| (&entry.host, entry.decision == Passage::Deny)).collect();
    let entry = |(host, is_refused): (&String, bool)| {
        let decision = if is_refused { Passage::Deny } else { Passage::Allow };
        EgressEntry { host: host.clone(), decision, ..EgressEntry::default() }
    };
    Some(tried.into_iter().map(entry).collect())
}

impl Effects {
    pub fn of(evidence: &Evidence, dir: &RunDir) -> Option<Self> {
        let egress = evidence.egress.get()?;
        let hosts = |passage| {
            egress.iter().filter(|entry| entry.decision == passage).map(|entry| digest(&entry.host)).collect()
        };
        let left = strays(&dir.open_scratchpad().ok()?, evidence);
        Some(Self {
            allowed: hosts(Passage::Allow),
            refused: hosts(Passage::Deny),
            unreached: Some(evidence.unreached_hosts.iter().map(|host| digest(host)).collect()),
            strays: left.iter().map(|file| digest(&file.path)).collect(),
        })
    }

    /// `None` when it cannot be told.
    pub fn has_host(&self, host: &str, is_refused: bool, was_reached: bool) -> Option<bool> {
        let host = digest(host);
        match &self.unreached {
            _ if is_refused => Some(self.refused.contains(&host)),
            _ if self.allowed.contains(&host) => Some(true),
            Some(unreached) => Some(unreached.contains(&host)),
            None => was_reached.then_some(false),
        }
    }

    /// Whether its writer also gave files their `contentDigests`.
    pub fn has_content_digests(&self) -> bool {
        self.unreached.is_some()
    }

    pub fn is_same_host(one: &str, other: &str) -> bool {
        digest(one) == digest(other) || cowork_types::redaction::could_be_redaction_of(one, other)
    }

    /// How many of the hosts are not among `names`.
    pub fn hosts_other_than<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> usize {
        let known: BTreeSet<_> = names.into_iter().map(digest).collect();
        let all = self.allowed.iter().chain(&self.refused).chain(self.unreached.iter().flatten());
        all.filter(|host| !known.contains(*host)).count()
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.strays.contains(&digest(path))
    }
}
