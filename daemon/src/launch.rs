//! Turns a request into a run, on a task of its own.

use crate::Daemon;
use crate::hub::Reader;
use crate::model::ModelDecider;
use crate::run::{self, Pin, Purpose, Reporter, RunSpec, Screen};
use crate::workload::Work;
use cowork_plan::Overrides;
use cowork_proto::v1;
use cowork_proto::v1::run_request::{OnUnanswered as Policy, Purpose as Wanted};
use cowork_store::cassette::reassert::Choice;
use cowork_store::rerun;
use cowork_types::file_names::PINNED_PREFIX;
use cowork_types::job::Variant;
use cowork_types::settings::Settings;
use cowork_types::tier::OnUnanswered;
use cowork_types::{Error, Result, pattern};
use std::sync::Arc;
use tokio::sync::mpsc;
use tracing::Instrument;

const MAX_LABEL_CHARS: usize = 200;
const MAX_QUEUED_TURNS: usize = 16;

pub fn check(request: &v1::RunRequest) -> Result<()> {
    let is_bad_label = |label: &String| label.contains(char::is_control) || label.chars().count() > MAX_LABEL_CHARS;
    let is_bad_id = |id: &String| !pattern!(r"^[A-Za-z0-9_-]{1,100}$").is_match(id);
    let problems = [
        (
            request.label.as_ref().is_some_and(is_bad_label),
            format!("a label is one line of at most {MAX_LABEL_CHARS} characters"),
        ),
        (
            request.session_id.as_ref().is_some_and(is_bad_id),
            "a session id is up to 100 letters, digits, `_` and `-`".into(),
        ),
        (request.resume && request.session_id.is_none(), "resuming needs a session id".into()),
        (
            request.resume && request.ablate_skill,
            "a resumed session keeps its skills, so they cannot be ablated".into(),
        ),
        (
            request.rerun.is_some() && (request.interactive || request.resume),
            "a rerun takes its turns from its recording".into(),
        ),
        (request.rerun.is_some() && request.lane.is_some(), "a rerun stays on its recording's lane".into()),
        (request.max_budget_usd.is_some_and(|usd| usd.is_nan() || usd <= 0.0), "a budget is above 0".into()),
        (Policy::try_from(request.on_unanswered).is_err(), "this daemon does not know that `on_unanswered`".into()),
    ];
    problems.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(Error::usage(why)))
}

pub fn rerun_options(request: &v1::RunRequest) -> Option<rerun::Options> {
    request.rerun.clone().map(|options| rerun::Options {
        allows_stale: options.allow_stale,
        accepts: options.accept,
        baseline: request.baseline.clone(),
        session: options.session.map(Into::into),
        assertions: Choice::of_flags(options.recorded, options.reassert, options.assert_from.map(Into::into)),
    })
}

pub fn spec(request: v1::RunRequest, settings: Settings) -> Result<RunSpec> {
    check(&request)?;
    let on_unanswered = match request.on_unanswered() {
        Policy::Unspecified => None,
        Policy::Fail => Some(OnUnanswered::Fail),
        Policy::First => Some(OnUnanswered::First),
        Policy::Wait => Some(OnUnanswered::Wait),
        Policy::Llm => Some(OnUnanswered::Llm),
        Policy::Person | Policy::Program => Some(OnUnanswered::Prompt),
    };
    let purpose = match request.purpose() {
        _ if request.rerun.is_some() => Purpose::Rerun,
        Wanted::Unspecified => Purpose::Run,
        Wanted::Record => Purpose::Record,
        Wanted::Skill => Purpose::Skill,
        Wanted::Chat => Purpose::Chat,
        Wanted::Check => Purpose::Check,
    };
    let (rerun, lane) = (rerun_options(&request), request.lane.as_deref().map(str::parse).transpose()?);
    let has_channel = request.on_unanswered() == Policy::Program;
    let pin = request.session_id.map(|id| Pin { id, resumes: request.resume, replaces: request.force });
    Ok(RunSpec {
        session_id: pin.as_ref().map_or_else(run::new_id, |pin| format!("{PINNED_PREFIX}{}", pin.id)),
        settings,
        scenario: request.scenario.into(),
        overrides: Overrides {
            model: request.model,
            on_unanswered,
            ablates: request.ablate_skill,
            is_offline: purpose == Purpose::Check,
            ..Overrides::default()
        },
        rerun,
        label: request.label,
        scenario_text: request.scenario_text,
        is_interactive: request.interactive,
        is_detached: request.detached,
        model_decider: ModelDecider::from(request.model_decider.unwrap_or_default()),
        budget_usd: request.max_budget_usd,
        account: None,
        timeout_ms: request.timeout_ms.try_into().ok(),
        variant: Variant { baseline: request.baseline, skill_dir: request.plugin_dir, lane },
        has_channel,
        purpose,
        pin,
        standby: None,
        ticket: Default::default(),
    })
}

/// Returns the run's id and its events. With a screen, the agent gets that in the place of the control protocol.
pub fn start(
    daemon: &Arc<Daemon>,
    spec: RunSpec,
    work: Work,
    job_id: Option<String>,
    screen: Option<Screen>,
) -> (String, Reader<v1::RunEvent>) {
    let (daemon, (turns, inbox)) = (Arc::clone(daemon), mpsc::channel(MAX_QUEUED_TURNS));
    let status = v1::RunStatus {
        run_id: spec.session_id.clone(),
        project: spec.settings.cwd.to_string_lossy().into(),
        label: spec.label.clone(),
        scenario_file: (spec.rerun.is_none() && spec.scenario_text.is_none())
            .then(|| spec.settings.absolute(&spec.scenario).to_string_lossy().into()),
        started_at_unix_ms: crate::epoch_ms().unsigned_abs(),
        job_id,
        ..v1::RunStatus::default()
    };
    let (run_id, reader) = daemon.hub.admit(status, spec.is_interactive.then_some(turns), work.cancel.clone());
    let (reporter, span) =
        (Reporter::new(Arc::clone(&daemon), &run_id, &spec.settings), tracing::info_span!("run", id = run_id));
    let task = async move {
        let outcome = match screen {
            Some(screen) => run::on_screen(&daemon, &spec, &reporter, screen, &work.cancel).await,
            None => run::run(&daemon, &spec, &reporter, inbox, &work.cancel).await,
        };
        reporter.end(outcome, work);
    };
    tokio::spawn(task.instrument(span));
    (run_id, reader)
}
