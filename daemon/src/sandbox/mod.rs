//! Sandboxes. A back end does one thing: start the guest in an isolated place, and hand back its stdin and stdout.

mod docker;
mod endpoint;
mod guest;
mod host;
pub mod image;
pub mod lima;
mod mux;
mod native;
mod pool;
mod probe;
pub mod session;
mod warm;

pub use docker::{engine as docker_engine, local_image, remove_containers};
pub use guest::{Guest, Handle, Process};
pub use host::{AgentPlace, HostAgent};
pub use pool::Pool;
pub use probe::ProbeCache;
pub use warm::Recipe;

use crate::journal::Journal;
use cowork_types::baseline::Baseline;
use cowork_types::error::Context;
use cowork_types::result::SandboxFacts;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;
use cowork_types::{Error, Note, Result};
use futures_util::future::BoxFuture;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};

const GUEST_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));
const MAX_PROCESSES: u32 = 1024;

/// A host path, and where the sandbox sees it.
#[derive(Debug, Clone)]
pub struct Bind {
    pub source: PathBuf,
    pub at: String,
    pub is_writable: bool,
}

pub struct Spec {
    pub run_id: String,
    /// Parents first.
    pub binds: Vec<Bind>,
    pub is_locked_down: bool,
}

/// A sandbox, and the connections that it makes to its proxy.
pub type Lease = (Guest, tokio::sync::mpsc::Receiver<tokio::io::DuplexStream>);

pub struct Pipe {
    container: Option<String>,
    from_guest: Box<dyn AsyncRead + Send + Unpin>,
    to_guest: Box<dyn AsyncWrite + Send + Unpin>,
    /// Resolves once nothing of the sandbox is left, with whatever the guest wrote to stderr.
    teardown: BoxFuture<'static, String>,
}

impl Pipe {
    /// The guest ends when its stdin closes, and `child` only after every process of the sandbox.
    fn of_child(mut child: tokio::process::Child) -> Result<Self> {
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (from_guest, to_guest) = pipes.ok_or_else(|| Error::internal("the guest has no pipes"))?;
        let teardown = async {
            match tokio::time::timeout(Duration::from_secs(10), child.wait_with_output()).await {
                Ok(Ok(output)) => String::from_utf8_lossy(&output.stderr).into_owned(),
                _ => String::new(),
            }
        };
        Ok(Self {
            container: None,
            from_guest: Box::new(from_guest),
            to_guest: Box::new(to_guest),
            teardown: Box::pin(teardown),
        })
    }
}

pub enum Backend {
    Native(native::Native),
    Docker(docker::Docker),
    Lima(lima::Vm),
}

impl Backend {
    /// Picks a back end and checks that it can start. There is no falling back to no sandbox.
    pub async fn choose(
        tier: Tier,
        baseline: &Baseline,
        settings: &Settings,
        tell: &(dyn Fn(Note) + Sync),
    ) -> Result<Self> {
        let guest = guest_program(settings)?;
        if lima::serves(tier, settings) {
            let vm = lima::Vm::of(baseline, settings)?;
            return vm.boot(tell).await.map(|()| Self::Lima(vm));
        }
        let docker = async || docker::Docker::connect(settings, &guest).await.map(Self::Docker);
        let native = async || native::Native::new(&guest, settings).await.map(Self::Native);
        match settings.get(Var::Sandbox) {
            Some("docker") => docker().await,
            Some("native") => native().await,
            None | Some("auto") => match docker().await {
                Err(why) if cfg!(target_os = "linux") && settings.get(Var::AgentImage).is_none() => {
                    tell(Note::Notice(format!(
                        "[sandbox] native, with this machine's programs and not Cowork's, because {why}"
                    )));
                    native().await
                }
                chosen => chosen,
            },
            Some(other) => Err(Error::usage(format!(
                "{} is {other:?}; it must be docker, native, lima or auto",
                Var::Sandbox.name()
            ))),
        }
    }

    /// The one for the host loop's agent, if this machine has it. In Cowork that agent has the host's programs and the
    /// user's own access to files.
    pub async fn for_host_loop_agent(settings: &Settings) -> Option<Self> {
        let mut native = native::Native::new(&guest_program(settings).ok()?, settings).await.ok()?;
        native.has_file_access = rustix::process::geteuid().is_root();
        Some(Self::Native(native))
    }

