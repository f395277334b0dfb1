//! `chat --raw`: joins this terminal to the agent's own, in its sandbox.

use crate::Context;
use crate::connection::{self, lost, refused};
use crate::output::Exit;
use crate::watcher::count_interrupts;
use cowork_sdk::v1;
use cowork_sdk::v1::terminal_input::Size;
use cowork_types::error::Context as _;
use cowork_types::{Error, Note, Result};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use std::io::{Read, Write, stdin, stdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// Puts the terminal back as it was.
struct RawMode(Termios);

impl RawMode {
    fn enter(before: Termios) -> Result<Self> {
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw).cannot("set up the terminal").map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

fn size() -> Option<Size> {
    let known = tcgetwinsize(stdin()).ok().filter(|size| size.ws_col > 0);
    Some(
        known.map_or(Size { rows: 24, columns: 80 }, |size| Size {
            rows: size.ws_row.into(),
            columns: size.ws_col.into(),
        }),
    )
}

pub async fn run(context: &Context, request: v1::RunRequest) -> Result<Exit> {
    let mode = tcgetattr(stdin()).map_err(|_| Error::usage("--raw needs a terminal on stdin"))?;
    context.output.note(&Note::Warning(
        "with --raw the network is open, and the agent's output reaches your terminal as it is".into(),
    ));
    let (input, sent) = mpsc::channel(16);
    let _ = input.send(v1::TerminalInput { start: Some(request), size: size(), keys: Vec::new() }).await;
    let client = connection::connect(context).await?;
    let mut output = client.runs().terminal(ReceiverStream::new(sent)).await.map_err(refused)?.into_inner();
    let (mut resized, mut interrupts) =
        (signal(SignalKind::window_change()).cannot("listen for signals")?, count_interrupts()?);
    let mut raw_mode = None;
    loop {
        let message = tokio::select! {
            message = output.message() => message.map_err(refused)?.ok_or_else(|| lost("the terminal's stream ended early"))?,
            _ = interrupts.changed() => return Ok(Exit::INTERRUPTED),
            _ = resized.recv() => {
                let _ = input.try_send(v1::TerminalInput { size: size(), ..Default::default() });
                continue;
            }
        };
        // Until the agent draws, Ctrl-C is still ours.
        if raw_mode.is_none() && !message.screen.is_empty() {
            raw_mode = Some(RawMode::enter(mode.clone())?);
            let input = input.clone();
            std::thread::spawn(move || send_keys(&input));
        }
        stdout().write_all(&message.screen).and_then(|()| stdout().flush()).cannot("write to the terminal")?;
        if let Some(code) = message.exit_code {
            // Stay to the stream's end, so that the run is not taken for abandoned.
            let _ = output.message().await;
            return Ok(Exit(code as u8));
        }
    }
}

fn send_keys(input: &mpsc::Sender<v1::TerminalInput>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stdin().read(&mut buffer) {
        if input.blocking_send(v1::TerminalInput { keys: buffer[..count].to_vec(), ..Default::default() }).is_err() {
            return;
        }
    }
}
