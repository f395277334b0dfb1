//! A warm sandbox on this machine. Its empty session is later moved into the run dir.

use super::{NAMELESS, Recipe};
use crate::backend::{Backend, Journal};
use crate::blocking;
use crate::files::{Bound, MountPoint, SessionFiles};
use crate::guest::{Guest, Lease};
use crate::spec::{Bind, Spec};
use async_trait::async_trait;
use cowork_types::error::Context;
use cowork_types::{Result, file_names};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct BoundRecipe {
    pub backend: Arc<dyn Backend>,
    pub agent: Bind,
    pub is_locked_down: bool,
    /// Where its session waits, on the file system of the runs root.
    pub warm_dir: PathBuf,
    /// A relative `host_folder` lies in the run dir, and is moved there with the session.
    pub points: Vec<MountPoint>,
    /// The `.env` files to hide in the user's folders: each one's real path, and its cover, whose `at` starts at `mnt`.
    pub covers: Vec<(PathBuf, Bind)>,
}

impl BoundRecipe {
    fn host_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.points.iter().filter_map(|point| point.host_folder.as_ref())
    }
}

#[async_trait]
impl Recipe for BoundRecipe {
    fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    fn kind(&self) -> String {
        format!("{:?}", (self.backend.kind(), &self.agent.source, self.is_locked_down, &self.warm_dir, &self.points))
    }

    fn is_plain(&self) -> bool {
        let fixed = MountPoint::fixed();
        let is_in_run_dir = |point: &MountPoint| point.host_folder.as_deref().is_some_and(Path::is_relative);
        self.points.iter().all(|point| fixed.contains(point) || is_in_run_dir(point))
    }

    fn revision(&self) -> String {
        // A mount stays with a folder that is moved away, and a cover is lost when its file is replaced.
        let identity = |path: &PathBuf| path.metadata().map(|it| (it.dev(), it.ino(), it.created().ok())).ok();
        let folders = Vec::from_iter(self.host_folders().filter(|folder| folder.is_absolute()).map(identity));
        let files = self.covers.iter().map(|(file, _)| &**file).chain([&*self.agent.source]);
        format!("{} {folders:?}", self.backend.revision(files))
    }

    async fn start(&self, journal: &dyn Journal) -> Result<Lease> {
        let make = || {
            fs::create_dir_all(&self.warm_dir)?;
            let folder = tempfile::tempdir_in(&self.warm_dir)?;
            let in_session = self.points.iter().map(|point| Path::new("session/mnt").join(&point.at));
            let beside = self.host_folders().filter(|folder| folder.is_relative()).cloned();
            for path in in_session.chain(beside).chain([Path::new("names").join(NAMELESS)]) {
                fs::create_dir_all(folder.path().join(path))?;
            }
            Ok::<_, std::io::Error>(folder)
        };
        let folder = blocking(make).cannot_path("write in", &self.warm_dir)?;
        let (mut points, root) = (self.points.clone(), format!("/sessions/{NAMELESS}"));
        points.iter_mut().flat_map(|point| &mut point.host_folder).for_each(|path| *path = folder.path().join(&path));
        let mut spec = Spec { programs: vec![self.agent.clone()], ..Spec::new(NAMELESS, self.is_locked_down) };
        spec.binds.push(Bind { source: folder.path().join("names"), at: "/sessions".into(), is_writable: false });
        Bound::new(folder.path().join("session")).mount(&root, &points, &mut spec)?;
        let placed = |(_, cover): &(PathBuf, Bind)| Bind { at: format!("{root}/mnt/{}", cover.at), ..cover.clone() };
        spec.binds.extend(self.covers.iter().map(placed));
        let (mut guest, connections) = self.backend.lease(&spec, journal).await?;
        guest.folder = Some(folder);
        Ok((guest, connections))
    }

    async fn adopt(&self, guest: &Guest, run_id: &str, run_dir: &Path) -> bool {
        let Some(folder) = guest.folder.as_ref().map(tempfile::TempDir::path) else { return false };
        let beside = self.host_folders().filter(|folder| folder.is_relative()).map(|folder| (&**folder, &**folder));
        let moved = blocking(|| {
            for (from, to) in beside.chain([(Path::new("session"), Path::new(file_names::SESSION))]) {
                let to = run_dir.join(to);
                // One that failed may have left its empty folder there.
                let _ = fs::remove_dir_all(&to);
                fs::create_dir_all(to.parent().unwrap_or(&to))?;
                fs::rename(folder.join(from), to)?;
            }
            fs::rename(folder.join("names").join(NAMELESS), folder.join("names").join(run_id))
        });
        moved.is_ok() && guest.handle().answers_in(&format!("/sessions/{run_id}/mnt/outputs")).await
    }
}
