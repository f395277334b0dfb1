//! Gets a run its sandbox, warm if it can, and lets go of it.

use super::copy::make_dir;
use super::{Run, stage};
use crate::blocking;
use crate::sandbox::agent_bind;
use cowork_sandbox::files::MountPoint;
use cowork_sandbox::{
    Backend, BoundRecipe, Guest, Lease, PodRecipe, Pool, Recipe, SessionFiles, Sharing, Spec, Urgency, cover,
};
use cowork_types::{Error, Note, Result};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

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
    fn recipe(&self, backend: &Arc<dyn Backend>, of_pod: Option<&Spec>) -> Result<Option<Arc<dyn Recipe>>> {
        if let Some(spec) = of_pod {
            let named = self.named_folders(spec).filter(|_| !self.daemon.pool.is_off());
            return Ok(named.map(|named| Arc::new(PodRecipe::new(Arc::clone(backend), spec.clone(), named)) as _));
        }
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
        Ok(Some(Arc::new(BoundRecipe {
            backend: Arc::clone(backend),
            agent,
            is_locked_down,
            warm_dir,
            points,
            covers,
        })))
    }

    /// Makes the mount points in the run dir, and says how a sandbox is started on them.
    pub(super) fn mount(&self, files: &dyn SessionFiles) -> Result<Spec> {
        let mut spec = match self.in_cloud() {
            Some(cloud) => self.mount_container(cloud, files),
            None => stage::mount(self, files, &self.launch.places.root),
        }?;
        if self.is_in_pod() {
            self.add_companions(&mut spec)?;
        }
        Ok(spec)
    }

    /// For programs that Cowork runs on the user's computer: the pod's companion of that name, else a sandbox with this
    /// machine's programs, else one of `fallback`.
    pub(super) async fn lease_for_host_programs(
        &self,
        companion: &str,
        fallback: &Arc<dyn Backend>,
        spec: impl FnOnce() -> Result<Spec>,
    ) -> Result<Lease> {
        if let Some(lease) = self.take_companion(companion) {
            return Ok(lease);
        }
        let (spec, preferred) = (blocking(spec)?, crate::sandbox::for_host_loop_agent(&self.spec.settings).await);
        preferred.as_ref().unwrap_or(fallback).lease(&spec, &*self.daemon.journal).await
    }

    /// In a cluster it may have to wait for room.
    async fn start_cold(&self, backend: &Arc<dyn Backend>, spec: Spec, cancel: &CancellationToken) -> Result<Lease> {
        let (waits_for, mut reason) = watch::channel(String::new());
        let spec = Spec { urgency: Urgency::Run, waits_for: Some(waits_for), ..spec };
        let telling = async {
            if reason.changed().await.is_ok() {
                self.reporter
                    .note(Note::Notice(format!("[sandbox] waiting for room in the cluster: {}", *reason.borrow())));
            }
            std::future::pending().await
        };
        tokio::select! {
            lease = backend.lease(&spec, &*self.daemon.journal) => lease,
            never = telling => never,
            () = cancel.cancelled(), if self.is_in_pod() => Err(Error::cancelled()),
        }
    }

    /// `None` at `protocol`, which has no sandbox.
    pub(super) async fn lease(&self, cancel: &CancellationToken) -> Result<Option<(Lease, Refill)>> {
        let (Some(backend), Some(files)) = (&self.backend, &self.files) else { return Ok(None) };
        self.reporter.trace.enter("lease");
        let mount = || blocking(|| self.mount(&**files));
        // A warm sandbox of this machine brings its own mount points.
        let of_pod = self.is_in_pod().then(mount).transpose()?;
        let (pool, recipe) = (Arc::clone(&self.daemon.pool), blocking(|| self.recipe(backend, of_pod.as_ref()))?);
        let warm = pool.take(recipe.as_ref(), &self.spec.session_id, &self.dir.0).await;
        self.reporter.trace.describe(serde_json::json!({"cowork.warm": warm.is_some()}));
        let mut lease = match warm {
            Some(lease) => lease,
            None => self.start_cold(backend, of_pod.map_or_else(mount, Ok)?, cancel).await?,
        };
        crate::lock(&self.companions).extend(lease.0.take_companions());
        let (hold, released) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(REFILL_DELAY, released).await;
            recipe.iter().for_each(|recipe| pool.refill(&**recipe));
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
