//! Runs the probe in a sandbox of its own, which has no proxy and so no network.

use super::stage::{ROOT, Staged};
use crate::jobs::job::Job;
use crate::{agent, sandbox};
use cowork_analyze::check::probe::{PROGRAM, Reply};
use cowork_guest::frame::Command;
use cowork_sandbox::{Spec, hand_over};
use cowork_types::evidence::faults::quote;
use cowork_types::tier::{Lane, Tier};
use cowork_types::{Error, Result};
use serde_json::Value;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const MAX_REPLY_BYTES: u64 = 64 << 20;

async fn read(stream: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    _ = stream.take(MAX_REPLY_BYTES).read_to_end(&mut bytes).await;
    bytes
}

/// Also says whether the sandbox had Cowork's programs, and not the host's.
pub async fn probe(job: &Job, staged: &Staged, lane: Lane, request: &Value) -> Result<(Reply, bool)> {
    let settings = &job.settings;
    let baseline = cowork_plan::baselines::load("latest", settings)?;
    let backend = sandbox::choose(Tier::Container, lane, &baseline, settings, &drop).await?;
    let agent = agent::resolve(&baseline, Tier::Container, settings, &drop).await?;
    let mut spec = Spec { programs: vec![sandbox::agent_bind(&agent)], ..Spec::new("check", true) };
    let files = backend.session_files(staged.session());
    hand_over(&staged.session()).and_then(|()| files.mount(ROOT, &[], &mut spec))?;
    let (guest, connections) = backend.lease(&spec, &*job.daemon.journal).await?;
    drop(connections);
    let asking = async {
        files.send(guest.handle()).await?;
        let argv = ["python3", "-I", "-B", "-c", PROGRAM].map(Into::into).into();
        let process =
            guest.handle().spawn(Command { cwd: ROOT.into(), argv, env: vec![("HOME".into(), ROOT.into())] }).await;
        let (stdout, mut stdin) = tokio::io::split(process.stdio);
        let write = async {
            _ = stdin.write_all(request.to_string().as_bytes()).await;
            _ = stdin.shutdown().await;
        };
        let ((), stdout, stderr) = tokio::join!(write, read(stdout), read(process.stderr));
        let failed = |_| {
            Error::runtime(format!(
                "its Python could not read the scripts: {}",
                quote(&String::from_utf8_lossy(&stderr))
            ))
        };
        serde_json::from_slice(&stdout).map_err(failed)
    };
    let answer = job.work.cancel.run_until_cancelled(tokio::time::timeout(TIME_LIMIT, asking)).await;
    guest.close().await;
    let late = |_| Error::runtime(format!("reading the scripts took more than {} s", TIME_LIMIT.as_secs()));
    Ok((answer.ok_or_else(Error::cancelled)?.map_err(late)??, backend.facts().toolchain != "host"))
}
