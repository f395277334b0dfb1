//! All that an agent's start depends on, beside the staged files.

use crate::run::{Run, stage};
use cowork_sandbox::{Backend, Spec};
use cowork_types::error::Context;
use cowork_types::json::to_value;
use cowork_types::{Error, Result};
use sha2::{Digest, Sha256};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use walkdir::WalkDir;

/// Each with its name for the log.
pub(super) struct Terms([(&'static str, String); 6]);

/// Changes with any file or folder in it.
fn stamp(folder: &Path) -> Result<String> {
    let mut digest = Sha256::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let (found, path) = entry.and_then(|it| Ok((it.metadata()?, it.into_path()))).cannot_path("list", folder)?;
        digest.update(format!("{path:?} {} {} {} {}\n", found.ino(), found.len(), found.ctime(), found.ctime_nsec()));
    }
    Ok(hex::encode(digest.finalize()))
}

impl Terms {
    pub fn of(run: &Run, backend: &Arc<dyn Backend>, sandbox: &Spec) -> Result<Self> {
        let plan = &run.plan;
        let binds = Vec::from_iter(sandbox.binds.iter().map(|bind| (&bind.at, bind.is_writable)));
        let programs = backend.revision([&*run.agent].into_iter());
        // No open is seen in the first kind, and the copy of the second has the dates of its source.
        let folders = plan.mounts.iter().filter(|mount| stage::is_in_place(run, mount) || mount.is_read_only_folder());
        let stamps = folders.map(|mount| stamp(&mount.source)).collect::<Result<Vec<_>>>()?;
        Ok(Self([
            ("the agent's command line or prompts", to_value(&run.launch).to_string()),
            ("the sandbox", format!("{} {programs} {binds:?} {}", backend.kind(), sandbox.is_locked_down)),
            ("the network rule", format!("{:?}", plan.allowlist)),
            ("the delete rule", format!("{:?} {:?}", run.guarded_roots(), run.deletes_allowed_in())),
            ("the MCP config", format!("{:?}", plan.mcp_config)),
            ("a connected folder", stamps.join(" ")),
        ]))
    }

    pub fn require_same(&self, other: &Self) -> Result<()> {
        let changed = self.0.iter().zip(&other.0).find(|(old, new)| old != new);
        changed.map_or(Ok(()), |((what, _), _)| Err(Error::runtime(format!("a change to {what}"))))
    }
}
