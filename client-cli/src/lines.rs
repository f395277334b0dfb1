//! Reads what the user types, on a thread of its own, so that a run is followed meanwhile.

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use std::io::{Write, stdin};
use std::sync::mpsc;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub struct Lines {
    /// A prompt, and whether the line is a message, which gets editing and history.
    requests: mpsc::Sender<(&'static str, bool)>,
    typed: UnboundedReceiver<Option<String>>,
    /// A read cannot be called off, so one whose caller has left serves the next.
    is_reading: bool,
    /// `None` unless stdin is a terminal.
    mode: Option<Termios>,
}

impl Lines {
    pub fn new() -> Self {
        let (mode, (requests, prompts), (sender, typed)) =
            (tcgetattr(stdin()).ok(), mpsc::channel(), unbounded_channel());
        let is_terminal = mode.is_some();
        std::thread::spawn(move || {
            let config = Config::builder().auto_add_history(true).behavior(Behavior::PreferTerm).build();
            let mut editor = None;
            for (prompt, is_message) in prompts {
                if is_message && is_terminal && editor.is_none() {
                    editor = DefaultEditor::with_config(config.clone()).ok();
                }
                let line = match editor.as_mut().filter(|_| is_message).map(|editor| editor.readline(prompt)) {
                    Some(Err(ReadlineError::Interrupted)) => Some(String::new()),
                    Some(line) => line.ok(),
                    None => read_plainly(if is_terminal { prompt } else { "" }),
                };
                let _ = sender.send(line);
            }
        });
        Self { requests, typed, is_reading: false, mode }
    }

    /// `None` at the end of input.
    pub async fn read(&mut self, prompt: &'static str, is_message: bool) -> Option<String> {
        if std::mem::replace(&mut self.is_reading, true) {
            show(prompt);
        } else {
            self.requests.send((prompt, is_message)).ok()?;
        }
        let line = self.typed.recv().await;
        self.is_reading = false;
        line.flatten()
    }
}

fn show(prompt: &str) {
    let _ = std::io::stderr().write_all(prompt.as_bytes());
}

fn read_plainly(prompt: &str) -> Option<String> {
    use std::io::BufRead;
    show(prompt);
    let mut bytes = Vec::new();
    stdin().lock().read_until(b'\n', &mut bytes).ok().filter(|count| *count > 0)?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

/// The editor may still have the terminal in raw mode when a run ends under it.
impl Drop for Lines {
    fn drop(&mut self) {
        if let Some(mode) = self.mode.as_ref().filter(|_| self.is_reading) {
            let _ = tcsetattr(stdin(), OptionalActions::Now, mode);
            show("\x1b[?2004l\n");
        }
    }
}
