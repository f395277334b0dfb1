//! What a sandbox is started with.

use std::path::PathBuf;

pub const MAX_PROCESSES: u32 = 1024;

/// A host path, and where the sandbox sees it.
#[derive(Debug, Clone)]
pub struct Bind {
    pub source: PathBuf,
    pub at: String,
    pub is_writable: bool,
}

/// A folder of the sandbox's volume, and where the sandbox sees it.
///
/// The volume starts empty and ends with the sandbox. The guest has all of it, writable, as its working directory, and is
/// started as `serve-volume`. Other processes see only these mounts.
#[derive(Debug, Clone)]
pub struct VolumeMount {
    pub folder: PathBuf,
    pub at: String,
    pub is_writable: bool,
}

#[derive(Default)]
pub struct Spec {
    /// For whoever lists the sandboxes: a run's id, or what else it is for.
    pub name: String,
    /// Read-only files that are the same for many runs, such as the agent. A back end that shares no disk uploads them.
    pub programs: Vec<Bind>,
    /// Parents first. Only a back end that shares a disk gets any. One at `/` is the root, under the system's folders.
    pub binds: Vec<Bind>,
    /// Parents first. Only a back end that shares no disk gets any.
    pub volume: Vec<VolumeMount>,
    pub is_locked_down: bool,
    /// Its programs are to become root of a user namespace, so it must let them make one.
    pub has_root_user: bool,
}

impl Spec {
    pub fn new(name: &str, is_locked_down: bool) -> Self {
        Self { name: name.into(), is_locked_down, ..Self::default() }
    }
}
