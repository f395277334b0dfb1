//! The gRPC services: requests become calls, and their progress becomes streams.

mod daemon;
mod discover;
mod editing;
mod gates;
mod history;
mod jobs;
mod layers;
mod lint;
mod models;
mod projects;
mod replay;
mod reports;
mod review;
mod runs;
mod setup;
mod streams;
mod unary;

use crate::Daemon;
use cowork_plan::environment;
use cowork_proto::v1;
use cowork_proto::v1::daemon_server::DaemonServer;
use cowork_proto::v1::gates_server::GatesServer;
use cowork_proto::v1::history_server::HistoryServer;
use cowork_proto::v1::jobs_server::JobsServer;
use cowork_proto::v1::models_server::ModelsServer;
use cowork_proto::v1::projects_server::ProjectsServer;
use cowork_proto::v1::reports_server::ReportsServer;
use cowork_proto::v1::review_server::ReviewServer;
use cowork_proto::v1::runs_server::RunsServer;
use cowork_proto::v1::setup_server::SetupServer;
use cowork_types::Error;
use cowork_types::settings::Settings;
use std::sync::Arc;
use tokio::net::UnixStream;
use tokio_stream::Stream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

/// How many events of a download or build wait for a slow client before progress is dropped.
const BACKLOG: usize = 1024;
/// Room for the largest scenario, written as JSON.
const MAX_REQUEST_BYTES: usize = 64 << 20;

#[derive(Clone)]
struct Api(Arc<Daemon>);

pub async fn serve(
    daemon: Arc<Daemon>,
    incoming: impl Stream<Item = std::io::Result<UnixStream>>,
    stop: CancellationToken,
) {
    let api = Api(daemon);
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<DaemonServer<Api>>().await;
    health.set_serving::<RunsServer<Api>>().await;
    health.set_serving::<GatesServer<Api>>().await;
    health.set_serving::<HistoryServer<Api>>().await;
    health.set_serving::<JobsServer<Api>>().await;
    health.set_serving::<ReportsServer<Api>>().await;
    health.set_serving::<ModelsServer<Api>>().await;
    health.set_serving::<ProjectsServer<Api>>().await;
    health.set_serving::<ReviewServer<Api>>().await;
    health.set_serving::<SetupServer<Api>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let served = tonic::transport::Server::builder()
        .layer(layers::log_calls())
        .layer(layers::count_as_use(Arc::clone(&api.0)))
        .add_service(health_service)
        .add_optional_service(reflection().build_v1().ok())
        .add_optional_service(reflection().build_v1alpha().ok())
        .add_service(DaemonServer::new(api.clone()))
        .add_service(RunsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(GatesServer::new(api.clone()))
        .add_service(HistoryServer::new(api.clone()))
        .add_service(JobsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(ReportsServer::new(api.clone()))
        .add_service(ModelsServer::new(api.clone()))
        .add_service(ProjectsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(ReviewServer::new(api.clone()))
        .add_service(SetupServer::new(api.clone()))
        .serve_with_incoming_shutdown(incoming, stop.cancelled())
        .await;
    if let Err(error) = served {
        tracing::error!(%error, "the server failed");
        api.0.workload.stop_admitting();
    }
}

/// With its links resolved, so that a project is the same to every client, however each has reached it.
fn real_folder(folder: String) -> String {
    let real = std::path::Path::new(&folder).is_absolute().then(|| std::fs::canonicalize(&folder).ok()).flatten();
    real.and_then(|real| real.into_os_string().into_string().ok()).unwrap_or(folder)
}

fn real_scope(scope: Option<v1::Scope>) -> v1::Scope {
    let v1::Scope { run_id, project } = scope.unwrap_or_default();
    v1::Scope { run_id, project: project.map(|folder| crate::blocking(|| real_folder(folder))) }
}

fn real_watch(request: v1::WatchRequest) -> v1::WatchRequest {
    v1::WatchRequest { scope: Some(real_scope(request.scope)), ..request }
}

fn settings_of(caller: Option<v1::Caller>) -> Result<Settings, Status> {
    let refusal = || failure(Error::usage("the request needs a `caller` with an absolute `cwd`"));
    let v1::Caller { cwd, env, read_dotenv, dotenv } =
        caller.filter(|it| it.cwd.starts_with('/')).ok_or_else(refusal)?;
    let read = || match real_folder(cwd).into() {
        cwd if read_dotenv || dotenv.is_some() => {
            environment::read_with_dotenv(cwd, env.into_iter().collect(), dotenv.as_deref(), &mut Vec::new())
        }
        cwd => Ok(environment::read_settings(cwd, env)),
    };
    Ok(crate::blocking(read).map_err(failure)?)
}

fn stopping() -> Status {
    Status::unavailable("the daemon is stopping")
}

fn refusal(code: Code, message: impl Into<String>) -> Status {
    failure(Error::usage(message)).with_code(code)
}

fn unknown_run(run_id: &str) -> Status {
    refusal(Code::NotFound, format!("the daemon knows no run {run_id}"))
}

fn unknown_scope(scope: &Option<v1::Scope>) -> Status {
    unknown_run(scope.as_ref().map_or("", v1::Scope::run_id))
}

fn failure(error: Error) -> v1::Failure {
    error.into()
}
