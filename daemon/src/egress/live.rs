//! The `live` model source. The caller's credential is added here, outside the sandbox.

use super::call_failures::Call;
use super::{CallFailures, Pace, Response, api_error, placeholder, relay, unserved};
use crate::observer::Observer;
use crate::upstream::Upstream;
use cowork_types::error::Context;
use cowork_types::settings::provider::Provider;
use cowork_types::settings::{Settings, Var};
use cowork_types::tools::MODEL_HOST;
use cowork_types::{Error, Note, Result};
use http_body_util::BodyExt;
use http_body_util::Limited;
use hyper::body::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, StatusCode};
use std::sync::Arc;
use url::Url;

const MAX_ERROR_BYTES: usize = 1 << 20;

pub struct Live {
    /// With none, requests go out as the agent has signed them.
    pub(super) kind: Option<Var>,
    pub(super) placeholder: String,
    pub(super) call_failures: Arc<CallFailures>,
    /// For a cloud provider, which the agent calls by itself and not through the gateway.
    pub(super) provider_environment: Option<Vec<(String, String)>>,
    secret: String,
    /// The caller's `ANTHROPIC_BASE_URL`.
    own_base: Option<Url>,
    custom_headers: HeaderMap,
    client: reqwest::Client,
}

impl Live {
    pub fn new(settings: &Settings, upstream: &Upstream) -> Result<Self> {
        let provider = Provider::chosen(settings);
        let (kind, secret) = settings.credential().filter(|_| provider.is_none()).unwrap_or((Var::OauthToken, ""));
        if !secret.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(Error::usage(format!(
                "{} holds a line break or another character that no credential has",
                kind.name()
            ))
            .hint("Copy it again, on one line."));
        }
        let parse_base = |text| {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| Error::usage(format!("{} must start with https:// or http://", Var::BaseUrl.name())))
        };
        Ok(Self {
            kind: (!secret.is_empty()).then_some(kind),
            placeholder: placeholder(kind),
            call_failures: CallFailures::new(settings)?,
            provider_environment: provider.map(|provider| provider.environment(settings)),
            secret: secret.to_owned(),
            own_base: settings.get(Var::BaseUrl).map(parse_base).transpose()?,
            custom_headers: custom_headers(settings.get(Var::CustomHeaders).unwrap_or_default())?,
            client: upstream.client()?,
        })
    }

    /// `None` for what is not sent when the caller has an endpoint or a provider of their own, such as the agent's telemetry.
    fn destination(&self, path_and_query: &str) -> Option<Url> {
        let official = Url::parse(&format!("https://{MODEL_HOST}/{}", path_and_query.strip_prefix('/')?)).ok()?;
        let is_api = official.path().starts_with("/v1/");
        let Some(base) = &self.own_base else {
            return (is_api || self.provider_environment.is_none()).then_some(official);
        };
        let mut url = base.clone();
        url.set_path(&format!("{}{}", base.path().trim_end_matches('/'), official.path()));
        url.set_query(official.query());
        is_api.then_some(url)
    }

    /// Puts the credential wherever the placeholder stands for it.
    fn authorize(&self, headers: &mut HeaderMap) {
        for (name, scheme) in [("x-api-key", ""), ("authorization", "Bearer ")] {
            let is_placeholder =
                headers.get(name).is_some_and(|value| *value == format!("{scheme}{}", self.placeholder));
            if let Some(mut real) =
                HeaderValue::try_from(format!("{scheme}{}", self.secret)).ok().filter(|_| is_placeholder)
            {
                real.set_sensitive(true);
                headers.insert(name, real);
                headers.extend(self.custom_headers.clone());
            }
        }
    }

    /// One call of the model. With a job's pace, a refusal for the rate is waited out here, and the agent never sees it.
    pub(super) async fn call(
        &self,
        request: Request<Bytes>,
        pace: Option<&Pace>,
        observer: &Observer,
    ) -> (Response, Call) {
        let (began, mut tries) = (tokio::time::Instant::now(), 0);
        loop {
            if let Some(pace) = pace {
                pace.wait().await;
            }
            let mut watched = self.call_failures.watch(request.headers(), request.body());
            let mut forwarded = std::pin::pin!(self.forward(request.clone().map(Into::into), observer));
            let response = std::future::poll_fn(|context| {
                watched.poll_silence(context);
                forwarded.as_mut().poll(context)
            });
            let mut response = response.await;
            tries += 1;
            match (pace, response.status()) {
                (Some(pace), StatusCode::TOO_MANY_REQUESTS) if pace.slow_down(response.headers(), tries, began) => {
                    continue;
                }
                (Some(_), StatusCode::TOO_MANY_REQUESTS) => {}
                // A skill's own call may have a key of its own.
                (Some(pace), StatusCode::UNAUTHORIZED) if watched.session.is_some() => pace.note_unauthorized(),
                _ => return (response, watched),
            }
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
            return (response, watched);
        }
    }

    pub(super) async fn forward(&self, mut request: Request<reqwest::Body>, observer: &Observer) -> Response {
        let Some(url) = self.destination(request.uri().path_and_query().map_or("/", |target| target.as_str())) else {
            let (parts, mut body) = request.into_parts();
            while let Some(Ok(_)) = body.frame().await {}
            return unserved(parts.uri.path());
        };
        let host = url.host_str().unwrap_or_default().to_owned();
        self.authorize(request.headers_mut());
        // An error's body is searched for the credential, so it must not be compressed.
        request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        match relay(&self.client, url, request)
            .await
            .map_err(reqwest::Error::without_url)
            .cannot(format!("reach the model at {host}"))
        {
            Ok(response) => self.without_credential(response).await,
            Err(error) => {
                observer.note(Note::Warning(error.message)).await;
                api_error(StatusCode::BAD_GATEWAY, "The model's endpoint could not be reached")
            }
        }
    }

    /// Some endpoints quote a credential that they refuse. A success streams through untouched.
    async fn without_credential(&self, response: Response) -> Response {
        const SHORTEST_REAL_CREDENTIAL: usize = 8;
        if self.secret.len() < SHORTEST_REAL_CREDENTIAL {
            return response;
        }
        let (mut parts, body) = response.into_parts();
        let hide = |bytes: &[u8]| {
            str::from_utf8(bytes)
                .ok()
                .filter(|text| text.contains(&self.secret))
                .map(|text| text.replace(&self.secret, &self.placeholder))
        };
        for value in parts.headers.values_mut() {
            if let Some(hidden) = hide(value.as_bytes()).and_then(|text| text.parse().ok()) {
                *value = hidden;
            }
        }
        if parts.status.is_success() {
            return Response::from_parts(parts, body);
        }
        let bytes = Limited::new(body, MAX_ERROR_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        parts.headers.remove(header::CONTENT_LENGTH);
        Response::from_parts(parts, hide(String::from_utf8_lossy(&bytes).as_bytes()).map_or(bytes.into(), Into::into))
    }
}

