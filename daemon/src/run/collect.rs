//! After the sandbox is gone: look at the files, fold the evidence, and judge it.

use super::recorder::Recorder;
use super::{Aftermath, Finished, Purpose, Run, filing};
use cowork_core::assertions::{self, Subject, conflicts};
use cowork_core::evidence::capabilities::{Capabilities, MAX_SCRIPT_BYTES};
use cowork_core::evidence::files::{Files, Tree};
use cowork_core::evidence::workspace::Workspace;
use cowork_core::evidence::{Ending, Evidence, Observation};
use cowork_core::json::name_of;
use cowork_core::plan::MountKind;
use cowork_core::plan::tree::git_head;
use cowork_core::result::{FORMAT_OWNER, RunResult, UnansweredGate};
use cowork_core::run_dir::RunDir;
use cowork_core::session::Mode;
use cowork_core::verdict::Vantage;
use cowork_core::{Category, Result};
use std::path::PathBuf;

pub fn conclude(run: &Run, mut recorder: Recorder, aftermath: Aftermath) -> Result<Finished> {
    let (plan, mnt) = (&run.plan, run.work_root()?);
    let Aftermath { session, probe, stopped } = aftermath;
    let scripts = scripts_run(&recorder, [&session, &mnt]);
    recorder.observe(Observation::Capabilities(Capabilities {
        probe,
        required: plan.scenario.requires_capabilities.clone(),
        scripts,
    }));
    let workspace =
        Workspace::survey(&session, &mnt, plan.visible_roots(), plan.roots_with_mode(Mode::R), run.hash_cap);
    recorder.observe(Observation::Workspace(workspace));
    let stopped = stopped.or(recorder.failure.take());
    stopped.iter().for_each(|error| recorder.observe(Observation::Ended(Ending::Stopped(error.message.clone()))));

    let (status, duration) = (recorder.status(), recorder.started.elapsed());
    let mut evidence = Evidence {
        lane: Some(plan.scenario.lane),
        effective_fidelity: Some(plan.tier.to_string()),
        ..recorder.fold.finish()
    };
    for offered in evidence.context.iter_mut().flat_map(|context| &mut context.available_skills).flatten() {
        offered.when_to_use =
            plan.catalog.skills.iter().find(|skill| skill.id == offered.id).map(|skill| skill.description.clone());
    }
    // An ad hoc run with a decider of the caller's own is no test to keep, even if nothing was asked this time.
    if run.order.purpose == Purpose::Skill && run.order.has_channel {
        evidence.non_deterministic = Some(true);
    }
    let wanted = assertions::all_of(&plan.scenario);
    conflicts::idle(&wanted, &evidence).into_iter().for_each(|note| run.reporter.note(note));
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
        ..identity(run)
    };
    let rewriter = run.gateway.scripted().and_then(|script| script.player().rewriter().cloned());
    if let (Some(rerun), Some(rewriter), Some(witness)) = (&run.rerun, rewriter, &recorder.witness) {
        rerun.report(&mut result, &rewriter, witness, [&session, &mnt], &run.reporter.scrubber);
    }
    result.conclude(&wanted, Vantage::Live);
    filing::file(run, &status, result).map(|finished| Finished { stopped, ..finished })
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

/// `None` unless every skill source is at one commit.
fn skill_commit(run: &Run) -> Option<String> {
    let sources = run.plan.mounts.iter().filter(|mount| mount.kind.is_plugin() || mount.kind == MountKind::Skill);
    let mut commits = sources.map(|mount| git_head(&mount.source, &run.order.settings).map(|head| head.commit));
    let first = commits.next()??;
    commits.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

/// What was run, and where.
fn identity(run: &Run) -> RunResult {
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let scenario = &run.plan.scenario;
    RunResult {
        generator: Some(FORMAT_OWNER.into()),
        mode: Some((if run.order.purpose == Purpose::Chat { "chat" } else { "run" }).into()),
        command: Some(name_of(run.order.purpose)),
        fingerprint: Some(run.fingerprint.clone()),
        skill_commit: skill_commit(run),
        scenario: scenario.name.clone(),
        prompt: Some(scenario.prompt.clone()),
        fidelity: scenario.fidelity.unwrap_or_default().to_string(),
        baseline: run.plan.baseline.app_version.clone(),
        model_source: Some(run.plan.model_source()),
        sandbox: Some(run.backend.facts()),
        execution: Some(serde_json::json!({"location": "local"})),
        run_label: run.order.label.clone(),
        turn: Some(run.turn()),
        ablated: run.order.overrides.ablates.then_some(true),
        out_dir: text(run.dir.0.clone()),
        work_dir: Some(text(run.dir.work_root())),
        outputs_dir: Some(text(run.dir.work_root().join("outputs"))),
        stderr_log_path: Some(text(run.dir.join(RunDir::AGENT_STDERR))),
        non_deterministic_terminal: Some(run.plan.on_unanswered.asks_someone()),
        ..RunResult::default()
    }
}
