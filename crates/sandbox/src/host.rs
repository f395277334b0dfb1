//! The agent as a process of this machine, with no isolation.

use crate::blocking;
use crate::guest::{Handle, Process};
use crate::program::{guest_program, spawn_fresh};
use cowork_guest::frame::{CHUNK, Command, Exit};
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, UpdateKind};
use tokio::io::AsyncWriteExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Child;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

/// On Linux the agent runs under the guest, which adopts its orphans and kills them all on SIGTERM.
const IS_SUPERVISED: bool = cfg!(target_os = "linux");
const GRACE: Duration = Duration::from_secs(2);
/// Its input ends when the daemon dies.
const WATCHDOG: &str = r#"read _; kill -s TERM -- "-$0"; sleep 2; kill -s KILL -- "-$0""#;
/// A pid that is reused during a scan could close a loop of parents.
const MAX_GENERATIONS: usize = 256;

pub struct HostAgent {
    group: Pid,
    /// A variable that only this run's processes have, as `NAME=value`.
    mark: OsString,
    usage: watch::Sender<(u64, u64)>,
    reaper: JoinHandle<()>,
    _watchdog: Child,
}

async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = tokio::io::copy(&mut from, &mut to).await;
    let _ = to.shutdown().await;
}

impl HostAgent {
    /// `command.env` is the whole of its environment.
    pub fn start(Command { cwd, argv, env }: Command, settings: &Settings) -> Result<(Self, Process)> {
        let mut agent = tokio::process::Command::new(&argv[0]);
        if IS_SUPERVISED {
            agent = tokio::process::Command::new(guest_program(settings)?);
            agent.args(["supervise", &argv[0]]);
        }
        let proxy = env.iter().find(|(name, _)| name == "HTTPS_PROXY");
        let mark = proxy.map(|(name, value)| format!("{name}={value}").into()).unwrap_or_default();
        agent.args(&argv[1..]).env_clear().envs(env).current_dir(cwd).process_group(0).kill_on_drop(true);
        agent.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut agent = spawn_fresh(&mut agent).cannot(format_args!("start the agent {}", argv[0]))?;
        let group = agent.id().and_then(|pid| Pid::from_raw(pid as i32));
        let group = group.ok_or_else(|| cowork_types::Error::internal("the agent has no process id"))?;
        let mut watchdog = tokio::process::Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, &group.as_raw_nonzero().to_string()]).env_clear().env("PATH", "/usr/bin:/bin");
        watchdog.process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let watchdog = blocking(|| watchdog.spawn()).cannot("start /bin/sh")?;

        let [(stdio, near), (stderr, errors)] = [(); 2].map(|()| tokio::io::duplex(CHUNK));
        let (input, output) = tokio::io::split(near);
        agent.stdin.take().map(|stdin| tokio::spawn(pump(input, stdin)));
        agent.stdout.take().map(|stdout| tokio::spawn(pump(stdout, output)));
        agent.stderr.take().map(|stderr| tokio::spawn(pump(stderr, errors)));
        let (exited, exit) = oneshot::channel();
        let reaper = tokio::spawn(async move {
            let Ok(status) = agent.wait().await else { return };
            let by_signal = Exit::Signal(status.signal().unwrap_or_default() as u8);
            let _ = exited.send(status.code().map_or(by_signal, |code| Exit::Code(code as u8)));
        });
        let host = Self { group, mark, usage: watch::Sender::default(), reaper, _watchdog: watchdog };
        Ok((host, Process { stream: 0, stdio, stderr, exit }))
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.group, signal);
    }

    /// The agent and its descendants, and those that have the mark if `wanted` reads variables.
    fn each_process(&self, wanted: ProcessRefreshKind, visit: impl FnMut(&sysinfo::Process)) {
        let (mut system, agent) = (sysinfo::System::new(), sysinfo::Pid::from_u32(self.root()));
        blocking(|| system.refresh_processes_specifics(ProcessesToUpdate::All, false, wanted.without_tasks()));
        let is_ours = |process: &&sysinfo::Process| {
            let line = std::iter::successors(Some(*process), |process| system.process(process.parent()?));
            line.take(MAX_GENERATIONS).any(|process| process.pid() == agent)
                || (!self.mark.is_empty() && process.environ().contains(&self.mark))
        };
        system.processes().values().filter(is_ours).for_each(visit);
    }

    fn root(&self) -> u32 {
        self.group.as_raw_nonzero().get() as u32
    }

    fn sample(&self) {
        let mut usage = None;
        self.each_process(ProcessRefreshKind::nothing().with_memory().with_cpu(), |one| {
            let (rss_bytes, cpu_ms) = usage.unwrap_or_default();
            usage = Some((rss_bytes + one.memory(), cpu_ms + one.accumulated_cpu_time()));
        });
        usage.map(|usage| self.usage.send_replace(usage));
    }

    fn kill_all(&self) {
        if IS_SUPERVISED {
            return self.signal(Signal::TERM);
        }
        self.each_process(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always), |one| {
            one.kill();
        });
        self.signal(Signal::KILL);
    }

    pub async fn stop(mut self) {
        if !self.reaper.is_finished() {
            self.kill_all();
            if tokio::time::timeout(GRACE, &mut self.reaper).await.is_err() {
                self.signal(Signal::KILL);
            }
        }
    }
}

