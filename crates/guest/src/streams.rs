//! The guest's end of the pipe: byte streams with a window each.

use crate::frame::{CHUNK, Frame, WINDOW};
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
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
        Downstream { streams: Arc::clone(self), stream, chunks, unread: VecDeque::new() }
    }

    pub fn upstream(self: &Arc<Self>, stream: u32) -> Upstream {
        let (sender, credits) = channel();
        lock(&self.credits).insert(stream, sender);
        Upstream { streams: Arc::clone(self), stream, credits, window: WINDOW }
    }
}

/// The bytes that the daemon sends on one stream.
pub struct Downstream {
    streams: Arc<Streams>,
    stream: u32,
    chunks: Receiver<Vec<u8>>,
    unread: VecDeque<u8>,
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

impl Read for Downstream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty()
            && let Ok(chunk) = self.chunks.recv()
        {
            self.streams.send(&Frame::Credit { stream: self.stream, bytes: chunk.len() as u32 });
            self.unread = chunk.into();
        }
        self.unread.read(buffer)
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
    window: usize,
}

impl Upstream {
    /// How much one frame may carry now. It waits for the daemon's credit, and fails once the daemon takes no more.
    fn room(&mut self) -> io::Result<usize> {
        self.window += self.credits.try_iter().sum::<usize>();
        while self.window == 0 {
            self.window = self.credits.recv().map_err(|_| ErrorKind::BrokenPipe)?;
        }
        Ok(self.window.min(CHUNK))
    }

    fn send(&mut self, bytes: &[u8]) {
        self.window -= bytes.len();
        self.streams.send(&Frame::Data { stream: self.stream, bytes: bytes.to_vec() });
    }

    pub fn pump_from(mut self, mut source: impl Read) {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = self.room().and_then(|room| source.read(&mut buffer[..room])) {
            self.send(&buffer[..count]);
        }
    }
}

impl Write for Upstream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(self.room()?);
        if count > 0 {
            self.send(&bytes[..count]);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        lock(&self.streams.credits).remove(&self.stream);
        self.streams.send(&Frame::Eof { stream: self.stream });
    }
}
