//! After the sandbox is gone: look at the files, fold the evidence, and judge it.

use super::capabilities::scripts_run;
use super::recorder::Recorder;
use super::{AgentExit, Run};
use cowork_store::material::FinishedRun;
use cowork_types::error::Context;
use cowork_types::error::Kind;
use cowork_types::evidence::ending::{Ending, Mishap};
use cowork_types::evidence::observation::{Capabilities, Observation};
use cowork_types::result::{RunResult, UnansweredGate};
use cowork_types::session::Mode;
use cowork_types::{Category, Error, Result};
use cowork_verdict::checks::Subject;
use cowork_verdict::checks::artifact_json::measure;
use cowork_verdict::judge::EvidenceSource;
use tokio_util::sync::CancellationToken;

/// Fills in `result`, which so far says only what was run. Also returns why the run was stopped, if it was.
pub fn conclude(
    run: &Run,
    mut recorder: Recorder,
    agent_exit: AgentExit,
    mut result: RunResult,
    cancel: &CancellationToken,
) -> Result<(RunResult, Option<Error>)> {
    let (plan, mnt) = (&run.plan, run.open_work_root()?);
    let AgentExit { has_files, probe, stopped } = agent_exit;
    let exported = run.in_cloud().map(|cloud| run.export_container(cloud)).transpose();
    run.log_cloud(&mut recorder, exported.clone().ok().flatten().unwrap_or_default());
    let session = run.dir.open_scratchpad().cannot_path("open", &run.dir.session())?;
    let stopped = stopped.or(exported.err()).or(run.snapshot_live_folders().err());
    run.log_last_faults(&mut recorder);
    let scripts = scripts_run(run, &recorder, [&session, &mnt]);
    recorder.observe(Observation::Capabilities(Capabilities {
        probe: probe.clone(),
        required: plan.scenario.requires_capabilities.clone(),
        scripts,
    }));
    let mut workspace = cowork_store::workspace::survey(
        &session,
        &mnt,
        run.visible_roots(),
        plan.roots_with_mode(Mode::R),
        run.hash_cap,
    );
    if !has_files {
        (workspace.files, workspace.is_scratchpad_whole) = (None, false);
    }
    if stopped.is_none() && !recorder.fold.has_ended_early() {
        run.log_corrupt_documents(workspace.files.as_deref().unwrap_or_default(), &mnt, &mut recorder);
    }
    recorder.observe(Observation::Workspace(workspace));
    let mut stopped = stopped.or(recorder.flush().err());
    stopped.iter().for_each(|error| recorder.observe(Observation::Ended(Ending::Stopped(error.message.clone()))));

    let ignored =
        Vec::from_iter(crate::lock(&run.granted).folders.iter().flat_map(|folder| folder.git_ignored.clone()));
    if !ignored.is_empty() {
        result.git_ignored.get_or_insert_default().extend(ignored);
    }
    let duration = recorder.started.elapsed();
    let (wanted, meter) = (cowork_types::scenario::all_of(&plan.scenario), &run.gateway.meter);
    let (fold, mut afterwards) = (&mut recorder.fold, Vec::new());
    if let Some(seen) = stopped.is_none().then(|| fold.evidence()).filter(|seen| seen.mishap.is_none()) {
        let finished = FinishedRun {
            dir: &run.dir,
            prompt: &plan.scenario.prompt,
            evidence: &seen,
            work: &mnt,
            scratchpad: &session,
        };
        afterwards = run.review(&seen, result.ablated == Some(true));
        stopped = (run.check_commands((&seen, &probe), cancel, &mut afterwards))
            .and_then(|()| run.grade(&finished, cancel, &mut afterwards))
            .err();
    }
    afterwards.extend(run.gateway.model_input.take().map(Observation::ModelInput));
    let stop = |error: &Error| Observation::Stopped { why: error.message.clone(), mishap: cause_of_stop(run, error) };
    afterwards.extend(stopped.as_ref().map(stop).into_iter().chain([meter.spent()]));
    afterwards.into_iter().for_each(|observation| fold.apply(observation));
    meter.overspending().into_iter().for_each(|note| run.reporter.note(note));
    let evidence = fold.evidence();

    let subject = Subject { evidence: &evidence, files: Some(&mnt), assertions: &wanted };
    let unanswered = stopped.as_ref().filter(|error| error.category == Category::Unanswered);
    let mut result = RunResult {
        assertions: match &run.rerun {
            _ if stopped.is_some() => Vec::new(),
            Some(rerun) => rerun.evaluate(&subject),
            None => subject.evaluate(plan.model_source()),
        },
        metrics: measure(&plan.scenario.metrics, &subject).filter(|_| stopped.is_none()),
        partial: stopped.is_some().then_some(true),
        unanswered_gate: unanswered
            .map(|error| UnansweredGate { message: error.message.clone(), hint: error.hint.clone() }),
        duration_ms: Some(duration.as_millis() as u64),
        evidence,
        ..result
    };
    // The agent's part was whole, so the other checks stand.
    if let Some(interruption) = run.helper_failure.get() {
        fold.apply(Observation::HelperFailed(interruption.clone()));
        result.evidence = fold.evidence();
    }
    let rewriter = run.gateway.scripted().and_then(|script| script.player().rewriter().cloned());
    if let (Some(rerun), Some(rewriter), Some(step_times)) = (&run.rerun, rewriter, &recorder.step_times) {
        rerun.report(&mut result, &rewriter, step_times, [&session, &mnt], &run.reporter.scrubber);
    }
    cowork_verdict::judge::conclude(&mut result, &wanted, EvidenceSource::Live);
    run.source.iter().for_each(|file| file.locate_in(&mut result, &run.spec.settings));
    Ok((result, stopped))
}

/// The result of a run that met a full disk, or got no pod, before its agent had started.
pub fn unstarted(mut recorder: Recorder, mut result: RunResult, error: Error) -> (RunResult, Option<Error>) {
    recorder.observe(Observation::Ended(Ending::Stopped(error.message.clone())));
    (result.partial, result.duration_ms) = (Some(true), Some(recorder.started.elapsed().as_millis() as u64));
    recorder.observe(Observation::Stopped { why: error.message.clone(), mishap: Some(Mishap::Infrastructure) });
    result.evidence = recorder.fold.evidence();
    cowork_verdict::judge::conclude(&mut result, &[], EvidenceSource::Live);
    let make_room = "Make room with `cowork prune`, or pass --run-dir with a folder on another disk.";
    (result, Some(if error.kind == Kind::DiskFull { error.hint(make_room) } else { error }))
}

/// `None` for what the run has brought on itself, such as a gate with no answer.
fn cause_of_stop(run: &Run, error: &Error) -> Option<Mishap> {
    match run.helper_failure.get() {
        _ if run.gateway.meter.overdrawn.initialized() => Some(Mishap::Budget),
        _ if error.kind == Kind::Cancelled => Some(Mishap::Cancelled),
        _ if error.kind == Kind::OutOfMemory => Some(Mishap::ResourceLimit),
        Some(interruption) => Some(interruption.mishap),
        None if error.category == Category::Runtime => Some(Mishap::Infrastructure),
        None => None,
    }
}
