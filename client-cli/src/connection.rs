//! Reaching the daemon, and translating between its messages and ours.

use crate::Context;
use cowork_sdk::{ANSWER_TIMEOUT, Address, Client, ConnectError, Launcher, v1};
use cowork_types::error::Context as _;
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use std::time::Duration;

const SECOND_LOOK: Duration = Duration::from_secs(1);

/// Only the commands that talk to the daemon pay for a runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start")?.block_on(work)
}

pub fn address(context: &Context) -> Result<Address> {
    Ok(Address::new(context.settings.state_dir()?))
}

fn answer_limit(context: &Context) -> Result<Duration> {
    context.settings.duration(Var::DaemonTimeout, ANSWER_TIMEOUT.as_millis() as u64)
}

/// Starts the daemon if there is none.
pub async fn connect(context: &Context) -> Result<Client> {
    let program = std::env::current_exe().cannot("find this program")?;
    Launcher {
        address: address(context)?,
        program,
        config: context.settings.daemon_config().ok(),
        version: Some(context.build.into()),
    }
    .connect_within(answer_limit(context)?)
    .await
    .map_err(unreachable)
}

/// Starts none, and takes one of any build: what it has in hand is all that is asked about.
pub async fn find(context: &Context) -> Result<Option<Client>> {
    Client::find_within(&address(context)?, answer_limit(context)?).await.map_err(unreachable)
}

/// A folder as the daemon knows it, which is how a caller in it reports its directory.
pub fn project(context: &Context, dir: &std::path::Path) -> String {
    dir.canonicalize().unwrap_or_else(|_| context.settings.absolute(dir)).to_string_lossy().into()
}

pub fn unreachable(error: ConnectError) -> Error {
    Error::runtime(error.to_string()).hint(match error {
        ConnectError::Frozen(_) => return frozen(error.to_string()),
        ConnectError::Busy { .. } => {
            "Try again when it is idle, and it is replaced. `cowork daemon stop --force` cancels its work."
        }
        ConnectError::Folder { .. } => "Set XDG_STATE_HOME to a folder that you can write in.",
        ConnectError::NotStarted(_) | ConnectError::TimedOut(_) => "`cowork daemon logs` may say why.",
    })
}

pub fn caller(context: &Context) -> Result<Option<v1::Caller>> {
    let settings = &context.settings;
    let cwd = settings
        .cwd
        .to_str()
        .ok_or_else(|| Error::usage(format!("the current directory, {}, is not UTF-8", settings.cwd.display())))?;
    Ok(Some(v1::Caller {
        cwd: cwd.into(),
        env: settings.all_variables().map(|(name, value)| (name.clone(), value.clone())).collect(),
        ..Default::default()
    }))
}

pub fn refused(status: tonic::Status) -> Error {
    v1::Failure::from_status(&status).map_or_else(|| lost(status.message()), Error::from)
}

/// Why a stream broke off. It does so in the same way whether the daemon has died or has stopped answering pings.
pub async fn broken(context: &Context, status: tonic::Status) -> Error {
    let is_frozen =
        async |address| matches!(Client::find_within(&address, SECOND_LOOK).await, Err(ConnectError::Frozen(_)));
    match address(context) {
        Ok(address) if v1::Failure::from_status(&status).is_none() && is_frozen(address.clone()).await => {
            frozen("the daemon has stopped answering, so coworkd seems frozen".into())
        }
        _ => refused(status),
    }
}

fn frozen(message: String) -> Error {
    Error::runtime(message).hint(format!(
        "`cowork daemon logs` shows its pid. Resume it with `kill -CONT PID`, or end it with `kill -9 PID`, and the next \
         command starts another. {} sets how long a client waits.",
        Var::DaemonTimeout.name()
    ))
}

pub fn lost(why: &str) -> Error {
    Error::runtime(format!("lost the daemon before it had finished: {why}"))
        .hint("Run the command again. `cowork daemon logs` may say what happened.")
}
