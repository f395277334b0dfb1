//! `--decider-cmd`: a program answers, a line for a line.

use cowork_plan::gates::channel::read_reply;
use cowork_types::agent::gate::Answer;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result, json};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use std::io::IsTerminal;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tokio::sync::mpsc;

const MAX_LINE_BYTES: u64 = 8 << 20;

pub struct Helper {
    child: Child,
    leads_a_group: bool,
    requests: std::sync::mpsc::Sender<String>,
    replies: mpsc::Receiver<String>,
    /// The ids of the gates that someone else answered first, whose replies may still come.
    unheard: Vec<Value>,
    limit: Duration,
}

impl Helper {
    pub fn start(line: &str, settings: &Settings) -> Result<Self> {
        let limit = settings.duration(Var::DeciderCmdTimeout, 600_000)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).envs(settings.variables()).stdin(Stdio::piped()).stdout(Stdio::piped());
        // In a group of its own, what it starts ends with it. But only the foreground group may read the terminal.
        let leads_a_group = !std::io::stdin().is_terminal();
        if leads_a_group {
            command.process_group(0);
        }
        let mut child = command.spawn().cannot("start --decider-cmd")?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut stdin, stdout) = pipes.ok_or_else(|| Error::internal("the helper has no pipes"))?;
        let ((requests, to_write), (read, replies)) = (std::sync::mpsc::channel::<String>(), mpsc::channel(1));
        std::thread::spawn(move || to_write.iter().try_for_each(|request| stdin.write_all(request.as_bytes())));
        std::thread::spawn(move || {
            let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
            while let Ok(1..) = (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                let reply = String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned();
                if !reply.trim().is_empty() && read.blocking_send(reply).is_err() {
                    return;
                }
            }
        });
        Ok(Self { child, leads_a_group, requests, replies, unheard: Vec::new(), limit })
    }

    pub async fn ask(&mut self, request: &Value) -> Result<Answer> {
        let _ = self.requests.send(format!("{request}\n"));
        let earlier = self.unheard.clone();
        self.unheard.push(request["id"].clone());
        let next = async {
            loop {
                let reply = self.replies.recv().await?;
                if !json::parse::<Value>(&reply).is_ok_and(|reply| earlier.contains(&reply["id"])) {
                    return Some(reply);
                }
            }
        };
        let reply = tokio::time::timeout(self.limit, next).await.map_err(|_| {
            self.signal(Signal::KILL);
            Error::unanswered(format!("--decider-cmd gave no reply within {} ms", self.limit.as_millis())).hint(
                format!("It must flush each line that it prints. {} sets the limit.", Var::DeciderCmdTimeout.name()),
            )
        })?;
        self.unheard.clear();
        let ended = || {
            Error::unanswered("--decider-cmd ended with no reply")
                .hint("It must keep reading lines, and print one for each.")
        };
        read_reply(request, &reply.ok_or_else(ended)?)
    }

    fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.child);
        let _ = if self.leads_a_group { kill_process_group(pid, signal) } else { kill_process(pid, signal) };
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.signal(Signal::TERM);
    }
}
