//! `coworkd`: it owns the sandboxes, the egress proxies and the run index, and serves them over gRPC.

mod agent;
mod api;
mod egress;
mod history;
mod hub;
mod jobs;
mod mcp;
mod model;
mod run;
mod sandbox;
mod server;
mod upstream;

pub use sandbox::local_image;

use clap::Parser;
use cowork_core::Result;
use cowork_core::error::Context;
use cowork_core::settings::{Settings, Var};
use cowork_proto::Address;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

/// The daemon behind `cowork`, which starts it when it is needed. It logs to stderr.
#[derive(Parser)]
#[command(name = "coworkd", version)]
struct Options {
    /// Where the socket and the index are [default: $XDG_STATE_HOME/cowork, or ~/.local/state/cowork]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Exit after half an hour with nothing to do
    #[arg(long)]
    exit_when_idle: bool,
}

/// What all runs share. None of it belongs to one project.
struct Daemon {
    version: &'static str,
    address: Address,
    started: Instant,
    jobs: jobs::Jobs,
    hub: hub::Hub,
    index: Arc<history::Index>,
    authority: egress::Authority,
    probes: sandbox::ProbeCache,
}

pub fn main(version: &'static str) -> ExitCode {
    let options = Options::parse();
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"coworkd");
    // The umask of whoever happened to start the daemon must not shape every project's files.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match start(options, version) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options, version: &'static str) -> Result<()> {
    let state_dir = match options.state_dir {
        Some(dir) => std::path::absolute(&dir).cannot_path("find", &dir)?,
        None => {
            let own =
                [Var::Home, Var::StateHome].map(|var| Some((var.name().to_owned(), std::env::var(var.name()).ok()?)));
            Settings::new("/".into(), own.into_iter().flatten()).state_dir()?
        }
    };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build().cannot("start")?;
    let served = runtime.block_on(server::serve(Address::new(state_dir), version, options.exit_when_idle));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    served
}

/// Runs work that reads disks or burns CPU without holding up other runs.
fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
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
