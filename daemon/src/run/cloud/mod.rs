//! A run on the cloud lane. The agent's sandbox is the container, whose root is a folder of the run dir. The session's
//! own folder holds what the user has, and is judged as on the local lane.

mod computer;
mod export;
mod stage;

use super::Run;
use super::recorder::Recorder;
use crate::mcp::{SentFiles, StagedDigests};
use cowork_sandbox::Backend;
use cowork_store::run_dir::RunDir;
use cowork_types::cloud::{CLOUD_LINE, CloudRun, EarlySkill};
use cowork_types::file_names;
use cowork_types::json::to_value;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(super) struct Container {
    /// Its root, on this machine.
    pub root: PathBuf,
    /// The one for the sandbox that stands for the user's computer, if the run needs that.
    device_backend: Option<Arc<dyn Backend>>,
    pub sent: SentFiles,
    pub staged: StagedDigests,
    pub early_skill: OnceLock<EarlySkill>,
}

impl Container {
    pub fn new(dir: &RunDir, device_backend: Option<Arc<dyn Backend>>, resumes: bool) -> Self {
        Self {
            root: dir.join(file_names::CONTAINER),
            device_backend,
            sent: SentFiles::open(dir, resumes),
            staged: StagedDigests::default(),
            early_skill: OnceLock::new(),
        }
    }

    /// Where this machine has one of its paths.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.join(inside.trim_start_matches('/'))
    }

    /// Whether it is a folder that no link leads to. A skill can put a link anywhere, so only such a path is safe to use.
    fn has_folder(&self, inside: &str) -> bool {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        self.path(inside).ancestors().take_while(|path| path.starts_with(&self.root)).all(is_folder)
    }
}

impl Run<'_> {
    /// The log gets it before the agent starts, so that any part of the log shows its lane, and again at the end.
    pub(super) fn log_cloud(&self, recorder: &mut Recorder, uncommitted: Vec<String>) {
        let Some((container, cloud)) = self.in_cloud() else { return };
        let seen = CloudRun {
            uploads: cloud.uploads_seen.into(),
            sent: container.sent.list(),
            uncommitted,
            early_skill: container.early_skill.get().cloned(),
            differences: Vec::new(),
        };
        recorder.system_line(CLOUD_LINE, to_value(seen));
    }
}
