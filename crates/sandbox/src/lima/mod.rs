//! The back end of `microvm`: the native sandbox, built inside a Lima virtual machine that stays up between runs.

mod config;

pub use config::GUEST_ARCH;

use crate::backend::{Backend, Journal, Sharing};
use crate::pipe::Pipe;
use crate::program::guest_program;
use crate::spec::Spec;
use crate::toolchain::NODE_PREFIX;
use crate::{blocking, native};
use async_trait::async_trait;
use config::Share;
use cowork_types::error::Context;
use cowork_types::result::SandboxFacts;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::{excerpt, sha256_hex};
use cowork_types::tier::Tier;
use cowork_types::{Error, Note, Result, json};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Mutex;

pub const RUNNING: &str = "Running";
pub const ABSENT: &str = "Absent";
const PREFIX: &str = "cowork-vm-";
const HOMEBREW: &str = "/opt/homebrew/bin/limactl";

/// Lima calls a machine `Running` before it is provisioned, so whoever asks meanwhile has to wait.
static BOOTING: Mutex<()> = Mutex::const_new(());

pub fn serves(tier: Tier, settings: &Settings) -> bool {
    tier == Tier::Microvm || settings.is(Var::Sandbox, "lima")
}

#[derive(Clone)]
pub struct Vm {
    pub name: String,
    shares: Vec<Share>,
    guest: PathBuf,
    settings: Settings,
}

/// A line of `limactl list --json`.
#[derive(Deserialize)]
struct Instance {
    name: String,
    status: String,
    #[serde(default)]
    config: Mounts,
}

#[derive(Default, Deserialize)]
struct Mounts {
    #[serde(default)]
    mounts: Vec<Share>,
}

impl Vm {
    /// `agent` is one that lies outside the cache.
    pub fn of(agent: Option<&Path>, settings: &Settings) -> Result<Self> {
        let shares = blocking(|| config::shares(agent, settings))?;
        let name = match settings.get(Var::LimaInstance) {
            None => format!("{PREFIX}{:.8}", sha256_hex(config::describe(&shares).to_string())),
            Some(name) if cowork_types::pattern!("^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$").is_match(name) => name.into(),
            Some(other) => {
                return Err(Error::usage(format!(
                    "{} is {other:?}, which is no instance name",
                    Var::LimaInstance.name()
                )));
            }
        };
        Ok(Self { name, shares, guest: guest_program(settings)?, settings: settings.clone() })
    }

    fn spawn(&self, args: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Result<tokio::process::Child> {
        let usual = if blocking(|| Path::new(HOMEBREW).exists()) { HOMEBREW } else { "limactl" };
        let program = self.settings.get(Var::Limactl).unwrap_or(usual);
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(self.settings.for_tools()).current_dir(&self.settings.cwd);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).process_group(0);
        blocking(|| command.spawn()).cannot(format!("run {program}")).map_err(|error| {
            error.hint(
                "Install Lima with `brew install lima`, or set COWORK_LIMACTL. `fidelity: container` needs no Lima.",
            )
        })
    }

    async fn limactl(&self, args: &[&str], input: &str) -> Result<String> {
        let mut child = self.spawn(args)?;
        if let Some(mut stdin) = child.stdin.take() {
            // If it does not read, its exit status says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        let output = child.wait_with_output().await.cannot("wait for limactl")?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().into());
        }
        let log = String::from_utf8_lossy(&output.stderr);
        Err(Error::runtime(format!(
            "`limactl {}` failed: {}",
            args.join(" "),
            excerpt(log.trim().lines().last().unwrap_or_default(), 400)
        ))
        .hint("Run `cowork vm delete`, then `cowork vm init`."))
    }

    pub async fn lima_version(&self) -> Result<String> {
        self.limactl(&["--version"], "").await
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        let listed = self.limactl(&["list", "--json"], "").await?;
        listed.lines().map(json::parse).collect::<Result<_, _>>().cannot("read what `limactl list --json` printed")
    }

