//! Starts the daemon on demand, so that any number of racing clients end up with one.

use crate::{ANSWER_TIMEOUT, Address, Client, ConnectError, v1};
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::process::{Child, Command};

const START_LIMIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(5);

/// For a program that ships its own daemon, as `cowork` does. Others use [`Client::connect`].
#[derive(Debug, Clone)]
pub struct Launcher {
    /// Where it listens.
    pub address: Address,
    /// `coworkd`, or a program that acts as it when started under that name.
    pub program: PathBuf,
    /// The `daemon.yaml` that a new daemon reads, if it exists.
    pub config: Option<PathBuf>,
    /// If set, an idle daemon of any other version is replaced, and a busy one is an error.
    pub version: Option<String>,
}

impl Launcher {
    /// Starts the daemon if none that fits is listening.
    pub async fn connect(&self) -> Result<Client, ConnectError> {
        self.connect_within(ANSWER_TIMEOUT).await
    }

    /// With the `patience` of [`Client::find_within`].
    pub async fn connect_within(&self, answer_limit: Duration) -> Result<Client, ConnectError> {
        let is_our_version =
            |client: &Client| self.version.as_ref().is_none_or(|version| *version == client.status.version);
        let fits = |client: &Client| {
            is_our_version(client) && (client.status.active_jobs > 0 || client.inherited_limit().is_none())
        };
        if let Some(client) = Client::find_within(&self.address, answer_limit).await?.filter(fits) {
            return Ok(client);
        }
        let _starting = acquire(&self.address, Address::starting_lock, "another client to start the daemon").await?;
        match Client::find_within(&self.address, answer_limit).await? {
            Some(client) if fits(&client) => return Ok(client),
            Some(other) => match retire(&other).await {
                Err(_) if is_our_version(&other) => return Ok(other),
                retired => retired?,
            },
            None => {}
        }
        self.start(answer_limit).await
    }

    async fn start(&self, answer_limit: Duration) -> Result<Client, ConnectError> {
        let began = Instant::now();
        let mut started: Option<Child> = None;
        while began.elapsed() < START_LIMIT {
            if let Some(client) = Client::find_within(&self.address, answer_limit).await? {
                return Ok(client);
            }
            // While the lock is held, some daemon is on its way in or out.
            let is_free = || self.address.serving_lock().is_ok_and(|lock| lock.try_lock().is_ok());
            // A service manager keeps listening between one daemon and the next.
            let is_managed = || std::os::unix::net::UnixStream::connect(&self.address.socket).is_ok();
            match started.as_mut().map(Child::try_wait) {
                None if is_free() && !is_managed() => {
                    started = Some(self.spawn().map_err(|error| self.not_started(&error.to_string()))?)
                }
                Some(Ok(Some(_))) if is_free() => {
                    let log = std::fs::read_to_string(self.address.log()).unwrap_or_default();
                    return Err(self.not_started(log.lines().last().unwrap_or("it exited at once")));
                }
                _ => {}
            }
            tokio::time::sleep(POLL).await;
        }
        Err(ConnectError::TimedOut(format!("coworkd to listen on {}", self.address.socket.display())))
    }

    /// The daemon serves every project, so it gets nothing of this one's: no variable, folder, terminal, open file or limit.
    fn spawn(&self) -> io::Result<Child> {
        let log = File::options().create(true).append(true).mode(0o600).open(self.address.log())?;
        let mut command = Command::new(&self.program);
        command
            .arg0("coworkd")
            .arg("--state-dir")
            .arg(&self.address.state_dir)
            .args(["--exit-when-idle", "--log-to-file"]);
        command.args(self.config.iter().flat_map(|file| ["--config".as_ref(), file.as_os_str()]));
        command.env_clear().current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        // SAFETY: these calls are async-signal-safe and allocate nothing.
        unsafe {
            command.pre_exec(|| {
                close_fds::set_fds_cloexec(3, &[]);
                crate::inherited::shed();
                Ok(rustix::process::setsid().map(drop)?)
            })
        };
        command.spawn()
    }

    fn not_started(&self, why: &str) -> ConnectError {
        ConnectError::NotStarted(format!(
            "{why} (program {}, log {})",
            self.program.display(),
            self.address.log().display()
        ))
    }
}

/// The daemon itself decides whether it is idle, so that no run can slip in between our look and its exit.
async fn retire(other: &Client) -> Result<(), ConnectError> {
    match other.daemon().shutdown(v1::ShutdownRequest { force: false }).await {
        Err(status) if status.code() == tonic::Code::FailedPrecondition => {
            let v1::DaemonStatus { version, pid, active_jobs, .. } = other.status.clone();
            Err(ConnectError::Busy { version, pid, jobs: active_jobs.max(1) })
        }
        _ => Ok(()),
    }
}

pub(crate) async fn acquire(
    address: &Address,
    open: fn(&Address) -> io::Result<File>,
    waiting_for: &str,
) -> Result<File, ConnectError> {
    let unusable = |source| ConnectError::Folder { dir: address.state_dir.clone(), source };
    let lock = address.prepare().and_then(|()| open(address)).map_err(unusable)?;
    let began = Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(std::fs::TryLockError::Error(error)) => return Err(unusable(error)),
            Err(_) if began.elapsed() > START_LIMIT => return Err(ConnectError::TimedOut(waiting_for.into())),
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}
