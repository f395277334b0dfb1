//! The way out of this machine for one caller: its proxy, and the certificates that it trusts.

use cowork_sandbox::recent::Recent;
use cowork_types::allowlist::{Permit, is_local_name};
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result};
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpStream;
use tower::ServiceExt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const BRIEF_LOOKUP: Duration = Duration::from_secs(1);
const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// A way to a host that the session may reach.
pub struct Route {
    url: url::Url,
    /// `None` through the caller's proxy.
    addresses: Option<Vec<SocketAddr>>,
}

pub enum NoRoute {
    /// It is on the user's machine or network, and the session does not name it.
    Local,
    Unresolved(Error),
}

pub struct Upstream {
    settings: Settings,
    /// Built on first use: a scripted run seldom needs them, and reading certificates takes time.
    tls: OnceLock<Result<rustls::ClientConfig>>,
    client: OnceLock<Result<reqwest::Client>>,
}

impl Upstream {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self { settings: settings.clone(), tls: OnceLock::new(), client: OnceLock::new() })
    }

    fn proxy(&self, var: Var) -> &str {
        self.settings.get(var).or(self.settings.get(Var::AllProxy)).unwrap_or_default()
    }

    fn matcher(&self) -> Matcher {
        let bypass = self.settings.get(Var::NoProxy).unwrap_or_default();
        Matcher::builder().http(self.proxy(Var::HttpProxy)).https(self.proxy(Var::HttpsProxy)).no(bypass).build()
    }

    fn is_proxied(&self, url: &url::Url) -> bool {
        url.as_str().parse().is_ok_and(|uri| self.matcher().intercept(&uri).is_some())
    }

    /// A client that follows no redirect and decodes nothing, so that it can relay.
    pub fn client(&self) -> Result<reqwest::Client> {
        self.client.get_or_init(|| self.builder()?.build().cannot("set up HTTP")).clone()
    }

    pub fn builder(&self) -> Result<reqwest::ClientBuilder> {
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .use_preconfigured_tls(self.tls.get_or_init(|| crate::blocking(|| tls_config(&self.settings))).clone()?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        for var in [Var::HttpProxy, Var::HttpsProxy].into_iter().filter(|var| !self.proxy(*var).is_empty()) {
            let address = self.proxy(var);
            let proxy =
                if var == Var::HttpProxy { reqwest::Proxy::http(address) } else { reqwest::Proxy::https(address) };
            // The address may hold a password, so it stays out of the message.
            let proxy = proxy.map_err(|_| Error::usage(format!("{} is not the URL of a proxy", var.name())))?;
            builder =
                builder.proxy(proxy.no_proxy(self.settings.get(Var::NoProxy).and_then(reqwest::NoProxy::from_string)));
        }
        Ok(builder)
    }

    /// Resolves a host once and judges its addresses, so that what is judged is what is dialled.
    pub async fn route(&self, permit: &Permit<'_>, url: &url::Url) -> Result<Route, NoRoute> {
        let (host, port) = (permit.host(), url.port_or_known_default().unwrap_or(443));
        let (literal, is_proxied) = (host.parse::<IpAddr>().ok(), self.is_proxied(url));
        let lookup = async |limit| {
            let found = tokio::time::timeout(limit, tokio::net::lookup_host((host, port))).await;
            found.cannot("resolve its name")?.cannot("resolve its name").map(Vec::from_iter)
        };
        let mut addresses = match literal {
            Some(address) => vec![SocketAddr::new(address, port)],
            None if host == "localhost" => LOCALHOST.map(|address| SocketAddr::new(address, port)).into(),
            None if is_local_name(host) && !permit.is_named() => return Err(NoRoute::Local),
            None if !is_proxied => lookup(CONNECT_TIMEOUT).await.map_err(NoRoute::Unresolved)?,
            // The caller's proxy resolves the name, and this machine may be unable to.
            None if permit.is_by_wildcard() && !permit.is_named() => lookup(BRIEF_LOOKUP).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let found = addresses.len();
        addresses.retain(|address| permit.covers(address.ip()));
        match (addresses.len() < found, is_proxied) {
            (true, _) if is_proxied || addresses.is_empty() => Err(NoRoute::Local),
            _ => Ok(Route { url: url.clone(), addresses: (!is_proxied).then_some(addresses) }),
        }
    }

    /// For requests to that route's host alone.
    pub fn builder_for(&self, route: &Route) -> Result<reqwest::ClientBuilder> {
        Ok(match route.url.domain().zip(route.addresses.as_ref()) {
            Some((name, addresses)) => self.builder()?.resolve_to_addrs(name, addresses),
            None => self.builder()?,
        })
    }

    pub async fn dial(&self, route: &Route) -> Result<TcpStream> {
        let (host, port) = (route.url.host_str().unwrap_or_default(), route.url.port_or_known_default().unwrap_or(443));
        let target: Uri = format!("https://{host}:{port}").parse().cannot("read the address")?;
        let judged = route.addresses.clone().unwrap_or_default();
        let stream = async {
            let Some(proxy) = self.matcher().intercept(&target) else {
                let resolver =
                    tower::service_fn(move |_| std::future::ready(Ok::<_, Infallible>(judged.clone().into_iter())));
                let mut connector = HttpConnector::new_with_resolver(resolver);
                connector.set_nodelay(true);
                connector.enforce_http(false);
                return connector.oneshot(target).await.cannot("connect");
            };
            let mut connector = HttpConnector::new();
            connector.set_nodelay(true);
            let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.oneshot(target).await.cannot("connect through your proxy")
        };
        Ok(tokio::time::timeout(CONNECT_TIMEOUT, stream).await.cannot("connect")??.into_inner())
    }
}

fn system_roots() -> rustls::RootCertStore {
    static ROOTS: Recent<(), rustls::RootCertStore> = Recent::new();
    ROOTS.get(&()).unwrap_or_else(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        ROOTS.keep((), roots)
    })
}

fn tls_config(settings: &Settings) -> Result<rustls::ClientConfig> {
    let path = |var| settings.get(var).map(|path| settings.cwd.join(path));
    let load = |file: Option<&Path>, dir: Option<&Path>| rustls_native_certs::load_certs_from_paths(file, dir).certs;
    let mut roots = system_roots();
    roots.add_parsable_certificates(load(path(Var::CertFile).as_deref(), path(Var::CertDir).as_deref()));
    roots.add_parsable_certificates(load(path(Var::NodeCerts).as_deref(), None));
    let builder = rustls::ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    Ok(builder.cannot("set up TLS")?.with_root_certificates(roots).with_no_client_auth())
}

#[expect(
    deprecated,
    reason = "it lacks only post-quantum key exchange, and the alternative is a large C library to build"
)]
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
