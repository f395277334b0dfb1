//! Runs a program on the host, with no sandbox, and leaves none of its descendants behind.

use crate::sys;
use std::ffi::{OsStr, OsString};
use std::io::{Error, Result};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

/// Ends as the program does, or on SIGTERM.
pub fn run(program: &OsStr, args: &[OsString]) -> Result<u8> {
    // Whoever leaves the session or loses a parent is then a child of this process.
    sys::adopt_orphans()?;
    let started = Command::new(program).args(args).spawn();
    let pid = started.map_err(|error| Error::other(format!("cannot start {}: {error}", program.display())))?.id();
    // Not sooner, or the program would inherit the mask.
    sys::hold_signals()?;
    let status = loop {
        match std::iter::from_fn(sys::reap_one).find(|(ended, _)| *ended == pid) {
            Some((_, status)) => break ExitStatus::from_raw(status),
            None if sys::is_told_to_stop() => break ExitStatus::from_raw(sys::SIGKILL),
            None => {}
        }
    };
    kill_descendants();
    if let Some(signal) = status.signal() {
        sys::c::kill(std::process::id() as i32, signal);
    }
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or_default()) as u8)
}

/// A generation at a time: a child's id cannot be reused before it is reaped, so no stranger is hit.
fn kill_descendants() {
    loop {
        let killed = Vec::from_iter(children().filter(|pid| sys::c::kill(*pid, sys::SIGKILL) == 0));
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|pid| drop(sys::wait_for(pid)));
    }
}

fn children() -> impl Iterator<Item = i32> {
    let own = std::process::id().to_string();
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The state and the parent follow the parenthesised name.
        (String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(1)? == own).then_some(pid)
    })
}
