//! One request to the guest for the session's files, on a thread that may block.

use crate::mux::Mux;
use cowork_guest::archive::pack;
use cowork_guest::files::{Reply, Request};
use cowork_guest::frame::{CHUNK, Frame};
use std::collections::HashSet;
use std::io::{BufReader, BufWriter, Error, ErrorKind, Read, Result, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::runtime;

const STALL_LIMIT: Duration = Duration::from_secs(60);
/// Each byte earns this much more waiting, so a guest that trickles runs out of time too.
const WAIT_PER_BYTE: Duration = Duration::from_micros(20);

pub struct Stream {
    inner: DuplexStream,
    runtime: runtime::Handle,
    wait_left: Duration,
}

impl Stream {
    fn wait(&mut self, step: impl AsyncFnOnce(&mut DuplexStream) -> Result<usize>) -> Result<usize> {
        let (began, limit) = (Instant::now(), self.wait_left);
        let moved = self.runtime.block_on(async { tokio::time::timeout(limit, step(&mut self.inner)).await });
        self.wait_left = limit.saturating_sub(began.elapsed());
        let count = moved.map_err(|_| Error::new(ErrorKind::TimedOut, "the sandbox has stopped answering"))??;
        self.wait_left = (self.wait_left + WAIT_PER_BYTE * count as u32).min(STALL_LIMIT);
        Ok(count)
    }
}

impl Read for Stream {
    /// Each answer marks its own end, so the stream's end is always too early.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        match self.wait(async |stream| stream.read(buffer).await)? {
            0 if !buffer.is_empty() => Err(Error::new(ErrorKind::UnexpectedEof, "the sandbox's answer broke off")),
            count => Ok(count),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.wait(async |stream| stream.write(bytes).await)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Sends the request about a folder of the volume, and after it the archive of `folder`. `read` takes the answer.
pub async fn exchange<T: Send + 'static>(
    mux: &Arc<Mux>,
    (in_volume, request): (&str, Request),
    folder: Option<PathBuf>,
    read: impl FnOnce(&mut BufReader<Stream>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let id = mux.new_stream();
    let mut stream = Stream { inner: mux.open(id), runtime: runtime::Handle::current(), wait_left: STALL_LIMIT };
    let _ = mux.frames.send(Frame::Files { stream: id }).await;
    let in_volume = in_volume.to_owned();
    let work = move || {
        let mut out = BufWriter::with_capacity(CHUNK, &mut stream);
        let sent = request.write(&in_volume, &mut out).and_then(|()| match folder {
            Some(folder) => pack(&folder, &HashSet::new(), &mut out),
            None => out.flush(),
        });
        drop(out);
        match sent {
            // A guest that stops reading says why in its answer.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => read(&mut BufReader::with_capacity(CHUNK, stream)),
        }
    };
    tokio::task::spawn_blocking(work).await?
}

pub async fn ask(mux: &Arc<Mux>, request: (&str, Request), folder: Option<PathBuf>) -> Result<Reply> {
    exchange(mux, request, folder, Reply::read).await
}
