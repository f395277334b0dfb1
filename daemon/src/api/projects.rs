//! The `Projects` service.

use super::Api;
use super::lint::lint;
use super::unary::{Reply, for_caller};
use cowork_proto::v1;
use tonic::{Request, Status};

#[tonic::async_trait]
impl v1::projects_server::Projects for Api {
    async fn discover(&self, _: Request<v1::DiscoverRequest>) -> Reply<v1::DiscoverResponse> {
        Err(Status::unimplemented("this daemon does not discover tests"))
    }

    async fn lint(&self, request: Request<v1::LintRequest>) -> Reply<v1::LintResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| lint(request, settings))
    }
}
