//! The egress proxy: it refuses what is not on the allow-list, and logs every decision.

use super::{Authority, Gateway, Response, relay, reply};
use crate::observer::Observer;
use crate::toolchain::Supply;
use crate::upstream::{NoRoute, Route, Upstream};
use base64::prelude::{BASE64_STANDARD, Engine};
use cowork_types::allowlist::{Allowlist, canonical_host};
use cowork_types::error::Context;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::records::{EgressEntry, Passage};
use cowork_types::text::cut;
use cowork_types::toolchain::SUPPLY_HOST;
use cowork_types::tools::MODEL_HOST;
use cowork_types::{Note, Result};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpListener;
use tokio::sync::{SetOnce, mpsc};
use tokio_rustls::TlsAcceptor;
use tokio_stream::Stream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{ReceiverStream, TcpListenerStream};
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Proxy {
    allowlist: Allowlist,
    gateway: Gateway,
    acceptor: TlsAcceptor,
    upstream: Arc<Upstream>,
    observer: Observer,
    /// Ends every connection, so that no request outlives its run.
    stop: CancellationToken,
    /// The header that an agent on the host must send. Its traffic is not the sandbox's, and stays out of the log.
    host_agents_key: Option<String>,
    /// That traffic is the host's in Cowork, so it stays out of the log too, and a refusal is said aloud.
    serves_host_loop_agent: bool,
    supply: Option<Arc<Supply>>,
    /// For an agent that has no run yet. It is cancelled by a request for any host but the model's, which then waits.
    alarm: Option<CancellationToken>,
    /// The proxy of that agent's run, which takes every request from then on.
    successor: SetOnce<Arc<Proxy>>,
}

/// A proxy serves until this is dropped.
pub struct Serving {
    proxy: Arc<Proxy>,
    _stop: DropGuard,
}

impl Serving {
    /// The connections that are open stay so.
    pub fn hand_to(&self, next: Proxy) {
        let Proxy { stop, serves_host_loop_agent, successor, .. } = &*self.proxy;
        let next = Proxy { stop: stop.clone(), serves_host_loop_agent: *serves_host_loop_agent, ..next };
        let _ = successor.set(Arc::new(next));
    }
}

fn text(status: StatusCode, message: String) -> Response {
    reply(status, "text/plain; charset=utf-8", message + "\n")
}

fn server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.max_buf_size(128 << 10);
    builder
}

impl Proxy {
    pub fn new(
        authority: &Authority,
        allowlist: Allowlist,
        gateway: Gateway,
        upstream: Arc<Upstream>,
        observer: Observer,
    ) -> Self {
        let (acceptor, stop) = (authority.acceptor.clone(), CancellationToken::new());
        Self {
            allowlist,
            gateway,
            acceptor,
            upstream,
            observer,
            stop,
            host_agents_key: None,
            serves_host_loop_agent: false,
            supply: None,
            alarm: None,
            successor: SetOnce::new(),
        }
    }

    /// With an `alarm`, it dials nothing before [`Serving::hand_to`].
    pub fn holding(self, alarm: Option<CancellationToken>) -> Self {
        Self { alarm, ..self }
    }

    /// Lets the sandbox ask for the rare parts of its toolchain. That is no egress of the skill's.
    pub fn supplying(self, supply: Arc<Supply>) -> Self {
        Self { supply: Some(supply), ..self }
    }

    pub fn serve_sandbox(self, connections: mpsc::Receiver<DuplexStream>) -> Serving {
        self.serve(ReceiverStream::new(connections))
    }

    /// For the sandbox of the host loop's agent, its hooks and its MCP servers.
    pub fn serve_host_loop_agent(self, connections: mpsc::Receiver<DuplexStream>) -> Serving {
        Self { serves_host_loop_agent: true, ..self }.serve_sandbox(connections)
    }

