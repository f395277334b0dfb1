//! `bash`: at `hostloop`, the agent's only shell. Each call is a new process in the run's sandbox.

use super::{Output, tool};
use crate::observer::Observer;
use cowork_guest::frame::{CHUNK, Command, Exit};
use cowork_plan::shell_paths::ShellPaths;
use cowork_sandbox::{Handle, Process, SessionFiles};
use cowork_types::json::Fields;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::io::DuplexStream;
use tokio::time::timeout;

const MAX_OUTPUT_BYTES: usize = 8 << 20;
/// The kernel's limit for one argument.
const MAX_COMMAND_BYTES: usize = 128 << 10;
/// A process that was left in the background can hold the output open for ever.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub fn declaration() -> Value {
    tool(
        "bash",
        "Runs a command in the session's isolated Linux system. No directory or variable lasts from one call to the \
         next, so use absolute paths.",
        json!({"command": {"type": "string"}, "timeout_ms": {"type": "number"}}),
        &["command"],
    )
}

pub struct Shell<'a> {
    pub guest: Handle<'a>,
    pub root: &'a str,
    pub env: Vec<(String, String)>,
    pub observer: &'a Observer,
    pub paths: ShellPaths,
}

pub enum ShellEnd {
    /// A signal counts as the shell would count it.
    Exited(i64),
    TimedOut,
    /// The part of the sandbox that failed, and how.
    Broke(&'static str, String),
}

/// Reads on past the limit, so that the writer never blocks.
async fn collect(stream: &mut DuplexStream, kept: &mut Vec<u8>) {
    let mut buffer = vec![0; CHUNK];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        kept.extend(&buffer[..count.min((MAX_OUTPUT_BYTES + 1).saturating_sub(kept.len()))]);
    }
}

fn text(bytes: &[u8]) -> String {
    match bytes.get(..=MAX_OUTPUT_BYTES) {
        Some(start) => format!("{}\n[truncated]", String::from_utf8_lossy(start)),
        None => String::from_utf8_lossy(bytes).into_owned(),
    }
}

fn spoken(limit: Duration) -> String {
    match (limit.as_secs() / 60, limit.as_secs() % 60) {
        (0, seconds) => format!("{seconds}s"),
        (minutes, 0) => format!("{minutes}m"),
        (minutes, seconds) => format!("{minutes}m {seconds}s"),
    }
}

impl Shell<'_> {
    /// `files` is for a session that an agent outside the sandbox writes to.
    pub(super) async fn run(&self, arguments: &Value, files: Option<&dyn SessionFiles>) -> Output {
        let command = self.paths.rewrite(arguments.text("command").unwrap_or_default());
        if command.trim().is_empty() || command.len() >= MAX_COMMAND_BYTES || command.contains('\0') {
            return Output::error("The command must be text of less than 128 KiB, and not empty.".into());
        }
        if let Some(files) = files
            && let Err(error) = files.share_outputs().await
        {
            return self.broke("hostloop-exec", error.message).await;
        }
        let limit = arguments["timeout_ms"].as_f64().unwrap_or(120_000.0).clamp(1000.0, 600_000.0);
        let limit = Duration::from_millis(limit as u64);
        match self.execute(command, self.root.into(), limit).await {
            (ShellEnd::TimedOut, out, errors) => {
                Output::error(format!("{out}\nCommand timed out after {}\n{errors}", spoken(limit)).trim().into())
            }
            (ShellEnd::Exited(0), out, errors) if out.is_empty() && errors.is_empty() => {
                Output::text("(no output)".into())
            }
            (ShellEnd::Exited(0), out, errors) => Output::text(out + &errors),
            (ShellEnd::Exited(code), out, errors) => Output::error(format!("[exit {code}]\n{out}{errors}")),
            (ShellEnd::Broke(source, why), ..) => self.broke(source, why).await,
        }
    }

    /// Also returns its stdout and its stderr.
    pub async fn execute(&self, command: String, cwd: String, limit: Duration) -> (ShellEnd, String, String) {
        let argv = vec!["bash".into(), "-c".into(), command];
        let Process { stream, mut stdio, mut stderr, exit } =
            self.guest.spawn(Command { cwd, argv, env: self.env.clone() }).await;
        let _ = stdio.shutdown().await;
        let (mut out, mut errors) = (Vec::new(), Vec::new());
        let exit = {
            let reading = async { tokio::join!(collect(&mut stdio, &mut out), collect(&mut stderr, &mut errors)) };
            let (mut reading, mut exit) = (Box::pin(reading), Box::pin(timeout(limit, exit)));
            let (exit, is_drained) = tokio::select! {
                _ = &mut reading => (exit.await, true),
                exit = &mut exit => (exit, false),
            };
            if exit.is_err() {
                self.guest.kill(stream).await;
            }
            if !is_drained {
                let _ = timeout(DRAIN_LIMIT, reading).await;
            }
            exit
        };
        let end = match exit {
            Err(_) => ShellEnd::TimedOut,
            Ok(Ok(Exit::Code(code))) => ShellEnd::Exited(code.into()),
            Ok(Ok(Exit::Signal(signal))) => ShellEnd::Exited(128 + i64::from(signal)),
            Ok(Ok(Exit::NotStarted(why))) => ShellEnd::Broke("hostloop-exec", why),
            Ok(Err(_)) => ShellEnd::Broke("hostloop-sidecar", "the shell's sandbox died".into()),
        };
        (end, text(&out), text(&errors))
    }

    async fn broke(&self, source: &'static str, why: String) -> Output {
        self.observer.broke(source, why).await;
        Output::error("The shell could not run this, for a reason that lies outside the command.".into())
    }
}
