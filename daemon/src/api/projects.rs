//! The `Projects` service.

use super::discover::discover;
use super::lint::lint;
use super::unary::{Reply, for_caller};
use super::{Api, editing};
use cowork_proto::v1;
use tonic::Request;

#[tonic::async_trait]
impl v1::projects_server::Projects for Api {
    async fn discover(&self, request: Request<v1::DiscoverRequest>) -> Reply<v1::DiscoverResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| discover(&request, settings))
    }

    async fn lint(&self, request: Request<v1::LintRequest>) -> Reply<v1::LintResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| lint(request, settings))
    }

    async fn complete(&self, request: Request<v1::CursorRequest>) -> Reply<v1::CompletionsResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| editing::complete(&request, settings))
    }

    async fn describe(&self, request: Request<v1::CursorRequest>) -> Reply<v1::DescribeResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| editing::describe(&request, settings))
    }

    async fn add_rules(&self, request: Request<v1::AddRulesRequest>) -> Reply<v1::AddRulesResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| editing::add_rules(&request, settings))
    }
}
