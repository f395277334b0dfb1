//! A sandbox that is started before its run is known.
//!
//! Mounts cannot be added to a started container, but a mount follows its folders when they are renamed. So the empty
//! session is later moved into the run dir, and its mount point under `/sessions` is given the run's id.

use crate::backend::{Backend, Journal};
use crate::blocking;
use crate::files::{Bound, MountPoint, SessionFiles};
use crate::guest::{Guest, Lease};
use crate::spec::{Bind, Spec};
use cowork_types::Result;
use cowork_types::error::Context;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NAMELESS: &str = "warm";

/// All that goes into one.
pub struct Recipe {
    pub backend: Arc<dyn Backend>,
    pub agent: Bind,
    pub is_locked_down: bool,
    /// Where its session waits, on the file system of the runs root.
    pub warm_dir: PathBuf,
}

impl Recipe {
    /// Two recipes of one kind serve the same runs.
    pub fn kind(&self) -> (String, PathBuf, bool, PathBuf) {
        (self.backend.kind(), self.agent.source.clone(), self.is_locked_down, self.warm_dir.clone())
    }

    /// Changes when a sandbox of this kind would no longer be the same as a new one.
    pub fn revision(&self) -> String {
        let stamp = |path: &Path| path.metadata().map(|found| (found.ino(), found.ctime(), found.ctime_nsec())).ok();
        let stamps: Vec<_> =
            self.backend.host_paths().into_iter().map(Path::new).chain([&*self.agent.source]).map(stamp).collect();
        format!("{:?} {stamps:?}", self.backend.facts().image.map(|image| image.config_id))
    }

    pub async fn start(&self, journal: &dyn Journal) -> Result<Lease> {
        let points = MountPoint::fixed();
        let make = || {
            fs::create_dir_all(&self.warm_dir)?;
            let folder = tempfile::tempdir_in(&self.warm_dir)?;
            fs::create_dir_all(folder.path().join("names").join(NAMELESS))?;
            points
                .iter()
                .try_for_each(|point| fs::create_dir_all(folder.path().join("session/mnt").join(&point.at)))?;
            Ok::<_, std::io::Error>(folder)
        };
        let folder = blocking(make).cannot_path("write in", &self.warm_dir)?;
        let mut spec = Spec { programs: vec![self.agent.clone()], ..Spec::new(NAMELESS, self.is_locked_down) };
        spec.binds.push(Bind { source: folder.path().join("names"), at: "/sessions".into(), is_writable: false });
        Bound::new(folder.path().join("session")).mount(&format!("/sessions/{NAMELESS}"), &points, &mut spec)?;
        let (mut guest, connections) = self.backend.lease(&spec, journal).await?;
        guest.folder = Some(folder);
        Ok((guest, connections))
    }
}

/// Makes it the run's. Says whether it is alive, and sees its session under the new name.
pub async fn adopt(guest: &Guest, run_id: &str, session: &Path) -> bool {
    let Some(folder) = guest.folder.as_ref().map(tempfile::TempDir::path) else { return false };
    let moved = blocking(|| {
        // One that failed may have left its empty session there.
        let _ = fs::remove_dir_all(session);
        fs::create_dir_all(session.parent().unwrap_or(session))?;
        fs::rename(folder.join("session"), session)?;
        fs::rename(folder.join("names").join(NAMELESS), folder.join("names").join(run_id))
    });
    moved.is_ok() && guest.handle().answers_in(&format!("/sessions/{run_id}/mnt/outputs")).await
}
