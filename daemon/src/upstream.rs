//! The way out of this machine for one caller: its proxy, and the certificates that it trusts.

use crate::recent::Recent;
use cowork_core::allowlist::Permit;
use cowork_core::error::Context;
use cowork_core::settings::{Settings, Var};
use cowork_core::{Error, Result};
use hyper::Uri;
use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpStream;
use tower::ServiceExt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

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

    pub fn is_proxied(&self, url: &url::Url) -> bool {
        url.as_str().parse().is_ok_and(|uri| self.matcher().intercept(&uri).is_some())
    }

    /// A client that follows no redirect and decodes nothing, so that it can relay.
    pub fn client(&self) -> Result<reqwest::Client> {
        self.client.get_or_init(|| self.builder()?.build().cannot("set up HTTP")).clone()
    }

    pub fn builder(&self) -> Result<reqwest::ClientBuilder> {
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .use_preconfigured_tls(self.tls.get_or_init(|| tls_config(&self.settings)).clone()?)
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

    pub async fn dial(&self, permit: &Permit, port: u16) -> Result<TcpStream> {
        let host = permit.host();
        let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let target: Uri = format!("https://{authority}").parse().cannot("read the address")?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let stream = async {
            let Some(proxy) = self.matcher().intercept(&target) else {
                connector.enforce_http(false);
                return connector.oneshot(target).await.cannot("connect");
            };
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