    /// For an agent on the host. Any local user can reach the port, so the address that is returned holds a password.
    pub async fn serve_loopback(mut self) -> Result<(String, Serving)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.cannot("listen on loopback")?;
        let (at, login) =
            (listener.local_addr().cannot("listen on loopback")?, format!("run:{}", uuid::Uuid::new_v4().simple()));
        self.host_agents_key = Some(format!("Basic {}", BASE64_STANDARD.encode(&login)));
        let connections = TcpListenerStream::new(listener)
            .filter_map(|stream| stream.ok().filter(|stream| stream.set_nodelay(true).is_ok()));
        Ok((format!("http://{login}@{at}"), self.serve(connections)))
    }

    fn serve(
        self,
        mut connections: impl Stream<Item: AsyncRead + AsyncWrite + Send + Unpin + 'static> + Send + Unpin + 'static,
    ) -> Serving {
        let serving = Serving { _stop: self.stop.clone().drop_guard(), proxy: Arc::new(self) };
        let proxy = Arc::clone(&serving.proxy);
        Arc::clone(&proxy).spawn(async move {
            while let Some(connection) = connections.next().await {
                let handler = Arc::clone(&proxy);
                let service = service_fn(move |request| Arc::clone(&handler).handle(request));
                proxy.spawn(server().serve_connection(TokioIo::new(connection), service).with_upgrades());
            }
        });
        serving
    }

    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        let given = request.headers().get(hyper::header::PROXY_AUTHORIZATION);
        if self.host_agents_key.as_ref().is_some_and(|key| given.is_none_or(|given| given != key)) {
            let mut refusal = text(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "This proxy serves one run.".into());
            refusal
                .headers_mut()
                .insert(hyper::header::PROXY_AUTHENTICATE, hyper::header::HeaderValue::from_static("Basic"));
            return Ok(refusal);
        }
        let is_tunnel = request.method() == Method::CONNECT;
        // The host that is judged is the one that the HTTP client would dial, after the same parsing.
        let written = if is_tunnel { format!("https://{}", request.uri()) } else { request.uri().to_string() };
        let Some(url) = url::Url::parse(&written).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Ok(text(StatusCode::BAD_REQUEST, "This is a proxy: it needs an absolute http(s) URL.".into()));
        };
        let host = canonical_host(url.host_str().unwrap_or_default());
        if let Some(alarm) = self.alarm.as_ref().filter(|_| host != MODEL_HOST) {
            alarm.cancel();
            self.successor.wait().await;
        }
        Ok(self.current().pass(request, url, host).await)
    }

    fn current(self: Arc<Self>) -> Arc<Self> {
        self.successor.get().cloned().unwrap_or(self)
    }

    async fn pass(self: &Arc<Self>, request: Request<Incoming>, url: url::Url, host: String) -> Response {
        let is_tunnel = request.method() == Method::CONNECT;
        if let Some(supply) = self.supply.as_ref().filter(|_| host == SUPPLY_HOST && !is_tunnel) {
            let supplied = supply.answer(url.path(), &self.observer).await;
            return supplied
                .map_or_else(|error| text(StatusCode::BAD_GATEWAY, error.message), |()| Response::default());
        }
        let port = url.port_or_known_default().unwrap_or(443);
        let entry = EgressEntry {
            host: cut(&host, 255).into(),
            port: is_tunnel.then_some(port),
            method: (!is_tunnel).then(|| cut(request.method().as_str(), 32).into()),
            ..EgressEntry::default()
        };
        let Some(permit) = self.allowlist.permit(&host) else {
            return self.refuse(entry, "not on allowlist", "is not on this session's allow-list").await;
        };
        let path = (!is_tunnel).then(|| cut(url.path(), 512).to_owned());
        let outcome = match (permit.host(), is_tunnel) {
            (MODEL_HOST, true) => Ok(self.tunnel_to_gateway(request)),
            (MODEL_HOST, false) => Ok(self.gateway.answer(request, &self.observer).await),
            _ => match self.upstream.route(&permit, &url).await {
                Ok(route) if is_tunnel => self.tunnel(&route, request).await,
                Ok(route) => self.forward(&route, url, request).await,
                Err(NoRoute::Unresolved(error)) => Err(error),
                Err(NoRoute::Local) => {
                    let why = "is on the user's own machine or network, and `egress.extra_allow` does not name it";
                    self.observer.note(Note::Notice(format!("[egress] refused: {} {why}", entry.host))).await;
                    return self.refuse(entry, "local address", why).await;
                }
            },
        };
        match outcome {
            Ok(response) => {
                let length = response.headers().get(hyper::header::CONTENT_LENGTH);
                let bytes = length.and_then(|length| length.to_str().ok()?.parse().ok());
                self.log(EgressEntry { decision: Passage::Allow, port: Some(port), path, bytes, ..entry }).await;
                response
            }
            Err(error) => {
                self.observer.note(Note::Warning(format!("{host} is allowed, and was not reached: {error}"))).await;
                self.observer.observe(Observation::Unreached { host: entry.host, at_ms: crate::epoch_ms() }).await;
                text(StatusCode::BAD_GATEWAY, format!("{host} could not be reached."))
            }
        }
    }

    async fn refuse(&self, entry: EgressEntry, reason: &str, why: &str) -> Response {
        let message = format!("{} {why}", entry.host);
        if self.serves_host_loop_agent {
            self.observer.note(Note::Notice(format!("[egress] refused: {message}"))).await;
            self.observer.refused(entry.host.clone()).await;
        }
        self.log(EgressEntry { decision: Passage::Deny, reason: Some(reason.into()), ..entry }).await;
        text(StatusCode::FORBIDDEN, message + ".")
    }

    async fn log(&self, entry: EgressEntry) {
        if self.host_agents_key.is_none() && !self.serves_host_loop_agent {
            self.observer.observe(Observation::Egress(EgressEntry { ts: Some(crate::epoch_ms()), ..entry })).await;
        }
    }

    async fn forward(&self, route: &Route, url: url::Url, request: Request<Incoming>) -> Result<Response> {
        let client = self.upstream.builder_for(route)?.build().cannot("set up HTTP")?;
        relay(&client, url, request).await.map_err(reqwest::Error::without_url).cannot("relay the request")
    }

    async fn tunnel(&self, route: &Route, request: Request<Incoming>) -> Result<Response> {
        let mut outside = self.upstream.dial(route).await?;
        self.spawn(
            async move { tokio::io::copy_bidirectional(&mut upgraded(request).await?, &mut outside).await.ok() },
        );
        Ok(Response::default())
    }

    fn tunnel_to_gateway(self: &Arc<Self>, request: Request<Incoming>) -> Response {
        let proxy = Arc::clone(self);
        self.spawn(async move {
            let inside = proxy.acceptor.accept(upgraded(request).await?).await.ok()?;
            let service = service_fn(|request| async {
                let proxy = Arc::clone(&proxy).current();
                Ok::<_, Infallible>(proxy.gateway.answer(request, &proxy.observer).await)
            });
            server().serve_connection(TokioIo::new(inside), service).await.ok()
        });
        Response::default()
    }
}

async fn upgraded(request: Request<Incoming>) -> Option<TokioIo<hyper::upgrade::Upgraded>> {
    hyper::upgrade::on(request).await.ok().map(TokioIo::new)
}
