//! The daemon's end of the pipe, against a guest that may break any rule.

use cowork_guest::frame::{FIRST_CONNECTION, Frame, WINDOW};
use cowork_sandbox::mux::Mux;
use futures_util::FutureExt;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;

const MAX_STEPS: usize = 64;
/// An amount of 255 is about half a window.
const UNIT: usize = 515;

/// One direction of a stream, in bytes.
#[derive(Default)]
struct Flow {
    sent: usize,
    arrived: usize,
    credited: usize,
    has_ended: bool,
}

struct Stream {
    id: u32,
    /// What the daemon holds, until it drops it.
    end: Option<DuplexStream>,
    up: Flow,
    down: Flow,
}

/// Plays the guest and the streams' users, and counts what a guest would.
struct Peer {
    mux: Arc<Mux>,
    pipe: DuplexStream,
    frames: mpsc::Receiver<Frame>,
    connections: mpsc::Receiver<DuplexStream>,
    streams: Vec<Stream>,
}

/// The bytes of a stream depend on it and on their place, so that any mix-up shows.
fn content(id: u32, start: usize, length: usize) -> Vec<u8> {
    let period = Vec::from_iter((0..251).map(|index| ((start + index) % 251) as u8 ^ id as u8));
    let mut bytes = period.repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

impl Peer {
    async fn send(&mut self, frame: Frame) {
        self.pipe.write_all(&frame.encode()).await.unwrap();
        self.settle().await;
    }

    /// Lets the mux's tasks do all that they can, and takes in what they send.
    async fn settle(&mut self) {
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
        while let Ok(frame) = self.frames.try_recv() {
            let (Frame::Data { stream, .. }
            | Frame::Credit { stream, .. }
            | Frame::Eof { stream }
            | Frame::Stop { stream }) = frame
            else {
                panic!("the mux sent {frame:?}")
            };
            let Stream { up, down, .. } = self.streams.iter_mut().find(|known| known.id == stream).unwrap();
            match frame {
                Frame::Data { bytes, .. } => {
                    assert!(!down.has_ended && bytes == content(stream, down.arrived, bytes.len()));
                    down.arrived += bytes.len();
                }
                Frame::Credit { bytes, .. } => up.credited += bytes as usize,
                Frame::Eof { .. } => down.has_ended = true,
                _ => up.has_ended = true,
            }
            assert!(up.credited <= up.sent && down.arrived <= down.sent.min(down.credited + WINDOW));
        }
    }

    /// Says whether the step broke a rule.
    async fn step(&mut self, [action, which, amount]: [u8; 3]) -> bool {
        let (count, length) = (self.streams.len(), usize::from(amount) * UNIT + 1);
        if count == 0 || action % 16 == 0 {
            let is_connection = which % 2 == 0;
            let id = if is_connection { FIRST_CONNECTION + count as u32 } else { self.mux.new_stream() };
            if is_connection {
                self.send(Frame::Connect { stream: id }).await;
            }
            let end = if is_connection { self.connections.try_recv().unwrap() } else { self.mux.open(id) };
            self.streams.push(Stream { id, end: Some(end), up: Flow::default(), down: Flow::default() });
            return false;
        }
        let Stream { id: stream, end, up, down } = &mut self.streams[usize::from(which) % count];
        let stream = *stream;
        let (frame, breaks_a_rule) = match (action % 16, end.as_mut()) {
            (1..=4, _) => {
                let bytes = content(stream, up.sent, length);
                up.sent += if up.has_ended { 0 } else { length };
                (Some(Frame::Data { stream, bytes }), up.sent - up.credited > WINDOW)
            }
            (5 | 6, Some(end)) => {
                let mut buffer = vec![0; length];
                let count = end.read(&mut buffer).now_or_never().map_or(0, Result::unwrap);
                assert!(buffer[..count] == content(stream, up.arrived, count));
                up.arrived += count;
                (None, false)
            }
            (7..=10, Some(end)) => {
                for _ in 0..4 {
                    let written = end.write(&content(stream, down.sent, length)).now_or_never();
                    down.sent += written.and_then(Result::ok).unwrap_or(0);
                    tokio::task::yield_now().await;
                }
                (None, false)
            }
            (11, _) => {
                let bytes = length.min(down.arrived - down.credited);
                down.credited += bytes;
                (Some(Frame::Credit { stream, bytes: bytes as u32 }), false)
            }
            (12, _) => {
                up.has_ended = true;
                (Some(Frame::Eof { stream }), false)
            }
            (13, _) => (Some(Frame::Stop { stream }), false),
            (15, _) if !down.has_ended && amount < 4 => {
                let frames = [
                    Frame::Credit { stream, bytes: WINDOW as u32 + 1 },
                    Frame::Connect { stream },
                    Frame::Delete { mount: 0, attempt: "before any guard".into() },
                    Frame::KillAll,
                ];
                (frames.into_iter().nth(amount.into()), true)
            }
            (14, _) => {
                *end = None;
                (None, false)
            }
            _ => (None, false),
        };
        match frame {
            Some(frame) => self.send(frame).await,
            None => self.settle().await,
        }
        breaks_a_rule
    }
}

/// Says whether the guest was cut off.
async fn play(steps: &[[u8; 3]]) -> bool {
    let ((to_guest, frames), (accept, connections)) = (mpsc::channel(1024), mpsc::channel(1));
    let (mux, (pipe, from_guest)) = (Mux::new(to_guest), tokio::io::duplex(2 * WINDOW));
    let (exit, receiver) = (mux.await_exit(0), Arc::clone(&mux));
    let receiving = tokio::spawn(async move { receiver.receive(from_guest, accept).await });
    let mut peer = Peer { mux, pipe, frames, connections, streams: Vec::new() };
    let mut is_cut_off = false;
    for step in steps.iter().take(MAX_STEPS) {
        is_cut_off = peer.step(*step).await;
        assert_eq!(peer.mux.is_closed(), is_cut_off, "after {step:?}");
        if is_cut_off {
            break;
        }
    }

    drop(peer.pipe);
    receiving.await.unwrap();
    assert!(exit.await.is_err(), "a process whose end was not reported has no exit code");
    for Stream { id, end, up, .. } in peer.streams {
        let (Some(mut end), mut rest) = (end, Vec::new()) else { continue };
        end.read_to_end(&mut rest).await.unwrap();
        assert!(rest == content(id, up.arrived, rest.len()));
        assert!(up.arrived + rest.len() == up.sent || up.sent - up.credited > WINDOW, "bytes were lost");
    }
    is_cut_off
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

/// The bytes are taken as steps, three to each, and then as all that comes up a pipe. A guest is cut off exactly when it
/// breaks a rule, each stream's bytes arrive in order and within its window, and all streams end with the pipe.
pub fn check(bytes: &[u8]) {
    block_on(async {
        play(bytes.as_chunks().0).await;
        let ((to_guest, _frames), (accept, _connections)) = (mpsc::channel(1), mpsc::channel(1));
        let mux = Mux::new(to_guest);
        mux.receive(bytes, accept).await;
        assert!(mux.is_closed());
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;
    use proptest::prelude::*;

    #[test]
    fn any_steps_keep_the_rules() {
        for_all(300, prop::collection::vec(any::<[u8; 3]>(), 0..MAX_STEPS), |steps| check(steps.as_flattened()));
    }

    #[test]
    fn the_steps_reach_the_end_of_a_window() {
        let (connect, half_a_window) = ([0, 0, 0], [1, 0, 254]);
        assert!(!block_on(play(&[connect, half_a_window, half_a_window])));
        assert!(block_on(play(&[connect, half_a_window, half_a_window, half_a_window])));
    }
}
