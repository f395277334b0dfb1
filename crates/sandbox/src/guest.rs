//! A running sandbox, whatever its back end: processes go in, and connections to the proxy come out.

use crate::blocking;
use crate::mux::{MAX_STREAMS, Mux, read_frame};
use crate::pipe::Pipe;
use cowork_guest::footprint::Footprint;
use cowork_guest::frame::{Command, Exit, Frame};
use cowork_types::evidence::observation::DeleteWatch;
use cowork_types::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::io::{BufReader, DuplexStream};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::task::JoinSet;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const START_LIMIT: Duration = Duration::from_secs(60);
const PING_GAP: Duration = Duration::from_secs(10);
const MAX_MISSED_PINGS: u32 = 6;

/// A sandbox, and the connections that it makes to its proxy.
pub type Lease = (Guest, mpsc::Receiver<DuplexStream>);

pub struct Guest {
    mux: Arc<Mux>,
    /// They own the pipe, so dropping them ends the sandbox.
    tasks: JoinSet<()>,
    teardown: Mutex<BoxFuture<'static, String>>,
    pub(crate) id: Option<String>,
    /// What a warm one has on the host. It goes after the sandbox.
    pub(crate) folder: Option<tempfile::TempDir>,
    pub(crate) companions: Vec<(&'static str, Lease)>,
}

/// Resolves once the guest has stopped answering. A connection can be cut with no word to either end.
async fn silence(mux: &Mux) {
    let mut missed = 0;
    while missed < MAX_MISSED_PINGS {
        let _ = mux.frames.try_send(Frame::Ping);
        tokio::time::sleep(PING_GAP).await;
        missed = if mux.has_heard.swap(false, SeqCst) { 0 } else { missed + 1 };
    }
}

pub struct Process {
    pub stream: u32,
    /// Written, it is the process's stdin; read, its stdout.
    pub stdio: DuplexStream,
    pub stderr: DuplexStream,
    /// An error means that the sandbox died.
    pub exit: oneshot::Receiver<Exit>,
}

impl Guest {
    pub async fn attach(mut pipe: Pipe) -> Result<Lease> {
        let others = std::mem::take(&mut pipe.companions);
        let (mut guest, connections) = Self::attach_one(pipe).await?;
        for (name, pipe) in others {
            guest.companions.push((name, Self::attach_one(pipe).await?));
        }
        Ok((guest, connections))
    }

    async fn attach_one(Pipe { id, from_guest, mut to_guest, teardown, loss, .. }: Pipe) -> Result<Lease> {
        let mut from_guest = BufReader::new(from_guest);
        if !matches!(tokio::time::timeout(START_LIMIT, read_frame(&mut from_guest)).await, Ok(Ok(Frame::Ready))) {
            let why = OptionFuture::from(loss).await;
            drop((from_guest, to_guest));
            let said = teardown.await;
            return Err(why.unwrap_or_else(|| Error::runtime(format!("the sandbox did not start: {}", said.trim()))));
        }
        let (frames, mut queued) = mpsc::channel::<Frame>(256);
        let (connections, accepted) = mpsc::channel(MAX_STREAMS);
        let mux = Mux::new(frames);
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            while let Some(frame) = queued.recv().await {
                if to_guest.write_all(&frame.encode()).await.and(to_guest.flush().await).is_err() {
                    return;
                }
            }
        });
        let receiver = Arc::clone(&mux);
        loss.map(|loss| mux.loss.set(loss.shared()));
        tasks.spawn(async move {
            let error = tokio::select! {
                error = receiver.receive(from_guest, connections) => error,
                () = silence(&receiver), if receiver.loss.get().is_some() => std::io::ErrorKind::TimedOut.into(),
            };
            receiver.close();
            tracing::warn!(%error, "a sandbox's pipe closed");
        });
        Ok((Self { mux, tasks, teardown: teardown.into(), id, folder: None, companions: Vec::new() }, accepted))
    }

    /// Each can be taken once.
    pub fn take_companions(&mut self) -> Vec<(&'static str, Lease)> {
        std::mem::take(&mut self.companions)
    }

    pub fn handle(&self) -> Handle<'_> {
        Handle { mux: &self.mux }
    }

    /// Returns once no process or container of the sandbox is left.
    pub async fn close(mut self) {
        // A companion's container lasts until its guest has heard that the pipe is closed.
        if self.id.is_none() && self.mux.loss.get().is_some() {
            self.handle().kill_all();
            self.handle().answers_in("/").await;
        }
        self.tasks.shutdown().await;
        self.mux.close();
        self.companions.clear();
        let said = self.teardown.into_inner().await;
        if !said.is_empty() {
            tracing::warn!(said, "the guest wrote to stderr");
        }
        if let Some(folder) = self.folder {
            blocking(|| drop(folder));
        }
    }
}