    pub async fn lease(&self, spec: &Spec, journal: &Journal) -> Result<Lease> {
        let pipe = match self {
            Self::Native(native) => native.start(spec),
            Self::Docker(docker) => docker.start(spec, journal).await,
            Self::Lima(vm) => vm.start(spec),
        };
        Guest::attach(pipe?).await
    }

    /// Whether the host shares the sandbox's kernel, without which a mount does not follow a rename.
    pub fn can_be_warmed(&self) -> bool {
        match self {
            Self::Native(_) => true,
            Self::Docker(docker) => cfg!(target_os = "linux") && !docker.is_in_a_vm,
            Self::Lima(_) => false,
        }
    }

    /// Two back ends of one kind give a sandbox the same programs.
    pub fn kind(&self) -> String {
        match self {
            Self::Native(native) => native.covers.iter().fold("native".into(), |kind, cover| kind + " " + &cover.at),
            Self::Docker(docker) => format!("{} {}", docker.socket.display(), docker.image.name),
            Self::Lima(vm) => vm.name.clone(),
        }
    }

    /// A change to one of these would not show in a sandbox that has started.
    fn host_paths(&self) -> Vec<&str> {
        let Self::Native(native) = self else { return Vec::new() };
        cowork_guest::system::LISTED_FOLDERS.into_iter().chain(native.covers.iter().map(|cover| &*cover.at)).collect()
    }

    /// So that `docker ps` says whose a warm container has become.
    fn rename(&self, guest: &Guest, run_id: &str) -> BoxFuture<'static, ()> {
        match (self, &guest.container) {
            (Self::Docker(docker), Some(container)) => Box::pin(docker.rename(container.clone(), run_id)),
            _ => Box::pin(async {}),
        }
    }

    pub fn facts(&self) -> SandboxFacts {
        let (backend, toolchain, image) = match self {
            Self::Native(_) => ("native", "host", None),
            Self::Docker(docker) => ("docker", "image", Some(docker.image.clone())),
            Self::Lima(_) => ("lima", "vm", None),
        };
        SandboxFacts { backend: backend.into(), toolchain: toolchain.into(), image }
    }
}

/// The host uid and gid that the sandbox runs as.
pub fn owner() -> (u32, u32) {
    cowork_guest::system::owner((rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()))
}

/// An empty file, to be mounted over one that must not be read.
pub fn cover(at: &Path, settings: &Settings) -> Result<Bind> {
    let source = cached_file(&settings.cache_dir()?.join("sandbox"), "empty", b"")?;
    Ok(Bind { source, at: at.to_string_lossy().into(), is_writable: false })
}

/// Another thread's fork can briefly hold the guest's file open for writing, just after it was unpacked.
fn spawn_guest(command: &mut tokio::process::Command) -> std::io::Result<tokio::process::Child> {
    for _ in 0..50 {
        match command.spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(2))
            }
            started => return started,
        }
    }
    command.spawn()
}

fn guest_program(settings: &Settings) -> Result<PathBuf> {
    static NAME: LazyLock<String> = LazyLock::new(|| cached_name("guest", GUEST_PROGRAM));
    cached_file(&settings.cache_dir()?.join("sandbox"), &NAME, GUEST_PROGRAM)
}

/// A cached file is named for its content, so that runs and versions can share a folder.
fn cached_name(stem: &str, content: &[u8]) -> String {
    format!("{stem}-{:.16}", cowork_types::text::sha256_hex(content))
}

fn cached_file(dir: &Path, name: &str, content: &[u8]) -> Result<PathBuf> {
    let path = dir.join(name);
    let write = || {
        std::fs::create_dir_all(dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(PermissionsExt::from_mode(0o755))?;
        // Closed before it gets its name: a file that is open for writing cannot be executed.
        let named = draft.into_temp_path().persist_noclobber(&path).map_err(|error| error.error);
        named.or_else(|error| if path.is_file() { Ok(()) } else { Err(error) })
    };
    if !path.is_file() {
        write().cannot_path("write", &path)?;
    }
    Ok(path)
}
