//! Gets a run its sandbox, warm if it can, and lets go of it.

use super::copy::make_dir;
use super::{Run, stage};
use crate::blocking;
use crate::sandbox::agent_bind;
use cowork_sandbox::files::MountPoint;
use cowork_sandbox::{Backend, Guest, Lease, Pool, Recipe, SessionFiles, Sharing, Spec, cover};
use cowork_types::Result;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// An agent needs the processor most while it starts, so the pool is refilled only after that.
const REFILL_DELAY: Duration = Duration::from_secs(3);

/// Dropping it refills the pool at once.
pub(super) struct Refill {
    _hold: oneshot::Sender<()>,
}

impl Run<'_> {
    /// With no mount of the session's yet.
    pub(super) fn sandbox_spec(&self) -> Spec {
        let programs = vec![agent_bind(&self.agent)];
        Spec { programs, ..Spec::new(&self.spec.session_id, self.spec.settings.is_locked_down()) }
    }

    /// `None` for a run whose sandbox cannot be started ahead of it.
    fn recipe(&self, backend: &Arc<dyn Backend>) -> Result<Option<Arc<Recipe>>> {
        let fits = backend.sharing() == Sharing::Kernel && !self.spec.resumes() && self.container.is_none();
        let Some(warm_dir) = fits.then(|| self.daemon.pool.warm_dir(&self.runs_root)).flatten() else {
            return Ok(None);
        };
        let (mut points, mut covers) = (stage::mount_points(self), Vec::new());
        for MountPoint { at, host_folder, .. } in &mut points {
            let Some(folder) = host_folder else { continue };
            if let Ok(in_run_dir) = folder.strip_prefix(&self.dir.0) {
                *folder = in_run_dir.into();
                continue;
            }
            make_dir(folder)?;
            for file in self.plan.withheld.dotenv_files_in(folder)? {
                covers.push((folder.join(&file), cover(&Path::new(at).join(file), &self.spec.settings)?));
            }
        }
        let (agent, is_locked_down) = (agent_bind(&self.agent), self.spec.settings.is_locked_down());
        Ok(Some(Arc::new(Recipe { backend: Arc::clone(backend), agent, is_locked_down, warm_dir, points, covers })))
    }

    /// Makes the mount points in the run dir, and says how a sandbox is started on them.
    pub(super) fn mount(&self, files: &dyn SessionFiles) -> Result<Spec> {
        match self.in_cloud() {
            Some(cloud) => self.mount_container(cloud, files),
            None => stage::mount(self, files, &self.launch.places.root),
        }
    }

    /// `None` at `protocol`, which has no sandbox.
    pub(super) async fn lease(&self) -> Result<Option<(Lease, Refill)>> {
        let (Some(backend), Some(files)) = (&self.backend, &self.files) else { return Ok(None) };
        self.reporter.trace.enter("lease");
        let (pool, recipe) = (Arc::clone(&self.daemon.pool), blocking(|| self.recipe(backend))?);
        let warm = pool.take(recipe.as_ref(), &self.spec.session_id, &self.dir.0).await;
        self.reporter.trace.describe(serde_json::json!({"cowork.warm": warm.is_some()}));
        let lease = match warm {
            Some(lease) => lease,
            None => backend.lease(&blocking(|| self.mount(&**files))?, &*self.daemon.journal).await?,
        };
        let (hold, released) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(REFILL_DELAY, released).await;
            recipe.iter().for_each(|recipe| pool.refill(recipe));
        });
        Ok(Some((lease, Refill { _hold: hold })))
    }
}

/// Returns once nothing in it can touch the session. After a clean exit, the rest of the teardown is not waited for.
pub(super) async fn release(pool: &Pool, guest: Guest, has_ended_early: bool) {
    guest.handle().kill_all();
    if !has_ended_early && guest.handle().answers_in("/").await {
        pool.discard(guest);
    } else {
        guest.close().await;
    }
}
