//! One run, from start to end: resolve, plan, lease, stage, drive, collect, judge. One task owns all of it.

mod asking;
mod attempt;
mod capabilities;
mod cloud;
mod collect;
mod commands;
mod confined;
mod copy;
mod documents;
mod drive;
mod earlier_cost;
mod grade;
mod grants;
mod host;
mod identity;
mod late_faults;
mod lease;
mod leftovers;
mod limits;
mod pinned;
mod pod;
mod recorder;
mod report;
mod retry;
mod review;
mod run_agent;
mod scratchpad;
mod screen;
mod session;
mod spec;
mod stage;
mod standby;
mod start_agent;
mod status;
mod turn;
mod written;

pub use attempt::run;
pub use report::Reporter;
pub use screen::{Screen, on_screen};
pub use spec::{Pin, Purpose, RunSpec, new_id};
pub use standby::{Standby, StandbyCounts};

use crate::claims::Ticket;
use crate::egress::{Gateway, Live, Scripted, Source};
use crate::player::Player;
use crate::schedule::Slot;
use crate::toolchain::OwnedSupply;
use crate::upstream::Upstream;
use crate::{Daemon, agent, blocking};
use asking::WaitLimits;
use cloud::Container;
use cowork_plan::Plan;
use cowork_plan::cloud::Cloud;
use cowork_plan::fingerprint::sources::Sources;
use cowork_plan::launch::Launch;
use cowork_plan::launch::options::LaunchContext;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_sandbox::files::Piped;
use cowork_sandbox::{Backend, Guest, Lease, SessionFiles};
use cowork_store::cassette::frozen::Frozen;
use cowork_store::rerun::Rerun;
use cowork_store::run_dir::RunDir;
use cowork_store::workspace::DEFAULT_HASH_CAP;
use cowork_types::assertions::Tag;
use cowork_types::assertions::has_tag;
use cowork_types::evidence::ending::Interruption;
use cowork_types::evidence::observation::Conditions;
use cowork_types::evidence::observation::Probe;
use cowork_types::fingerprint::Fingerprint;
use cowork_types::result::SandboxFacts;
use cowork_types::settings::Var;
use cowork_types::tier::{Lane, OnUnanswered, Tier};
use cowork_types::{Error, Note, Result, file_names};
use grants::Granted;
use limits::Limits;
use pinned::Pinned;
use recorder::Recorder;
use run_agent::Start;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// A run for which everything that can be refused has been checked.
struct Run<'a> {
    daemon: &'a Daemon,
    spec: &'a RunSpec,
    reporter: &'a Reporter,
    /// A standby agent's run has none.
    slot: Option<Slot<'a>>,
    _ticket: Option<Ticket>,
    plan: Plan,
    /// What the run dir keeps of the scenario.
    frozen: Frozen,
    /// Where its assertions are written.
    source: Option<ScenarioFile>,
    rerun: Option<Rerun>,
    pinned: Option<Pinned>,
    wait_limits: WaitLimits,
    limits: Limits,
    granted: Mutex<Granted>,
    /// Why the judge or the decider could not be asked.
    helper_failure: OnceLock<Interruption>,
    /// Taken before staging, so that it describes what ran.
    fingerprint: Fingerprint,
    launch_context: LaunchContext,
    launch: Launch,
    /// `None` at `protocol`.
    backend: Option<Arc<dyn Backend>>,
    /// While the sandbox lives, the only way to the session's files, or to the container's. `None` at `protocol`.
    files: Option<Box<dyn SessionFiles>>,
    /// In a pod at `hostloop`, the same for the agent's config dir.
    config_files: Option<Piped>,
    /// In a pod: the further sandboxes that came with the run's own, until each is needed.
    companions: Mutex<HashMap<&'static str, Lease>>,
    /// Why each earlier attempt lost its pod.
    retried_after: Vec<String>,
    /// On the cloud lane.
    container: Option<Container>,
    /// The digest of each document that the run did not write, by its path under `mnt`.
    given_documents: Mutex<HashMap<String, String>>,
    agent: PathBuf,
    gateway: Gateway,
    upstream: Arc<Upstream>,
    supply: OwnedSupply,
    runs_root: PathBuf,
    /// For a standby agent, a folder that stands in for the run dir.
    dir: RunDir,
    /// Only a standby agent has one, and it has no network.
    egress_alarm: Option<CancellationToken>,
    /// The folder that holds `outputs`.
    work_root: PathBuf,
    hash_cap: u64,
    status_interval: Duration,
    sample_interval: Duration,
}

/// What the sandbox leaves for the judging.
struct AgentExit {
    /// Whether the run dir has the session as the agent left it.
    has_files: bool,
    probe: Probe,
    stopped: Option<Error>,
}

impl<'a> Run<'a> {
    async fn prepare(daemon: &'a Daemon, spec: &'a RunSpec, reporter: &'a Reporter) -> Result<Self> {
        let (ticket, slot, resolved) = turn::wait(daemon, spec, reporter).await?;
        Ok(Self { slot: Some(slot), _ticket: Some(ticket), ..Self::new(daemon, spec, reporter, resolved, None).await? })
    }