/// Where the agent runs.
#[derive(Clone, Copy)]
pub enum AgentPlace<'a> {
    Sandbox(Handle<'a>),
    /// The agent's sandbox, and the run's others: at `hostloop` the shell's, and on the cloud lane the user's computer.
    Apart(Handle<'a>, &'a [Handle<'a>]),
    /// With the sandbox of its shell, at `hostloop`.
    Host(&'a HostAgent, Option<Handle<'a>>),
}

impl<'a> AgentPlace<'a> {
    pub fn sandboxes(self) -> Vec<Handle<'a>> {
        match self {
            Self::Sandbox(guest) => vec![guest],
            Self::Apart(agent, others) => [others, &[agent]].concat(),
            Self::Host(_, shell) => Vec::from_iter(shell),
        }
    }

    /// The process from which all that run in no sandbox descend.
    pub fn host_root(self) -> Option<u32> {
        if let Self::Host(agent, _) = self { Some(agent.root()) } else { None }
    }

    pub fn kill_all(self) {
        self.sandboxes().into_iter().for_each(Handle::kill_all);
        if let Self::Host(agent, _) = self {
            agent.kill_all();
        }
    }

    /// The answer arrives through [`AgentPlace::usage`].
    pub fn request_usage(self) {
        if let Self::Host(agent, _) = self {
            agent.sample();
        }
        self.sandboxes().into_iter().for_each(Handle::request_usage);
    }

    /// Changes with each sample, which [`AgentPlace::with_host`] completes.
    pub fn usage(self) -> watch::Receiver<(u64, u64)> {
        match self {
            Self::Sandbox(guest) | Self::Apart(guest, _) | Self::Host(_, Some(guest)) => guest.usage(),
            Self::Host(agent, None) => agent.usage.subscribe(),
        }
    }

    /// Resident bytes and CPU milliseconds of all the run's processes.
    pub fn with_host(self, (rss_bytes, cpu_ms): (u64, u64)) -> (u64, u64) {
        let rest = match self {
            Self::Apart(_, others) => others
                .iter()
                .map(|other| *other.usage().borrow())
                .fold((0, 0), |sum: (u64, u64), part| (sum.0.saturating_add(part.0), sum.1.saturating_add(part.1))),
            Self::Host(agent, Some(_)) => *agent.usage.borrow(),
            _ => (0, 0),
        };
        (rss_bytes.saturating_add(rest.0), cpu_ms.saturating_add(rest.1))
    }
}
