//! The back end that needs nothing installed: Linux namespaces, with Cowork's toolchain or the host's, read-only.

use crate::backend::{Backend, Journal, Sharing};
use crate::blocking;
use crate::pipe::Pipe;
use crate::program::{cover, guest_program, spawn_fresh};
use crate::recent::Recent;
use crate::spec::{Bind, MAX_PROCESSES, Spec, VolumeMount};
use crate::toolchain::Toolchain;
use async_trait::async_trait;
use cowork_guest::layout::{Layout, Step};
use cowork_guest::{EXIT_NO_NAMESPACES, GUEST_PATH};
use cowork_types::error::Context;
use cowork_types::result::SandboxFacts;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use tokio::process::{Child, Command};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const ENVIRONMENT: [(&str, &str); 5] = [
    ("PATH", PATH),
    ("LANG", "C.UTF-8"),
    // Left to choose, the agent prefers zsh, which Cowork lacks and a host may have.
    ("SHELL", "/bin/bash"),
    ("IS_SANDBOX", "yes"),
    ("PYTHONUNBUFFERED", "1"),
];

#[derive(Clone)]
pub struct Native {
    pub guest: PathBuf,
    /// With none it has the host's programs.
    pub toolchain: Option<Arc<Toolchain>>,
    /// Covers for the caller's `.env` files that lie in the system's folders.
    pub covers: Vec<Bind>,
    /// Under a root caller, whether the sandbox can open whatever is mounted in it.
    pub has_file_access: bool,
    /// Whether it keeps a session in a volume in memory, as if it were on another machine.
    pub is_piped: bool,
}

impl Native {
    /// It has the toolchain of `lane`, or with none the host's programs.
    pub async fn new(lane: Option<Lane>, hidden: &[PathBuf], settings: &Settings) -> Result<Self> {
        let bare = Self::check(&guest_program(settings)?).await?;
        blocking(|| {
            let toolchain = lane.map(|lane| Toolchain::open(lane, settings).map(Arc::new)).transpose()?;
            let places = hidden.iter().flat_map(|file| places_of(file, toolchain.as_deref()));
            let covers = places.map(|at| cover(&at, settings)).collect::<Result<_>>()?;
            Ok(Self { covers, toolchain, ..bare })
        })
    }

