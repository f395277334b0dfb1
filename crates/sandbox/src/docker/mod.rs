//! The back end with Cowork's toolchain: one container with no network, whose only process at first is the guest.

mod endpoint;
pub mod image;

use crate::backend::{Backend, Journal, Leftover, Sharing};
use crate::blocking;
use crate::owner::owner;
use crate::pipe::Pipe;
use crate::program::{ARCHITECTURE, cached_file, cached_name, guest_program};
use crate::recent::Recent;
use crate::spec::{Bind, MAX_PROCESSES, Spec};
use async_trait::async_trait;
use bollard::container::LogOutput;
use bollard::errors::Error::DockerResponseServerError;
use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, ImageInspect, Mount, MountType,
};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
    RenameContainerOptions, WaitContainerOptions,
};
use cowork_guest::system::{HOSTS, TMP_SIZE, accounts};
use cowork_guest::{GUEST_PATH, SANDBOX_UID};
use cowork_types::error::{Context, causes};
use cowork_types::result::{Image, SandboxFacts};
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Lane;
use cowork_types::{Error, Result};
use endpoint::socket;
use futures_util::StreamExt;
use futures_util::TryStreamExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const DAEMON_LABEL: &str = "cowork.daemon";
const REQUEST_TIMEOUT_S: u64 = 120;

pub struct Docker {
    engine: bollard::Docker,
    socket: PathBuf,
    is_in_a_vm: bool,
    users: Users,
    image: Image,
    /// The guest, and the files that name the sandbox's user and its host.
    fixtures: Vec<Bind>,
}

fn client(socket: &Path) -> Result<bollard::Docker, bollard::errors::Error> {
    bollard::Docker::connect_with_unix(&socket.to_string_lossy(), REQUEST_TIMEOUT_S, bollard::API_DEFAULT_VERSION)
}

fn default_image(lane: Lane) -> &'static str {
    match lane {
        Lane::Local => "cowork-agent-base:2",
        Lane::Remote => "cowork-agent-remote:2",
    }
}

fn image_name(lane: Lane, settings: &Settings) -> Result<&str> {
    match settings.get(Var::AgentImage).unwrap_or(default_image(lane)) {
        // It becomes part of a request's path.
        name if cowork_types::pattern!(r"^\w[\w.:/@-]*$").is_match(name) && !name.contains("..") => Ok(name),
        other => Err(Error::usage(format!("{} is {other:?}, which is no image name", Var::AgentImage.name()))),
    }
}

fn identify(name: &str, found: ImageInspect) -> Image {
    let registry_digest =
        found.repo_digests.iter().flatten().find_map(|digest| Some(digest.split_once('@')?.1.to_owned()));
    Image { name: name.to_owned(), config_id: found.id, registry_digest }
}

/// The image that a run would use, if an engine says so at once. It needs no daemon.
pub fn local_image(settings: &Settings) -> Option<Image> {
    let (socket, name) =
        (socket(settings).ok().filter(|socket| socket.exists())?, image_name(Lane::Local, settings).ok()?);
    let inspect = async {
        tokio::time::timeout(Duration::from_secs(1), client(&socket).ok()?.inspect_image(name)).await.ok()?.ok()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    runtime.block_on(inspect).map(|found| identify(name, found))
}

/// Whether an engine answers.
pub async fn check_engine(settings: &Settings) -> Result<()> {
    engine(settings).await.map(drop)
}

async fn engine(settings: &Settings) -> Result<bollard::Docker> {
    connect(&blocking(|| socket(settings))?).await
}

async fn connect(socket: &Path) -> Result<bollard::Docker> {
    let connect = async { blocking(|| client(socket))?.negotiate_version().await };
    let why = match tokio::time::timeout(Duration::from_secs(10), connect).await {
        Ok(Ok(engine)) => return Ok(engine),
        Ok(Err(_)) if !blocking(|| socket.exists()) => String::new(),
        Ok(Err(error)) => format!(": {}", causes(&error)),
        Err(_) => ": it timed out".into(),
    };
    Err(Error::runtime(format!("no Docker engine answers at {}{why}", socket.display()))
        .hint("Start Docker, or set DOCKER_HOST to its socket. On Linux, `--sandbox native` needs no engine."))
}

/// What a container's user ids are on the host.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Users {
    Same,
    /// Rootless Podman can keep the caller's id.
    Kept,
    /// In rootless Docker only root is the caller.
    RootIsCaller,
    /// `userns-remap`, which one container may opt out of.
    Remapped,
}

#[derive(Clone)]
struct Engine {
    client: bollard::Docker,
    is_in_a_vm: bool,
    users: Users,
}