    /// With a `standby_dir` it is staged in there, and is no run that anyone hears of.
    async fn new(
        daemon: &'a Daemon,
        spec: &'a RunSpec,
        reporter: &'a Reporter,
        (file, rerun, mut plan): (ScenarioFile, Option<Rerun>, Plan),
        standby_dir: Option<&Path>,
    ) -> Result<Self> {
        let settings = &spec.settings;
        if settings.uses_pods() {
            cowork_sandbox::kubernetes::refuse_tier(plan.tier).and_then(|()| pod::refuse_unfaithful(&plan))?;
        }
        reporter
            .scrubber
            .learn(plan.mcp_config.as_deref().map(cowork_plan::secrets::in_mcp_config).unwrap_or_default());
        let fingerprint = blocking(|| {
            let sources = Sources::of_file(&file, settings)?;
            let workspace_fixture_sig = plan.fixture.as_ref().map(|fixture| fixture.digest()).transpose()?;
            cowork_plan::fingerprint::of_run(&plan.baseline, &sources, &plan.scenario.skills, settings, &mut plan.notes)
                .map(|of_skills| Fingerprint { workspace_fixture_sig, ..of_skills })
        })?;
        plan.notes.drain(..).for_each(|note| reporter.note(note));
        let (dir, mut launch_context, mut launch) = blocking(|| {
            plan.check_credential(settings)?;
            let dir = spec.run_dir(&plan.scenario)?;
            let context = LaunchContext::new(&spec.session_id, &dir.0, spec.now(), settings);
            let launch = plan.launch(&context, settings);
            Ok::<_, Error>((standby_dir.map_or(dir, |folder| RunDir(folder.into())), context, launch))
        })?;
        if plan.is_host_loop() {
            reporter.places.get_or_init(|| launch.places.clone());
        }
        let upstream = Upstream::new(settings);
        let script = plan.script.clone().map(|turns| Player::of_script(turns, launch.places.clone()));
        let source = match script.or(rerun.as_ref().map(|rerun| {
            Player::of_recording(
                rerun.recorded_turns.turns.clone(),
                rerun.rewriter(&plan, &launch.places, &spec.session_id, launch_context.now.clone()),
            )
        })) {
            Some(player) => Source::Scripted(Scripted::new(player).into()),
            None => Source::Live(blocking(|| Live::new(settings, &upstream))?.into()),
        };
        let gateway = Gateway::new(source, spec.budget_usd, spec.account.as_ref());
        // The gateway does not see the calls to a provider.
        if plan.checks_model_input() && plan.provider.is_none() {
            gateway.model_input.keep();
        }
        let wait_limits = WaitLimits::of(spec, plan.on_unanswered)?;
        let limits = Limits::new(settings, spec.timeout_ms.or(plan.scenario.timeout_ms))?;
        if plan.on_unanswered == OnUnanswered::Llm || has_tag(&plan.scenario.assert, Tag::Judged) {
            crate::model::check(settings).and(crate::judge::file_budget(settings))?;
        }
        let hash_cap = settings.positive(Var::PreRunHashCap, DEFAULT_HASH_CAP)?;
        let (status_interval, sample_interval) =
            (settings.status_interval()?, settings.duration(Var::ResourceInterval, 1000)?);
        let is_from_file = rerun.is_none() && spec.scenario_text.is_none() && file.plugin_dir.is_none();
        let frozen = blocking(|| Frozen::new(&file, is_from_file, Path::new(""), settings))?;
        let runs_root = blocking(|| settings.runs_root())?;
        let tell = |progress| reporter.progress(progress);
        let choose = |lane| crate::sandbox::choose(plan.tier, lane, &plan.baseline, settings, &tell);
        let (backend, work_root) = match plan.tier {
            Tier::Protocol => (None, dir.join(file_names::BARE_MNT)),
            _ => (Some(choose(plan.toolchain_lane()).await?), dir.join(file_names::MNT)),
        };
        let device_backend = if plan.has_device() { Some(choose(Lane::Local).await?) } else { None };
        let container = plan.cloud.as_ref().map(|_| blocking(|| Container::new(&dir, device_backend, spec.resumes())));
        let folder = container.as_ref().map_or_else(|| blocking(|| dir.session()), |container| container.root.clone());
        let agents_tier = if settings.uses_pods() { Tier::Container } else { plan.tier };
        let agent =
            agent::resolve(&plan.baseline, agents_tier, settings, &|progress| reporter.progress(progress)).await?;
        let is_chosen = [Var::AgentBinary, Var::HostAgentBinary].iter().any(|var| settings.get(*var).is_some());
        if is_chosen && launch.permissions.is_some() {
            launch_context.agent_version = host::version_of(&agent).await;
            launch = blocking(|| plan.launch(&launch_context, settings));
        }

        if standby_dir.is_none() && !daemon.hub.claim(&reporter.run_id, &dir.0) {
            return Err(Error::runtime(format!("the session {} is in use by another run", spec.session_id))
                .hint(format!("Wait for it, or stop it with `cowork cancel {}`.", spec.session_id)));
        }
        let pinned =
            blocking(|| spec.pin.as_ref().map(|pin| Pinned::open(pin, &dir, &file, &plan, settings)).transpose())?;
        launch.env.extend(host::passed_variables(&plan, settings, &reporter.scrubber));
        launch.argv.splice(1..1, pinned.iter().flat_map(|pinned| pinned.args.clone()));
        let run = Self {
            source: spec::source_of(file, rerun.as_ref()),
            granted: if spec.resumes() { blocking(|| Granted::read(&dir)) } else { Granted::default() }.into(),
            daemon,
            spec,
            reporter,
            slot: None,
            _ticket: None,
            plan,
            frozen,
            rerun,
            pinned,
            wait_limits,
            limits,
            helper_failure: OnceLock::new(),
            fingerprint,
            launch,
            files: backend.as_ref().map(|backend| backend.session_files(folder)),
            config_files: None,
            companions: Mutex::default(),
            retried_after: Vec::new(),
            container,
            given_documents: Default::default(),
            backend,
            agent,
            gateway,
            upstream,
            supply: OwnedSupply::new(settings),
            runs_root,
            dir,
            launch_context,
            egress_alarm: standby_dir.map(|_| CancellationToken::new()),
            work_root,
            hash_cap,
            status_interval,
            sample_interval,
        };
        Ok(Self { config_files: run.config_files()?, ..run })
    }

