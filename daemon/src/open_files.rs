//! Raises the limit of open files. On macOS it starts at 256, and one run alone may hold 512 connections.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// macOS refuses more than `kern.maxfilesperproc`, whatever the hard limit says. The last is its `OPEN_MAX`.
const WANTED: [u64; 3] = [65_536, 24_576, 10_240];

pub fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    for wanted in WANTED.map(|wanted| wanted.min(maximum.unwrap_or(u64::MAX))) {
        let is_enough = current.is_none_or(|current| current >= wanted);
        if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
            return;
        }
    }
}
