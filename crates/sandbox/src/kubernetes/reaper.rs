//! Deletes a daemon's pods once it has died. They end by themselves, but Kubernetes keeps a pod that has ended.
//!
//! The reaper is a process whose input is a pipe from the daemon. Credentials come that way, and so never touch the disk.

use super::manifest::DAEMON_LABEL;
use crate::backend::ClusterAccess;
use crate::{blocking, lock};
use cowork_types::Result;
use cowork_types::error::Context;
use kube::api::ListParams;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Duration;

/// Started under this name, the program is the reaper.
pub const REAPER_NAME: &str = "cowork-reaper";
/// A request that was on its way can still create a pod.
const SECOND_LOOK: Duration = Duration::from_secs(1);

fn spawn() -> io::Result<Child> {
    // The link still leads to this program after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0(REAPER_NAME).env_clear().process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()
}

pub fn entrust(access: &ClusterAccess, daemon_id: String) -> Result<()> {
    static REAPER: Mutex<Option<Child>> = Mutex::new(None);
    let entrust = || {
        let mut reaper = lock(&REAPER);
        let child = reaper
            .take()
            .and_then(|mut child| child.try_wait().ok()?.is_none().then_some(child))
            .map_or_else(spawn, Ok)?;
        let pipe = reaper.insert(child).stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        writeln!(pipe, "{}", serde_json::to_string(&(access, daemon_id))?)
    };
    blocking(entrust).cannot("start the process that deletes a dead daemon's pods")
}

/// A kubeconfig that is gone was a temporary one, and nothing more can be done.
pub async fn remove_pods(access: &ClusterAccess, daemon_id: &str) -> Result<()> {
    if !blocking(|| access.has_files()) {
        return Ok(());
    }
    let (api, own) = (access.connect().await?, ListParams::default().labels(&format!("{DAEMON_LABEL}={daemon_id}")));
    api.delete_all(&own).await.map(drop).map_err(|error| api.explain("delete pods", &error))
}

pub fn reaper_main() -> ExitCode {
    let entrusted = io::stdin().lines().map_while(io::Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
    // The latest variables for each place.
    let key = |access: &ClusterAccess| serde_json::to_string(&access.without_secrets()).ok();
    let places =
        BTreeMap::from_iter(entrusted.map(|(access, id): (ClusterAccess, String)| (key(&access), (access, id))));
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
        return ExitCode::FAILURE;
    };
    let clear = async |(access, id): &(ClusterAccess, String)| {
        let _ = remove_pods(access, id).await;
        tokio::time::sleep(SECOND_LOOK).await;
        remove_pods(access, id).await.inspect_err(|error| eprintln!("{REAPER_NAME}: {error}")).is_ok()
    };
    let cleared = runtime.block_on(futures_util::future::join_all(places.values().map(clear)));
    if cleared.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
