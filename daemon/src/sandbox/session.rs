//! The mounts that every run has.

use super::Bind;
use cowork_plan::launch::AGENT_PATH;
use std::path::Path;

/// The folders under `mnt` that always exist, parents first, with whether they can be written.
/// Each is a mount point, so that a skill can neither move one aside nor put a link in its place.
pub const FIXED: [(&str, bool); 7] = [
    ("outputs", true),
    ("uploads", false),
    (".projects", false),
    (".local-plugins", false),
    (".remote-plugins", false),
    (".claude", true),
    (".claude/skills", false),
];

/// The host's folder `session` is seen at `root`. `folders` are those under its `mnt`.
pub fn binds(agent: &Path, session: &Path, root: &str, folders: &[(&str, bool)]) -> Vec<Bind> {
    let outer = [
        Bind { source: agent.into(), at: AGENT_PATH.into(), is_writable: false },
        Bind { source: session.into(), at: root.into(), is_writable: true },
        Bind { source: session.join("mnt"), at: format!("{root}/mnt"), is_writable: true },
    ];
    let inner = folders.iter().map(|(at, is_writable)| Bind {
        source: session.join("mnt").join(at),
        at: format!("{root}/mnt/{at}"),
        is_writable: *is_writable,
    });
    outer.into_iter().chain(inner).collect()
}