impl Engine {
    async fn at(socket: &PathBuf) -> Result<Self> {
        static KNOWN: Recent<PathBuf, Engine> = Recent::new();
        if let Some(engine) = KNOWN.get(socket) {
            return Ok(engine);
        }
        let client = connect(socket).await?;
        let info = client.info().await.cannot("ask the Docker engine about itself")?;
        let is_in_a_vm = info.kernel_version.as_deref() != rustix::system::uname().release().to_str().ok();
        let has = |option: &str| info.security_options.iter().flatten().any(|found| found.contains(option));
        let parts = client.version().await.cannot("ask the Docker engine about itself")?.components;
        let is_podman = parts.iter().flatten().any(|part| part.name.contains("Podman"));
        // Podman 4.3 does not list `rootless` among its options.
        let is_a_users = !is_in_a_vm && blocking(|| socket.metadata()).is_ok_and(|file| file.uid() != 0);
        let users = match has("name=rootless") {
            is_rootless if is_podman && (is_rootless || is_a_users) => Users::Kept,
            true => Users::RootIsCaller,
            false if has("name=userns") => Users::Remapped,
            false => Users::Same,
        };
        Ok(KNOWN.keep(socket.clone(), Self { client, is_in_a_vm, users }))
    }
}

impl Docker {
    pub async fn connect(lane: Lane, settings: &Settings) -> Result<Self> {
        let (guest, socket) = (&guest_program(settings)?, blocking(|| socket(settings))?);
        let Engine { client: engine, is_in_a_vm, users } = Engine::at(&socket).await?;
        let image = image_name(lane, settings)?;
        let build = match lane {
            _ if image != default_image(lane) => format!("cowork image build --tag {image}"),
            Lane::Local => "cowork image build".into(),
            Lane::Remote => "cowork image build --lane remote".into(),
        };
        let unusable = |why: &str| {
            Error::runtime(format!("the Docker image {image} {why}")).hint(format!("Build it with `{build}`."))
        };
        let found = match engine.inspect_image(image).await {
            Err(DockerResponseServerError { status_code: 404, .. }) => return Err(unusable("is missing")),
            Ok(found) => found,
            // An engine that has gone since it last answered is named as such.
            Err(error) => connect(&socket).await.and(Err(error).cannot(format!("inspect the Docker image {image}")))?,
        };
        if let Some(other) = found.architecture.as_ref().filter(|architecture| *architecture != ARCHITECTURE) {
            return Err(unusable(&format!("is for {other}, and this machine is {ARCHITECTURE}")));
        }
        let read_only = |source, at| Bind { source, at, is_writable: false };
        let mut fixtures = vec![read_only(guest.to_owned(), GUEST_PATH.into())];
        let user = if users == Users::RootIsCaller { (SANDBOX_UID, SANDBOX_UID) } else { owner() };
        for (name, content) in accounts(user).into_iter().chain([("hosts", HOSTS.into())]) {
            fixtures.push(read_only(
                cached_file(
                    guest.parent().unwrap_or(guest),
                    &cached_name(name, content.as_bytes()),
                    content.as_bytes(),
                )?,
                format!("/etc/{name}"),
            ));
        }
        Ok(Self { engine, socket, is_in_a_vm, users, image: identify(image, found), fixtures })
    }

    fn container(&self, spec: &Spec, daemon_id: String) -> ContainerCreateBody {
        let mount = |bind: &Bind| Mount {
            typ: Some(MountType::BIND),
            source: Some(bind.source.to_string_lossy().into()),
            target: Some(bind.at.clone()),
            read_only: Some(!bind.is_writable),
            ..Mount::default()
        };
        let binds = Vec::from_iter(spec.binds.iter().flat_map(beside_the_image));
        let hardened = |value: &str| spec.is_locked_down.then(|| vec![value.to_owned()]);
        // SELinux would refuse every bind. `:z` would relabel the user's own folders for good, so the container goes without labels.
        let security_options = hardened("no-new-privileges").into_iter().flatten().chain(["label=disable".into()]);
        // The guest needs these two to make a user namespace, and loses them in it before it serves.
        let (mode, (uid, gid), capabilities) = match self.users {
            Users::RootIsCaller => ("demote", (0, 0), Some(vec!["SYS_ADMIN".into(), "SETFCAP".into()])),
            // The engine's seccomp profile allows a user namespace only with this. An ordinary user never holds it.
            _ => ("serve", owner(), spec.has_root_user.then(|| vec!["SYS_ADMIN".into()])),
        };
        let userns_mode = match self.users {
            Users::Kept => Some("keep-id".into()),
            Users::Remapped => Some("host".into()),
            Users::Same | Users::RootIsCaller => None,
        };
        ContainerCreateBody {
            image: self.image.config_id.clone(),
            entrypoint: Some(vec![GUEST_PATH.into()]),
            cmd: Some(vec![mode.into()]),
            user: Some(format!("{uid}:{gid}")),
            hostname: Some("cowork".into()),
            // It gets a network namespace with loopback all the same, and the engine is spared its network set-up.
            network_disabled: Some(true),
            working_dir: Some("/".into()),
            labels: Some([(DAEMON_LABEL.into(), daemon_id)].into()),
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..HealthConfig::default() }),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            open_stdin: Some(true),
            // Without it the guest never sees its input end, and would outlive a dead daemon.
            stdin_once: Some(true),
            host_config: Some(HostConfig {
                auto_remove: Some(true),
                init: Some(false),
                network_mode: Some("none".into()),
                // Any other driver would write the pipe's bytes to disk.
                log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
                mounts: Some(self.fixtures.iter().chain(&spec.programs).chain(&binds).map(mount).collect()),
                tmpfs: Some([("/tmp".into(), format!("rw,exec,nosuid,{TMP_SIZE},mode=1777"))].into()),
                readonly_rootfs: Some(spec.is_locked_down),
                userns_mode,
                cap_add: capabilities,
                cap_drop: hardened("ALL"),
                security_opt: Some(security_options.collect()),
                pids_limit: spec.is_locked_down.then_some(MAX_PROCESSES.into()),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        }
    }
}

