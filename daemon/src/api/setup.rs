use super::{Api, BACKLOG, failure, settings_of, stopping};
use crate::agent;
use crate::blocking;
use crate::checkup::{boundary, doctor};
use crate::progress::Progress;
use crate::sync::Draft;
use cowork_plan::resolve;
use cowork_proto::v1;
use cowork_proto::v1::build_image_request::Variant;
use cowork_proto::v1::manage_vm_request::Action;
use cowork_proto::v1::setup_event::Event;
use cowork_sandbox::{docker::image, lima};
use cowork_types::Error;
use cowork_types::baseline::Baseline;
use cowork_types::settings::Settings;
use cowork_types::tier::{Lane, Tier};
use cowork_types::views::toolchain::{PartStatus, ToolchainPruning, ToolchainStatus};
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

    fn report(&self, progress: Progress) {
        self.emit(match progress {
            Progress::Note(said) => Event::Note(said.into()),
            Progress::Download(download) => Event::Download(download),
        });
    }
}

fn load(baseline: &str, settings: &Settings) -> cowork_types::Result<Baseline> {
    blocking(|| cowork_plan::baselines::load(if baseline.is_empty() { "latest" } else { baseline }, settings))
}

fn lane_named(name: Option<String>) -> Result<Option<Lane>, Status> {
    let unknown = |name| failure(Error::usage(format!("there is no lane named {name:?}"))).into();
    name.map(|name| serde_json::from_value(name.clone().into()).map_err(|_| unknown(name))).transpose()
}

impl Api {
    /// Does the work as a job, which ends when its client leaves.
    fn stream<F>(&self, work: impl FnOnce(Emitter) -> F) -> Result<Response<Events>, Status>
    where
        F: Future<Output = cowork_types::Result<String>> + Send + 'static,
    {
        let admitted = self.0.workload.admit().ok_or_else(stopping)?;
        let (events, stream) = mpsc::channel(BACKLOG);
        let work = work(Emitter(events.clone()));
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = work => outcome,
                () = admitted.cancel.cancelled() => Err(Error::runtime("the daemon was stopped")),
                () = events.closed() => return,
            };
            drop(admitted);
            let last = outcome.map(|done| v1::SetupEvent { event: Some(Event::Done(done)) });
            let _ = events.send(last.map_err(|error| failure(error).into())).await;
        });
        Ok(Response::new(stream.into()))
    }
}

#[tonic::async_trait]
impl v1::setup_server::Setup for Api {
    type FetchAgentStream = Events;
    type FetchToolchainStream = Events;
    type BuildImageStream = Events;

    async fn fetch_agent(&self, request: Request<v1::FetchAgentRequest>) -> Result<Response<Events>, Status> {
        let v1::FetchAgentRequest { caller, baseline } = request.into_inner();
        let settings = settings_of(caller)?;
        self.stream(|emitter| async move {
            let baseline = load(&baseline, &settings)?;
            let report = |progress| emitter.report(progress);
            Ok(agent::fetch(&baseline, &settings, &report).await?.to_string_lossy().into_owned())
        })
    }

    async fn fetch_toolchain(&self, request: Request<v1::FetchToolchainRequest>) -> Result<Response<Events>, Status> {
        let v1::FetchToolchainRequest { caller, lane, core_only } = request.into_inner();
        let settings = settings_of(caller)?;
        let lanes = lane_named(lane)?.map_or(vec![Lane::Local, Lane::Remote], |lane| vec![lane]);
        self.stream(|emitter| async move {
            let report = |progress| emitter.report(progress);
            Ok(crate::toolchain::fetch_ahead(&lanes, core_only, &settings, &report).await?.to_string_lossy().into())
        })
    }

    async fn get_toolchain(
        &self,
        request: Request<v1::GetToolchainRequest>,
    ) -> Result<Response<v1::GetToolchainResponse>, Status> {
        let settings = settings_of(request.into_inner().caller)?;
        let ToolchainStatus { id, path, parts, bytes, other_bytes } =
            blocking(|| cowork_store::toolchain::status(&settings)).map_err(failure)?;
        let part = |PartStatus { id, is_core, bytes }| v1::get_toolchain_response::Part { id, is_core, bytes };
        let parts = parts.into_iter().map(part).collect();
        Ok(Response::new(v1::GetToolchainResponse { id, path, parts, bytes, other_bytes }))
    }

    async fn prune_toolchain(
        &self,
        request: Request<v1::PruneToolchainRequest>,
    ) -> Result<Response<v1::PruneToolchainResponse>, Status> {
        let v1::PruneToolchainRequest { caller, old_only } = request.into_inner();
        let (settings, _job) = (settings_of(caller)?, self.0.workload.admit().ok_or_else(stopping)?);
        if !old_only {
            self.0.pool.close().await;
        }
        let ToolchainPruning { removed, in_use, freed_bytes } =
            blocking(|| cowork_store::toolchain::prune(old_only, &settings)).map_err(failure)?;
        Ok(Response::new(v1::PruneToolchainResponse { removed, in_use, freed_bytes }))
    }

