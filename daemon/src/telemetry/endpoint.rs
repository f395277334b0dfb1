//! Where a signal goes, as the caller's standard variables say. The exporters would read only the daemon's own.

use crate::upstream::Upstream;
use async_trait::async_trait;
use cowork_types::error::{Context, causes};
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{
    MetricExporter, Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use percent_encoding::percent_decode_str;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig};
use url::Url;

pub struct Signal {
    exporter: Var,
    endpoint: Var,
    protocol: Var,
    headers: Var,
    http_path: &'static str,
}

pub const TRACES: Signal = Signal {
    exporter: Var::OtelTracesExporter,
    endpoint: Var::OtelTracesEndpoint,
    protocol: Var::OtelTracesProtocol,
    headers: Var::OtelTracesHeaders,
    http_path: "v1/traces",
};

pub const METRICS: Signal = Signal {
    exporter: Var::OtelMetricsExporter,
    endpoint: Var::OtelMetricsEndpoint,
    protocol: Var::OtelMetricsProtocol,
    headers: Var::OtelMetricsHeaders,
    http_path: "v1/metrics",
};

const GRPC_PORT: u16 = 4317;

pub struct Endpoint {
    url: Url,
    is_grpc: bool,
    headers: HeaderMap,
    timeout: Duration,
}

/// `name=value,…`, with the values percent-encoded.
fn pairs(settings: &Settings, var: Var) -> impl Iterator<Item = (String, String)> {
    settings.list(var).into_iter().filter_map(|pair| {
        let (name, value) = pair.split_once('=')?;
        Some((name.trim().into(), percent_decode_str(value.trim()).decode_utf8_lossy().into()))
    })
}

/// Of two attributes with one name, the later stands.
pub fn resource(settings: &Settings, instance: &str) -> Resource {
    let own = [
        ("service.name", "coworkd"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("service.instance.id", instance),
    ];
    let own = own.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let service = settings.get(Var::OtelService).map(|name| ("service.name".into(), name.into()));
    let all = own.chain(pairs(settings, Var::OtelResource)).chain(service);
    Resource::builder_empty().with_attributes(all.map(|(name, value)| KeyValue::new(name, value))).build()
}

impl Endpoint {
    /// `None` when this signal is not asked for.
    pub fn new(signal: &Signal, settings: &Settings) -> Result<Option<Self>> {
        let (own, shared) = (settings.get(signal.endpoint), settings.get(Var::OtelEndpoint));
        let is_wanted = match settings.list(signal.exporter).as_slice() {
            [] => own.or(shared).is_some(),
            named => named.iter().any(|name| name == "otlp"),
        };
        if !is_wanted || settings.get(Var::OtelDisabled).is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let protocol = settings.get(signal.protocol).or(settings.get(Var::OtelProtocol));
        let local = if protocol == Some("grpc") { "http://localhost:4317" } else { "http://localhost:4318" };
        let url =
            Url::parse(own.or(shared).unwrap_or(local)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| Error::usage("the OTLP endpoint must start with http:// or https://"))?;
        let is_grpc = match protocol {
            None => url.port() == Some(GRPC_PORT),
            Some("grpc") => true,
            Some("http/protobuf") => false,
            Some(other) => {
                return Err(Error::usage(format!("the OTLP protocol is {other:?}; it must be grpc or http/protobuf")));
            }
        };
        if !is_grpc && own.is_none() {
            url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), signal.http_path));
        }
        let header =
            |(name, value): (String, String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let source = if settings.get(signal.headers).is_some() { signal.headers } else { Var::OtelHeaders };
        let headers: Option<_> = pairs(settings, source).map(header).collect();
        Ok(Some(Self {
            url,
            is_grpc,
            headers: headers
                .ok_or_else(|| Error::usage(format!("{} holds something that is no header", source.name())))?,
            timeout: settings.duration(Var::OtelTimeout, 10_000)?,
        }))
    }

    pub fn span_exporter(&self, upstream: &Arc<Upstream>) -> Result<SpanExporter> {
        let built = match self.is_grpc {
            true => self.over_grpc(SpanExporter::builder().with_tonic())?.build(),
            false => self.over_http(SpanExporter::builder().with_http(), upstream).build(),
        };
        built.cannot("set up the export of traces")
    }

    pub fn metric_exporter(&self, upstream: &Arc<Upstream>) -> Result<MetricExporter> {
        let built = match self.is_grpc {
            true => self.over_grpc(MetricExporter::builder().with_tonic())?.build(),
            false => self.over_http(MetricExporter::builder().with_http(), upstream).build(),
        };
        built.cannot("set up the export of metrics")
    }

    fn over_grpc<B: WithTonicConfig>(&self, builder: B) -> Result<B> {
        let mut channel = Channel::from_shared(self.url.to_string()).cannot("read the OTLP endpoint")?;
        if self.url.scheme() == "https" {
            channel = channel.tls_config(ClientTlsConfig::new().with_native_roots()).cannot("set up TLS")?;
        }
        let builder = builder.with_channel(channel.connect_lazy()).with_retry_policy(RetryPolicy::disabled());
        Ok(builder.with_metadata(MetadataMap::from_headers(self.headers.clone())))
    }

    fn over_http<B: WithExportConfig + WithHttpConfig>(&self, builder: B, upstream: &Arc<Upstream>) -> B {
        let builder = builder.with_protocol(Protocol::HttpBinary).with_endpoint(self.url.as_str());
        let client = CallersClient { upstream: Arc::clone(upstream), headers: self.headers.clone() };
        builder.with_http_client(client).with_retry_policy(RetryPolicy::disabled())
    }

    /// A failure is only logged.
    pub async fn deliver(&self, export: impl Future<Output = OTelSdkResult>) {
        let sent = tokio::time::timeout(self.timeout, export).await.cannot("send in time");
        if let Err(error) = sent.and_then(|sent| sent.cannot("send")) {
            tracing::warn!(%error, host = self.url.host_str(), "telemetry was not delivered");
        }
    }
}

/// Goes through the caller's proxy, and trusts the caller's certificates.
struct CallersClient {
    upstream: Arc<Upstream>,
    headers: HeaderMap,
}

impl fmt::Debug for CallersClient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("CallersClient")
    }
}

#[async_trait]
impl HttpClient for CallersClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (parts, body) = request.into_parts();
        let request = self.upstream.client()?.post(parts.uri.to_string()).headers(parts.headers);
        let sent = request.headers(self.headers.clone()).body(body).send().await.map_err(reqwest::Error::without_url);
        // The exporter reports only that the network failed.
        let response =
            sent.inspect_err(|error| tracing::warn!(error = causes(error), "cannot reach an OTLP endpoint"))?;
        Ok(Response::builder().status(response.status()).body(Bytes::new())?)
    }
}
