//! Gets a run its sandbox, warm if it can, and lets go of it.

use super::{Run, stage};
use crate::blocking;
use crate::sandbox::agent_bind;
use cowork_sandbox::files::MountPoint;
use cowork_sandbox::{Backend, Guest, Lease, Recipe, Sharing, Spec};
use cowork_types::Result;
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

    /// `None` for a run that needs mounts of its own.
    fn recipe(&self, backend: &Arc<dyn Backend>) -> Option<Arc<Recipe>> {
        let fits = backend.sharing() == Sharing::Kernel
            && !self.spec.resumes()
            && self.container.is_none()
            && stage::mount_points(self) == MountPoint::fixed();
        Some(Arc::new(Recipe {
            warm_dir: fits.then(|| self.daemon.pool.warm_dir(&self.runs_root))??,
            backend: Arc::clone(backend),
            agent: agent_bind(&self.agent),
            is_locked_down: self.spec.settings.is_locked_down(),
        }))
    }

    /// `None` at `protocol`, which has no sandbox.
    pub(super) async fn lease(&self) -> Result<Option<(Lease, Refill)>> {
        let (Some(backend), Some(files)) = (&self.backend, &self.files) else { return Ok(None) };
        self.reporter.trace.enter("lease");
        let (pool, (recipe, session)) =
            (Arc::clone(&self.daemon.pool), blocking(|| (self.recipe(backend), self.dir.session())));
        let warm = pool.take(recipe.as_ref(), &self.spec.session_id, &session).await;
        self.reporter.trace.describe(serde_json::json!({"cowork.warm": warm.is_some()}));
        let lease = match warm {
            Some(lease) => lease,
            None => {
                let spec = blocking(|| match self.in_cloud() {
                    Some(cloud) => self.mount_container(cloud, &**files),
                    None => stage::mount(self, &**files, &self.launch.places.root),
                })?;
                backend.lease(&spec, &*self.daemon.journal).await?
            }
        };
        let (hold, released) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(REFILL_DELAY, released).await;
            recipe.iter().for_each(|recipe| pool.refill(recipe));
        });
        Ok(Some((lease, Refill { _hold: hold })))
    }

    /// Returns once nothing in it can touch the session. After a clean exit, the rest of the teardown is not waited for.
    pub(super) async fn release(&self, guest: Guest, has_ended_early: bool) {
        guest.handle().kill_all();
        if !has_ended_early && guest.handle().answers_in("/").await {
            self.daemon.pool.discard(guest);
        } else {
            guest.close().await;
        }
    }
}
