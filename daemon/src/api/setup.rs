use super::{Api, BACKLOG, failure, note, settings_of, stopping};
use crate::agent::{self, Progress};
use crate::checkup::{boundary, doctor};
use crate::sandbox::image;
use cowork_core::Error;
use cowork_core::baseline::Baseline;
use cowork_core::plan;
use cowork_core::scenario::Tier;
use cowork_core::session::Session;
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
            Ok(agent::resolve(&baseline, Tier::Container, &settings, &report).await?.to_string_lossy().into_owned())
        })
    }

    async fn diagnose(&self, request: Request<v1::DiagnoseRequest>) -> Result<Response<v1::DiagnoseResponse>, Status> {
        let v1::DiagnoseRequest { caller, tier } = request.into_inner();
        let (settings, _job) = (settings_of(caller)?, self.0.jobs.admit().ok_or_else(stopping)?);
        let known = if tier.is_empty() { Ok(Tier::default()) } else { serde_json::from_value(tier.clone().into()) };
        let tier = known.map_err(|_| failure(Error::usage(format!("there is no tier named {tier:?}"))))?;
        Ok(Response::new(v1::DiagnoseResponse {
            checks: doctor::examine(&self.0, tier, &settings).await.map_err(failure)?,
        }))
    }

    async fn check_boundary(
        &self,
        request: Request<v1::CheckBoundaryRequest>,
    ) -> Result<Response<v1::CheckBoundaryResponse>, Status> {
        let v1::CheckBoundaryRequest { caller, baseline, session } = request.into_inner();
        let (settings, _job) = (settings_of(caller)?, self.0.jobs.admit().ok_or_else(stopping)?);
        let probed = async {
            let baseline = Baseline::load(if baseline.is_empty() { "latest" } else { &baseline })?;
            let session = session.map(|file| Session::load(&settings.path(&file, &settings.cwd)?)).transpose()?;
            boundary::check(&self.0, plan::allowlist(&session.unwrap_or_default(), &baseline), &settings).await
        };
        Ok(Response::new(probed.await.map_err(failure)?))
    }

    async fn build_image(&self, request: Request<v1::BuildImageRequest>) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let settings = settings_of(request.caller.take())?;
        self.stream(|emitter| async move {
            image::build(request, &settings, &|output| emitter.emit(Event::Output(output))).await
        })
    }
}