    async fn instance(&self) -> Result<Option<Instance>> {
        Ok(self.instances().await?.into_iter().find(|instance| instance.name == self.name))
    }

    /// Lima's word for it, or [`ABSENT`].
    pub async fn status(&self) -> Result<String> {
        Ok(self.instance().await?.map_or(ABSENT.into(), |instance| instance.status))
    }

    /// Makes and starts it as needed. A boot goes on when the run that asked for it is cancelled.
    pub async fn boot(&self, tell: &(dyn Fn(Note) + Sync)) -> Result<()> {
        let turn = BOOTING.lock().await;
        let (args, config, what) = match self.instance().await? {
            None => {
                let runs = &self.shares[0].location;
                blocking(|| std::fs::create_dir_all(runs)).cannot_path("create", runs)?;
                let config = format!("{:#}", config::describe(&self.shares));
                (vec![format!("--name={}", self.name), "-".into()], config, "making")
            }
            Some(found) if !self.shares.iter().all(|share| found.config.mounts.contains(share)) => {
                return Err(Error::runtime(format!(
                    "the Lima instance {} does not share this run's folders",
                    self.name
                ))
                .hint("Unset COWORK_LIMA_INSTANCE, or run `cowork vm delete` so that it is made again."));
            }
            Some(found) if found.status == RUNNING => return Ok(()),
            Some(_) => (vec![self.name.clone()], String::new(), "starting"),
        };
        tell(Note::Notice(format!("[microvm] {what} the machine {}, which can take minutes", self.name)));
        let vm = self.clone();
        let booting = tokio::spawn(async move {
            let _turn = turn;
            let args: Vec<_> =
                ["start", "--tty=false", "--timeout=30m"].into_iter().chain(args.iter().map(String::as_str)).collect();
            vm.limactl(&args, &config).await.map(drop)
        });
        booting.await.cannot("start the machine")?
    }

    pub async fn delete(&self) -> Result<()> {
        self.limactl(&["delete", "--force", &self.name], "").await.map(drop)
    }

    /// Deletes our other machines, and names them.
    pub async fn prune(&self) -> Result<Vec<String>> {
        let names = self.instances().await?.into_iter().map(|instance| instance.name);
        let others: Vec<_> = names.filter(|name| name.starts_with(PREFIX) && *name != self.name).collect();
        for name in &others {
            self.limactl(&["delete", "--force", name], "").await?;
        }
        Ok(others)
    }

    fn inside(&self, path: &Path) -> Result<PathBuf> {
        let found =
            self.shares.iter().find_map(|share| Some(share.mount_point.join(path.strip_prefix(&share.location).ok()?)));
        found.ok_or_else(|| {
            Error::usage(format!("the Lima machine cannot see {}", path.display()))
                .hint("A live folder needs `--sandbox docker` or `--sandbox native`.")
        })
    }
}

#[async_trait]
impl Backend for Vm {
    fn facts(&self) -> SandboxFacts {
        SandboxFacts::new("lima", "vm")
    }

    fn kind(&self) -> String {
        self.name.clone()
    }

    fn sharing(&self) -> Sharing {
        Sharing::Disk
    }

    async fn start(&self, spec: &Spec, _: &dyn Journal) -> Result<Pipe> {
        let layout = native::layout(&self.guest, spec, |source| self.inside(source))?;
        let variable = |(name, value): (&str, &str)| match name {
            "PATH" => format!("PATH={NODE_PREFIX}/bin:{value}"),
            _ => format!("{name}={value}"),
        };
        let words = ["shell", "--workdir=/", &self.name, "env", "-i"].map(String::from).into_iter();
        let words =
            words.chain(native::ENVIRONMENT.map(variable)).chain([format!("NODE_PATH={NODE_PREFIX}/lib/node_modules")]);
        let guest = [self.inside(&self.guest)?.into_os_string(), "enter".into()];
        Pipe::of_child(self.spawn(words.map(Into::into).chain(guest).chain(layout.to_args()))?)
    }
}
