//! The guest's end of the pipe: byte streams with a window each.

use crate::frame::{CHUNK, Frame, WINDOW};
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread of its own. When none can be had, `work` is dropped and its stream closes.
pub fn background(work: impl FnOnce() + Send + 'static) {
    let _ = std::thread::Builder::new().stack_size(128 << 10).spawn(work);
}

pub struct Streams {
    pipe: Mutex<File>,
    incoming: Mutex<HashMap<u32, Sender<Vec<u8>>>>,
    credits: Mutex<HashMap<u32, Sender<usize>>>,
}

impl Streams {
    pub fn new(pipe: File) -> Arc<Self> {
        Arc::new(Self { pipe: Mutex::new(pipe), incoming: Mutex::default(), credits: Mutex::default() })
    }

    /// A pipe that cannot be written means that the daemon is gone, which ends the sandbox.
    pub fn send(&self, frame: &Frame) {
        if lock(&self.pipe).write_all(&frame.encode()).is_err() {
            std::process::exit(0);
        }
    }

    /// Hands a stream's frame to its pump. Frames for a stream that has ended are dropped.
    pub fn route(&self, frame: Frame) {
        match frame {
            Frame::Data { stream, bytes } => drop(lock(&self.incoming).get(&stream).map(|pump| pump.send(bytes))),
            Frame::Credit { stream, bytes } => {
                lock(&self.credits).get(&stream).map(|pump| pump.send(bytes as usize));
            }
            Frame::Eof { stream } => drop(lock(&self.incoming).remove(&stream)),
            Frame::Stop { stream } => drop(lock(&self.credits).remove(&stream)),
            _ => {}
        }
    }

    pub fn downstream(self: &Arc<Self>, stream: u32) -> Downstream {
        let (sender, chunks) = channel();
        lock(&self.incoming).insert(stream, sender);
        Downstream { streams: Arc::clone(self), stream, chunks }
    }

    pub fn upstream(self: &Arc<Self>, stream: u32) -> Upstream {
        let (sender, credits) = channel();
        lock(&self.credits).insert(stream, sender);
        Upstream { streams: Arc::clone(self), stream, credits }
    }
}

/// The bytes that the daemon sends on one stream.
pub struct Downstream {
    streams: Arc<Streams>,
    stream: u32,
    chunks: Receiver<Vec<u8>>,
}

impl Downstream {
    pub fn pump_into(self, mut sink: impl Write) {
        for chunk in &self.chunks {
            if sink.write_all(&chunk).is_err() {
                return;
            }
            self.streams.send(&Frame::Credit { stream: self.stream, bytes: chunk.len() as u32 });
        }
    }
}

impl Drop for Downstream {
    fn drop(&mut self) {
        if lock(&self.streams.incoming).remove(&self.stream).is_some() {
            self.streams.send(&Frame::Stop { stream: self.stream });
        }
    }
}

/// The bytes that go to the daemon on one stream.
pub struct Upstream {
    streams: Arc<Streams>,
    stream: u32,
    credits: Receiver<usize>,
}

impl Upstream {
    pub fn pump_from(self, mut source: impl Read) {
        let mut buffer = vec![0; CHUNK];
        let mut window = WINDOW;
        loop {
            window += self.credits.try_iter().sum::<usize>();
            if window == 0 {
                let Ok(credit) = self.credits.recv() else { return };
                window = credit;
            }
            let Ok(count @ 1..) = source.read(&mut buffer[..window.min(CHUNK)]) else { return };
            window -= count;
            self.streams.send(&Frame::Data { stream: self.stream, bytes: buffer[..count].to_vec() });
        }
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        lock(&self.streams.credits).remove(&self.stream);
        self.streams.send(&Frame::Eof { stream: self.stream });
    }
}
