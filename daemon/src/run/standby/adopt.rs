//! A run takes over its standby agent, or starts cold.

use super::opening::Opening;
use super::staged::{ROOTS, Staged};
use super::terms::Terms;
use super::wait::Parked;
use crate::observer::Observer;
use crate::run::Run;
use crate::run::drive::HeadStart;
use crate::run::recorder::Recorder;
use crate::run::scratchpad::Prepared;
use crate::run::start_agent::Surroundings;
use crate::{blocking, lock};
use cowork_sandbox::{Guest, Process};
use cowork_types::error::Context;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::workspace::PreRunManifest;
use cowork_types::{Error, Result};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// An agent whose files are the run's by now, and that has yet to get its network and its prompt.
pub(in crate::run) struct Waiting {
    agent: Process,
    around: Surroundings,
    opening: Opening,
    seen: Vec<Observation>,
}

impl Waiting {
    pub fn wake(self, run: &Run, observer: &Observer, recorder: &mut Recorder) -> ((Process, Surroundings), HeadStart) {
        self.around.proxies.iter().for_each(|proxy| proxy.hand_to(run.proxy(run.plan.allowlist.clone(), observer)));
        self.seen.into_iter().for_each(|observation| recorder.observe(observation));
        ((self.agent, self.around), self.opening.into_head_start())
    }
}

/// Gives the run dir the folders that the agent has mounted. Those that they replace are left in `standby_dir`.
fn swap_folders(standby_dir: &Path, run_dir: &Path) -> std::io::Result<()> {
    for entry in standby_dir.read_dir()?.collect::<std::io::Result<Vec<_>>>()? {
        let (from, to) = (entry.path(), run_dir.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            if to.exists() {
                fs::rename(&to, from.with_added_extension("replaced"))?;
            }
            fs::rename(from, to)?;
        }
    }
    Ok(())
}

impl Run<'_> {
    /// Stages as a cold run does, and makes the agent's files the same. Returns the listing of the inputs.
    fn take_over(&self, parked: &mut Parked, prepared: Option<&Prepared>) -> Result<Option<PreRunManifest>> {
        let (backend, files) = self.admit_standby()?;
        parked.terms.require_same(&Terms::of(self, backend, &self.mount(files)?)?)?;
        if !parked.opening.suits(&self.plan) {
            return Err(Error::runtime("a change to the tools of a mocked server"));
        }
        if parked.opening.has_slow_server && (self.plan.checks_model_input() || self.plan.scenario.timeout_ms.is_some())
        {
            return Err(Error::runtime("the verdict can depend on when a slow server connects"));
        }
        Staged::refuse_too_much(&self.plan)?;
        let inputs = self.stage(prepared)?;
        parked.staged.update_from(&Staged::list(&self.dir.0)?, &mut parked.opens, parked.has_run_programs)?;
        swap_folders(parked.folder.path(), &self.dir.0).cannot_path("move the session to", &self.dir.0)?;
        parked.around.confined.iter_mut().for_each(|confined| confined.follow_to(&self.dir.0));
        Ok(inputs)
    }

    /// With `None`, the run dir is as it was.
    pub(in crate::run) async fn adopt_standby(
        &self,
        prepared: Option<&Prepared>,
    ) -> Option<(Guest, Box<Waiting>, Option<PreRunManifest>)> {
        let (standby, daemon) = (self.spec.standby.as_ref()?, self.daemon);
        self.reporter.trace.enter("stage");
        let why = match standby.claim().await? {
            Ok(mut parked) => match blocking(|| self.take_over(&mut parked, prepared)) {
                Ok(inputs) => {
                    let Parked { guest, agent, around, opening, seen, opens, folder, .. } = parked;
                    daemon.background.spawn_blocking(|| drop((opens, folder)));
                    daemon.standbys.hits.fetch_add(1, Relaxed);
                    self.reporter.trace.describe(serde_json::json!({"cowork.warm": true, "cowork.standby": true}));
                    return Some((guest, Box::new(Waiting { agent, around, opening, seen }), inputs));
                }
                Err(why) => {
                    daemon.background.spawn(parked.discard(Arc::clone(&daemon.pool)));
                    why
                }
            },
            Err(why) => why,
        };
        tracing::info!(why = why.message, "the standby agent is thrown away");
        daemon.standbys.misses.fetch_add(1, Relaxed);
        blocking(|| ROOTS.iter().for_each(|name| drop(fs::remove_dir_all(self.dir.join(name)))));
        lock(&self.given_documents).clear();
        None
    }
}
