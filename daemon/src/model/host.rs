//! The caller's own `claude`, which may have a login of its own.

use super::{Call, Exited, PLAIN_SWITCHES};
use crate::blocking;
use cowork_plan::agent_binary::is_program;
use cowork_types::error::Context;
use cowork_types::settings::provider::Provider;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::io::AsyncWriteExt;

pub fn program(settings: &Settings) -> Option<PathBuf> {
    let chosen = settings.get(Var::ClaudeBin);
    let name = chosen.unwrap_or("claude");
    let installed = blocking(|| settings.on_path(name).find(|path| !name.contains('/') && is_program(path)));
    installed.or(chosen.map(|path| settings.absolute(path.as_ref())))
}

pub async fn our_agent(settings: &Settings) -> Result<PathBuf> {
    crate::agent::resolve(
        &blocking(|| cowork_plan::baselines::load("latest", settings))?,
        Tier::Protocol,
        settings,
        &drop,
    )
    .await
}

pub async fn run(program: &Path, call: &Call<'_>) -> Result<Exited> {
    // The prompt quotes a skill, so the program gets no project to read.
    let empty = blocking(tempfile::tempdir).cannot("make a temporary folder")?;
    let exited = run_in(empty.path(), program, call).await;
    blocking(|| drop(empty));
    exited
}

async fn run_in(empty: &Path, program: &Path, call: &Call<'_>) -> Result<Exited> {
    let mut command = tokio::process::Command::new(program);
    command.args(&call.args).env_clear().envs(call.settings.variables()).current_dir(empty).kill_on_drop(true);
    command.envs(Provider::chosen(call.settings).into_iter().flat_map(|provider| provider.environment(call.settings)));
    command.envs(PLAIN_SWITCHES.map(|name| (name, "1")));
    // Only the login needs the user's own config dir.
    if call.settings.model_access().is_some() {
        command.env(Var::ClaudeConfigDir.name(), empty.join("config"));
    }
    let started = blocking(|| command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn());
    let mut child = started.map_err(|error| Error::internal(format!("cannot run {}: {error}", program.display())))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Error::internal("the model's client has no pipes"));
    };
    let write = async move { stdin.write_all(call.input.as_bytes()).await.or(Ok(())) };
    let ((), stdout, stderr) = tokio::try_join!(write, call.read(stdout), call.read(stderr))?;
    Ok(Exited { is_success: child.wait().await.cannot_path("wait for", program)?.success(), stdout, stderr })
}
