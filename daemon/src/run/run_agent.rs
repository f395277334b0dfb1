//! All that happens between staging and judging: the network opens, the agent starts, and it is driven to its end.

use super::grants::Grants;
use super::recorder::Recorder;
use super::{AgentExit, Run, drive, stage};
use crate::blocking;
use crate::egress::{Helper, Proxy};
use crate::mcp::{Device, DeviceTools, Fetcher, MockModel, SandboxFiles, Servers, Shell, StandIns};
use crate::observer::Observer;
use cowork_guest::GUEST_PATH;
use cowork_guest::frame::Command;
use cowork_plan::shell_paths::ShellPaths;
use cowork_sandbox::{AgentPlace, Handle, Process};
use cowork_store::rerun::gates::RecordedAnswers;
use cowork_types::allowlist::Allowlist;
use cowork_types::cloud::{CLOUD, DEVICE_HOME};
use cowork_types::evidence::ending::Ending;
use cowork_types::evidence::observation::{DeleteWatch, Observation};
use cowork_types::session::is_test_variable;
use cowork_types::settings::Var;
use cowork_types::{Note, Result};
use cowork_verdict::grading::SMALL_MODEL;
use std::sync::Arc;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A sandbox, and the connections that it makes to its proxy.
type Sandbox<'a> = (Handle<'a>, mpsc::Receiver<DuplexStream>);

impl Run<'_> {
    pub(super) fn proxy(&self, allowlist: Allowlist, observer: &Observer) -> Proxy {
        Proxy::new(
            &self.daemon.authority,
            allowlist,
            self.gateway.clone(),
            Arc::clone(&self.upstream),
            observer.clone(),
        )
        .supplying(Arc::clone(&self.supply.shared))
    }

    /// Puts Cowork's rules for the network and for deletes in force. The guard holds the proxy.
    pub(super) async fn confine(&self, (guest, connections): Sandbox<'_>, observer: &Observer) -> DropGuard {
        if self.container.is_some() {
            guest.guard(vec![CLOUD.outputs.clone()]).await;
            guest.set_delete_rule(CLOUD.outputs.clone(), true).await;
        } else {
            self.guard_folders(guest).await;
        }
        self.open_network((guest, connections), self.plan.allowlist.clone(), observer).await
    }

    pub(super) async fn guard_folders(&self, guest: Handle<'_>) {
        let mount_point = |at: &String| format!("{}/{at}", self.launch.places.shell_mnt);
        guest.guard(self.guarded_roots().iter().map(mount_point).collect()).await;
        for at in self.deletes_allowed_in() {
            guest.set_delete_rule(mount_point(&at), true).await;
        }
    }

    pub(super) async fn open_network(
        &self,
        (guest, connections): Sandbox<'_>,
        allowlist: Allowlist,
        observer: &Observer,
    ) -> DropGuard {
        guest.trust(&self.daemon.authority.certificate_pem).await;
        self.proxy(allowlist, observer).serve_sandbox(connections)
    }

    pub(super) fn environment(&self) -> Vec<(String, String)> {
        let gateway = &self.gateway;
        self.launch.env.clone().into_iter().chain(gateway.sandbox_environment()).chain(gateway.credential()).collect()
    }

    pub(super) fn shell<'a>(&'a self, guest: Handle<'a>, root: &'a str, observer: &'a Observer) -> Shell<'a> {
        let mut env = self.gateway.sandbox_environment();
        env.push(("HOME".into(), root.into()));
        env.extend(self.launch.env.clone().into_iter().filter(|(name, _)| name == "TZ" || is_test_variable(name)));
        Shell { guest, root, env, observer, paths: blocking(|| ShellPaths::of(&self.plan, &self.launch.places)) }
    }

    async fn start_in(&self, guest: Handle<'_>) -> Process {
        let as_root = [GUEST_PATH, "as-root"].map(String::from).into_iter().filter(|_| self.container.is_some());
        let argv = as_root.chain(self.launch.argv.clone()).collect();
        guest.spawn(Command { cwd: self.launch.cwd.clone(), argv, env: self.environment() }).await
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
        sandbox: Option<Sandbox<'_>>,
        recorder: &mut Recorder<'_>,
        turns: mpsc::Receiver<String>,
        cancel: &CancellationToken,
    ) -> Result<AgentExit> {
        let guest = sandbox.as_ref().map(|(guest, _)| *guest);
        let probe = self.probe(guest).await?;
        let ((observer, mut inbox), mut proxies, mut on_host) = (Observer::new(), Vec::new(), None);
        if let Some(sandbox) = sandbox {
            proxies.push(self.confine(sandbox, &observer).await);
        }
        if self.spec.resumes() {
            blocking(|| stage::restore_read_only_folders(self))?;
            blocking(|| super::earlier_cost::reset(self))?;
        }
        let (_mcp_config, mut confined) = (blocking(|| self.unlock_mcp_config())?, None);
        self.send_files(guest).await?;
        let computer = self.start_computer(&observer).await?;
        let others = if self.container.is_some() { computer.sandboxes() } else { Vec::from_iter(guest) };
        let (agent_place, agent) = match guest.zip(self.backend.as_ref()).filter(|_| self.plan.confines_agent()) {
            Some((_, backend)) if self.plan.is_host_loop() => {
                let (sandbox, agent, proxy) = self.start_confined(backend, &observer).await?;
                proxies.push(proxy);
                (AgentPlace::Apart(confined.insert(sandbox).guest.handle(), &others), agent)
            }
            Some((guest, _)) if self.container.is_some() => {
                (AgentPlace::Apart(guest, &others), self.start_in(guest).await)
            }
            Some((guest, _)) => (AgentPlace::Sandbox(guest), self.start_in(guest).await),
            None => {
                let (host, agent, proxy) = self.start_on_host(&observer).await?;
                proxies.push(proxy);
                (AgentPlace::Host(on_host.insert(host), guest), agent)
            }
        };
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
            path_gate: blocking(|| self.path_gate()),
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
            recorded_gates: recorded_turns.map(|recorded_turns| RecordedAnswers::new(recorded_turns)),
        };
        let end = driver.drive(agent, cancel).await;
        // The agent may have exited on the refusal before the driver heard of it.
        let end = self.gateway.meter.overdrawn.get().cloned().map_or(end, Err);
        drop(proxies);
        if let Some(host) = on_host {
            host.stop().await;
        }
        if let Some(sandbox) = confined {
            sandbox.stop().await;
        }
        // Both number `outputs` first, and only the device has the other folders.
        let watches = guest.into_iter().chain(computer.device().map(|(guest, _)| guest)).map(Handle::deletes);
        let deletes =
            watches.collect::<Option<Vec<_>>>().and_then(|watches| watches.into_iter().reduce(DeleteWatch::and));
        let of_device = self.stop_computer(computer).await;
        let fetched = self.fetch_files().await.and_then(|limit| Ok(of_device?.or(limit)));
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
