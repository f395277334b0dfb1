//! A run from its place in the journal to its stored result.

use super::recorder::Recorder;
use super::{AgentExit, Reporter, Run, RunSpec, collect, identity};
use crate::journal::Entry;
use crate::result_writer::Finished;
use crate::{Daemon, blocking};
use cowork_types::error::Kind;
use cowork_types::result::RunResult;
use cowork_types::{Error, Note, Result};
use futures_util::FutureExt;
use std::ops::ControlFlow;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// `turns` are the user's messages after the first.
pub async fn run(
    daemon: &Daemon,
    spec: &RunSpec,
    reporter: &Reporter,
    mut turns: mpsc::Receiver<String>,
    cancel: &CancellationToken,
) -> Result<Finished> {
    let mut preparing = Run::prepare(daemon, spec, reporter).boxed();
    loop {
        let run = cancel.run_until_cancelled(preparing).await.ok_or_else(Error::cancelled)??;
        match attempt(&run, &mut turns, cancel).await? {
            ControlFlow::Break(finished) => return Ok(finished),
            ControlFlow::Continue(loss) => preparing = run.retry(loss).boxed(),
        }
    }
}

/// It goes on only after the loss of a pod.
async fn attempt(
    run: &Run<'_>,
    turns: &mut mpsc::Receiver<String>,
    cancel: &CancellationToken,
) -> Result<ControlFlow<Finished, Error>> {
    let (daemon, spec, reporter) = (run.daemon, run.spec, run.reporter);
    let identity = blocking(|| identity::identity(run));
    let writer = blocking(|| identity::result_writer(run, &identity));
    let entry = daemon.journal.write(&Entry::Run(writer.clone().into()))?;
    let mut recorder = blocking(|| Recorder::create(run)).inspect_err(|error| {
        entry.remove();
        // With no room even for its status, the folder would never be known as a run.
        if error.kind == Kind::DiskFull && !spec.resumes() {
            let _ = blocking(|| std::fs::remove_dir_all(&run.dir.0));
        }
    })?;
    let status = recorder.status();
    let agent_exit = match run.execute(&mut recorder, turns, cancel).await {
        Err(loss) | Ok(AgentExit { stopped: Some(loss), .. }) if run.may_retry(&loss) => {
            entry.remove();
            return Ok(ControlFlow::Continue(loss));
        }
        Err(error) if ![Kind::DiskFull, Kind::SandboxLost].contains(&error.kind) => {
            blocking(|| run.clean_files());
            match status.abandon() {
                Ok(()) => entry.remove(),
                Err(_) => daemon.unsaved.add(writer, entry),
            }
            return Err(error);
        }
        agent_exit => agent_exit,
    };
    reporter.trace.enter("judge");
    // Only a pod that has started says which image it had.
    let identity = RunResult { sandbox: Some(run.facts()), ..identity };
    // If this fails, as on a full disk, the entry stays, and the run is stored later from its logs.
    let mut is_saved = false;
    let finished = blocking(|| {
        let concluded = match agent_exit {
            Ok(agent_exit) => collect::conclude(run, recorder, agent_exit, identity, cancel),
            Err(error) => Ok(collect::unstarted(recorder, identity, error)),
        };
        let (mut result, stopped) = concluded.inspect_err(|_| drop(run.clean_files()))?;
        run.clean_files_of(&mut result);
        let (finished, stored) = writer.write_turn(result, &reporter.scrubber)?;
        let (state, details) = crate::result_writer::final_status(&stored);
        reporter
            .trace
            .describe(serde_json::json!({"cowork.mishap": stored["mishap"], "cowork.cost_usd": stored["cost"]["usd"]}));
        // The status comes last, so that whoever sees a final state finds the rest there.
        match writer.index(&daemon.index, &stored, jiff::Timestamp::now()).and(status.write(state, details)) {
            Ok(()) => is_saved = true,
            Err(error) => reporter.note(Note::Warning(format!(
                "the result is stored, and its status and index row follow later: {error}"
            ))),
        }
        Ok(Finished { stopped, ..finished })
    });
    let finished = finished.inspect_err(|_| drop(status.abandon()));
    if is_saved {
        entry.remove();
    } else {
        daemon.unsaved.add(writer, entry);
    }
    finished.map(ControlFlow::Break)
}