/// One `Name: value` to a line.
fn custom_headers(text: &str) -> Result<HeaderMap> {
    let parse = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
    };
    let headers: Option<_> = text.lines().filter(|line| !line.trim().is_empty()).map(parse).collect();
    headers
        .ok_or_else(|| Error::usage(format!("{} must hold one `Name: value` on each line", Var::CustomHeaders.name())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(variables: &[(&str, &str)]) -> Live {
        let settings = cowork_plan::environment::read_settings(
            "/".into(),
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())),
        );
        Live::new(&settings, &Upstream::new(&settings)).unwrap()
    }

    #[test]
    fn the_credential_goes_only_to_the_callers_endpoint() {
        let official = live(&[("ANTHROPIC_API_KEY", "key")]);
        assert_eq!(official.destination("//other.test/x").unwrap().host_str(), Some(MODEL_HOST));
        assert_eq!(official.destination("@other.test/"), None);

        let own = live(&[("ANTHROPIC_API_KEY", "key"), ("ANTHROPIC_BASE_URL", "http://gateway.test:81/claude/")]);
        assert_eq!(
            own.destination("/v1/messages?beta=true").unwrap().as_str(),
            "http://gateway.test:81/claude/v1/messages?beta=true"
        );
        assert_eq!(own.destination("/api/event_logging"), None);
        assert_eq!(own.destination("/v1/%2e%2e/admin"), None);
    }

    #[test]
    fn only_this_runs_placeholder_is_swapped() {
        let live = live(&[("CLAUDE_CODE_OAUTH_TOKEN", "token"), ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a")]);
        let authorized = |value: String| {
            let mut headers = HeaderMap::from_iter([(header::AUTHORIZATION, value.parse().unwrap())]);
            live.authorize(&mut headers);
            (headers["authorization"].to_str().unwrap().to_owned(), headers.contains_key("x-team"))
        };
        assert_eq!(authorized(format!("Bearer {}", live.placeholder)), ("Bearer token".into(), true));
        assert_eq!(authorized("Bearer theirs".into()), ("Bearer theirs".into(), false));
    }
}
