//! The `files` of `command_succeeds`, which the agent must never see.

use crate::mounts::{Mount, MountKind};
use cowork_types::assertions::{Assertion, Check, checks};
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use indexmap::IndexMap;
use std::path::{Path, PathBuf};

/// The real path of each, by how it is written. Takes them out of the mounts that hold them.
pub(crate) fn resolve(
    assertions: &[Assertion],
    dir: &Path,
    mounts: &mut [Mount],
    settings: &Settings,
) -> Result<IndexMap<String, PathBuf>> {
    let mut files = IndexMap::new();
    let commands =
        checks(assertions).filter_map(|it| if let Check::command_succeeds(it) = it { Some(it) } else { None });
    for written in commands.flat_map(|command| command.line().files().to_vec()) {
        let refuse = |why: String| Error::usage(format!("command_succeeds: {written} {why}"));
        let path = settings.path(&written, dir)?;
        let real =
            path.canonicalize().map_err(|error| refuse(format!("cannot be opened at {}: {error}", path.display())))?;
        for mount in
            mounts.iter_mut().filter(|mount| real.starts_with(&mount.source) || mount.source.starts_with(&real))
        {
            if mount.is_live || mount.kind == MountKind::Upload || mount.source.starts_with(&real) {
                return Err(refuse(format!("would be seen by the agent, in mnt/{}", mount.at))
                    .hint("Keep a check's files apart from the session's."));
            }
            mount.entries.retain(|entry| !mount.source.join(&entry.path).starts_with(&real));
        }
        files.insert(written.to_string(), real);
    }
    Ok(files)
}
