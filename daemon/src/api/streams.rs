//! The hub's readers as gRPC streams. They are pulled by the connection, so nothing queues for a slow client.

use super::{Api, failure, refusal, settings_of, stopping};
use crate::hub::{Gap, Reader, Scoped, Subscription};
use crate::launch;
use crate::run::Screen;
use cowork_proto::v1;
use cowork_proto::v1::run_event::Event;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio_util::sync::DropGuard;
use tonic::{Code, Response, Status};

pub type Events<T> = BoxStream<'static, Result<T, Status>>;

pub fn out_of_range() -> Status {
    refusal(Code::OutOfRange, "the events after this cursor are not kept; subscribe again with none")
}

pub fn scoped<T: Scoped + 'static>(subscription: Subscription<T>) -> Response<Events<T>> {
    let step = async |subscription: Option<Subscription<T>>| {
        let mut subscription = subscription?;
        match subscription.next().await {
            Some(Ok(event)) => Some((Ok(event), Some(subscription))),
            Some(Err(Gap)) => Some((Err(out_of_range()), None)),
            None => (!subscription.is_over()).then(|| (Err(stopping()), None)),
        }
    };
    Response::new(stream::unfold(Some(subscription), step).boxed())
}

pub struct RunStream {
    pub run_id: String,
    pub reader: Reader<v1::RunEvent>,
    /// The client that asked for the run must get its result, however slowly it reads.
    pub skips_gaps: bool,
    /// Cancels the run when the stream is dropped.
    pub _cancel_on_drop: Option<DropGuard>,
}

impl RunStream {
    /// `None` after the result. A run that was refused ends with the reason.
    pub async fn next(&mut self, api: &Api) -> Option<Result<v1::RunEvent, Status>> {
        loop {
            match self.reader.next().await {
                Some(Err(Gap)) if self.skips_gaps => self.reader.skip_gap(),
                Some(event) => return Some(event.map_err(|Gap| out_of_range())),
                None => {
                    let refused = api
                        .0
                        .hub
                        .status(&self.run_id)
                        .filter(|status| status.state() == v1::run_status::State::Refused);
                    return refused?.failure.map(|failure| Err(failure.into()));
                }
            }
        }
    }

    pub fn into_response(self, api: Api) -> Response<Events<v1::RunEvent>> {
        let step = async |state: Option<(Self, Api)>| {
            let (mut run, api) = state?;
            let event = run.next(&api).await?;
            let is_last = matches!(&event, Err(_) | Ok(v1::RunEvent { event: Some(Event::Finished(_)), .. }));
            Some((event, (!is_last).then_some((run, api))))
        };
        Response::new(stream::unfold(Some((self, api)), step).boxed())
    }
}

impl Api {
    /// Starts a run that is part of no job.
    pub(super) fn launch(&self, mut request: v1::RunRequest, screen: Option<Screen>) -> Result<RunStream, Status> {
        let settings = settings_of(request.caller.take())?;
        let spec = launch::spec(request, settings).map_err(failure)?;
        let work = self.0.workload.admit().ok_or_else(stopping)?;
        // A run that nobody is watching must stop spending.
        let cancel_on_drop = (!spec.is_detached).then(|| work.cancel.clone().drop_guard());
        let (run_id, reader) = launch::start(&self.0, spec, work, None, screen);
        Ok(RunStream { run_id, reader, skips_gaps: true, _cancel_on_drop: cancel_on_drop })
    }
}
