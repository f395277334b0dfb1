//! The agent's own terminal interface, in a run's sandbox. There is no control protocol, so nothing is judged.

use super::recorder::Recorder;
use super::{Reporter, Run, RunSpec, stage};
use crate::observer::Observer;
use crate::result_writer::Finished;
use crate::{Daemon, blocking};
use cowork_guest::GUEST_PATH;
use cowork_guest::frame::{CHUNK, Command, Exit};
use cowork_plan::fs::write_unsynced;
use cowork_plan::launch::AGENT_PATH;
use cowork_proto::v1;
use cowork_proto::v1::terminal_input::Size;
use cowork_sandbox::Handle;
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub struct Screen {
    pub size: Size,
    pub input: tonic::Streaming<v1::TerminalInput>,
    pub output: mpsc::Sender<v1::TerminalOutput>,
}

pub async fn on_screen(
    daemon: &Daemon,
    spec: &RunSpec,
    reporter: &Reporter,
    screen: Screen,
    cancel: &CancellationToken,
) -> Result<Finished> {
    let run = cancel.run_until_cancelled(Run::prepare(daemon, spec, reporter)).await.ok_or_else(Error::cancelled)??;
    let env = run.environment();
    blocking(|| Recorder::create(&run))?;
    let lease = run.lease(cancel).await?.filter(|_| !run.plan.tier.runs_on_host() && run.container.is_none());
    let ((guest, connections), _) =
        lease.ok_or_else(|| Error::usage("the agent's own terminal needs the `container` tier and the local lane"))?;
    blocking(|| skip_first_run_screens(&run, &env).and_then(|()| stage::stage(&run)))?;
    run.rest(true);
    let _proxy = run.confine((guest.handle(), connections), &Observer::new().0).await;
    blocking(|| run.count_writes());
    run.send_files(Some(guest.handle())).await?;
    let code = tokio::select! {
        code = cancel.run_until_cancelled(relay(&run, guest.handle(), env, screen)) => code,
        limit = run.limits.breach(cowork_sandbox::AgentPlace::Sandbox(guest.handle())) => Some(Err(Error::runtime(limit.why))),
    };
    let fetched = run.fetch_files().await;
    guest.close().await;
    run.limits.free_the_disk();
    blocking(|| run.clean_files());
    let code = code.ok_or_else(Error::cancelled)??;
    fetched?.map_or(Ok(()), |limit| Err(Error::runtime(limit.why)))?;
    Ok(Finished { pass: code == 0, ..Finished::default() })
}

/// The agent would otherwise ask about its theme and renderer, the folder, and a key that is only our placeholder.
fn skip_first_run_screens(run: &Run, env: &[(String, String)]) -> Result<()> {
    let keys = env.iter().filter(|(name, _)| name == Var::ApiKey.name());
    let approved: Vec<_> = keys.map(|(_, key)| &key[key.len().saturating_sub(20)..]).collect();
    let config = json!({
        "hasCompletedOnboarding": true, "fullscreenUpsellSeenCount": 1000, "customApiKeyResponses": {"approved": approved},
        "projects": {&run.launch.cwd: {"hasTrustDialogAccepted": true}},
    });
    write_unsynced(&run.dir.work_root().join(".claude/.claude.json"), &config.to_string())
}

async fn relay(run: &Run<'_>, guest: Handle<'_>, mut env: Vec<(String, String)>, screen: Screen) -> Result<u8> {
    let Screen { size, mut input, output } = screen;
    let helper = |mode: &str, size: Size| {
        let [rows, columns] = [size.rows, size.columns].map(|count| count.min(u16::MAX.into()).to_string());
        Command {
            cwd: run.launch.cwd.clone(),
            argv: vec![GUEST_PATH.into(), mode.into(), rows, columns],
            env: Vec::new(),
        }
    };
    let mut command = helper("terminal", size);
    let kept = run.launch.argv.windows(2).filter(|pair| ["--model", "--plugin-dir"].contains(&pair[0].as_str()));
    command.argv.extend([AGENT_PATH.to_owned()].into_iter().chain(kept.flatten().cloned()));
    let prompt = Some(&run.plan.scenario.prompt).filter(|prompt| !prompt.is_empty());
    command.argv.extend(prompt.into_iter().flat_map(|prompt| ["--".into(), prompt.clone()]));
    env.push(("TERM".into(), run.spec.settings.get(Var::Term).unwrap_or("xterm").into()));
    let mut agent = guest.spawn(Command { env, ..command }).await;
    let (mut shown, mut keys) = tokio::io::split(agent.stdio);

    let typing = async {
        while let Ok(Some(message)) = input.message().await {
            if let Some(size) = message.size {
                guest.spawn(helper("resize", size)).await;
            }
            let _ = keys.write_all(&message.keys).await;
        }
    };
    let showing = async {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = shown.read(&mut buffer).await {
            let _ = output.send(v1::TerminalOutput { screen: buffer[..count].to_vec(), ..Default::default() }).await;
        }
    };
    tokio::select! {
        () = typing => return Err(Error::cancelled()),
        () = showing => {}
    }
    let mut complaint = String::new();
    let _ = (&mut agent.stderr).take(2000).read_to_string(&mut complaint).await;
    match agent.exit.await {
        Ok(Exit::Code(code)) if complaint.is_empty() => {
            let _ = output.send(v1::TerminalOutput { exit_code: Some(code.into()), ..Default::default() }).await;
            Ok(code)
        }
        other => Err(Error::runtime(format!("the agent's terminal failed ({other:?}): {}", complaint.trim()))),
    }
}
