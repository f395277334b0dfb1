//! Our agent with no tools, in a sandbox that can reach only the model gateway.

use super::{Call, Exited, PLAIN_SWITCHES};
use crate::egress::{Gateway, Live, Proxy, Source};
use crate::observer::Observer;
use crate::sandbox::Sandboxes;
use crate::upstream::Upstream;
use crate::{agent, blocking};
use cowork_guest::frame::{Command, Exit};
use cowork_plan::launch::AGENT_PATH;
use cowork_sandbox::Spec;
use cowork_types::allowlist::Allowlist;
use cowork_types::tier::Tier;
use cowork_types::tools::MODEL_HOST;
use cowork_types::{Error, Result};
use tokio::io::AsyncWriteExt;

pub async fn run(sandboxes: Sandboxes<'_>, call: &Call<'_>) -> Result<Exited> {
    let (settings, upstream) = (call.settings, Upstream::new(call.settings));
    settings.require_credential()?;
    let gateway =
        Gateway::new(Source::Live(blocking(|| Live::new(settings, &upstream))?.into()), None, call.account.as_ref());
    let baseline = blocking(|| cowork_plan::baselines::load("latest", settings))?;
    let backend = crate::sandbox::choose_bare(Tier::Container, &baseline, settings).await?;
    let agent = agent::resolve(&baseline, Tier::Container, settings, &drop).await?;
    let spec = Spec { programs: vec![crate::sandbox::agent_bind(&agent)], ..Spec::new("model", true) };
    let (guest, connections) = backend.lease(&spec, sandboxes.journal).await?;

    let env = PLAIN_SWITCHES
        .map(|name| (name.into(), "1".into()))
        .into_iter()
        .chain([("HOME".into(), "/tmp".into())])
        .chain(gateway.sandbox_environment())
        .chain(gateway.credential())
        .collect();
    let observer = Observer::new().0;
    let _proxy = Proxy::new(sandboxes.authority, Allowlist::new([MODEL_HOST]), gateway.clone(), upstream, observer)
        .serve_sandbox(connections);
    guest.handle().trust(&sandboxes.authority.certificate_pem).await;
    let argv = [AGENT_PATH].iter().chain(&call.args).map(|word| word.to_string()).collect();
    let process = guest.handle().spawn(Command { cwd: "/tmp".into(), argv, env }).await;
    let (stdout, mut stdin) = tokio::io::split(process.stdio);
    let write = async move {
        let _ = stdin.write_all(call.input.as_bytes()).await;
        stdin.shutdown().await.or(Ok(()))
    };
    let ((), stdout, stderr) = tokio::select! {
        said = async { tokio::try_join!(write, call.read(stdout), call.read(process.stderr)) } => said?,
        silence = gateway.silence() => return Err(Error::runtime(silence.why)),
    };
    let is_success = process.exit.await == Ok(Exit::Code(0));
    guest.close().await;
    Ok(Exited { is_success, stdout, stderr })
}
