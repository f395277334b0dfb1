//! A run's wait for the folders that it shares, and then for a slot.

use super::{Reporter, RunSpec};
use crate::claims::{Claim, Ticket};
use crate::schedule::Slot;
use crate::{Daemon, blocking, lock};
use cowork_plan::Plan;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_store::rerun::Rerun;
use cowork_types::Result;

/// Resolves the run once its turn has come, since its files may have changed by then.
pub(super) async fn wait<'a>(
    daemon: &'a Daemon,
    spec: &RunSpec,
    reporter: &Reporter,
) -> Result<(Ticket, Slot<'a>, (ScenarioFile, Option<Rerun>, Plan))> {
    let claim_of = |file: &ScenarioFile| Claim::of(file, &spec.settings);
    let from_its_job = lock(&spec.ticket).take();
    let mut ticket = from_its_job.unwrap_or_else(|| {
        // A file that does not load is refused below.
        daemon.claims.enter(&reporter.run_id, blocking(|| spec.load().map(|it| claim_of(&it)).unwrap_or_default()))
    });
    loop {
        let slot = queue(daemon, spec, reporter, &ticket).await?;
        reporter.trace.enter("prepare");
        let resolved = blocking(|| spec.resolve())?;
        let mut needed = blocking(|| claim_of(&resolved.0));
        needed.serial_in.clone_from(&ticket.claim.serial_in);
        if needed == ticket.claim {
            return Ok((ticket, slot, resolved));
        }
        // The scenario was edited meanwhile, and names other paths now.
        ticket = daemon.claims.enter(&reporter.run_id, needed);
    }
}

/// A run that has to wait is refused now if it is unsound.
async fn queue<'a>(daemon: &'a Daemon, spec: &RunSpec, reporter: &Reporter, ticket: &Ticket) -> Result<Slot<'a>> {
    let sound = || {
        let (file, _, plan) = spec.resolve()?;
        plan.check_credential(&spec.settings).map(|()| file)
    };
    let blocker = ticket.blocker();
    if let Some(blocker) = &blocker {
        reporter.trace.enter("queue");
        blocking(|| {
            // A folder that another run is changing says nothing yet.
            let file = if blocker.folder.is_some() { spec.load() } else { sound() }?;
            spec.run_dir(&file.scenario).map(|dir| reporter.queued(&dir, &file.scenario.name, Some(blocker)))
        })?;
        ticket.granted().await;
    }
    let slot = daemon.scheduler_for(&spec.settings).enter(&spec.settings.cwd.to_string_lossy())?;
    if !slot.is_granted() && blocker.is_none() {
        reporter.trace.enter("queue");
        blocking(|| {
            let file = sound()?;
            spec.run_dir(&file.scenario).map(|dir| reporter.queued(&dir, &file.scenario.name, None))
        })?;
    }
    slot.granted().await;
    Ok(slot)
}
