//! A command that keeps running while a test reads what it prints.

use super::eventually;
use std::io::{BufRead, BufReader, Read};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

pub struct Background {
    pub child: Child,
    pub stdout: Lines,
    pub stderr: Lines,
}

pub struct Lines(Receiver<String>);

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self(lines)
    }

    /// The lines up to and including the next that holds `text`.
    #[track_caller]
    pub fn until(&self, text: &str) -> String {
        let mut seen = String::new();
        loop {
            let Ok(line) = self.0.recv_timeout(Duration::from_secs(90)) else {
                panic!("{text:?} never came after:\n{seen}")
            };
            seen += &format!("{line}\n");
            if line.contains(text) {
                return seen;
            }
        }
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.until("")).unwrap()
    }
}

impl Background {
    pub fn new(mut child: Child) -> Self {
        Self { stdout: Lines::of(child.stdout.take().unwrap()), stderr: Lines::of(child.stderr.take().unwrap()), child }
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the command to end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
