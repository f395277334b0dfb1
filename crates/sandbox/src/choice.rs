//! Picks the back end for a run. There is no falling back to no sandbox.

use crate::backend::{Backend, Sharing};
use crate::docker::Docker;
use crate::kubernetes::{self, Kubernetes};
use crate::lima;
use crate::native::Native;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::{Lane, Tier};
use cowork_types::toolchain::{Choice, unpinned};
use cowork_types::{Error, Note, Result};
use std::path::PathBuf;
use std::sync::Arc;

/// The caller's files that a back end has to know of before it starts anything.
#[derive(Default)]
pub struct HostFiles {
    /// They hold secrets, so a back end that shows the system's folders covers them there.
    pub hidden: Vec<PathBuf>,
    /// An agent outside the cache, whose folder a virtual machine must share.
    pub agent: Option<PathBuf>,
}

fn wants_pipe(settings: &Settings) -> Result<bool> {
    match settings.get(Var::SessionFiles) {
        None | Some("bind") => Ok(false),
        Some("pipe") => Ok(true),
        Some(other) => Err(Error::usage(format!("{} is {other:?}; it must be bind or pipe", Var::SessionFiles.name()))),
    }
}

/// The back end has the toolchain of `lane`. Also checks that the back end can start, and can serve the tier.
pub async fn choose(
    tier: Tier,
    lane: Lane,
    files: &HostFiles,
    settings: &Settings,
    tell: &(dyn Fn(Note) + Sync),
) -> Result<Arc<dyn Backend>> {
    if settings.uses_pods() {
        kubernetes::refuse_tier(tier)?;
        return Ok(Arc::new(Kubernetes::connect(settings).await?));
    }
    let backend = pick(tier, lane, files, settings, tell).await?;
    if tier == Tier::Hostloop && backend.sharing() == Sharing::Nothing {
        let why =
            "the `hostloop` tier needs a disk that its agent shares with the sandbox, and here files cross a pipe";
        return Err(
            Error::usage(why).hint(format!("Use `fidelity: container`, or unset {}.", Var::SessionFiles.name()))
        );
    }
    Ok(backend)
}

async fn pick(
    tier: Tier,
    lane: Lane,
    files: &HostFiles,
    settings: &Settings,
    tell: &(dyn Fn(Note) + Sync),
) -> Result<Arc<dyn Backend>> {
    let is_piped = wants_pipe(settings)?;
    let only_binds = |name: &str| {
        Error::usage(format!("the {name} sandbox cannot serve {}=pipe", Var::SessionFiles.name()))
            .hint("Unset it, or use `--sandbox native` with `fidelity: container`.")
    };
    let docker = async || Docker::connect(lane, settings).await.map(|docker| Arc::new(docker) as Arc<dyn Backend>);
    let choice = Choice::of(lane, settings);
    let native = async || {
        let choice = choice.clone()?;
        if choice == Choice::Unpinned {
            tell(Note::Notice(format!("[sandbox] native, with this machine's programs, because {}", unpinned())));
        }
        let native = Native::new((choice == Choice::Cowork).then_some(lane), &files.hidden, settings).await?;
        Ok(Arc::new(Native { is_piped, ..native }) as _)
    };
    match settings.get(Var::Sandbox) {
        _ if lima::serves(tier, settings) && is_piped => Err(only_binds("lima")),
        _ if lima::serves(tier, settings) => {
            let vm = lima::Vm::of(files.agent.as_deref(), settings)?;
            vm.boot(tell).await?;
            Ok(Arc::new(vm))
        }
        Some("docker") if is_piped => Err(only_binds("docker")),
        Some("docker") => docker().await,
        Some("native") => native().await,
        None | Some("auto") => match docker().await {
            Err(_) if cfg!(target_os = "linux") && settings.get(Var::AgentImage).is_none() => native().await,
            Ok(_) if is_piped => Err(only_binds("docker")),
            chosen => chosen,
        },
        Some(other) => Err(Error::usage(format!(
            "{} is {other:?}; it must be docker, native, lima, kubernetes or auto",
            Var::Sandbox.name()
        ))),
    }
}

/// The one for the host loop's agent, if this machine has it. In Cowork that agent has the host's programs and the
/// user's own access to files.
pub async fn for_host_loop_agent(hidden: &[PathBuf], settings: &Settings) -> Option<Arc<dyn Backend>> {
    let has_file_access = rustix::process::geteuid().is_root();
    Some(Arc::new(Native { has_file_access, ..Native::new(None, hidden, settings).await.ok()? }))
}
