//! One run, from start to end: resolve, plan, lease, stage, drive, collect, judge. One task owns all of it.

mod asking;
mod collect;
mod drive;
mod filing;
mod gates;
mod lease;
mod observer;
mod order;
mod pinned;
mod recorder;
mod report;
mod screen;
mod stage;
mod status;

pub use filing::Filing;
pub use observer::Observer;
pub use order::{Order, Pin, Purpose, new_id};
pub use report::Reporter;
pub use screen::{Screen, on_screen};

use crate::egress::{Gateway, Live, Proxy, Scripted, Source};
use crate::journal::Entry;
use crate::mcp::{Fetcher, Servers};
use crate::sandbox::{Backend, Handle};
use crate::schedule::Slot;
use crate::upstream::Upstream;
use crate::{Daemon, agent, blocking};
use asking::Patience;
use cowork_core::cassette::frozen::Frozen;
use cowork_core::error::Context;
use cowork_core::evidence::capabilities::Probe;
use cowork_core::evidence::files::Tree;
use cowork_core::evidence::workspace::{DEFAULT_HASH_CAP, PreRunManifest};
use cowork_core::evidence::{Ending, Observation, ScanRules};
use cowork_core::fingerprint::{Fingerprint, Sources};
use cowork_core::plan::{Launch, Occasion, Plan};
use cowork_core::run_dir::RunDir;
use cowork_core::scenario::OnUnanswered;
use cowork_core::script::Player;
use cowork_core::settings::Var;
use cowork_core::tape::gates::Deck;
use cowork_core::tape::rerun::Rerun;
use cowork_core::text::listing;
use cowork_core::{Error, Note, Result, assertions, json};
use cowork_guest::frame::Command;
use pinned::Pinned;
use recorder::Recorder;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Default)]
pub struct Finished {
    pub pass: bool,
    pub result_json: String,
    pub transcript: String,
    /// Why the run was stopped before any assertion was evaluated.
    pub stopped: Option<Error>,
}

fn cancelled() -> Error {
    Error::runtime("the run was cancelled")
}

/// A run for which everything that can be refused has been checked.
struct Run<'a> {
    daemon: &'a Daemon,
    order: &'a Order,
    reporter: &'a Reporter,
    slot: Slot<'a>,
    plan: Plan,
    /// What the run dir keeps of the scenario.
    frozen: Frozen,
    rerun: Option<Rerun>,
    pinned: Option<Pinned>,
    patience: Patience,
    /// Taken before staging, so that it describes what ran.
    fingerprint: Fingerprint,
    launch: Launch,
    backend: Arc<Backend>,
    agent: PathBuf,
    gateway: Gateway,
    upstream: Arc<Upstream>,
    runs_root: PathBuf,
    dir: RunDir,
    hash_cap: u64,
    status_interval: Duration,
    sample_interval: Duration,
}

/// What the sandbox leaves for the judging.
struct Aftermath {
    session: Tree,
    probe: Probe,
    stopped: Option<Error>,
}

