//! `coworkd`: it owns the sandboxes, the egress proxies and the run index, and serves them over gRPC.

mod agent;
mod api;
mod checkup;
mod claims;
mod config;
mod egress;
mod history;
mod hub;
mod jobs;
mod journal;
mod judge;
mod launch;
mod log;
mod mcp;
mod mcp_config;
mod memory;
mod model;
mod observer;
mod open_files;
mod player;
mod progress;
mod recovery;
mod result_writer;
mod run;
mod sandbox;
mod schedule;
mod server;
mod sync;
mod telemetry;
mod toolchain;
mod upstream;
mod workload;

pub use cowork_sandbox::docker::local_image;
pub use cowork_sandbox::kubernetes::{REAPER_NAME, reaper_main};

use clap::Parser;
use cowork_proto::{Address, v1};
use cowork_sandbox::blocking;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

/// The daemon behind `cowork`, which starts it when it is needed. It logs to stderr.
#[derive(Parser)]
#[command(name = "coworkd", version)]
struct Options {
    /// Where the socket and the index are [default: $XDG_STATE_HOME/cowork, or ~/.local/state/cowork]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The sizes of the queue and the pool, and the log filter [default: $XDG_CONFIG_HOME/cowork/daemon.yaml, or under ~/.config]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What to log, such as `warn` or `info,cowork_sandbox=debug` [default: `log` in the configuration, or info]
    #[arg(long, value_name = "FILTER")]
    log: Option<log::Filter>,
    /// Log to coworkd.log in the state folder, and rotate it
    #[arg(long)]
    log_to_file: bool,
    /// Exit after half an hour with nothing to do
    #[arg(long)]
    exit_when_idle: bool,
}

/// What all runs share. None of it belongs to one project.
struct Daemon {
    version: &'static str,
    address: Address,
    started_at: SystemTime,
    workload: workload::Workload,
    hub: hub::Hub,
    jobs: jobs::Registry,
    index: Arc<history::Index>,
    authority: egress::Authority,
    probes: sandbox::ProbeCache,
    journal: Arc<journal::Journal>,
    unsaved: recovery::UnsavedRuns,
    claims: claims::Claims,
    scheduler: schedule::Scheduler,
    pod_scheduler: schedule::Scheduler,
    pool: Arc<sandbox::Pool>,
    standbys: run::StandbyCounts,
    /// For each job that watches.
    max_standbys: usize,
    /// Work that no run waits for, and that the daemon finishes before it exits.
    background: tokio_util::task::TaskTracker,
}

impl Daemon {
    fn scheduler_for(&self, settings: &Settings) -> &schedule::Scheduler {
        if settings.uses_pods() { &self.pod_scheduler } else { &self.scheduler }
    }

    /// The limit for pods counts while there are runs in pods.
    fn queue_status(&self) -> v1::QueueStatus {
        let (mut all, of_pods) = (self.scheduler.status(), self.pod_scheduler.status());
        if !of_pods.projects.is_empty() {
            (all.limit, all.running, all.queued) =
                (all.limit.saturating_add(of_pods.limit), all.running + of_pods.running, all.queued + of_pods.queued);
            all.projects.extend(of_pods.projects);
        }
        all
    }

    fn sandboxes(&self) -> sandbox::Sandboxes<'_> {
        sandbox::Sandboxes { journal: &*self.journal, authority: &self.authority }
    }
}

pub fn main(version: &'static str) -> ExitCode {
    let options = Options::parse();
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"coworkd");
    // The umask of whoever happened to start the daemon must not shape every project's files.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    open_files::raise_limit();
    memory::configure();
    // SAFETY: no thread has been started yet.
    unsafe { telemetry::remove_own_variables() };
    log::start();
    options.log.clone().into_iter().for_each(log::set_filter);
    match start(options, version) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options, version: &'static str) -> Result<()> {
    let own = [Var::Home, Var::StateHome, Var::ConfigHome]
        .map(|var| Some((var.name().to_owned(), std::env::var(var.name()).ok()?)));
    let own = cowork_plan::environment::read_settings("/".into(), own.into_iter().flatten());
    let state_dir =
        options.state_dir.map_or_else(|| own.state_dir(), |dir| std::path::absolute(&dir).cannot_path("find", &dir))?;
    let service = server::Service {
        address: Address::new(state_dir),
        // This changes the environment, so it comes before any thread.
        inherited: listenfd::ListenFd::from_env()
            .take_unix_listener(0)
            .cannot("take over the service manager's socket")?,
        config: options.config.or(own.daemon_config().ok()),
        logs_to_file: options.log_to_file,
        exits_when_idle: options.exit_when_idle,
        version,
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        // A run in a pod can hold a thread while it waits for that pod, and the runtime needs more to hear from it.
        .max_blocking_threads(16_384)
        .thread_stack_size(8 << 20)
        .thread_keep_alive(std::time::Duration::from_secs(1))
        .build()
        .cannot("start")?;
    let served = runtime.block_on(server::serve(service));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    served
}

/// Our locks guard plain data, which a panic elsewhere leaves usable.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// UTC with milliseconds, as run dirs store times.
fn timestamp() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

fn epoch_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod testing;
