//! What is known of a run before it starts, and stands in its result however it ends.

use super::{Purpose, Run};
use crate::result_writer::ResultWriter;
use cowork_plan::mounts::MountKind;
use cowork_plan::source_tree::git_head;
use cowork_types::file_names;
use cowork_types::json::name_of;
use cowork_types::json::to_value;
use cowork_types::result::FORMAT_OWNER;
use cowork_types::result::RunResult;
use cowork_types::session::Mode;
use serde_json::json;
use std::path::PathBuf;

/// What was run, and where.
pub(super) fn identity(run: &Run) -> RunResult {
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let scenario = &run.plan.scenario;
    let mut result = RunResult {
        generator: Some(FORMAT_OWNER.into()),
        mode: Some((if run.spec.purpose == Purpose::Chat { "chat" } else { "run" }).into()),
        command: Some(name_of(run.spec.purpose)),
        fingerprint: Some(run.fingerprint.clone()),
        skill_commit: skill_commit(run),
        scenario: scenario.name.clone(),
        prompt: Some(scenario.prompt.clone()),
        fidelity: scenario.fidelity.unwrap_or_default().to_string(),
        baseline: run.plan.baseline.app_version.clone(),
        model_source: Some(run.plan.model_source()),
        sandbox: Some(run.facts()),
        execution: Some(json!({"location": "local"})),
        run_label: run.spec.label.clone(),
        git_ignored: Some(run.plan.git_ignored.clone()).filter(|paths| !paths.is_empty()),
        project: Some(text(run.spec.settings.cwd.clone())),
        turn: Some(run.turn()),
        ablated: run.spec.overrides.ablates.then_some(true),
        out_dir: text(run.dir.0.clone()),
        work_dir: Some(text(run.work_root.clone())),
        outputs_dir: Some(text(run.work_root.join("outputs"))),
        stderr_log_path: Some(text(run.dir.join(file_names::AGENT_STDERR))),
        non_deterministic_terminal: Some(run.plan.on_unanswered.asks_someone()),
        ..RunResult::default()
    };
    result.evidence.lane = Some(scenario.lane());
    result.evidence.effective_fidelity = Some(run.plan.tier.to_string());
    result
}

/// `None` unless every skill source is at one commit.
fn skill_commit(run: &Run) -> Option<String> {
    let sources = run.plan.mounts.iter().filter(|mount| mount.kind.is_plugin() || mount.kind == MountKind::Skill);
    let mut commits = sources.map(|mount| git_head(&mount.source, &run.spec.settings).map(|head| head.commit));
    let first = commits.next()??;
    commits.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

pub(super) fn result_writer(run: &Run, identity: &RunResult) -> ResultWriter {
    let settings = &run.spec.settings;
    let (branch, sha) = git_head(&settings.cwd, settings).map(|head| (head.branch, head.commit)).unzip();
    let mut identity = to_value(identity);
    run.reporter.scrubber.value(&mut identity);
    ResultWriter {
        runs_root: run.runs_root.clone(),
        dir: run.dir.0.clone(),
        turn: run.turn(),
        started_at_ms: crate::epoch_ms(),
        sandbox_cwd: run.launch.cwd.clone(),
        git: json!({"branch": branch, "sha": sha}),
        visible_roots: run.plan.visible_roots(),
        read_only_roots: run.plan.roots_with_mode(Mode::R),
        identity,
    }
}
