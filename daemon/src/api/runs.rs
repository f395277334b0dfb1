use super::{Api, BACKLOG, failure, settings_of, stopping};
use crate::run::{self, Order, Reporter};
use cowork_core::plan::Overrides;
use cowork_core::scenario::OnUnanswered;
use cowork_core::scrub::Scrubber;
use cowork_core::tape::rerun;
use cowork_proto::v1;
use cowork_proto::v1::run_event::Event;
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};
use tracing::Instrument;

#[tonic::async_trait]
impl v1::runs_server::Runs for Api {
    type RunStream = ReceiverStream<Result<v1::RunEvent, Status>>;

    async fn run(&self, request: Request<v1::RunRequest>) -> Result<Response<Self::RunStream>, Status> {
        let request = request.into_inner();
        let on_unanswered = match request.on_unanswered() {
            v1::run_request::OnUnanswered::Unspecified => None,
            v1::run_request::OnUnanswered::Fail => Some(OnUnanswered::Fail),
            v1::run_request::OnUnanswered::First => Some(OnUnanswered::First),
        };
        let order = Order {
            run_id: run::new_id(),
            settings: settings_of(request.caller)?,
            scenario: request.scenario.into(),
            overrides: Overrides { model: request.model, on_unanswered, has_tape: false },
            rerun: request.rerun.map(|options| rerun::Options {
                is_strict: options.strict,
                fails_on_drift: options.fail_on_skill_drift,
                session: options.session.map(Into::into),
                reasserts: options.reassert || options.assert_from.is_some(),
                source: options.assert_from.map(Into::into),
            }),
            label: request.label,
            scenario_text: request.scenario_text,
            is_recording: request.for_recording,
        };
        let job = self.0.jobs.admit(Some(&order.run_id)).ok_or_else(stopping)?;
        let (events, stream) = mpsc::channel(BACKLOG);
        let (daemon, span) = (Arc::clone(&self.0), tracing::info_span!("run", id = order.run_id));
        let work = async move {
            let reporter = Reporter::new(&order.run_id, events.clone(), Scrubber::new(&order.settings));
            // A run that nobody is watching must stop spending.
            let abandoned = async {
                events.closed().await;
                job.cancel.cancel();
                std::future::pending().await
            };
            let outcome = tokio::select! {
                outcome = run::run(&daemon, &order, &reporter, &job.cancel) => outcome,
                never = abandoned => never,
            };
            drop(job);
            let last = match outcome {
                Ok(run::Finished { pass, result_json, transcript, stopped }) => {
                    tracing::info!(pass, stopped = stopped.is_some(), "finished");
                    let stopped = stopped.map(|error| failure(reporter.scrubbed(error)));
                    Ok(reporter.event(Event::Finished(v1::RunFinished { pass, result_json, transcript, stopped })))
                }
                Err(error) => {
                    let error = reporter.scrubbed(error);
                    tracing::warn!(error = error.message, "refused");
                    Err(failure(error).into())
                }
            };
            let _ = events.send(last).await;
        };
        tokio::spawn(work.instrument(span));
        Ok(Response::new(stream.into()))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Result<Response<v1::CancelRunResponse>, Status> {
        match self.0.jobs.cancel_run(&request.get_ref().run_id) {
            true => Ok(Response::new(v1::CancelRunResponse {})),
            false => Err(Status::not_found("no such run is running")),
        }
    }
}
