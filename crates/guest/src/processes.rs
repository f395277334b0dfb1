//! Starts the daemon's processes, reaps every orphan, and measures them all.

use crate::frame::{Command, Exit, Frame};
use crate::streams::{Streams, background, lock};
use crate::sys;
use std::collections::HashMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

pub struct Processes {
    streams: Arc<Streams>,
    /// Stream by pid. Held across a spawn, so that the reaper cannot take a child before it is listed.
    started: Arc<Mutex<HashMap<u32, u32>>>,
    wake_reaper: Sender<()>,
}

impl Processes {
    pub fn new(streams: &Arc<Streams>) -> Self {
        let (wake_reaper, wakes) = channel();
        let processes = Self { streams: Arc::clone(streams), started: Arc::default(), wake_reaper };
        let (streams, started) = (Arc::clone(streams), Arc::clone(&processes.started));
        background(move || {
            for () in wakes {
                while sys::await_any_exit().is_ok() {
                    report_exits(&streams, &mut lock(&started));
                }
            }
        });
        processes
    }

    pub fn kill(&self, stream: u32) {
        lock(&self.started).iter().filter(|(_, own)| **own == stream).for_each(|(pid, _)| sys::kill_group(*pid));
    }

    pub fn spawn(&self, stream: u32, command: Command) {
        let stdin = self.streams.downstream(stream);
        let (stdout, stderr) = (self.streams.upstream(stream), self.streams.upstream(stream + 1));
        let mut started = lock(&self.started);
        let mut argv = command.argv.iter();
        let program = argv.next().map_or("", String::as_str);
        let spawned = std::process::Command::new(program)
            .args(argv)
            .envs(command.env)
            // Never the guest's own directory, which may be the whole volume.
            .current_dir(std::path::Path::new("/").join(&command.cwd))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        match spawned {
            Ok(mut child) => {
                started.insert(child.id(), stream);
                let _ = self.wake_reaper.send(());
                if let (Some(input), Some(output), Some(errors)) =
                    (child.stdin.take(), child.stdout.take(), child.stderr.take())
                {
                    background(move || stdin.pump_into(input));
                    background(move || stdout.pump_from(output));
                    background(move || stderr.pump_from(errors));
                }
            }
            Err(error) => {
                self.streams.send(&Frame::Exited { stream, exit: Exit::NotStarted(format!("{program}: {error}")) });
            }
        }
    }
}

fn report_exits(streams: &Streams, started: &mut HashMap<u32, u32>) {
    while let Some((pid, status)) = sys::reap_one() {
        let Some(stream) = started.remove(&pid) else { continue };
        let status = ExitStatus::from_raw(status);
        let exit = match status.code() {
            Some(code) => Exit::Code(code as u8),
            None => Exit::Signal(status.signal().unwrap_or_default() as u8),
        };
        streams.send(&Frame::Exited { stream, exit });
    }
}

/// Returns once the guest is the only process of the sandbox.
pub fn end_all() -> std::io::Result<()> {
    let is_another =
        |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().parse().is_ok_and(|pid: u32| pid != 1);
    for _ in 0..10_000 {
        sys::kill_all();
        if !std::fs::read_dir("/proc")?.flatten().any(is_another) {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    Err(std::io::ErrorKind::TimedOut.into())
}

/// Resident memory and CPU time over all processes, the time of those that have ended included.
pub fn usage() -> Frame {
    const MS_PER_TICK: u64 = 10;
    let (mut rss_bytes, mut cpu_ms) = (0, 0);
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        if !entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit) {
            continue;
        }
        let read =
            |name| String::from_utf8_lossy(&std::fs::read(entry.path().join(name)).unwrap_or_default()).into_owned();
        let (status, stat) = (read("status"), read("stat"));
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
        rss_bytes += kib.unwrap_or(0u64) * 1024;
        // After the parenthesised name, fields 12 to 15 are utime, stime, cutime and cstime.
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
        cpu_ms += times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>() * MS_PER_TICK;
    }
    Frame::Usage { rss_bytes, cpu_ms }
}
