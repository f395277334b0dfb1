//! The daemon's life: claim the socket, serve, and leave without harming a run.

use crate::{Daemon, api, egress, history, hub, jobs};
use cowork_core::error::Context;
use cowork_core::{Error, Result};
use cowork_proto::Address;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;

const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);
/// How long clients get to read their last events.
const FAREWELL: Duration = Duration::from_secs(2);

pub async fn serve(address: Address, version: &'static str, exit_when_idle: bool) -> Result<()> {
    let (lock, listener) = claim(&address).await?;
    let own_socket = socket_identity(&address);
    let mut terminate = signal(SignalKind::terminate()).cannot("listen for signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).cannot("listen for signals")?;
    let mut signalled = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };

    let daemon = Arc::new(Daemon {
        version,
        started: Instant::now(),
        jobs: jobs::Jobs::default(),
        hub: hub::Hub::new(),
        index: history::Index::new(address.state_dir.join("index.db")),
        authority: egress::Authority::new()?,
        probes: Default::default(),
        address,
    });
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
            if socket_identity(&daemon.address) != own_socket {
                return "the socket was removed";
            } else if daemon.hub.has_subscribers() {
                daemon.jobs.touch();
            } else if exit_when_idle && daemon.jobs.idle_for() > IDLE_LIMIT && daemon.jobs.close(false).is_ok() {
                return "idle";
            }
        }
    };
    let (reason, hands_over) = tokio::select! {
        () = daemon.jobs.closed() => ("asked to", false),
        () = signalled() => ("a signal", true),
        reason = unwanted => (reason, true),
    };
    tracing::info!(reason, "stopping");
    daemon.jobs.stop_admitting();
    if socket_identity(&daemon.address) == own_socket {
        let _ = fs::remove_file(&daemon.address.socket);
    }
    // Runs in hand may be paid for, so they finish, and meanwhile a new daemon can take over.
    let _lock = (!hands_over).then_some(lock);
    tokio::select! {
        () = daemon.jobs.drained() => {}
        () = signalled() => drop(daemon.jobs.close(true)),
    }
    daemon.jobs.drained().await;
    // Only now, since the clients of those runs may have had gates to answer.
    daemon.hub.close();
    stop.cancel();
    let _ = tokio::time::timeout(FAREWELL, server).await;
    Ok(())
}

/// Whoever holds the lock owns the socket's path, so a file found there is a dead daemon's.
async fn claim(address: &Address) -> Result<(File, UnixListener)> {
    let lock = address.prepare().and_then(|()| address.serving_lock()).cannot_path("use", &address.state_dir)?;
    let mut tries = 0..20;
    // Clients take the lock for an instant, to see whether it is free.
    while lock.try_lock().is_err() {
        tries
            .next()
            .ok_or_else(|| Error::runtime(format!("another coworkd already serves {}", address.socket.display())))?;
        tokio::time::sleep(Duration::from_millis(10)).await;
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