    /// Builds an empty sandbox, so that a kernel's refusal is met before anything is downloaded or staged.
    async fn check(guest: &Path) -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Err(Error::runtime("the native sandbox needs Linux").hint("Use `--sandbox docker`."));
        }
        static WORKS: Recent<PathBuf, Native> = Recent::new();
        let native = Self {
            guest: guest.to_owned(),
            toolchain: None,
            covers: Vec::new(),
            has_file_access: false,
            is_piped: false,
        };
        if let Some(native) = WORKS.get(&native.guest) {
            return Ok(native);
        }
        let layout = Layout {
            max_processes: 0,
            has_host_programs: false,
            steps: vec![cowork_guest::system::kernel("/proc", "proc", "")],
        };
        let output = native.spawn("probe", &layout)?.wait_with_output().await.cannot_path("run", guest)?;
        let why = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(WORKS.keep(guest.to_owned(), native)),
            code => Err(Error::runtime(format!("the native sandbox cannot start: {}", why.trim())).hint(format!(
                "{} Or use Docker: run `cowork image build`, then pass `--sandbox docker`.",
                remedy(code == Some(EXIT_NO_NAMESPACES.into()), |name| std::fs::read_to_string(
                    Path::new("/proc/sys").join(name)
                )
                .ok())
            ))),
        }
    }

    fn spawn(&self, mode: &str, layout: &Layout) -> Result<Child> {
        let mut command = Command::new(&self.guest);
        command.arg(mode).args(layout.to_args()).env_clear().envs(ENVIRONMENT).current_dir("/").process_group(0);
        command.envs(self.toolchain.iter().flat_map(|_| Toolchain::environment(PATH)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        spawn_fresh(&mut command).cannot_path("run", &self.guest)
    }
}

#[async_trait]
impl Backend for Native {
    fn facts(&self) -> SandboxFacts {
        SandboxFacts::new("native", if self.toolchain.is_some() { "cowork" } else { "host" })
    }

    fn kind(&self) -> String {
        let programs = self.toolchain.as_ref().map_or("host", |toolchain| &toolchain.usr);
        self.covers.iter().fold(format!("native {programs}"), |kind, cover| kind + " " + &cover.at)
    }

    fn sharing(&self) -> Sharing {
        if self.is_piped { Sharing::Nothing } else { Sharing::Kernel }
    }

    fn host_paths(&self) -> Vec<&str> {
        let listed = cowork_guest::system::LISTED_FOLDERS.into_iter();
        listed
            .chain(self.toolchain.as_ref().map(|toolchain| &*toolchain.usr))
            .chain(self.covers.iter().map(|cover| &*cover.at))
            .collect()
    }

    async fn start(&self, spec: &Spec, _: &dyn Journal) -> Result<Pipe> {
        if let Some(bind) = spec.binds.first().filter(|_| self.is_piped) {
            return Err(Error::internal(format!("a sandbox that shares no disk was asked to bind {}", bind.at)));
        }
        let mut layout = layout(&self.guest, spec, |source| Ok(source.into()))?;
        let step = |cover: &Bind| Step::ReadOnly { at: cover.at.clone().into(), source: cover.source.clone() };
        let programs = self.toolchain.iter().flat_map(|toolchain| toolchain.steps.clone());
        layout.steps.splice(..0, programs.chain(self.covers.iter().map(step)));
        layout.has_host_programs = self.toolchain.is_none();
        Pipe::of_child(self.spawn(if self.has_file_access { "enter-with-file-access" } else { "enter" }, &layout)?)
    }
}

/// Where a file of the host's shows in every native sandbox.
fn places_of(file: &Path, toolchain: Option<&Toolchain>) -> Vec<PathBuf> {
    let mut places = Vec::new();
    let programs = toolchain.iter().flat_map(|toolchain| toolchain.steps.clone());
    for step in cowork_guest::system::steps(toolchain.is_none()).into_iter().chain(programs) {
        match step {
            Step::ReadOnly { at, source } => places.extend(file.strip_prefix(source).ok().map(|rest| at.join(rest))),
            Step::Empty { at } => places.retain(|place: &PathBuf| !place.starts_with(&at)),
            _ => {}
        }
    }
    places
}

/// `locate` gives the path at which the guest finds a file of the host's.
pub fn layout(guest: &Path, spec: &Spec, locate: impl Fn(&Path) -> Result<PathBuf>) -> Result<Layout> {
    let program = Bind { source: guest.into(), at: GUEST_PATH.into(), is_writable: false };
    let step = |bind: &Bind| {
        let (at, source) = (bind.at.clone().into(), locate(&bind.source)?);
        Ok(if bind.is_writable { Step::Writable { at, source } } else { Step::ReadOnly { at, source } })
    };
    let of_volume = |VolumeMount { folder, at, is_writable }| Ok(Step::Volume { at: at.into(), folder, is_writable });
    let binds = [&program].into_iter().chain(&spec.programs).chain(&spec.binds).map(step);
    let steps = binds.chain(spec.volume.iter().cloned().map(of_volume)).collect::<Result<_>>()?;
    Ok(Layout { max_processes: if spec.is_locked_down { MAX_PROCESSES } else { 0 }, has_host_programs: true, steps })
}

fn remedy(lacks_namespaces: bool, sysctl: impl Fn(&str) -> Option<String>) -> String {
    let switches = [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel/unprivileged_userns_clone", "0", "1"),
        ("user/max_user_namespaces", "0", "15000"),
    ];
    match switches
        .iter()
        .find(|(name, off, _)| lacks_namespaces && sysctl(name).is_some_and(|value| value.trim() == *off))
    {
        Some((name, _, on)) => format!(
            "This system restricts user namespaces. Allow them with `sudo sysctl -w {}={on}`.",
            name.replace('/', ".")
        ),
        None => "It needs user namespaces and a /proc of its own. Inside a container, start that with `--privileged`."
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn ubuntus_restriction_is_named_with_its_switch() {
        let ubuntu = |name: &str| Some((if name.contains("max_user") { "63000\n" } else { "1\n" }).to_owned());
        assert!(remedy(true, ubuntu).contains("sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"));
        assert!(!remedy(false, ubuntu).contains("sysctl"));
    }
}
