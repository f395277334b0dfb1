//! For a program that a user runs: the daemon that their `cowork` uses, and their folder and variables.

use crate::{Address, Client, ConnectError, v1};
use serde_json::Value;
use std::ffi::OsStr;
use std::path::Path;
use tokio::process::Command;

async fn ask(program: &OsStr, verb: &str) -> Result<Value, ConnectError> {
    let failed = |why: String| ConnectError::NotStarted(format!("`{} daemon {verb}`: {why}", program.display()));
    let ran = Command::new(program).args(["daemon", verb, "--output-format", "json"]).output().await;
    let output = ran.map_err(|error| failed(format!("{error}; put cowork on PATH, or set COWORK_HARNESS_CLI")))?;
    let envelope: Value = serde_json::from_slice(&output.stdout)
        .map_err(|_| failed(format!("it printed no JSON. {}", String::from_utf8_lossy(&output.stderr).trim())))?;
    envelope["error"]["message"].as_str().map(|why| failed(why.into())).map_or(Ok(envelope), Err)
}

impl Client {
    /// Connects to this user's daemon, which `cowork` starts if none is running. That program is the one that
    /// `COWORK_HARNESS_CLI` names, or else the one on `PATH`.
    pub async fn connect() -> Result<Self, ConnectError> {
        let program = std::env::var_os("COWORK_HARNESS_CLI").filter(|path| !path.is_empty()).unwrap_or("cowork".into());
        let mut status = ask(&program, "status").await?;
        if status["running"] != true {
            status = ask(&program, "start").await?;
        }
        let state_dir = Path::new(status["log"].as_str().unwrap_or_default()).with_file_name("");
        let address = Address::new(state_dir);
        let gone = || ConnectError::NotStarted(format!("nothing listens on {}", address.socket.display()));
        Self::find(&address).await?.ok_or_else(gone)
    }
}

/// This process's folder and variables, its credential among them, as each request that starts a run needs them. The
/// daemon adds those of `.env`, as the CLI does.
pub fn caller() -> std::io::Result<v1::Caller> {
    let cwd = std::env::current_dir()?.into_os_string().into_string();
    let cwd =
        cwd.map_err(|cwd| std::io::Error::other(format!("the current directory, {}, is not UTF-8", cwd.display())))?;
    let env = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Ok(v1::Caller { cwd, env: env.collect(), read_dotenv: true, dotenv: None })
}
