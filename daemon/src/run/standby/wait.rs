//! The life of a standby agent before its run: it is staged, started, and watched for anything that a cold one would not do.

use super::opening::Opening;
use super::opens::Opens;
use super::staged::Staged;
use super::terms::Terms;
use super::{Claim, MAX_AGE};
use crate::observer::{Message, Observer};
use crate::run::start_agent::Surroundings;
use crate::run::{Reporter, Run, RunSpec};
use crate::{Daemon, blocking};
use cowork_guest::frame::Command;
use cowork_sandbox::{Backend, Guest, Handle, Pool, Process, SessionFiles, Sharing, Spec};
use cowork_types::error::Context;
use cowork_types::evidence::observation::Observation;
use cowork_types::session::Mode;
use cowork_types::{Error, Result};
use jiff::Zoned;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

/// Hooks of these events run before the prompt.
const START_EVENTS: [&str; 3] = ["SessionStart", "Setup", "InstructionsLoaded"];
/// Hooks of these would hear of a file that is brought up to date.
const CHANGE_EVENTS: [&str; 2] = ["FileChanged", "ConfigChange"];

/// A standby agent, and all that is known of its start.
pub(super) struct Parked {
    pub guest: Guest,
    pub agent: Process,
    pub around: Surroundings,
    pub opening: Opening,
    /// What its proxy has logged.
    pub seen: Vec<Observation>,
    pub terms: Terms,
    pub staged: Staged,
    pub opens: Opens,
    /// A hook or a server has run beside the agent.
    pub has_run_programs: bool,
    /// Stands in for the run dir.
    pub folder: TempDir,
}

impl Parked {
    pub async fn discard(self, pool: Arc<Pool>) {
        self.around.stop(&pool, true).await;
        self.guest.close().await;
        blocking(|| drop((self.opens, self.folder)));
    }
}

impl Run<'_> {
    fn starts_programs(&self) -> bool {
        let declared = &self.plan.catalog.declared;
        declared.hooks.iter().any(|hook| START_EVENTS.contains(&&*hook.event))
            || !declared.unreadable.is_empty()
            || !declared.servers.is_empty()
            || self.plan.mcp_config.is_some()
    }

    /// Refuses a run whose start could be told from a cold one's, or would leave a mark outside its sandbox.
    pub(super) fn admit_standby(&self) -> Result<(&Arc<dyn Backend>, &dyn SessionFiles)> {
        let plan = &self.plan;
        let writes_live = plan.mounts.iter().any(|mount| mount.is_live && mount.mode != Mode::R);
        let hears_changes = plan.catalog.declared.hooks.iter().any(|hook| CHANGE_EVENTS.contains(&&*hook.event));
        let obstacles = [
            (self.gateway.scripted().is_none(), "it calls a real model"),
            (self.spec.pin.is_some() || plan.config_dir.is_some(), "it has a session or a config dir of the user's"),
            (plan.scratchpad.as_ref().is_some_and(|it| it.script.is_some()), "a script prepares its scratchpad"),
            (writes_live && self.starts_programs(), "its hooks or servers could write in a folder of the user's"),
            (hears_changes, "a hook listens for changed files"),
            (plan.cloud.is_some() && !plan.catalog.servers.is_empty(), "its servers run on the user's computer"),
        ];
        if let Some((_, why)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Err(Error::runtime(why));
        }
        let backend = self.backend.as_ref().filter(|it| it.sharing() == Sharing::Kernel && plan.confines_agent());
        backend.zip(self.files.as_deref()).ok_or_else(|| Error::runtime("its agent is in no sandbox on this kernel"))
    }
}

/// A hook's job in the background would get a lead on the run that it does not have in a cold one.
async fn refuse_orphans(sandbox: Handle<'_>) -> Result<()> {
    let argv = ["/bin/sh", "-c", "cat /proc/[0-9]*/stat"].map(String::from).into();
    let (listing, mut stats) = (sandbox.spawn(Command { cwd: "/".into(), argv, env: Vec::new() }).await, Vec::new());
    listing.stdio.take(1 << 20).read_to_end(&mut stats).await.cannot("list its processes")?;
    let is_the_guests = |stat: &&str| stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1)) == Some("1");
    // The agent, and this listing.
    match String::from_utf8_lossy(&stats).lines().filter(is_the_guests).count() {
        2 => Ok(()),
        _ => Err(Error::runtime("a hook or a server has left a process in the background")),
    }
}

