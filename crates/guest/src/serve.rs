//! The guest's main loop: obey frames until the pipe closes.

use crate::frame::{FIRST_CONNECTION, Frame, HEADER_LEN, Header};
use crate::processes::{self, Processes};
use crate::streams::{Streams, background};
use crate::volume::Volume;
use crate::{CA_BUNDLE_PATH, CA_PATH, PROXY_PORT, deletes, footprint, sys};
use std::fs;
use std::io::{Read, Result};
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

pub fn serve(has_volume: bool) -> Result<()> {
    // A skill runs as the same user, and could otherwise write to the pipe through /proc/1/fd.
    sys::forbid_dumping()?;
    let streams = Streams::new(std::io::stdout().as_fd().try_clone_to_owned()?.into());
    let processes = Processes::new(&streams);
    let volume = has_volume.then(Volume::serve).transpose()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?;
    streams.send(&Frame::Ready);
    let relayed = Arc::clone(&streams);
    background(move || relay_connections(&listener, &relayed));

    let delete_rules = deletes::Rules::default();
    let mut pipe = std::io::stdin().lock();
    let mut header = [0; HEADER_LEN];
    while pipe.read_exact(&mut header).is_ok() {
        let header = Header::parse(header)?;
        let mut payload = vec![0; header.payload_len];
        pipe.read_exact(&mut payload)?;
        match Frame::decode(&header, payload)? {
            Frame::Trust(pem) => trust(&pem)?,
            Frame::Guard(mounts) => streams.send(&match delete_rules.enforce(mounts, &streams) {
                Ok(()) => Frame::Guarding,
                Err(error) => Frame::Unguarded(format!("the kernel refuses the filter: {error}")),
            }),
            Frame::DeleteRule { mount, allows } => delete_rules.set(mount, allows),
            Frame::Spawn { stream, command } => processes.spawn(stream, command),
            Frame::Kill { stream } => processes.kill(stream),
            Frame::KillAll => sys::kill_all(),
            Frame::Sample => streams.send(&processes::usage()),
            Frame::Measure { memory_limit } => {
                let mut footprint = footprint::of_sandbox(memory_limit);
                footprint.tmp_bytes += volume.as_ref().map_or(0, Volume::growth);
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

fn relay_connections(listener: &TcpListener, streams: &Arc<Streams>) {
    for stream in FIRST_CONNECTION..u32::MAX {
        let Ok((socket, _)) = listener.accept() else {
            // Out of descriptors: give open connections time to end.
            std::thread::sleep(Duration::from_millis(50));
            continue;
        };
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
