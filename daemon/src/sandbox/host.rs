//! The agent as a process of this machine, with no isolation.

use super::{Handle, Process};
use cowork_core::Result;
use cowork_core::error::Context;
use cowork_guest::frame::{CHUNK, Command, Exit};
use rustix::process::{Pid, Signal, kill_process_group};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

/// On SIGTERM the agent ends its shell commands, which have process groups of their own.
const GRACE: Duration = Duration::from_secs(2);
/// Its input ends when the daemon dies.
const WATCHDOG: &str = r#"read _; kill -s TERM -- "-$0"; sleep 2; kill -s KILL -- "-$0""#;

/// A pid that is reused during a scan could close a loop of parents.
const MAX_GENERATIONS: usize = 256;

pub struct HostAgent {
    group: Pid,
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
    pub fn start(Command { cwd, argv, env }: Command) -> Result<(Self, Process)> {
        let mut agent = tokio::process::Command::new(&argv[0]);
        agent.args(&argv[1..]).env_clear().envs(env).current_dir(cwd).process_group(0).kill_on_drop(true);
        agent.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut agent = agent.spawn().cannot(format_args!("start the agent {}", argv[0]))?;
        let group = agent.id().and_then(|pid| Pid::from_raw(pid as i32));
        let group = group.ok_or_else(|| cowork_core::Error::internal("the agent has no process id"))?;
        let mut watchdog = tokio::process::Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, &group.as_raw_nonzero().to_string()]).env_clear().env("PATH", "/usr/bin:/bin");
        watchdog.process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let watchdog = watchdog.spawn().cannot("start /bin/sh")?;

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
        let host = Self { group, usage: watch::Sender::default(), reaper, _watchdog: watchdog };
        Ok((host, Process { stream: 0, stdio, stderr, exit }))
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.group, signal);
    }

    /// Of the agent, and all that it has started.
    fn sample(&self) {
        let (mut system, agent) =
            (sysinfo::System::new(), sysinfo::Pid::from_u32(self.group.as_raw_nonzero().get() as u32));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::All, false, wanted);
        let is_ours = |process: &&sysinfo::Process| {
            let line = std::iter::successors(Some(*process), |process| system.process(process.parent()?));
            line.take(MAX_GENERATIONS).any(|process| process.pid() == agent)
        };
        let usages = system.processes().values().filter(is_ours).map(|one| (one.memory(), one.accumulated_cpu_time()));
        usages.reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1)).map(|usage| self.usage.send_replace(usage));
    }

    pub async fn stop(mut self) {
        if !self.reaper.is_finished() {
            self.signal(Signal::TERM);
            let _ = tokio::time::timeout(GRACE, &mut self.reaper).await;
            self.signal(Signal::KILL);
        }
    }
}

/// Where the agent runs.
#[derive(Clone, Copy)]
pub enum Seat<'a> {
    Sandbox(Handle<'a>),
    /// At `hostloop`, with the sandbox of its shell.
    Host(&'a HostAgent, Option<Handle<'a>>),
}

impl Seat<'_> {
    pub fn kill_all(self) {
        match self {
            Self::Sandbox(guest) => guest.kill_all(),
            Self::Host(agent, _) => agent.signal(Signal::KILL),
        }
    }

    /// The answer arrives through [`Seat::usage`].
    pub fn request_usage(self) {
        match self {
            Self::Sandbox(guest) => guest.request_usage(),
            Self::Host(agent, shell) => {
                agent.sample();
                shell.into_iter().for_each(Handle::request_usage)
            }
        }
    }

    /// Changes with each sample, which [`Seat::with_host`] completes.
    pub fn usage(self) -> watch::Receiver<(u64, u64)> {
        match self {
            Self::Sandbox(guest) | Self::Host(_, Some(guest)) => guest.usage(),
            Self::Host(agent, None) => agent.usage.subscribe(),
        }
    }

    /// Resident bytes and CPU milliseconds of all the run's processes.
    pub fn with_host(self, (rss_bytes, cpu_ms): (u64, u64)) -> (u64, u64) {
        let host = if let Self::Host(agent, Some(_)) = self { *agent.usage.borrow() } else { (0, 0) };
        (rss_bytes.saturating_add(host.0), cpu_ms.saturating_add(host.1))
    }
}
