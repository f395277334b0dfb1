//! Gets a run its sandbox, warm if it can, and lets go of it.

use super::{Run, stage};
use crate::sandbox::session::FIXED;
use crate::sandbox::{Backend, Guest, Lease, Recipe, Spec};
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
    /// `None` for a run that needs mounts of its own.
    fn recipe(&self, backend: &Arc<Backend>) -> Option<Arc<Recipe>> {
        let fits = backend.can_be_warmed() && !self.spec.resumes() && stage::mount_points(self) == FIXED;
        Some(Arc::new(Recipe {
            warm_dir: fits.then(|| self.daemon.pool.warm_dir(&self.runs_root))??,
            backend: Arc::clone(backend),
            agent: self.agent.clone(),
            is_locked_down: self.spec.settings.is_locked_down(),
        }))
    }

    /// `None` at `protocol`, which has no sandbox.
    pub(super) async fn lease(&self) -> Result<Option<(Lease, Refill)>> {
        let Some(backend) = &self.backend else { return Ok(None) };
        self.reporter.trace.enter("lease");
        let (pool, recipe, run_id) =
            (Arc::clone(&self.daemon.pool), self.recipe(backend), self.spec.session_id.clone());
        let warm = pool.take(recipe.as_ref(), &run_id, &self.dir.session()).await;
        self.reporter.trace.describe(serde_json::json!({"cowork.warm": warm.is_some()}));
        let lease = match warm {
            Some(lease) => lease,
            None => {
                let spec =
                    Spec { run_id, binds: stage::binds(self)?, is_locked_down: self.spec.settings.is_locked_down() };
                backend.lease(&spec, &self.daemon.journal).await?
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