/// `turns` are the user's messages after the first.
pub async fn run(
    daemon: &Daemon,
    order: &Order,
    reporter: &Reporter,
    turns: mpsc::Receiver<String>,
    cancel: &CancellationToken,
) -> Result<Finished> {
    let run = cancel.run_until_cancelled(Run::prepare(daemon, order, reporter)).await.ok_or_else(cancelled)??;
    let identity = blocking(|| filing::identity(&run));
    let filing = blocking(|| Filing::new(&run, &identity));
    let entry = daemon.journal.write(&Entry::Run(filing.clone().into()))?;
    let mut recorder = blocking(|| Recorder::create(&run)).inspect_err(|_| entry.strike())?;
    let status = recorder.status();
    let aftermath = run.execute(&mut recorder, turns, cancel).await.inspect_err(|_| {
        status.abandon();
        entry.strike();
    })?;
    reporter.trace.enter("judge");
    // If this fails, as on a full disk, the entry stays, and the run is filed later from its logs.
    let mut is_filed = false;
    let finished = blocking(|| {
        let (result, stopped) = collect::conclude(&run, recorder, aftermath, identity)?;
        let (finished, stored) = filing.write_turn(result, &reporter.scrubber)?;
        let (state, details) = filing::final_status(&stored);
        reporter
            .trace
            .describe(serde_json::json!({"cowork.mishap": stored["mishap"], "cowork.cost_usd": stored["cost"]["usd"]}));
        // The status comes last, so that whoever sees a final state finds the rest there.
        match filing.index(&daemon.index, &stored, jiff::Timestamp::now()).and(status.write(state, details)) {
            Ok(()) => is_filed = true,
            Err(error) => {
                reporter.note(Note::Warning(format!("the result is stored, and the rest is filed later: {error}")))
            }
        }
        Ok(Finished { stopped, ..finished })
    });
    let finished = finished.inspect_err(|_| status.abandon());
    if is_filed {
        entry.strike();
    } else {
        daemon.unfiled.add(filing, entry);
    }
    finished
}

/// A run that has to wait is refused now if it is unsound, and is resolved again when its turn comes.
async fn await_turn<'a>(daemon: &'a Daemon, order: &Order, reporter: &Reporter) -> Result<Slot<'a>> {
    let slot = daemon.scheduler.enter(&order.settings.cwd.to_string_lossy())?;
    if !slot.is_granted() {
        reporter.trace.enter("queue");
        blocking(|| {
            let (_, _, plan) = order.resolve()?;
            if plan.model_source() == cowork_core::plan::ModelSource::Live {
                order.settings.require_credential()?;
            }
            order.run_dir(&plan).map(|dir| reporter.queued(&dir, &plan))
        })?;
        slot.granted().await;
    }
    Ok(slot)
}

impl<'a> Run<'a> {
    async fn prepare(daemon: &'a Daemon, order: &'a Order, reporter: &'a Reporter) -> Result<Self> {
        let (settings, slot) = (&order.settings, await_turn(daemon, order, reporter).await?);
        reporter.trace.enter("prepare");
        let (file, rerun, mut plan) = blocking(|| order.resolve())?;
        let fingerprint = blocking(|| {
            let sources = Sources::of_file(&file, settings)?;
            Fingerprint::of(&plan.baseline, &sources, &plan.scenario.skills, settings, &mut plan.notes)
        })?;
        plan.notes.drain(..).for_each(|note| reporter.note(note));
        let occasion = Occasion::new(&order.session_id, jiff::Zoned::now(), settings);
        let mut launch = plan.launch(&occasion);
        let upstream = Upstream::new(settings);
        let script = plan.script.clone().map(|turns| Player::of_script(turns, &launch.session_root));
        let source = match script.or(rerun.as_ref().map(|rerun| rerun.player(&plan, &order.session_id, occasion.now))) {
            Some(player) => Source::Scripted(Scripted::new(player).into()),
            None => Source::Live(blocking(|| Live::new(settings, &upstream))?.into()),
        };
        let gateway = Gateway::new(source, order.budget_usd);
        let patience = Patience::of(order, plan.on_unanswered)?;
        if plan.on_unanswered == OnUnanswered::Llm {
            crate::model::check(settings)?;
        }
        let hash_cap = settings.positive(Var::PreRunHashCap, DEFAULT_HASH_CAP)?;
        let (status_interval, sample_interval) =
            (settings.duration(Var::StatusInterval, 5000)?, settings.duration(Var::ResourceInterval, 1000)?);
        let frozen = Frozen::new(
            &file,
            rerun.is_none() && order.scenario_text.is_none() && file.plugin_dir.is_none(),
            Path::new(""),
            settings,
        )?;
        let runs_root = settings.runs_root()?;
        let mut notes = Vec::new();
        let backend = Arc::new(Backend::choose(settings, &mut notes).await?);
        notes.into_iter().for_each(|note| reporter.note(note));
        let agent = agent::resolve(&plan.baseline, settings, &|progress| reporter.progress(progress)).await?;

        let dir = order.run_dir(&plan)?;
        if !daemon.hub.claim(&reporter.run_id, &dir.0) {
            return Err(Error::runtime(format!("the session {} is in use by another run", order.session_id))
                .hint(format!("Wait for it, or stop it with `cowork cancel {}`.", order.session_id)));
        }
        let pinned =
            blocking(|| order.pin.as_ref().map(|pin| Pinned::open(pin, &dir, &file, &plan, settings)).transpose())?;
        launch.argv.splice(1..1, pinned.iter().flat_map(|pinned| pinned.args.clone()));
        Ok(Self {
            daemon,
            order,
            reporter,
            slot,
            plan,
            frozen,
            rerun,
            pinned,
            patience,
            fingerprint,
            launch,
            backend,
            agent,
            gateway,
            upstream,
            runs_root,
            dir,
            hash_cap,
            status_interval,
            sample_interval,
        })
    }