    /// Where a path of the host loop's agent is now.
    fn on_disk(&self, path: impl AsRef<Path>) -> PathBuf {
        path.as_ref()
            .strip_prefix(&self.launch_context.run_dir)
            .map_or(path.as_ref().into(), |inside| self.dir.0.join(inside))
    }

    /// A run that waits for a person leaves its place to another.
    fn rest(&self, is_waiting: bool) {
        self.slot.iter().for_each(|slot| slot.rest(is_waiting));
    }

    fn facts(&self) -> SandboxFacts {
        let facts = self.backend.as_ref().map_or_else(|| SandboxFacts::new("none", "host"), |backend| backend.facts());
        SandboxFacts { retried_after: Some(self.retried_after.clone()).filter(|losses| !losses.is_empty()), ..facts }
    }

    fn conditions(&self) -> Conditions {
        let (plan, spec) = (&self.plan, self.spec);
        Conditions {
            lane: plan.scenario.lane(),
            answer_channel: plan.session.answer_channel,
            tier: plan.tier.to_string(),
            reads_own_config: plan.tier == Tier::Protocol && self.reads_own_config(),
            // An ad hoc run with a decider of the caller's own is no test to keep, even if nothing was asked this time.
            has_open_decider: spec.purpose == Purpose::Skill && spec.has_channel,
            skill_descriptions: plan.catalog.skills.iter().map(|it| (it.id.clone(), it.description.clone())).collect(),
        }
    }

    fn in_cloud(&self) -> Option<(&Container, &Cloud)> {
        self.container.as_ref().zip(self.plan.cloud.as_ref())
    }

    fn turn(&self) -> u64 {
        self.pinned.as_ref().map_or(1, |pinned| pinned.turn)
    }

    async fn execute(
        &self,
        recorder: &mut Recorder<'_>,
        turns: &mut mpsc::Receiver<String>,
        cancel: &CancellationToken,
    ) -> Result<AgentExit> {
        let prepared = self.prepare_scratchpad(cancel).await?;
        let (guest, start, staged, _refill) = match self.adopt_standby(prepared.as_ref()).await {
            Some((guest, waiting, inputs)) => (Some(guest), Start::Standby(waiting), Ok(inputs), None),
            None => {
                let (lease, refill) = self.lease(cancel).await.inspect_err(|_| self.remove_half_copy())?.unzip();
                let (guest, connections) = lease.unzip();
                self.reporter.trace.enter("stage");
                (guest, Start::Cold(connections), blocking(|| self.stage(prepared.as_ref())), refill)
            }
        };
        blocking(|| drop(prepared));
        let is_staged = staged.is_ok();
        let outcome = async {
            blocking(|| self.log_staging(recorder, staged?))?;
            self.reporter.trace.enter("drive");
            self.run_agent(guest.as_ref().map(Guest::handle), start, recorder, turns, cancel).await
        };
        let outcome = match outcome.await {
            Err(error) => Err(retry::loss_of(guest.as_ref().map(Guest::handle)).await.unwrap_or(error)),
            exit => exit,
        };
        if let Some(guest) = guest {
            lease::release(&self.daemon.pool, guest, recorder.fold.has_ended_early() || outcome.is_err()).await;
        }
        if !is_staged {
            self.remove_half_copy();
        }
        let removed = self.limits.free_the_disk();
        if let Some(largest) = removed.first() {
            let others =
                if removed.len() > 1 { format!(" and {} more file(s)", removed.len() - 1) } else { String::new() };
            recorder.note(Note::Warning(format!(
                "to free the disk, what the run wrote to {}{others} was removed",
                largest.display()
            )));
        }
        self.reporter.trace.add_model_calls(|| self.gateway.meter.calls());
        outcome
    }
}