/// What can be asked of a guest. A request to a dead one is dropped, and shows in [`Process::exit`].
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    pub(crate) mux: &'a Arc<Mux>,
}

impl Handle<'_> {
    pub async fn trust(self, certificate_pem: &str) {
        let _ = self.mux.frames.send(Frame::Trust(certificate_pem.into())).await;
    }

    /// From now on, no new process can delete under these mount points.
    pub async fn guard(self, mounts: Vec<String>) {
        let _ = self.mux.frames.send(Frame::Guard(mounts)).await;
    }

    /// Guards one more mount point, or changes the rule of one.
    pub async fn set_delete_rule(self, mount: String, allows: bool) {
        let _ = self.mux.frames.send(Frame::DeleteRule { mount, allows }).await;
    }

    /// `None` if the guest never answered.
    pub fn deletes(self) -> Option<DeleteWatch> {
        crate::lock(&self.mux.deletes).clone()
    }

    pub async fn spawn(self, command: Command) -> Process {
        let stream = self.mux.new_stream();
        let process = Process {
            stream,
            stdio: self.mux.open(stream),
            stderr: self.mux.open(stream + 1),
            exit: self.mux.await_exit(stream),
        };
        let _ = self.mux.frames.send(Frame::Spawn { stream, command }).await;
        process
    }

    /// Runs the guest's own program in one of its modes.
    pub(crate) async fn spawn_own(self, args: &[&str]) -> Process {
        let argv = [cowork_guest::GUEST_PATH].iter().chain(args).map(ToString::to_string).collect();
        self.spawn(Command { cwd: "/".into(), argv, env: Vec::new() }).await
    }

    /// Why the pipe has broken, if it has and its back end can say.
    pub async fn loss(self) -> Option<Error> {
        OptionFuture::from(self.mux.loss.get().filter(|_| self.mux.is_closed()).cloned()).await
    }

    /// A function that says where a path leads in the sandbox, and whether it names a regular file. It blocks.
    pub fn path_resolver(self) -> impl Fn(&Path) -> Option<(PathBuf, bool)> + Send + Sync + use<> {
        let (mux, runtime) = (Arc::clone(self.mux), tokio::runtime::Handle::current());
        move |path| {
            runtime.block_on(async {
                let (process, mut said) =
                    (Handle { mux: &mux }.spawn_own(&["resolve", path.to_str()?]).await, Vec::new());
                process.stdio.take(8192).read_to_end(&mut said).await.ok()?;
                let (kind, real) = said.split_first().filter(|(_, real)| real.starts_with(b"/"))?;
                Some((std::ffi::OsStr::from_bytes(real).into(), *kind == b'f'))
            })
        }
    }

    /// Whether it can start a process in that folder. It has then also done all that it was told before.
    pub async fn answers_in(self, cwd: &str) -> bool {
        let argv = vec![cowork_guest::GUEST_PATH.into(), "true".into()];
        let asked = async { self.spawn(Command { cwd: cwd.into(), argv, env: Vec::new() }).await.exit.await };
        tokio::time::timeout(ANSWER_LIMIT, asked).await == Ok(Ok(Exit::Code(0)))
    }

    pub async fn kill(self, stream: u32) {
        let _ = self.mux.frames.send(Frame::Kill { stream }).await;
    }

    pub fn kill_all(self) {
        let _ = self.mux.frames.try_send(Frame::KillAll);
    }

    /// The answer arrives through [`Handle::usage`].
    pub fn request_usage(self) {
        let _ = self.mux.frames.try_send(Frame::Sample);
    }

    /// The last that it gave, if it does not answer.
    pub async fn footprint(self, memory_limit: u64) -> Footprint {
        let mut answers = self.mux.footprint.subscribe();
        if !self.mux.is_closed() && self.mux.frames.try_send(Frame::Measure { memory_limit }).is_ok() {
            let _ = tokio::time::timeout(ANSWER_LIMIT, answers.changed()).await;
        }
        *answers.borrow()
    }

    /// Resident bytes and CPU milliseconds.
    pub fn usage(self) -> watch::Receiver<(u64, u64)> {
        self.mux.usage.subscribe()
    }
}