#[async_trait]
impl Backend for Docker {
    fn facts(&self) -> SandboxFacts {
        SandboxFacts { image: Some(self.image.clone()), ..SandboxFacts::new("docker", "image") }
    }

    fn kind(&self) -> String {
        format!("{} {}", self.socket.display(), self.image.name)
    }

    fn sharing(&self) -> Sharing {
        if cfg!(target_os = "linux") && !self.is_in_a_vm { Sharing::Kernel } else { Sharing::Disk }
    }

    async fn rename(&self, id: &str, run_id: &str) {
        let _ = self.engine.rename_container(id, RenameContainerOptions { name: container_name(run_id) }).await;
    }

    async fn start(&self, spec: &Spec, journal: &dyn Journal) -> Result<Pipe> {
        journal.record(Leftover::Engine(self.socket.clone()))?;
        let options =
            CreateContainerOptions { name: Some(container_name(&spec.name)), ..CreateContainerOptions::default() };
        let body = self.container(spec, journal.id());
        let id = self.engine.create_container(Some(options), body).await.cannot("create the container")?.id;
        let started = async {
            let options = AttachContainerOptions {
                stdin: true,
                stdout: true,
                stderr: true,
                stream: true,
                ..AttachContainerOptions::default()
            };
            let attached = self.engine.attach_container(&id, Some(options)).await?;
            self.engine.start_container(&id, None).await.map(|()| attached)
        };
        let attached = match started.await {
            Ok(attached) => attached,
            Err(error) => {
                remove(&self.engine, &id).await;
                return Err(error).cannot("start the container");
            }
        };
        let stderr = Arc::new(Mutex::new(String::new()));
        let collected = Arc::clone(&stderr);
        let stdout = attached.output.map_err(std::io::Error::other).map_ok(move |output| match output {
            LogOutput::StdErr { message } => {
                let mut text = crate::lock(&collected);
                if text.len() < 4096 {
                    text.push_str(&String::from_utf8_lossy(&message));
                }
                bytes::Bytes::new()
            }
            other => other.into_bytes(),
        });
        let (engine, container) = (self.engine.clone(), Some(id.clone()));
        let teardown = async move {
            remove(&engine, &id).await;
            crate::lock(&stderr).clone()
        };
        let from_guest = Box::new(tokio_util::io::StreamReader::new(stdout));
        Ok(Pipe { id: container, ..Pipe::new(from_guest, Box::new(attached.input), Box::pin(teardown)) })
    }
}

/// The root is the image's, so a folder that is to be the root gives only its own folders. `/tmp` stays in memory.
fn beside_the_image(bind: &Bind) -> Vec<Bind> {
    if bind.at != "/" {
        return vec![bind.clone()];
    }
    let names =
        blocking(|| Vec::from_iter(bind.source.read_dir().into_iter().flatten().flatten().map(|it| it.file_name())));
    let names = names.iter().filter_map(|name| name.to_str()).filter(|name| *name != "tmp" && !name.starts_with('.'));
    names.map(|name| Bind { source: bind.source.join(name), at: format!("/{name}"), ..*bind }).collect()
}

/// Two projects may pin the same session id.
fn container_name(run_id: &str) -> String {
    format!("cowork-{run_id}-{:.6}", uuid::Uuid::new_v4().to_string())
}

/// A container that was made and never started does not remove itself.
pub(crate) async fn remove_containers(socket: &Path, daemon_id: &str) -> Result<()> {
    if !blocking(|| socket.exists()) {
        return Ok(());
    }
    let filters = Some([("label".into(), vec![format!("{DAEMON_LABEL}={daemon_id}")])].into());
    let engine = connect(socket).await?;
    let left = engine.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await;
    for id in left.cannot("list containers")?.into_iter().filter_map(|container| container.id) {
        remove(&engine, &id).await;
    }
    Ok(())
}

async fn remove(engine: &bollard::Docker, id: &str) {
    let options = RemoveContainerOptions { force: true, v: true, ..RemoveContainerOptions::default() };
    match engine.remove_container(id, Some(options)).await {
        Ok(()) | Err(DockerResponseServerError { status_code: 404, .. }) => {}
        // The engine is removing it already.
        Err(DockerResponseServerError { status_code: 409, .. }) => {
            let mut removed = engine.wait_container(id, Some(WaitContainerOptions { condition: "removed".into() }));
            let _ = tokio::time::timeout(Duration::from_secs(30), removed.next()).await;
        }
        Err(error) => tracing::warn!(%error, id, "cannot remove a container"),
    }
}