    fn turn(&self) -> u64 {
        self.pinned.as_ref().map_or(1, |pinned| pinned.turn)
    }

    async fn execute(
        &self,
        recorder: &mut Recorder<'_>,
        turns: mpsc::Receiver<String>,
        cancel: &CancellationToken,
    ) -> Result<Aftermath> {
        let ((guest, connections), _refill) = self.lease().await?;
        let outcome = async {
            self.reporter.trace.enter("stage");
            let session = blocking(|| self.stage(recorder))?;
            self.reporter.trace.enter("drive");
            let (probe, stopped) = self.inhabit(guest.handle(), connections, &session, recorder, turns, cancel).await?;
            Ok(Aftermath { session, probe, stopped })
        };
        let outcome = outcome.await;
        self.release(guest, recorder.fold.has_ended_early() || outcome.is_err()).await;
        self.reporter.trace.add_model_calls(|| self.gateway.meter.calls());
        outcome
    }

    async fn open_network(
        &self,
        observer: Observer,
        guest: Handle<'_>,
        connections: mpsc::Receiver<DuplexStream>,
    ) -> DropGuard {
        let (allowlist, gateway, upstream) =
            (self.plan.allowlist.clone(), self.gateway.clone(), Arc::clone(&self.upstream));
        Proxy::start(self.daemon, allowlist, gateway, upstream, observer, guest, connections).await
    }

    async fn forbid_deletes(&self, guest: Handle<'_>) {
        let mount_point = |at: &String| format!("{}/mnt/{at}", self.launch.session_root);
        guest.guard(self.plan.guarded_roots().iter().map(mount_point).collect()).await;
    }

    fn environment(&self) -> Vec<(String, String)> {
        self.launch.env.clone().into_iter().chain(self.gateway.sandbox_environment()).collect()
    }

    fn stage(&self, recorder: &mut Recorder) -> Result<Tree> {
        let rules = ScanRules {
            guarded_roots: self.plan.guarded_roots(),
            safe_prefixes: self.order.settings.list(Var::SafeStagingPrefix),
        };
        recorder.observe(Observation::Live { rules, sample_interval_ms: self.sample_interval.as_millis() as u64 });
        if !self.order.resumes() {
            stage::stage(self).and_then(|()| recorder.write(RunDir::SCENARIO, json::to_value(&self.frozen)))?;
        }
        let compares_files = matches!(self.order.purpose, Purpose::Record | Purpose::Rerun)
            || assertions::needs_pre_run_manifest(&self.plan.scenario.assert);
        if compares_files && !self.order.resumes() {
            let manifest = PreRunManifest::take(&self.work_root()?, &self.plan.visible_roots(), self.hash_cap);
            recorder.write("pre-run-manifest.json", json::to_value(&manifest))?;
            recorder.observe(Observation::PreRun(manifest));
        }
        Tree::open(&self.dir.session(), Vec::new()).cannot_path("open", &self.dir.session())
    }

