//! After the sandbox is gone: look at the files, fold the evidence, and judge it.

use super::recorder::Recorder;
use super::{Aftermath, Purpose, Run, cancelled};
use cowork_core::assertions::{self, Subject};
use cowork_core::evidence::authored::Roots;
use cowork_core::evidence::capabilities::{Capabilities, MAX_SCRIPT_BYTES};
use cowork_core::evidence::files::{Files, Tree};
use cowork_core::evidence::records::{Mishap, RunOutcome};
use cowork_core::evidence::workspace::Workspace;
use cowork_core::evidence::{Ending, Observation};

use cowork_core::result::{RunResult, UnansweredGate};
use cowork_core::scenario::Tier;
use cowork_core::session::Mode;
use cowork_core::verdict::Vantage;
use cowork_core::{Category, Error, Result};
use tokio_util::sync::CancellationToken;

/// Fills in `result`, which so far says only what was run. Also returns why the run was stopped, if it was.
pub fn conclude(
    run: &Run,
    mut recorder: Recorder,
    aftermath: Aftermath,
    mut result: RunResult,
    cancel: &CancellationToken,
) -> Result<(RunResult, Option<Error>)> {
    let (plan, mnt) = (&run.plan, run.open_work_root()?);
    let Aftermath { session, probe, stopped } = aftermath;
    let stopped = stopped.or(run.snapshot_live_folders().err());
    run.log_last_faults(&mut recorder);
    let scripts = scripts_run(&recorder, [&session, &mnt]);
    recorder.observe(Observation::Capabilities(Capabilities {
        probe,
        required: plan.scenario.requires_capabilities.clone(),
        scripts,
    }));
    let workspace = Workspace::survey(&session, &mnt, run.visible_roots(), plan.roots_with_mode(Mode::R), run.hash_cap);
    recorder.observe(Observation::Workspace(workspace));
    let mut stopped = stopped.or(recorder.failure.take());
    stopped.iter().for_each(|error| recorder.observe(Observation::Ended(Ending::Stopped(error.message.clone()))));

    let ignored =
        Vec::from_iter(crate::lock(&run.granted).folders.iter().flat_map(|folder| folder.git_ignored.clone()));
    if !ignored.is_empty() {
        result.git_ignored.get_or_insert_default().extend(ignored);
    }
    let duration = recorder.started.elapsed();
    result.set_evidence(recorder.fold.finish());
    let (mut evidence, meter) = (std::mem::take(&mut result.evidence), &run.gateway.meter);
    evidence.resources.iter_mut().for_each(|resources| resources.tier = plan.tier.to_string());
    if plan.tier == Tier::Protocol {
        evidence.l0_host_config_contamination = run.reads_own_config().then_some(true);
    }
    for offered in evidence.context.iter_mut().flat_map(|context| &mut context.available_skills).flatten() {
        offered.when_to_use =
            plan.catalog.skills.iter().find(|skill| skill.id == offered.id).map(|skill| skill.description.clone());
    }
    // An ad hoc run with a decider of the caller's own is no test to keep, even if nothing was asked this time.
    if run.order.purpose == Purpose::Skill && run.order.has_channel {
        evidence.non_deterministic = Some(true);
    }
    let wanted = assertions::all_of(&plan.scenario);

    if stopped.is_none() && evidence.mishap.is_none() {
        plan.review(&mut evidence, result.ablated == Some(true)).into_iter().for_each(|note| run.reporter.note(note));
        stopped = run.examine(&mut evidence, Roots { work: &mnt, scratchpad: &session }, cancel).err();
    }
    if let Some(error) = &stopped {
        (evidence.result, evidence.mishap) = (RunOutcome::Error, cause_of_stop(run, error).or(evidence.mishap));
        evidence.error_message.get_or_insert_with(|| error.message.clone());
    }
    // The agent says what it has spent only at the end of a turn.
    let is_understated = (stopped.is_some() || evidence.mishap.is_some())
        && meter.agents_usd() > evidence.cost_usd().unwrap_or_default();
    evidence.cost = meter.cost(if is_understated { Some(meter.agents_usd()) } else { evidence.cost_usd() });
    meter.overspending().into_iter().for_each(|note| run.reporter.note(note));
    let subject = Subject { evidence: &evidence, files: Some(&mnt), assertions: &wanted };
    let unanswered = stopped.as_ref().filter(|error| error.category == Category::Unanswered);
    let mut result = RunResult {
        assertions: match &run.rerun {
            _ if stopped.is_some() => Vec::new(),
            Some(rerun) => rerun.evaluate(&subject),
            None => subject.evaluate(plan.model_source()),
        },
        partial: stopped.is_some().then_some(true),
        unanswered_gate: unanswered
            .map(|error| UnansweredGate { message: error.message.clone(), hint: error.hint.clone() }),
        duration_ms: Some(duration.as_millis() as u64),
        evidence,
        ..result
    };
    // The agent's part was whole, so the other checks stand.
    if let Some(accident) = run.helpers_accident.get().filter(|_| result.evidence.mishap.is_none()) {
        result.evidence.mishap = Some(accident.mishap);
        result.evidence.error_message.get_or_insert_with(|| accident.why.clone());
    }
    let rewriter = run.gateway.scripted().and_then(|script| script.player().rewriter().cloned());
    if let (Some(rerun), Some(rewriter), Some(witness)) = (&run.rerun, rewriter, &recorder.witness) {
        rerun.report(&mut result, &rewriter, witness, [&session, &mnt], &run.reporter.scrubber);
    }
    result.conclude(&wanted, Vantage::Live);
    Ok((result, stopped))
}

/// The result of a run that met a full disk before its agent had started.
pub fn unstarted(mut recorder: Recorder, mut result: RunResult, error: Error) -> (RunResult, Option<Error>) {
    recorder.observe(Observation::Ended(Ending::Stopped(error.message.clone())));
    (result.partial, result.duration_ms) = (Some(true), Some(recorder.started.elapsed().as_millis() as u64));
    result.set_evidence(recorder.fold.finish());
    result.evidence.mishap = Some(Mishap::Infrastructure);
    result.conclude(&[], Vantage::Live);
    (result, Some(error.hint("Make room with `cowork prune`, or pass --run-dir with a folder on another disk.")))
}

/// `None` for what the run has brought on itself, such as a gate with no answer.
fn cause_of_stop(run: &Run, error: &Error) -> Option<Mishap> {
    match run.helpers_accident.get() {
        _ if run.gateway.meter.overdrawn.initialized() => Some(Mishap::Budget),
        _ if *error == cancelled() => Some(Mishap::Cancelled),
        Some(accident) => Some(accident.mishap),
        None if error.category == Category::Runtime => Some(Mishap::Infrastructure),
        None => None,
    }
}

/// A relative path starts at the session root or, after a `cd`, most often in `outputs`.
fn scripts_run(recorder: &Recorder, [session, mnt]: [&Tree; 2]) -> Vec<String> {
    let read = |path: &String| {
        session.read(path, MAX_SCRIPT_BYTES).or_else(|_| mnt.read(&format!("outputs/{path}"), MAX_SCRIPT_BYTES)).ok()
    };
    recorder
        .fold
        .scripts_run()
        .iter()
        .filter_map(read)
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .collect()
}
