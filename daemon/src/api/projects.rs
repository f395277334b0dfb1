//! The `Projects` service.

use super::Api;
use super::discover::discover;
use super::lint::lint;
use super::unary::{Reply, for_caller};
use cowork_proto::v1;
use tonic::Request;

#[tonic::async_trait]
impl v1::projects_server::Projects for Api {
    async fn discover(&self, request: Request<v1::DiscoverRequest>) -> Reply<v1::DiscoverResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| discover(&request.targets, settings))
    }

    async fn lint(&self, request: Request<v1::LintRequest>) -> Reply<v1::LintResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| lint(request, settings))
    }
}
