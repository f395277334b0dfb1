//! The guest's main loop: obey frames until the pipe closes.

use crate::frame::{FIRST_CONNECTION, Frame, HEADER_LEN, Header};
use crate::growth::Growth;
use crate::processes::{self, Processes};
use crate::streams::{Streams, background};
use crate::volume::Volume;
use crate::{CA_BUNDLE_PATH, CA_PATH, PROXY_PORT, deletes, footprint, network, proxy_url, sys};
use std::fs;
use std::io::{Read, Result};
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

pub struct Options {
    pub volume: Option<Volume>,
    /// It takes the place of the usual one in each command's variables.
    pub proxy_port: u16,
    /// Other sandboxes share its loopback, and are under another network rule.
    pub checks_peers: bool,
    /// Whether its processes are to take themselves for root.
    pub imitates_root: bool,
    /// It gets a message for each `Ping`.
    pub pings: Option<Sender<()>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { volume: None, proxy_port: PROXY_PORT, checks_peers: false, imitates_root: false, pings: None }
    }
}

/// For a guest whose working directory is a volume in memory.
pub fn serve_volume() -> Result<()> {
    serve(Options { volume: Some(Volume::serve(Growth::in_memory(), None)?), ..Options::default() })
}

pub fn serve(Options { volume, proxy_port, checks_peers, imitates_root, pings }: Options) -> Result<()> {
    // A skill runs as the same user, and could otherwise write to the pipe through /proc/1/fd.
    sys::forbid_dumping()?;
    let streams = Streams::new(std::io::stdout().as_fd().try_clone_to_owned()?.into());
    let processes = Processes::new(&streams);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, proxy_port))?;
    streams.send(&Frame::Ready);
    let relayed = Arc::clone(&streams);
    background(move || relay_connections(&listener, checks_peers, &relayed));

    let delete_rules = deletes::Rules::default();
    let mut pipe = std::io::stdin().lock();
    let mut header = [0; HEADER_LEN];
    while pipe.read_exact(&mut header).is_ok() {
        let header = Header::parse(header)?;
        let mut payload = vec![0; header.payload_len];
        pipe.read_exact(&mut payload)?;
        match Frame::decode(&header, payload)? {
            Frame::Trust(pem) => trust(&pem)?,
            Frame::Guard(mounts) => streams.send(&match delete_rules.enforce(mounts, imitates_root, &streams) {
                Ok(()) => Frame::Guarding,
                Err(error) => Frame::Unguarded(format!("the kernel refuses the filter: {error}")),
            }),
            Frame::DeleteRule { mount, allows } => delete_rules.set(mount, allows),
            Frame::Spawn { stream, mut command } => {
                let proxies = command.env.iter_mut().filter(|(_, value)| *value == proxy_url(PROXY_PORT));
                proxies.for_each(|(_, value)| *value = proxy_url(proxy_port));
                processes.spawn(stream, command)
            }
            Frame::Kill { stream } => processes.kill(stream),
            Frame::Ping => {
                pings.as_ref().map(|pings| pings.send(()));
                streams.send(&Frame::Ping);
            }
            Frame::KillAll => sys::kill_all(),
            Frame::Sample => streams.send(&processes::usage()),
            Frame::Measure { memory_limit } => {
                let mut footprint = footprint::of_sandbox(memory_limit);
                volume.iter().for_each(|volume| volume.growth.add_to(&mut footprint));
                streams.send(&Frame::Measured(footprint));
            }
            Frame::Files { stream } => {
                let (input, output) = (streams.downstream(stream), streams.upstream(stream));
                if let Some(volume) = &volume {
                    volume.answer(input, output);
                }
            }
            frame => streams.route(frame),
        }
    }
    Ok(())
}

fn trust(pem: &[u8]) -> Result<()> {
    let system = SYSTEM_BUNDLES.iter().find_map(|path| fs::read(path).ok()).unwrap_or_default();
    Path::new(CA_PATH).parent().map(fs::create_dir_all).transpose()?;
    fs::write(CA_PATH, pem)?;
    fs::write(CA_BUNDLE_PATH, [&system, &b"\n"[..], pem].concat())
}

fn relay_connections(listener: &TcpListener, checks_peers: bool, streams: &Arc<Streams>) {
    for stream in FIRST_CONNECTION..u32::MAX {
        let Ok((socket, _)) = listener.accept() else {
            // Out of descriptors: give open connections time to end.
            std::thread::sleep(Duration::from_millis(50));
            continue;
        };
        if checks_peers && !network::is_from_this_container(&socket) {
            continue;
        }
        let _ = socket.set_nodelay(true);
        let (down, up) = (streams.downstream(stream), streams.upstream(stream));
        streams.send(&Frame::Connect { stream });
        let reader = Arc::new(socket);
        let writer = Arc::clone(&reader);
        background(move || up.pump_from(&*reader));
        background(move || {
            down.pump_into(&*writer);
            let _ = writer.shutdown(Shutdown::Write);
        });
    }
}
