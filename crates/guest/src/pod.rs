//! The guest in a Kubernetes pod, where it can make no namespace and no mount.
//!
//! Each sandbox is a container, which sees only its own mounts of the pod's volume. One more container, the keeper, has
//! all of the volume. The daemon executes `join` in the keeper, which hands its pipe and the volume to a sandbox's guest.
//! With an attached pipe, the node would write the session into the container's log.

use crate::files::{Reply, Request};
use crate::growth::Growth;
use crate::serve::{Options, serve};
use crate::volume::Volume;
use crate::{PROXY_PORT, sys};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Error, Read, Result};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

/// In the volume, which is the keeper's working directory.
const KEEPER_SOCKET: &str = "keeper";
/// A pod ends by itself when its daemon has been silent for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);

/// Ends the program unless it gets a message in time, each time. Dropping the sender calls that off.
fn end_on_silence() -> Result<Sender<()>> {
    let (sender, heard) = channel();
    std::thread::Builder::new().spawn(move || {
        if std::iter::repeat_with(|| heard.recv_timeout(SILENCE_LIMIT)).find_map(|it| it.err())
            == Some(RecvTimeoutError::Timeout)
        {
            std::process::exit(0);
        }
    })?;
    Ok(sender)
}

fn number(text: &OsStr) -> Result<u16> {
    text.to_string_lossy().parse().map_err(Error::other)
}

fn address_of(sandbox: u16) -> Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("cowork-{sandbox}"))
}

/// The other end may not have started yet.
fn connect(address: &SocketAddr) -> Result<UnixStream> {
    for _ in 0..3000 {
        if let Ok(stream) = UnixStream::connect_addr(address) {
            return Ok(stream);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    UnixStream::connect_addr(address)
}

/// Makes the folders that are to be mounted, before the kubelet would make them as root's.
pub fn prepare(folders: &[OsString]) -> Result<()> {
    folders.iter().try_for_each(fs::create_dir_all)
}

/// PID 1 of the keeper. Only a process that has no mount on a folder can rename it.
pub fn keep() -> Result<()> {
    let waiting = end_on_silence()?;
    let (mut guest, _) = UnixListener::bind(KEEPER_SOCKET)?.accept()?;
    drop(waiting);
    while let Ok((folder, Request::Rename { from, to })) = Request::read(&mut guest) {
        let renamed = fs::rename(Path::new(&folder).join(from), Path::new(&folder).join(to));
        renamed.map_or_else(|error| Reply::Failed(error.to_string()), |()| Reply::Done).write(&mut guest)?;
    }
    Ok(())
}

/// `links` are pairs: a program of the image, and where in the volume a link is to lead to it. It lasts as long as that
/// sandbox, since the runtime closes the pipe when this ends.
pub fn join(sandbox: &OsStr, links: &[OsString]) -> Result<()> {
    for [program, link] in links.as_chunks().0 {
        if !Path::new(program).is_file() {
            return Err(Error::other(format!("its image lacks this run's agent, {}", program.display())));
        }
        // Another sandbox of the pod may have the same program.
        std::os::unix::fs::symlink(program, link).or_else(|error| fs::read_link(link).map(drop).or(Err(error)))?;
    }
    let (mut guest, volume) = (connect(&address_of(number(sandbox)?)?)?, File::open(".")?);
    sys::send_descriptors(&guest, [0, 1, 2, volume.as_raw_fd()])?;
    guest.read_to_end(&mut Vec::new()).map(drop)
}

/// PID 1 of a sandbox. The first is the run's own, and the keeper ends with it.
pub fn serve_sandbox(sandbox: &OsStr, imitates_root: bool) -> Result<()> {
    let (sandbox, pings) = (number(sandbox)?, end_on_silence()?);
    // SAFETY: the one other thread reads no variable.
    unsafe { forget_the_cluster() };
    // It stops listening before any skill runs.
    let (joined, _) = UnixListener::bind_addr(&address_of(sandbox)?)?.accept()?;
    let [stdio @ .., volume] = sys::receive_descriptors(&joined)?;
    stdio
        .into_iter()
        .zip(0..)
        .try_for_each(|(descriptor, place)| sys::check(sys::c::dup2(descriptor.as_raw_fd(), place)).map(drop))?;
    sys::check(sys::c::fchdir(volume.as_raw_fd()))?;
    let keeper = (sandbox == 0).then(|| connect(&SocketAddr::from_pathname(KEEPER_SOCKET)?)).transpose()?;
    let volume = Some(Volume::serve(Growth::on_shared_disk()?, keeper)?);
    serve(Options {
        volume,
        proxy_port: PROXY_PORT + sandbox,
        checks_peers: sandbox > 0,
        imitates_root,
        pings: Some(pings),
    })
}

/// The kubelet gives every container the API server's address.
unsafe fn forget_the_cluster() {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KUBERNETES_")) {
        // SAFETY: as the caller has promised.
        unsafe { std::env::remove_var(name) };
    }
}
