//! What a sandbox is started with.

use std::path::PathBuf;
use tokio::sync::watch;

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

/// A further sandbox of a run. It has the same volume and loopback as the run's own, and is started and ended with it.
#[derive(Debug, Clone)]
pub struct Companion {
    pub name: &'static str,
    pub programs: Vec<Bind>,
    pub volume: Vec<VolumeMount>,
}

/// A folder whose path is the run's own: `name` under `parent`. In a warm sandbox it is renamed.
#[derive(Debug, Clone)]
pub struct NamedFolder {
    pub parent: String,
    pub name: String,
}

/// What a sandbox does where there is no room for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Urgency {
    /// It goes first, since a run that holds room may be waiting for it.
    #[default]
    Helper,
    /// It waits its turn.
    Run,
    /// It is not started, and gives way if it has been.
    Warm,
}

#[derive(Debug, Clone, Default)]
pub struct Spec {
    /// For whoever lists the sandboxes: a run's id, or what else it is for.
    pub name: String,
    /// Read-only files that are the same for many runs, such as the agent. A pod has them in its image.
    pub programs: Vec<Bind>,
    /// Parents first. Only a back end that shares a disk gets any. One at `/` is the root, under the system's folders.
    pub binds: Vec<Bind>,
    /// Parents first. Only a back end that shares no disk gets any.
    pub volume: Vec<VolumeMount>,
    /// Only a pod gets any.
    pub companions: Vec<Companion>,
    pub is_locked_down: bool,
    /// Its programs are to be root: of a user namespace, which it must let them make, or in a pod by imitation.
    pub has_root_user: bool,
    pub urgency: Urgency,
    /// It is told why the start has to wait, if it does.
    pub waits_for: Option<watch::Sender<String>>,
}

impl Spec {
    pub fn new(name: &str, is_locked_down: bool) -> Self {
        Self { name: name.into(), is_locked_down, ..Self::default() }
    }
}
