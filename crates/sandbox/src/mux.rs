//! The daemon's end of the pipe. All that comes up it is untrusted: a guest that breaks a window or a limit is cut off.

use crate::lock;
use cowork_guest::footprint::Footprint;
use cowork_guest::frame::{CHUNK, Exit, FIRST_CONNECTION, Frame, HEADER_LEN, Header, WINDOW};
use cowork_types::evidence::observation::DeleteWatch;
use cowork_types::text::cut;
use futures_util::future::{BoxFuture, Shared};
use std::collections::HashMap;
use std::io::{Error, Result};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::io::{AsyncRead, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

/// Past this many open connections, new ones are closed at once.
pub const MAX_STREAMS: usize = 512;
const MAX_DELETES: usize = 20_000;

pub struct Mux {
    pub frames: mpsc::Sender<Frame>,
    /// Resident bytes and CPU milliseconds, as last reported.
    pub usage: watch::Sender<(u64, u64)>,
    pub footprint: watch::Sender<Footprint>,
    /// `None` until the guest has said whether it refuses deletes.
    pub deletes: Mutex<Option<DeleteWatch>>,
    /// Why the pipe has broken, if its back end can say.
    pub loss: OnceLock<Shared<BoxFuture<'static, cowork_types::Error>>>,
    /// Set by each frame that arrives.
    pub has_heard: AtomicBool,
    next_stream: AtomicU32,
    /// `None` once the pipe has closed.
    streams: Mutex<Option<Streams>>,
}

#[derive(Default)]
struct Streams {
    /// Where a stream's bytes go, and how many of them have not been credited yet.
    incoming: HashMap<u32, (mpsc::UnboundedSender<Vec<u8>>, Arc<AtomicUsize>)>,
    windows: HashMap<u32, Arc<Semaphore>>,
    exits: HashMap<u32, oneshot::Sender<Exit>>,
}

pub async fn read_frame(pipe: &mut (impl AsyncRead + Unpin)) -> Result<Frame> {
    let mut header = [0; HEADER_LEN];
    pipe.read_exact(&mut header).await?;
    let header = Header::parse(header)?;
    let mut payload = vec![0; header.payload_len];
    pipe.read_exact(&mut payload).await?;
    Frame::decode(&header, payload)
}

impl Mux {
    pub fn new(frames: mpsc::Sender<Frame>) -> Arc<Self> {
        Arc::new(Self {
            frames,
            usage: watch::Sender::default(),
            footprint: watch::Sender::default(),
            deletes: Mutex::default(),
            loss: OnceLock::new(),
            has_heard: AtomicBool::new(false),
            next_stream: AtomicU32::new(0),
            streams: Mutex::new(Some(Streams::default())),
        })
    }

    /// Reads frames until the pipe fails, and says how. Every stream then ends.
    pub async fn receive(
        self: &Arc<Self>,
        mut pipe: impl AsyncRead + Unpin,
        connections: mpsc::Sender<DuplexStream>,
    ) -> Error {
        loop {
            if let Err(error) = read_frame(&mut pipe).await.and_then(|frame| self.route(frame, &connections)) {
                self.close();
                return error;
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.streams).is_none()
    }

    pub fn close(&self) {
        lock(&self.streams)
            .take()
            .into_iter()
            .flat_map(|streams| streams.windows)
            .for_each(|(_, window)| window.close());
    }

    fn route(self: &Arc<Self>, frame: Frame, connections: &mpsc::Sender<DuplexStream>) -> Result<()> {
        let broke = |rule: &str| Err(Error::other(format!("the guest {rule}")));
        let mut guard = lock(&self.streams);
        let Some(streams) = guard.as_mut() else { return broke("was closed") };
        self.has_heard.store(true, SeqCst);
        match frame {
            Frame::Ping => {}
            Frame::Data { stream, bytes } => {
                let Some((pump, uncredited)) = streams.incoming.get(&stream) else { return Ok(()) };
                if uncredited.fetch_add(bytes.len(), SeqCst) + bytes.len() > WINDOW {
                    return broke("sent more than its window");
                }
                let _ = pump.send(bytes);
            }
            Frame::Credit { stream, bytes } => match streams.windows.get(&stream) {
                Some(window) if window.available_permits() + bytes as usize > WINDOW => {
                    return broke("credited bytes that it never got");
                }
                Some(window) => window.add_permits(bytes as usize),
                None => {}
            },
            Frame::Eof { stream } => drop(streams.incoming.remove(&stream)),
            Frame::Stop { stream } => streams.windows.get(&stream).into_iter().for_each(|window| window.close()),
            Frame::Exited { stream, exit } => drop(streams.exits.remove(&stream).map(|waiter| waiter.send(exit))),
            Frame::Usage { rss_bytes, cpu_ms } => drop(self.usage.send_replace((rss_bytes, cpu_ms))),
            Frame::Measured(footprint) => _ = self.footprint.send_replace(footprint),
            Frame::Guarding => _ = lock(&self.deletes).get_or_insert_default(),
            Frame::Unguarded(why) => lock(&self.deletes).get_or_insert_default().gap = Some(cut(&why, 300).into()),
            Frame::Delete { mount, attempt } => match lock(&self.deletes).as_mut() {
                Some(watch) if watch.attempts.len() < MAX_DELETES => {
                    watch.attempts.push((mount as usize, cut(&attempt, 300).into()))
                }
                _ => return broke("reported more deletes than it may"),
            },
            Frame::Connect { stream } if stream < FIRST_CONNECTION || streams.windows.contains_key(&stream) => {
                return broke("reused a stream");
            }
            Frame::Connect { stream } if streams.windows.len().max(streams.incoming.len()) >= MAX_STREAMS => {
                let _ = self
                    .frames
                    .try_send(Frame::Eof { stream })
                    .and_then(|()| self.frames.try_send(Frame::Stop { stream }));
            }
            Frame::Connect { stream } => {
                drop(guard);
                let _ = connections.try_send(self.open(stream));
            }
            _ => return broke("sent a frame that only the daemon sends"),
        }
        Ok(())
    }

    /// The number after it is the caller's too.
    pub fn new_stream(&self) -> u32 {
        self.next_stream.fetch_add(2, SeqCst)
    }

    /// If the pipe closes first, the receiver gets an error.
    pub fn await_exit(&self, stream: u32) -> oneshot::Receiver<Exit> {
        let (sender, receiver) = oneshot::channel();
        lock(&self.streams).as_mut().map(|streams| streams.exits.insert(stream, sender));
        receiver
    }

    pub fn open(self: &Arc<Self>, stream: u32) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(CHUNK);
        if let Some(streams) = lock(&self.streams).as_mut() {
            let (reader, writer) = tokio::io::split(ours);
            let (sender, chunks) = mpsc::unbounded_channel();
            let (uncredited, window) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(WINDOW)));
            streams.incoming.insert(stream, (sender, Arc::clone(&uncredited)));
            streams.windows.insert(stream, Arc::clone(&window));
            tokio::spawn(Arc::clone(self).pump_up(stream, chunks, uncredited, writer));
            tokio::spawn(Arc::clone(self).pump_down(stream, window, reader));
        }
        theirs
    }

    async fn pump_up(
        self: Arc<Self>,
        stream: u32,
        mut chunks: mpsc::UnboundedReceiver<Vec<u8>>,
        uncredited: Arc<AtomicUsize>,
        mut sink: WriteHalf<DuplexStream>,
    ) {
        while let Some(chunk) = chunks.recv().await {
            if sink.write_all(&chunk).await.is_err() {
                lock(&self.streams).as_mut().map(|streams| streams.incoming.remove(&stream));
                let _ = self.frames.send(Frame::Stop { stream }).await;
                return;
            }
            uncredited.fetch_sub(chunk.len(), SeqCst);
            let _ = self.frames.send(Frame::Credit { stream, bytes: chunk.len() as u32 }).await;
        }
        let _ = sink.shutdown().await;
    }

    async fn pump_down(self: Arc<Self>, stream: u32, window: Arc<Semaphore>, mut source: ReadHalf<DuplexStream>) {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = source.read(&mut buffer).await {
            let Ok(permits) = window.acquire_many(count as u32).await else { break };
            permits.forget();
            let _ = self.frames.send(Frame::Data { stream, bytes: buffer[..count].to_vec() }).await;
        }
        lock(&self.streams).as_mut().map(|streams| streams.windows.remove(&stream));
        let _ = self.frames.send(Frame::Eof { stream }).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn cut_off(frames: impl IntoIterator<Item = Frame>) -> String {
        let ((out, _sent), (connections, _held)) = (mpsc::channel(1), mpsc::channel(8));
        let wire: Vec<u8> = frames.into_iter().flat_map(|frame| frame.encode()).collect();
        Mux::new(out).receive(wire.as_slice(), connections).await.to_string()
    }

    #[tokio::test]
    async fn a_guest_that_breaks_the_rules_is_cut_off() {
        let stream = FIRST_CONNECTION;
        let flood = std::iter::repeat_n(Frame::Data { stream, bytes: vec![0; CHUNK] }, 64);
        assert!(cut_off([Frame::Connect { stream }].into_iter().chain(flood)).await.contains("more than its window"));
        assert!(
            cut_off([Frame::Connect { stream }, Frame::Credit { stream, bytes: u32::MAX }]).await.contains("never got")
        );
        assert!(cut_off([Frame::Connect { stream: 0 }]).await.contains("reused a stream"));
        let deletes = std::iter::repeat_n(Frame::Delete { mount: 0, attempt: "a".into() }, MAX_DELETES + 1);
        assert!(cut_off([Frame::Guarding].into_iter().chain(deletes)).await.contains("more deletes"));
        assert!(cut_off([Frame::KillAll]).await.contains("only the daemon"));
    }
}
