//! What every back end does, and what it may ask of the daemon.

use crate::files::{Bound, Piped, SessionFiles};
use crate::guest::{Guest, Lease};
use crate::pipe::Pipe;
use crate::spec::Spec;
use async_trait::async_trait;
use cowork_types::Result;
use cowork_types::result::SandboxFacts;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a back end's sandboxes have in common with this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Files cross the pipe.
    Nothing,
    /// A folder of this machine can be bound, through a virtual machine's shared folders.
    Disk,
    /// A mount also follows a rename of its folder, so a sandbox can be started before its run is known.
    Kernel,
}

/// A caller's way into a namespace of a Kubernetes cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClusterAccess {
    /// The kubeconfig's.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) context: String,
    pub(crate) namespace: String,
    /// The caller's, for the program that a kubeconfig may name to get a token.
    pub(crate) variables: BTreeMap<String, String>,
}

/// Something that would outlive a daemon that is killed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Leftover {
    /// The socket of a Docker engine on which containers were made.
    Engine(PathBuf),
    /// A folder of warm sandboxes, outside the journal's own.
    Folder(PathBuf),
    /// A namespace in which pods were made.
    Cluster(ClusterAccess),
}

/// The daemon's record of what the next daemon must clear away.
pub trait Journal: Send + Sync {
    /// It marks the daemon's containers.
    fn id(&self) -> String;
    /// A folder that is removed with the journal.
    fn dir(&self) -> &Path;
    fn record(&self, leftover: Leftover) -> Result<()>;
}

#[async_trait]
pub trait Backend: Send + Sync {
    fn facts(&self) -> SandboxFacts;

    /// Two back ends of one kind give a sandbox the same programs.
    fn kind(&self) -> String;

    fn sharing(&self) -> Sharing;

    /// Starts the guest as PID 1 of an isolated place, which ends when the pipe closes.
    async fn start(&self, spec: &Spec, journal: &dyn Journal) -> Result<Pipe>;

    /// Refuses a sandbox that has started, and in which no skill may run.
    async fn admit(&self, _guest: &Guest, _journal: &dyn Journal) -> Result<()> {
        Ok(())
    }

    /// The way to the files of the session that is staged in `folder`.
    fn session_files(&self, folder: PathBuf) -> Box<dyn SessionFiles> {
        match self.sharing() {
            Sharing::Nothing => Box::new(Piped::new(folder)),
            Sharing::Disk | Sharing::Kernel => Box::new(Bound::new(folder)),
        }
    }

    /// The paths of this machine in which a change would not show in a warm sandbox.
    fn host_paths(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Says whether a warm sandbox is still to be had. It gives way to no other after this.
    fn claim(&self, _id: &str) -> bool {
        true
    }

    /// Shows which run a warm sandbox has gone to. `id` is that of its [`Pipe`].
    async fn rename(&self, _id: &str, _run_id: &str) {}
}

/// Changes when one of the files does.
pub(crate) fn stamps<'a>(files: impl Iterator<Item = &'a Path>) -> String {
    let stamp = |path| (path, std::fs::metadata(path).map(|it| (it.ino(), it.ctime(), it.ctime_nsec())).ok());
    format!("{:?}", Vec::from_iter(files.map(stamp)))
}

impl dyn Backend {
    /// Changes when its programs do, or one of `files`.
    pub fn revision<'a>(&'a self, files: impl Iterator<Item = &'a Path>) -> String {
        let stamps = stamps(self.host_paths().into_iter().map(Path::new).chain(files));
        format!("{:?} {stamps}", self.facts().image.map(|image| image.config_id))
    }

    pub async fn lease(&self, spec: &Spec, journal: &dyn Journal) -> Result<Lease> {
        let (guest, connections) = Guest::attach(self.start(spec, journal).await?).await?;
        match self.admit(&guest, journal).await {
            Ok(()) => Ok((guest, connections)),
            Err(refusal) => {
                guest.close().await;
                Err(refusal)
            }
        }
    }
}
