use super::{Api, failure, stopping};
use cowork_proto::v1;
use cowork_types::Error;
use tonic::{Request, Response, Status};

#[tonic::async_trait]
impl v1::daemon_server::Daemon for Api {
    async fn get_status(&self, _: Request<v1::GetStatusRequest>) -> Result<Response<v1::DaemonStatus>, Status> {
        let daemon = &self.0;
        let active_jobs = daemon.workload.count().ok_or_else(stopping)?;
        let runs = daemon.hub.statuses(&v1::Scope::default()).into_iter();
        let active_runs = runs.filter(|run| !run.has_ended()).map(|run| run.run_id).collect();
        Ok(Response::new(v1::DaemonStatus {
            version: daemon.version.into(),
            pid: std::process::id(),
            socket: daemon.address.socket.to_string_lossy().into(),
            uptime_ms: daemon.started_at.elapsed().unwrap_or_default().as_millis() as u64,
            active_jobs: active_jobs as u32,
            active_runs,
            indexed_runs: daemon.index.count(),
            queue: Some(daemon.queue_status()),
            pool: Some(crate::sandbox::pool_status(&daemon.pool)),
            standby: Some(daemon.standbys.status()),
        }))
    }

    async fn shutdown(&self, request: Request<v1::ShutdownRequest>) -> Result<Response<v1::ShutdownResponse>, Status> {
        self.0.workload.close(request.get_ref().force).map_err(|workload| {
            let busy = Error::runtime(format!("the daemon has {workload} job(s) in hand"));
            failure(
                busy.hint(
                    "Wait for them, or cancel them all with `cowork daemon stop --force`. `cowork jobs` lists them.",
                ),
            )
        })?;
        Ok(Response::new(v1::ShutdownResponse {}))
    }
}