    async fn diagnose(&self, request: Request<v1::DiagnoseRequest>) -> Result<Response<v1::DiagnoseResponse>, Status> {
        let v1::DiagnoseRequest { caller, tier } = request.into_inner();
        let (settings, _job) = (settings_of(caller)?, self.0.workload.admit().ok_or_else(stopping)?);
        let known = if tier.is_empty() { Ok(Tier::default()) } else { serde_json::from_value(tier.clone().into()) };
        let tier = known.map_err(|_| failure(Error::usage(format!("there is no tier named {tier:?}"))))?;
        Ok(Response::new(v1::DiagnoseResponse {
            checks: doctor::examine(self.0.sandboxes(), tier, &settings).await.map_err(failure)?,
        }))
    }

    async fn check_boundary(
        &self,
        request: Request<v1::CheckBoundaryRequest>,
    ) -> Result<Response<v1::CheckBoundaryResponse>, Status> {
        let v1::CheckBoundaryRequest { caller, baseline, session } = request.into_inner();
        let (settings, _job) = (settings_of(caller)?, self.0.workload.admit().ok_or_else(stopping)?);
        let probed = async {
            let baseline = load(&baseline, &settings)?;
            let session = session
                .map(|file| {
                    blocking(|| cowork_plan::scenario_file::load_session(&settings.path(&file, &settings.cwd)?))
                })
                .transpose()?;
            let allowlist = resolve::allowlist(&session.unwrap_or_default(), &baseline);
            boundary::check(self.0.sandboxes(), &baseline, allowlist, &settings).await
        };
        Ok(Response::new(probed.await.map_err(failure)?))
    }

    async fn manage_vm(&self, request: Request<v1::ManageVmRequest>) -> Result<Response<v1::ManageVmResponse>, Status> {
        let mut request = request.into_inner();
        let (settings, _job) = (settings_of(request.caller.take())?, self.0.workload.admit().ok_or_else(stopping)?);
        let managed = async {
            let (vm, mut pruned) =
                (crate::sandbox::virtual_machine(&load(&request.baseline, &settings)?, &settings)?, Vec::new());
            match request.action() {
                Action::Unspecified => {}
                Action::Init => vm.boot(&drop).await?,
                Action::Delete => vm.delete().await?,
                Action::Prune => pruned = vm.prune().await?,
            }
            let status = vm.status().await?;
            Ok(v1::ManageVmResponse { instance: vm.name, status, pruned, architecture: lima::GUEST_ARCH.into() })
        };
        Ok(Response::new(managed.await.map_err(failure)?))
    }

    async fn derive_baseline(
        &self,
        request: Request<v1::DeriveBaselineRequest>,
    ) -> Result<Response<v1::DeriveBaselineResponse>, Status> {
        let v1::DeriveBaselineRequest { caller, app, support } = request.into_inner();
        let (settings, _job) = (settings_of(caller)?, self.0.workload.admit().ok_or_else(stopping)?);
        let derived = async {
            let app = settings.path(app.as_deref().unwrap_or("/Applications/Claude.app"), &settings.cwd)?;
            let support =
                settings.path(support.as_deref().unwrap_or("~/Library/Application Support/Claude"), &settings.cwd)?;
            Draft::derive(&app, &support, &settings).await
        };
        let Draft { baseline, deltas, notes } = derived.await.map_err(failure)?;
        let notes = notes.into_iter().map(Into::into).collect();
        Ok(Response::new(v1::DeriveBaselineResponse { baseline_json: baseline.to_string(), deltas, notes }))
    }

    async fn build_image(&self, request: Request<v1::BuildImageRequest>) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let settings = settings_of(request.caller.take())?;
        let variant = match request.variant() {
            Variant::Unspecified => image::Variant::Core,
            Variant::Full => image::Variant::Full,
            Variant::Bare => image::Variant::Bare,
        };
        let lane = lane_named(request.lane.take())?.unwrap_or_default();
        let v1::BuildImageRequest { tag, base_image, build_args, network, platform, mut baselines, .. } = request;
        if !baselines.is_empty() && !settings.uses_pods() {
            let refusal =
                Error::usage("only an image for pods holds a baseline's agent").hint("Pass --sandbox kubernetes too.");
            return Err(failure(refusal).into());
        }
        baselines.extend((baselines.is_empty() && settings.uses_pods()).then(|| "latest".into()));
        self.stream(|emitter| async move {
            let (mut agents, report) = (Vec::new(), |progress| emitter.report(progress));
            for name in baselines {
                agents.push(agent::resolve(&load(&name, &settings)?, Tier::Container, &settings, &report).await?);
            }
            let request = image::Request { lane, variant, tag, base_image, build_args, network, platform, agents };
            image::build(request, &settings, &|output| emitter.emit(Event::Output(output))).await
        })
    }
}
