use super::{Api, BACKLOG, failure, note, settings_of, stopping};
use crate::agent::{self, Progress};
use crate::sandbox::image;
use cowork_core::Error;
use cowork_core::baseline::Baseline;
use cowork_proto::v1;
use cowork_proto::v1::setup_event::Event;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

type Events = ReceiverStream<Result<v1::SetupEvent, Status>>;

#[derive(Clone)]
struct Emitter(mpsc::Sender<Result<v1::SetupEvent, Status>>);

impl Emitter {
    fn emit(&self, event: Event) {
        let _ = self.0.try_send(Ok(v1::SetupEvent { event: Some(event) }));
    }
}

impl Api {
    /// Does the work as a job, which ends when its client leaves.
    fn stream<F>(&self, work: impl FnOnce(Emitter) -> F) -> Result<Response<Events>, Status>
    where
        F: Future<Output = cowork_core::Result<String>> + Send + 'static,
    {
        let job = self.0.jobs.admit().ok_or_else(stopping)?;
        let (events, stream) = mpsc::channel(BACKLOG);
        let work = work(Emitter(events.clone()));
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = work => outcome,
                () = job.cancel.cancelled() => Err(Error::runtime("the daemon was stopped")),
                () = events.closed() => return,
            };
            drop(job);
            let last = outcome.map(|done| v1::SetupEvent { event: Some(Event::Done(done)) });
            let _ = events.send(last.map_err(|error| failure(error).into())).await;
        });
        Ok(Response::new(stream.into()))
    }
}

#[tonic::async_trait]
impl v1::setup_server::Setup for Api {
    type FetchAgentStream = Events;
    type BuildImageStream = Events;

    async fn fetch_agent(&self, request: Request<v1::FetchAgentRequest>) -> Result<Response<Events>, Status> {
        let v1::FetchAgentRequest { caller, baseline } = request.into_inner();
        let settings = settings_of(caller)?;
        self.stream(|emitter| async move {
            let baseline = Baseline::load(if baseline.is_empty() { "latest" } else { &baseline })?;
            let report = |progress| match progress {
                Progress::Note(said) => emitter.emit(Event::Note(note(said))),
                Progress::Download(download) => emitter.emit(Event::Download(download)),
            };
            Ok(agent::resolve(&baseline, &settings, &report).await?.to_string_lossy().into_owned())
        })
    }

    async fn build_image(&self, request: Request<v1::BuildImageRequest>) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let settings = settings_of(request.caller.take())?;
        self.stream(|emitter| async move {
            image::build(request, &settings, &|output| emitter.emit(Event::Output(output))).await
        })
    }
}
