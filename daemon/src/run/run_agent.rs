//! All that happens between staging and judging: the agent starts, its tools are served, and it is driven to its end.

use super::drive::HeadStart;
use super::grants::Grants;
use super::recorder::Recorder;
use super::standby::Waiting;
use super::{AgentExit, Run, drive, retry, stage};
use crate::blocking;
use crate::egress::Helper;
use crate::mcp::{Device, DeviceTools, Fetcher, MockModel, SandboxFiles, Servers, Shell, StandIns};
use crate::observer::Observer;
use cowork_plan::shell_paths::ShellPaths;
use cowork_sandbox::Handle;
use cowork_store::rerun::gates::RecordedAnswers;
use cowork_types::cloud::DEVICE_HOME;
use cowork_types::evidence::ending::Ending;
use cowork_types::evidence::observation::{DeleteWatch, Observation};
use cowork_types::session::is_test_variable;
use cowork_types::settings::Var;
use cowork_types::{Note, Result};
use cowork_verdict::grading::SMALL_MODEL;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// How a run comes by its agent.
pub(super) enum Start {
    /// With the connections that its sandbox makes to the proxy, if it has one.
    Cold(Option<mpsc::Receiver<DuplexStream>>),
    Standby(Box<Waiting>),
}

impl Run<'_> {
    pub(super) fn shell<'a>(&'a self, guest: Handle<'a>, root: &'a str, observer: &'a Observer) -> Shell<'a> {
        let mut env = self.gateway.sandbox_environment();
        env.push(("HOME".into(), root.into()));
        env.extend(self.launch.env.clone().into_iter().filter(|(name, _)| name == "TZ" || is_test_variable(name)));
        Shell { guest, root, env, observer, paths: blocking(|| ShellPaths::of(&self.plan, &self.launch.places)) }
    }

    /// `device` is the sandbox that has the connected folders.
    fn device_tools<'a>(&'a self, guest: Handle<'a>, device: Option<Device<'a>>) -> Option<DeviceTools<'a>> {
        self.container.as_ref().map(|container| DeviceTools {
            plan: &self.plan,
            places: &self.launch.places,
            container: SandboxFiles { guest, is_root: true },
            sent: &container.sent,
            staged: &container.staged,
            device,
        })
    }

    fn mock_model(&self) -> MockModel<'_> {
        let settings = &self.spec.settings;
        MockModel {
            name: self.plan.session.mcp.mock_model.as_deref().or(settings.get(Var::JudgeModel)).unwrap_or(SMALL_MODEL),
            billed_run: self.billed_run(Helper::Judge),
            sandboxes: self.daemon.sandboxes(),
            settings,
            scrubber: &self.reporter.scrubber,
        }
    }

    pub(super) async fn run_agent(
        &self,
        guest: Option<Handle<'_>>,
        start: Start,
        recorder: &mut Recorder<'_>,
        turns: &mut mpsc::Receiver<String>,
        cancel: &CancellationToken,
    ) -> Result<AgentExit> {
        let (probe, (observer, mut inbox)) = (self.probe(guest).await?, Observer::new());
        if self.spec.resumes() {
            blocking(|| stage::restore_read_only_folders(self))?;
            blocking(|| super::earlier_cost::reset(self))?;
        }
        let _mcp_config = blocking(|| self.unlock_mcp_config())?;
        self.send_files(guest).await?;
        let computer = self.start_computer(&observer).await?;
        let ((agent, around), head_start) = match start {
            Start::Cold(connections) => {
                (self.start_agent(guest.zip(connections), &observer).await?, HeadStart::default())
            }
            Start::Standby(waiting) => waiting.wake(self, &observer, recorder),
        };
        let (own, of_computer) = (Vec::from_iter(guest), computer.sandboxes());
        let agent_place = around.place(&own, &of_computer);
        let with_folders = if self.container.is_some() { computer.device() } else { guest.zip(self.files.as_deref()) };
        let grants = with_folders.map(|(guest, files)| Grants::new(self, guest, files, &observer));
        let device = computer
            .device()
            .zip(grants.as_ref())
            .map(|((guest, _), access)| Device { shell: self.shell(guest, DEVICE_HOME, &observer), access });
        let servers = Servers {
            plan: &self.plan,
            places: &self.launch.places,
            files: self.files.as_deref(),
            fetcher: Fetcher::new(&self.plan, &self.upstream, &observer),
            shell: guest
                .filter(|_| self.plan.is_host_loop())
                .map(|guest| self.shell(guest, &self.launch.places.root, &observer)),
            path_gate: blocking(|| self.path_gate(around.confined.as_ref().map(|agent| agent.guest.handle()))),
            access: grants.as_ref().map(|grants| grants as _),
            device_tools: guest.and_then(|guest| self.device_tools(guest, device)),
            relays: &computer.relays,
            stand_ins: StandIns::new(&self.plan.connectors, self.mock_model()),
        };
        let recorded_turns = self.rerun.as_ref().map(|rerun| &rerun.recorded_turns);
        let driver = drive::Driver {
            run: self,
            agent_place,
            servers: &servers,
            grants: grants.as_ref(),
            observer: &observer,
            inbox: &mut inbox,
            recorder,
            later_prompts: match recorded_turns {
                Some(recorded_turns) => recorded_turns.later_prompts.clone().into(),
                None => self.plan.scenario.follow_ups.iter().map(ToString::to_string).collect(),
            },
            turns,
            context: String::new(),
            has_met_skill: false,
            head_start,
            recorded_gates: recorded_turns.map(|recorded_turns| RecordedAnswers::new(recorded_turns)),
        };
        let end = driver.drive(agent, cancel).await;
        // The agent may have exited on the refusal before the driver heard of it.
        let end = self.gateway.meter.overdrawn.get().cloned().map_or(end, Err);
        let end = match end {
            Ok(Some(Ending::Limit(_))) | Err(_) => end,
            Ok(_) => retry::loss_of(agent_place.sandboxes()).await.map_or(end, Err),
        };
        around.stop(&self.daemon.pool, !matches!(end, Ok(None))).await;
        // Both number `outputs` first, and only the device has the other folders.
        let watches = guest.into_iter().chain(computer.device().map(|(guest, _)| guest)).map(Handle::deletes);
        let deletes =
            watches.collect::<Option<Vec<_>>>().and_then(|watches| watches.into_iter().reduce(DeleteWatch::and));
        let of_device = self.stop_computer(computer).await;
        let fetched = self.fetch_files().await.and_then(|limit| Ok(of_device?.or(limit)));
        let fetched = match fetched {
            Err(error) => Err(retry::loss_of(guest).await.unwrap_or(error)),
            fetched => fetched,
        };
        let has_files = fetched.is_ok();
        // Without its files a run gets no verdict, or a check that a file is absent would pass.
        let end = end.and_then(|ending| Ok(fetched?.map(Ending::Limit).or(ending)));
        while let Ok(message) = inbox.try_recv() {
            recorder.receive(message);
        }
        if let Some(watch) = deletes {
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
        Ok(AgentExit { has_files, probe, stopped })
    }
}
