//! OTLP, as the caller's standard variables ask for it.

use crate::upstream::Upstream;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result};
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use percent_encoding::percent_decode_str;
use serde_json::json;
use std::time::Duration;
use tonic::transport::{ClientTlsConfig, Endpoint};
use url::Url;

pub struct Signal {
    exporter: Var,
    endpoint: Var,
    protocol: Var,
    headers: Var,
    http_path: &'static str,
    grpc_method: &'static str,
}

pub const TRACES: Signal = Signal {
    exporter: Var::OtelTracesExporter,
    endpoint: Var::OtelTracesEndpoint,
    protocol: Var::OtelTracesProtocol,
    headers: Var::OtelTracesHeaders,
    http_path: "v1/traces",
    grpc_method: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
};

pub const METRICS: Signal = Signal {
    exporter: Var::OtelMetricsExporter,
    endpoint: Var::OtelMetricsEndpoint,
    protocol: Var::OtelMetricsProtocol,
    headers: Var::OtelMetricsHeaders,
    http_path: "v1/metrics",
    grpc_method: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
};

const GRPC_PORT: u16 = 4317;

pub struct Exporter {
    url: Url,
    /// Absent for HTTP.
    grpc_method: Option<&'static str>,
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

pub fn resource(settings: &Settings, instance: &str) -> Resource {
    let mut fields = json!({"service.name": "coworkd", "service.version": env!("CARGO_PKG_VERSION"), "service.instance.id": instance});
    pairs(settings, Var::OtelResource).for_each(|(name, value)| fields[name] = value.into());
    settings.get(Var::OtelService).into_iter().for_each(|name| fields["service.name"] = name.into());
    Resource { attributes: super::attributes(&fields), ..Resource::default() }
}

impl Exporter {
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
            grpc_method: is_grpc.then_some(signal.grpc_method),
            headers: headers
                .ok_or_else(|| Error::usage(format!("{} holds something that is no header", source.name())))?,
            timeout: settings.duration(Var::OtelTimeout, 10_000)?,
        }))
    }

    pub async fn send(self, upstream: &Upstream, message: impl prost::Message + 'static) {
        let (host, timeout) = (self.url.host_str().unwrap_or_default().to_owned(), self.timeout);
        let sending = async {
            match self.grpc_method {
                Some(method) => self.call(method, message).await,
                None => self.post(upstream, message).await,
            }
        };
        if let Err(error) = tokio::time::timeout(timeout, sending).await.cannot("send in time").flatten() {
            tracing::warn!(%error, host, "telemetry was not delivered");
        }
    }

    async fn post(self, upstream: &Upstream, message: impl prost::Message) -> Result<()> {
        let request =
            upstream.client()?.post(self.url).headers(self.headers).header(CONTENT_TYPE, "application/x-protobuf");
        let sent = request.body(message.encode_to_vec()).send().await.and_then(reqwest::Response::error_for_status);
        sent.map(drop).map_err(reqwest::Error::without_url).cannot("send over http/protobuf")
    }

    async fn call(self, method: &'static str, message: impl prost::Message + 'static) -> Result<()> {
        let mut endpoint = Endpoint::from_shared(self.url.to_string()).cannot("read the endpoint")?;
        if self.url.scheme() == "https" {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots()).cannot("set up TLS")?;
        }
        let mut client = tonic::client::Grpc::new(endpoint.connect().await.cannot("connect over gRPC")?);
        client.ready().await.cannot("connect over gRPC")?;
        let metadata = tonic::metadata::MetadataMap::from_headers(self.headers);
        let request = tonic::Request::from_parts(metadata, Default::default(), message);
        let (path, codec) =
            (hyper::http::uri::PathAndQuery::from_static(method), tonic_prost::ProstCodec::<_, ()>::default());
        client.unary(request, path, codec).await.map(drop).cannot("send over gRPC")
    }
}
