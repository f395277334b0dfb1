//! The daemon's life: claim the socket, serve, and leave without harming a run.

use crate::config::Config;
use crate::journal::Journal;
use crate::{Daemon, api, blocking, egress, history, hub, log, memory, recovery, sandbox, schedule, workload};
use cowork_proto::Address;
use cowork_types::error::Context;
use cowork_types::{Error, Result};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;

const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);
/// How long after the last job its sandbox and threads may still be freeing memory.
const SETTLING: Duration = Duration::from_secs(10);
/// How long clients get to read their last events.
const LAST_EVENTS_WAIT: Duration = Duration::from_secs(2);

pub struct Service {
    pub address: Address,
    /// The socket, when a service manager owns it.
    pub inherited: Option<std::os::unix::net::UnixListener>,
    pub config: Option<PathBuf>,
    pub logs_to_file: bool,
    pub exits_when_idle: bool,
    pub version: &'static str,
}

/// Also settles what dead daemons have left.
fn assemble(address: Address, version: &'static str, config: &Config) -> Result<Arc<Daemon>> {
    let (journal, abandoned) = Journal::open(&address.state_dir)?;
    let (journal, pod_runs) = (Arc::new(journal), config.max_pod_runs.get() as usize);
    let daemon = Arc::new(Daemon {
        version,
        started_at: SystemTime::now(),
        workload: workload::Workload::default(),
        hub: hub::Hub::new(),
        jobs: crate::jobs::Registry::new(&address.state_dir),
        index: history::Index::new(address.state_dir.join("index.db")),
        authority: egress::Authority::new()?,
        probes: Default::default(),
        claims: Default::default(),
        scheduler: schedule::Scheduler::new(config.limits()),
        pod_scheduler: schedule::Scheduler::new((pod_runs, pod_runs)),
        pool: sandbox::Pool::new(config.pool_size(), journal.clone()),
        standbys: Default::default(),
        max_standbys: config.standby_agents,
        background: Default::default(),
        unsaved: Default::default(),
        journal,
        address,
    });
    for journal in abandoned {
        recovery::save_runs(&journal, &daemon.index);
        daemon.background.spawn(async move { recovery::clear_sandboxes(&journal).await });
    }
    Ok(daemon)
}

pub async fn serve(service: Service) -> Result<()> {
    let Service { address, inherited, config, logs_to_file, exits_when_idle, version } = service;
    let (log_file, is_managed) = (logs_to_file.then(|| address.log()), inherited.is_some());
    blocking(|| address.prepare()).cannot_path("use", &address.state_dir)?;
    log_file.iter().try_for_each(|file| blocking(|| log::keep_in(file)).cannot_path("write", file))?;
    let config = config.map_or(Ok(Config::default()), |file| blocking(|| Config::load(&file)))?;
    config.log.clone().into_iter().for_each(log::set_filter);
    let (lock, listener) = blocking(|| claim(&address, inherited))?;
    let own_socket = blocking(|| socket_identity(&address));
    let mut terminate = signal(SignalKind::terminate()).cannot("listen for signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).cannot("listen for signals")?;
    let mut signalled = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };

    let daemon = blocking(|| assemble(address, version, &config))?;
    let stop = CancellationToken::new();
    let own_uid = rustix::process::geteuid().as_raw();
    let incoming = UnixListenerStream::new(listener).filter(move |stream| {
        stream.as_ref().is_ok_and(|stream| stream.peer_cred().is_ok_and(|peer| peer.uid() == own_uid))
    });
    let server = tokio::spawn(api::serve(Arc::clone(&daemon), incoming, stop.clone()));
    tracing::info!(version, pid = std::process::id(), socket = %daemon.address.socket.display(), "listening");

    let unwanted = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            daemon.pool.sweep(daemon.queue_status().running > 0);
            let socket = blocking(|| {
                daemon.unsaved.retry(&daemon.index);
                log_file.iter().for_each(|file| drop(log::keep_in(file)));
                socket_identity(&daemon.address)
            });
            if daemon.workload.count() == Some(0) && daemon.workload.idle_for() < SETTLING {
                memory::release();
            }
            if socket != own_socket {
                return "the socket was removed";
            } else if daemon.hub.has_subscribers() {
                daemon.workload.touch();
            } else if exits_when_idle && daemon.workload.idle_for() > IDLE_LIMIT && daemon.workload.close(false).is_ok()
            {
                return "idle";
            }
        }
    };
    let (reason, hands_over) = tokio::select! {
        () = daemon.workload.closed() => ("asked to", false),
        () = signalled() => ("a signal", true),
        reason = unwanted => (reason, true),
    };
    tracing::info!(reason, "stopping");
    daemon.workload.stop_admitting();
    if !is_managed && blocking(|| socket_identity(&daemon.address)) == own_socket {
        let _ = blocking(|| fs::remove_file(&daemon.address.socket));
    }
    // Runs under way may be paid for, so they finish, and meanwhile a new daemon can take over.
    let _lock = (is_managed || !hands_over).then_some(lock);
    tokio::select! {
        () = daemon.workload.drained() => {}
        () = signalled() => drop(daemon.workload.close(true)),
    }
    daemon.workload.drained().await;
    // Only now, since the clients of those runs may have had gates to answer.
    daemon.hub.close();
    stop.cancel();
    daemon.background.close();
    let _ = tokio::join!(tokio::time::timeout(LAST_EVENTS_WAIT, server), daemon.pool.close(), daemon.background.wait());
    blocking(|| recovery::save_runs(&daemon.journal, &daemon.index));
    recovery::clear_sandboxes(&daemon.journal).await;
    // `daemon stop` returns when the lock is free, and then the state folder must be at rest.
    blocking(|| daemon.index.close());
    Ok(())
}

/// Whoever holds the lock owns the socket's path, so a file found there is a dead daemon's.
fn claim(address: &Address, inherited: Option<std::os::unix::net::UnixListener>) -> Result<(File, UnixListener)> {
    let lock = address.serving_lock().cannot_path("use", &address.state_dir)?;
    let mut tries = 0..20;
    // Clients take the lock for an instant, to see whether it is free.
    while lock.try_lock().is_err() {
        tries
            .next()
            .ok_or_else(|| Error::runtime(format!("another coworkd already serves {}", address.socket.display())))?;
        std::thread::sleep(Duration::from_millis(10));
    }
    if let Some(socket) = inherited {
        let listener = socket.set_nonblocking(true).and_then(|()| UnixListener::from_std(socket));
        return Ok((lock, listener.cannot("listen on the service manager's socket")?));
    }
    let _ = fs::remove_file(&address.socket);
    let listener = UnixListener::bind(&address.socket).cannot_path("listen on", &address.socket)?;
    fs::set_permissions(&address.socket, fs::Permissions::from_mode(0o600)).cannot_path("protect", &address.socket)?;
    Ok((lock, listener))
}

/// Changes when the socket is removed or replaced, or the state folder is.
fn socket_identity(address: &Address) -> Option<(u64, i64, i64)> {
    let socket = address.socket.symlink_metadata().ok().filter(|_| address.state_dir.is_dir())?;
    Some((socket.ino(), socket.mtime(), socket.mtime_nsec()))
}
