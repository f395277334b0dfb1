//! Turns a request into a run, on a task of its own.

use super::streams::RunStream;
use super::{Api, failure, settings_of, stopping};
use crate::model::ModelDecider;
use crate::run::{self, Pin, Purpose, Reporter, RunSpec, Screen};
use cowork_plan::Overrides;
use cowork_plan::matrix::Variant;
use cowork_proto::v1;
use cowork_proto::v1::run_request::{OnUnanswered as Policy, Purpose as Wanted};
use cowork_store::cassette::reassert::Choice;
use cowork_store::rerun;
use cowork_types::file_names::PINNED_PREFIX;
use cowork_types::tier::OnUnanswered;
use cowork_types::{Error, pattern};
use std::sync::Arc;
use tokio::sync::mpsc;
use tonic::Status;
use tracing::Instrument;

const MAX_LABEL_CHARS: usize = 200;
const MAX_QUEUED_TURNS: usize = 16;

fn problem(request: &v1::RunRequest) -> Option<String> {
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
        (request.max_budget_usd.is_some_and(|usd| usd.is_nan() || usd <= 0.0), "a budget is above 0".into()),
        (Policy::try_from(request.on_unanswered).is_err(), "this daemon does not know that `on_unanswered`".into()),
    ];
    problems.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

fn spec(request: v1::RunRequest) -> Result<RunSpec, Status> {
    problem(&request).map_or(Ok(()), |why| Err(failure(Error::usage(why))))?;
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
    };
    let has_channel = request.on_unanswered() == Policy::Program;
    let pin = request.session_id.map(|id| Pin { id, resumes: request.resume, replaces: request.force });
    Ok(RunSpec {
        session_id: pin.as_ref().map_or_else(run::new_id, |pin| format!("{PINNED_PREFIX}{}", pin.id)),
        settings: settings_of(request.caller)?,
        scenario: request.scenario.into(),
        overrides: Overrides {
            model: request.model,
            on_unanswered,
            ablates: request.ablate_skill,
            ..Overrides::default()
        },
        rerun: request.rerun.map(|options| rerun::Options {
            allows_stale: options.allow_stale,
            accepts: options.accept,
            baseline: request.baseline.clone(),
            session: options.session.map(Into::into),
            assertions: Choice::of_flags(options.recorded, options.reassert, options.assert_from.map(Into::into)),
        }),
        label: request.label,
        scenario_text: request.scenario_text,
        is_interactive: request.interactive,
        is_detached: request.detached,
        model_decider: ModelDecider::from(request.model_decider.unwrap_or_default()),
        budget_usd: request.max_budget_usd,
        variant: Variant { baseline: request.baseline, skill_dir: request.plugin_dir },
        has_channel,
        purpose,
        pin,
    })
}

impl Api {
    /// With a screen, the agent gets that in the place of the control protocol.
    pub(super) fn launch(&self, request: v1::RunRequest, screen: Option<Screen>) -> Result<RunStream, Status> {
        let (spec, daemon) = (spec(request)?, Arc::clone(&self.0));
        let work = daemon.workload.admit().ok_or_else(stopping)?;
        let (turns, inbox) = mpsc::channel(MAX_QUEUED_TURNS);
        let status = v1::RunStatus {
            run_id: spec.session_id.clone(),
            project: spec.settings.cwd.to_string_lossy().into(),
            label: spec.label.clone(),
            started_at_unix_ms: crate::epoch_ms().unsigned_abs(),
            ..v1::RunStatus::default()
        };
        let (run_id, reader) = daemon.hub.admit(status, spec.is_interactive.then_some(turns), work.cancel.clone());
        // A run that nobody is watching must stop spending.
        let cancel_on_drop = (!spec.is_detached).then(|| work.cancel.clone().drop_guard());
        let (reporter, span) =
            (Reporter::new(Arc::clone(&daemon), &run_id, &spec.settings), tracing::info_span!("run", id = run_id));
        let work = async move {
            let outcome = match screen {
                Some(screen) => run::on_screen(&daemon, &spec, &reporter, screen, &work.cancel).await,
                None => run::run(&daemon, &spec, &reporter, inbox, &work.cancel).await,
            };
            reporter.end(outcome, work);
        };
        tokio::spawn(work.instrument(span));
        Ok(RunStream { run_id, reader, skips_gaps: true, _cancel_on_drop: cancel_on_drop })
    }
}
