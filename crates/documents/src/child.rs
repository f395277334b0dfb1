//! Reads a PDF in a process of its own, since the parser may panic, loop or use any amount of memory.

use crate::limits::{self, Budget, MAX_FILE_BYTES, MAX_TEXT_BYTES, MAX_TIME, Result};
use crate::pdf;
use cowork_types::document::Document;
use cowork_types::document::Unreadable::Unknown;
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;

/// A program that calls `read` must call [`reader_main`] when this is its `argv[0]`.
pub const READER_NAME: &str = "cowork-pdf-reader";

const MAX_MEMORY_BYTES: u64 = 2 << 30;
/// JSON doubles a text of quotes or newlines.
const MAX_REPLY_BYTES: u64 = 2 * MAX_TEXT_BYTES + (1 << 20);

/// Reads a PDF from stdin, and writes the result to stdout as JSON.
pub fn reader_main() -> ExitCode {
    let limits = [(Resource::As, MAX_MEMORY_BYTES), (Resource::Cpu, MAX_TIME.as_secs()), (Resource::Core, 0)];
    for (resource, limit) in limits {
        // This fails where the limit is already lower, and for memory on macOS.
        _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let reply = || -> io::Result<()> {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        io::stdout().write_all(&serde_json::to_vec(&pdf::read(bytes, &Budget::new()))?)?;
        io::stdout().flush()
    };
    if reply().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn read_pdf(bytes: &[u8]) -> Result<Document> {
    // A program that ignores the name would otherwise start copies of itself without end.
    if std::env::args_os().next().is_some_and(|name| name == READER_NAME) {
        return Err(Unknown("this program has no PDF reader".into()));
    }
    let failed = |error: io::Error| Unknown(format!("our PDF reader could not be run: {error}"));
    let mut child = start().map_err(failed)?;
    let reply = exchange(&mut child, bytes);
    let status = child.wait();
    let reply = reply.map_err(failed)?.ok_or_else(limits::too_slow)?;
    serde_json::from_slice(&reply).unwrap_or_else(|_| match status.ok().and_then(|status| status.signal()) {
        // Rust aborts when it runs out of either.
        Some(signal) if signal == Signal::ABORT.as_raw() => Err(limits::passed(format_args!(
            "{} GiB of memory for a PDF, or is nested too deeply",
            MAX_MEMORY_BYTES >> 30
        ))),
        _ => Err(Unknown("our PDF reader failed on it".into())),
    })
}

fn start() -> io::Result<Child> {
    // The link still leads to this program after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0(READER_NAME).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
}

/// None if the time runs out. In every case the child has been killed, unless it had ended.
fn exchange(child: &mut Child, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let (pipes, (sender, receiver)) = (child.stdin.take().zip(child.stdout.take()), mpsc::channel());
    thread::scope(|scope| {
        let talker = thread::Builder::new().spawn_scoped(scope, move || {
            let Some((mut stdin, stdout)) = pipes else { return };
            // The child reads everything before it writes. If it dies, its reply shows that.
            _ = stdin.write_all(bytes);
            drop(stdin);
            let mut reply = Vec::new();
            _ = stdout.take(MAX_REPLY_BYTES).read_to_end(&mut reply);
            _ = sender.send(reply);
        });
        let reply = talker.map(|_| receiver.recv_timeout(MAX_TIME).ok());
        _ = child.kill();
        reply
    })
}
