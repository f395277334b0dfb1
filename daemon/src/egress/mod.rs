//! A run's only way out: an HTTP proxy that enforces the allow-list, and the model gateway behind it.

mod account;
mod authority;
mod call_failures;
mod live;
mod meter;
mod model_input;
mod proxy;
mod scripted;

pub use account::{Account, Budget, Pace};
pub use authority::Authority;
pub use call_failures::CallFailures;
pub use live::Live;
pub use meter::{Helper, Meter, ModelCall};
use model_input::ModelInput;
pub use proxy::{Proxy, Serving};
pub use scripted::Scripted;

use crate::observer::Observer;
use cowork_guest::{CA_BUNDLE_PATH, CA_PATH, PROXY_PORT};
use cowork_types::evidence::ending::Interruption;
use cowork_types::settings::Var;
use http_body_util::BodyExt;
use http_body_util::Limited;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};
use hyper::{Request, StatusCode};
use serde_json::{Value, json};
use std::sync::Arc;

const LOOPBACK_IS_DIRECT: (&str, &str) = ("NO_PROXY", "localhost,127.0.0.1,::1");
/// The field of a reply that holds the API's review of its tool calls.
const SAFEGUARD_RESULTS: &str = "safeguard_results";
/// Twice what the Messages API takes.
const MAX_CALL_BYTES: usize = 64 << 20;

type Response = hyper::Response<reqwest::Body>;

#[derive(Clone)]
pub struct Gateway {
    source: Arc<Source>,
    pub meter: Arc<Meter>,
    pub model_input: Arc<ModelInput>,
}

pub enum Source {
    Live(Box<Live>),
    Scripted(Box<Scripted>),
}

impl Gateway {
    pub fn new(source: Source, budget_usd: Option<f64>, account: Option<&Account>) -> Self {
        let meter = Meter::new(budget_usd, account.cloned());
        Self { source: source.into(), meter, model_input: Arc::default() }
    }

    async fn answer(&self, request: Request<Incoming>, observer: &Observer) -> Response {
        let (began, is_model_call) = (std::time::SystemTime::now(), request.uri().path() == "/v1/messages");
        let refusal = || api_error(StatusCode::BAD_REQUEST, "This run's budget is spent");
        match &*self.source {
            _ if is_model_call && self.meter.permit_call().is_err() => refusal(),
            Source::Scripted(scripted) => {
                let response = scripted.answer(request, &self.model_input, observer).await;
                if is_model_call { self.meter.tap(began, response, None, None) } else { response }
            }
            Source::Live(live) if is_model_call => {
                let (parts, body) = request.into_parts();
                let Ok(body) = Limited::new(body, MAX_CALL_BYTES).collect().await.map(|body| body.to_bytes()) else {
                    return api_error(StatusCode::PAYLOAD_TOO_LARGE, "The request is too large, or broke off");
                };
                self.model_input.add(&body);
                let Ok(ticket) = self.meter.admit_call().await else { return refusal() };
                let (response, watched) =
                    live.call(Request::from_parts(parts, body), self.meter.pace(), observer).await;
                self.meter.tap(began, response, Some(watched), ticket)
            }
            Source::Live(live) => live.forward(request.map(reqwest::Body::wrap), observer).await,
        }
    }

    /// Only a real model has any.
    pub fn call_failures(&self) -> Option<&CallFailures> {
        if let Source::Live(live) = &*self.source { Some(&live.call_failures) } else { None }
    }

    /// Resolves when the model has been silent for too long.
    pub async fn silence(&self) -> Interruption {
        match self.call_failures() {
            Some(call_failures) => call_failures.silence.wait().await.clone(),
            None => std::future::pending().await,
        }
    }

    pub fn scripted(&self) -> Option<&Scripted> {
        if let Source::Scripted(scripted) = &*self.source { Some(scripted) } else { None }
    }

