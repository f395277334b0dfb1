//! The `Runs` service.

use super::streams::{self, Events, RunStream};
use super::unary::Reply;
use super::{Api, failure, refusal, settings_of, unknown_run};
use crate::blocking;
use crate::run::Screen;
use cowork_proto::v1;
use cowork_proto::v1::run_event::Event;
use futures_util::StreamExt;
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Streaming};

#[tonic::async_trait]
impl v1::runs_server::Runs for Api {
    type RunStream = Events<v1::RunEvent>;
    type WatchRunStream = Events<v1::RunEvent>;
    type WatchStatusStream = Events<v1::RunStatus>;
    type TerminalStream = Events<v1::TerminalOutput>;

    async fn run(&self, request: Request<v1::RunRequest>) -> Reply<Self::RunStream> {
        Ok(self.launch(request.into_inner(), None)?.into_response(self.clone()))
    }

    async fn start_run(&self, request: Request<v1::RunRequest>) -> Reply<v1::RunStatus> {
        let mut run = self.launch(v1::RunRequest { detached: true, ..request.into_inner() }, None)?;
        while run
            .next(self)
            .await
            .transpose()?
            .is_some_and(|event| !matches!(event.event, Some(Event::Started(_) | Event::Queued(_))))
        {}
        self.0.hub.status(&run.run_id).map(Response::new).ok_or_else(|| unknown_run(&run.run_id))
    }

    async fn cancel_run(&self, request: Request<v1::CancelRunRequest>) -> Reply<v1::CancelRunResponse> {
        let run_id = &request.get_ref().run_id;
        match self.0.hub.cancel(run_id) {
            true => Ok(Response::new(v1::CancelRunResponse {})),
            false => Err(refusal(Code::NotFound, format!("{run_id} is not running"))),
        }
    }

    async fn get_run(&self, request: Request<v1::GetRunRequest>) -> Reply<v1::GetRunResponse> {
        let v1::GetRunRequest { run_id, caller } = request.into_inner();
        if let Some(known) = self.0.hub.run(&run_id) {
            return Ok(Response::new(known));
        }
        let settings = caller.map(|caller| settings_of(Some(caller))).transpose()?;
        let stored = blocking(|| self.0.index.stored_run(&run_id, settings.as_ref())).map_err(failure)?;
        stored.map(Response::new).ok_or_else(|| unknown_run(&run_id))
    }

    async fn list_runs(&self, request: Request<v1::ListRunsRequest>) -> Reply<v1::ListRunsResponse> {
        let request = request.into_inner();
        let mut runs = self.0.hub.statuses(&super::real_scope(request.scope));
        runs.retain(|run| request.include_ended || !run.has_ended());
        Ok(Response::new(v1::ListRunsResponse { runs }))
    }

    async fn send_turn(&self, request: Request<v1::SendTurnRequest>) -> Reply<v1::SendTurnResponse> {
        let (hub, v1::SendTurnRequest { run_id, text, last }) = (&self.0.hub, request.into_inner());
        hub.status(&run_id).ok_or_else(|| unknown_run(&run_id))?;
        let closed = || {
            refusal(
                Code::FailedPrecondition,
                format!("{run_id} takes no more turns; only an interactive run does, until its last"),
            )
        };
        let turns = hub.turns(&run_id, false).ok_or_else(closed)?;
        if !text.trim().is_empty() {
            turns.try_send(text).map_err(|error| match error {
                TrySendError::Full(_) => {
                    refusal(Code::ResourceExhausted, format!("{run_id} has too many messages waiting"))
                }
                TrySendError::Closed(_) => closed(),
            })?;
        }
        hub.turns(&run_id, last);
        Ok(Response::new(v1::SendTurnResponse {}))
    }

    async fn watch_run(&self, request: Request<v1::WatchRunRequest>) -> Reply<Self::WatchRunStream> {
        let v1::WatchRunRequest { run_id, after } = request.into_inner();
        let reader = self.0.hub.events(&run_id, after).ok_or_else(|| unknown_run(&run_id))?;
        Ok(RunStream { run_id, reader, skips_gaps: false, _cancel_on_drop: None }.into_response(self.clone()))
    }

    async fn watch_status(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStatusStream> {
        let unknown = super::unknown_scope(&request.get_ref().scope);
        self.0.hub.watch_status(super::real_watch(request.into_inner())).map(streams::scoped).ok_or(unknown)
    }

    async fn replay(&self, request: Request<v1::ReplayRequest>) -> Reply<v1::ReplayResponse> {
        let mut request = request.into_inner();
        let settings = settings_of(request.caller.take())?;
        Ok(Response::new(blocking(|| super::replay::replay(&request, &settings)).map_err(failure)?))
    }

    async fn terminal(&self, request: Request<Streaming<v1::TerminalInput>>) -> Reply<Self::TerminalStream> {
        let mut input = request.into_inner();
        let first = input.message().await?.unwrap_or_default();
        let (start, size) = (first.start.zip(first.size))
            .ok_or_else(|| refusal(Code::InvalidArgument, "the first message needs `start` and `size`"))?;
        let (output, shown) = mpsc::channel(16);
        let start = v1::RunRequest { detached: false, purpose: v1::run_request::Purpose::Chat.into(), ..start };
        let run = self.launch(start, Some(Screen { size, input, output }))?;
        let named = v1::TerminalOutput { run_id: run.run_id.clone(), ..v1::TerminalOutput::default() };
        let refused = run.into_response(self.clone()).into_inner().filter_map(async |event| event.err().map(Err));
        Ok(Response::new(stream::iter([named]).chain(ReceiverStream::new(shown)).map(Ok).chain(refused).boxed()))
    }
}
