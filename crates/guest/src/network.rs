//! A pod's network: whose a connection is, and the two ends of the probe of its isolation.

use std::fs;
use std::io::{Error, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

/// Long enough for a lost first packet to be sent again.
const CONNECT_LIMIT: Duration = Duration::from_millis(1200);

/// The containers of a pod share their loopback, and each sees only its own processes.
pub fn is_from_this_container(connection: &TcpStream) -> bool {
    let (Ok(peer), Ok(own)) = (connection.peer_addr(), connection.local_addr()) else { return false };
    let [from, to] = [peer, own].map(|address| format!(":{:04X}", address.port()));
    let socket_in = |table| {
        fs::read_to_string(table).ok()?.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
            [_, local, remote, _, _, _, _, _, _, inode, ..]
                if local.ends_with(&from) && remote.ends_with(&to) && inode != "0" =>
            {
                Some(format!("socket:[{inode}]"))
            }
            _ => None,
        })
    };
    let Some(socket) = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(socket_in) else { return false };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut open = processes.flat_map(|process| process.path().join("fd").read_dir().into_iter().flatten().flatten());
    open.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target.as_os_str() == &*socket))
}

/// Accepts connections for ever, and says nothing on them. It prints a line once it listens.
pub fn listen() -> Result<()> {
    let addresses = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
    let listener = TcpListener::bind(&addresses.map(|address| SocketAddr::new(address, crate::PROBE_PORT))[..])?;
    println!("listening");
    listener.incoming().for_each(drop);
    Ok(())
}

/// The exit code.
pub fn reach(address: &std::ffi::OsStr) -> Result<u8> {
    let address = SocketAddr::new(address.to_string_lossy().parse().map_err(Error::other)?, crate::PROBE_PORT);
    Ok(if TcpStream::connect_timeout(&address, CONNECT_LIMIT).is_ok() { 0 } else { crate::EXIT_UNREACHED })
}