    /// What a program in the sandbox needs to find the proxy and trust it.
    pub fn sandbox_environment(&self) -> Vec<(String, String)> {
        let proxy = cowork_guest::proxy_url(PROXY_PORT);
        let mut env = in_both_cases(&[("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), LOOPBACK_IS_DIRECT]);
        env.push(("NODE_EXTRA_CA_CERTS".into(), CA_PATH.into()));
        env.extend(
            ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"]
                .map(|name| (name.into(), CA_BUNDLE_PATH.into())),
        );
        env
    }

    pub fn host_environment(&self, proxy: &str, certificates: &std::path::Path) -> Vec<(String, String)> {
        let trust = ("NODE_EXTRA_CA_CERTS".into(), certificates.to_string_lossy().into());
        in_both_cases(&[("HTTPS_PROXY", proxy), LOOPBACK_IS_DIRECT])
            .into_iter()
            .chain([trust])
            .chain(self.credential())
            .chain(self.provider_environment().into_iter().flatten().cloned())
            .collect()
    }

    /// The gateway does not see the calls to a provider, so there the agent must keep to the budget itself.
    pub fn budget_flag(&self) -> Option<String> {
        self.provider_environment().and(self.meter.budget_usd()).map(|usd| format!("--max-budget-usd={usd}"))
    }

    fn provider_environment(&self) -> Option<&[(String, String)]> {
        if let Source::Live(live) = &*self.source { live.provider_environment.as_deref() } else { None }
    }

    /// What makes the agent believe that it has one. `None` when it is to use the user's own login.
    pub fn credential(&self) -> Option<(String, String)> {
        match &*self.source {
            Source::Live(live) => live.kind.map(|kind| (kind.name().into(), live.placeholder.clone())),
            Source::Scripted(_) => Some((Var::ApiKey.name().into(), placeholder(Var::ApiKey))),
        }
    }
}

fn in_both_cases(variables: &[(&str, &str)]) -> Vec<(String, String)> {
    let both =
        |(name, value): &(&str, &str)| [name.to_string(), name.to_lowercase()].map(|name| (name, value.to_string()));
    variables.iter().flat_map(both).collect()
}

/// Random, and shaped like a credential of that kind, since the agent behaves differently for each.
fn placeholder(kind: Var) -> String {
    format!(
        "sk-ant-{}-placeholder-{}",
        if kind == Var::ApiKey { "api03" } else { "oat01" },
        uuid::Uuid::new_v4().simple()
    )
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

fn json_reply(status: StatusCode, body: &Value) -> Response {
    reply(status, "application/json", body.to_string())
}

/// An error in the shape of the Messages API.
fn api_error(status: StatusCode, message: &str) -> Response {
    let kind = match status {
        StatusCode::NOT_FOUND => "not_found_error",
        StatusCode::BAD_REQUEST => "invalid_request_error",
        _ => "api_error",
    };
    json_reply(status, &json!({"type": "error", "error": {"type": kind, "message": message}}))
}

/// For a request that goes nowhere. Telemetry is accepted, or the agent would store it in the session to send it again.
fn unserved(path: &str) -> Response {
    match path.starts_with("/api/event_logging/") {
        true => json_reply(StatusCode::OK, &json!({})),
        false => api_error(StatusCode::NOT_FOUND, "Not found"),
    }
}

/// Removes the headers that concern one connection only.
fn strip_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_ascii_lowercase()).collect();
    let always = [
        "connection",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    for name in listed.iter().map(String::as_str).chain(always) {
        headers.remove(name);
    }
}

/// Sends a request on to `url` and its response back, streaming both bodies.
async fn relay<B>(client: &reqwest::Client, url: url::Url, request: Request<B>) -> reqwest::Result<Response>
where
    B: hyper::body::Body<Data = bytes::Bytes, Error: std::error::Error + Send + Sync> + Send + Sync + 'static,
{
    let (mut parts, body) = request.into_parts();
    strip_hop_headers(&mut parts.headers);
    let mut response = Response::from(
        client.request(parts.method, url).headers(parts.headers).body(reqwest::Body::wrap(body)).send().await?,
    );
    strip_hop_headers(response.headers_mut());
    *response.version_mut() = hyper::Version::HTTP_11;
    Ok(response)
}