    /// `mnt` is a mount point in the sandbox, so the skill cannot have put a link in its place.
    fn work_root(&self) -> Result<Tree> {
        let sources = self.plan.connected().map(|mount| mount.source.clone()).collect();
        Tree::open(&self.dir.work_root(), sources).cannot_path("open", &self.dir.work_root())
    }

    /// All that happens while the sandbox stands.
    async fn inhabit(
        &self,
        guest: Handle<'_>,
        connections: mpsc::Receiver<DuplexStream>,
        session: &Tree,
        recorder: &mut Recorder<'_>,
        turns: mpsc::Receiver<String>,
        cancel: &CancellationToken,
    ) -> Result<(Probe, Option<Error>)> {
        let probe = match self.order.settings.is(Var::SkipCapabilityProbe, "1") {
            true => Probe::Skipped,
            false => {
                self.daemon.probes.probe(self.backend.facts().image.and_then(|image| image.config_id), guest).await
            }
        };
        self.require_capabilities(&probe)?;

        let (observer, mut inbox) = Observer::new();
        let network = self.open_network(observer.clone(), guest, connections).await;
        let fetcher = Fetcher::new(&self.plan, &self.upstream, &observer);
        let servers = Servers { plan: &self.plan, session_root: &self.launch.session_root, session, fetcher };
        let env = self.environment();
        self.forbid_deletes(guest).await;
        let agent = guest.spawn(Command { cwd: self.launch.cwd.clone(), argv: self.launch.argv.clone(), env }).await;
        let tape = self.rerun.as_ref().map(|rerun| &rerun.tape);
        let driver = drive::Driver {
            run: self,
            guest,
            servers: &servers,
            observer: &observer,
            inbox: &mut inbox,
            recorder,
            later_prompts: tape.iter().flat_map(|tape| tape.later_prompts.clone()).collect(),
            turns,
            context: String::new(),
            recorded_gates: tape.map(|tape| Deck::new(tape)),
        };
        let end = driver.drive(agent, cancel).await;
        // The agent may have exited on the refusal before the driver heard of it.
        let end = self.gateway.meter.overdrawn.get().cloned().map_or(end, Err);
        drop(network);
        while let Ok(message) = inbox.try_recv() {
            recorder.receive(message);
        }
        if let Some(watch) = guest.deletes() {
            watch.warning().into_iter().for_each(|warning| recorder.note(Note::Warning(warning)));
            recorder.observe(Observation::Deletes(watch));
        }

        let (ending, stopped) = match end {
            Ok(ending) => (ending, None),
            Err(error) => (Some(Ending::Stopped(error.message.clone())), Some(error)),
        };
        let leftover =
            self.gateway.scripted().filter(|_| ending.is_none()).and_then(|script| script.player().leftover());
        leftover.into_iter().for_each(|why| recorder.observe(Observation::ScriptFault(why)));
        ending.into_iter().for_each(|ending| recorder.observe(Observation::Ended(ending)));
        Ok((probe, stopped))
    }

    fn require_capabilities(&self, probe: &Probe) -> Result<()> {
        let scenario = &self.plan.scenario;
        let is_waived = assertions::uses_key(&scenario.assert, "allow_missing_capability");
        match probe.unmet(&scenario.requires_capabilities).filter(|unmet| unmet.reason == "omitted" && !is_waived) {
            Some(unmet) => Err(Error::boundary(format!("{} requires what this sandbox lacks: {}", scenario.name, listing(unmet.caps)))
                .hint("Run `cowork image build --full` and set COWORK_AGENT_IMAGE=cowork-agent-full:2, or assert `allow_missing_capability: true`.")),
            None => Ok(()),
        }
    }
}