fn drain(inbox: &mut mpsc::Receiver<Message>) -> Result<Vec<Observation>> {
    let keep = |message| match message {
        Message::Observed(seen) if matches!(*seen, Observation::Egress(_)) => Ok(*seen),
        _ => Err(Error::runtime("something went wrong while it waited")),
    };
    std::iter::from_fn(|| inbox.try_recv().ok()).map(keep).collect()
}

/// Returns once the agent is handed over or gone.
pub(super) async fn stand_by(
    daemon: &Arc<Daemon>,
    spec: &RunSpec,
    ready: oneshot::Sender<Zoned>,
    mut claimed: oneshot::Receiver<Claim>,
) -> Result<()> {
    let reporter = Reporter::new(Arc::clone(daemon), "", &spec.settings);
    let folder = blocking(|| {
        let warm_dir = daemon.pool.warm_dir(&spec.settings.runs_root()?);
        let warm_dir = warm_dir.ok_or_else(|| Error::runtime("the daemon keeps no sandbox warm"))?;
        std::fs::create_dir_all(&warm_dir)
            .and_then(|()| tempfile::tempdir_in(&warm_dir))
            .cannot_path("write in", &warm_dir)
    })?;
    let run = Run::new(daemon, spec, &reporter, blocking(|| spec.resolve())?, Some(folder.path())).await?;
    let (backend, files) = run.admit_standby()?;
    blocking(|| Staged::refuse_too_much(&run.plan))?;
    let prepared = run.prepare_scratchpad(&CancellationToken::new()).await?;
    let (sandbox, terms, staged) = blocking(|| {
        let sandbox = run.mount(files)?;
        let terms = Terms::of(&run, backend, &sandbox)?;
        run.stage(prepared.as_ref()).map(|_| drop(prepared))?;
        Ok::<_, Error>((sandbox, terms, Staged::list(folder.path())?))
    })?;
    let mcp_config = blocking(|| run.unlock_mcp_config())?;
    let opens = blocking(|| Opens::watch(folder.path(), staged.folders())).cannot("see which files are opened")?;
    let (guest, connections) = backend.lease(&Spec { name: "standby".into(), ..sandbox }, &*daemon.journal).await?;
    let (observer, mut inbox) = Observer::new();
    let (mut agent, around) = match run.start_agent(Some((guest.handle(), connections)), &observer).await {
        Ok(started) => started,
        Err(error) => {
            guest.close().await;
            return Err(error);
        }
    };

    let (own, mut opening, mut is_counted) = ([guest.handle()], Opening::default(), false);
    let opened = async {
        opening.begin(&run, &mut agent.stdio).await?;
        if run.starts_programs() || opening.has_seen_hooks {
            refuse_orphans(around.confined.as_ref().map_or(own[0], |confined| confined.guest.handle())).await?;
        }
        is_counted = true;
        daemon.standbys.ready.fetch_add(1, Relaxed);
        let _ = ready.send(run.launch_context.now.clone());
        opening.stay_quiet(&run.plan, &mut agent.stdio).await
    };
    let alarm = run.egress_alarm.clone().unwrap_or_default();
    let claim = tokio::select! {
        biased;
        () = alarm.cancelled() => Err(Error::runtime("a hook or a server uses the network")),
        claim = &mut claimed => Ok(claim.ok()),
        Err::<(), _>(why) = opened => Err(why),
        limit = run.limits.breach(around.place(&own, &[])) => Err(Error::runtime(limit.why)),
        () = tokio::time::sleep(MAX_AGE) => Ok(None),
    };
    daemon.standbys.ready.fetch_sub(is_counted.into(), Relaxed);

    drop(mcp_config);
    let has_run_programs = run.starts_programs() || opening.has_seen_hooks;
    let mut parked =
        Parked { guest, agent, around, opening, seen: Vec::new(), terms, staged, opens, has_run_programs, folder };
    let Ok(Some(claim)) = claim else {
        parked.discard(Arc::clone(&daemon.pool)).await;
        return claim.map(drop);
    };
    let checked = async {
        parked.opening.confirm(&run.plan, &mut parked.agent.stdio).await?;
        parked.seen = drain(&mut inbox)?;
        match run.gateway.meter.calls().is_empty() && !alarm.is_cancelled() {
            true => Ok(()),
            false => Err(Error::runtime("a hook or a server calls the model or uses the network")),
        }
    };
    let left = match checked.await {
        Ok(()) => claim.send(Ok(parked)).err().and_then(Result::ok),
        Err(why) => {
            let _ = claim.send(Err(why));
            Some(parked)
        }
    };
    if let Some(parked) = left {
        parked.discard(Arc::clone(&daemon.pool)).await;
    }
    Ok(())
}
