//! What every call goes through before it reaches its service.

use crate::Daemon;
use std::sync::Arc;
use tonic::body::Body;
use tower::util::MapRequestLayer;

type Request = hyper::Request<Body>;

/// Logs the method alone: a request's body holds the caller's credential.
pub fn log_calls() -> MapRequestLayer<impl Fn(Request) -> Request + Clone> {
    MapRequestLayer::new(|request: Request| {
        // Every client begins with GetStatus, which would drown the rest.
        if !request.uri().path().ends_with("/GetStatus") {
            tracing::info!(method = request.uri().path(), "call");
        }
        request
    })
}

/// Any call puts off the exit of an idle daemon.
pub fn count_as_use(daemon: Arc<Daemon>) -> MapRequestLayer<impl Fn(Request) -> Request + Clone> {
    MapRequestLayer::new(move |request: Request| {
        daemon.workload.touch();
        request
    })
}
