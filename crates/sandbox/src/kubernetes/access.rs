//! Reads the caller's kubeconfig, and connects. Nothing comes from the daemon's own environment.

use super::api::Api;
use crate::backend::ClusterAccess;
use crate::blocking;
use cowork_types::error::{Context, causes};
use cowork_types::settings::{CREDENTIALS, Settings, Var};
use cowork_types::text::sha256_hex;
use cowork_types::{Error, Result, pattern};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// The first file that sets a value wins, as for `kubectl`.
fn read(files: &[PathBuf]) -> Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        // The parser's own message would quote the lines around the fault, which may hold a token.
        let unreadable = |error: kube::config::KubeconfigError| {
            let why = causes(&error).lines().next().unwrap_or_default().to_owned();
            Error::usage(format!("cannot read the kubeconfig {}: {why}", file.display()))
                .hint("Check it with `kubectl config view`.")
        };
        Kubeconfig::read_from(file).and_then(|next| merged.merge(next)).map_err(unreadable)
    })
}

impl ClusterAccess {
    /// Also returns a key, which is the same for callers who are the same user of the same namespace. It blocks.
    pub fn of(settings: &Settings) -> Result<(Self, String)> {
        let written = settings.get(Var::Kubeconfig).unwrap_or("~/.kube/config");
        let named = written.split(':').filter(|file| !file.is_empty()).map(|file| settings.path(file, &settings.cwd));
        let files = Vec::from_iter(named.collect::<Result<Vec<_>>>()?.into_iter().filter(|file| file.exists()));
        if files.is_empty() {
            return Err(
                Error::usage(format!("there is no kubeconfig at {written}")).hint("Set KUBECONFIG to your cluster's.")
            );
        }
        let kubeconfig = read(&files)?;
        let wanted = settings.get(Var::KubeContext).or(kubeconfig.current_context.as_deref());
        let Some(context) = kubeconfig.contexts.iter().find(|context| Some(&*context.name) == wanted) else {
            let lacked = wanted.map_or("current context".into(), |name| format!("context {name:?}"));
            let names = Vec::from_iter(kubeconfig.contexts.iter().map(|context| &*context.name)).join(", ");
            return Err(Error::usage(format!("the kubeconfig {written} has no {lacked}"))
                .hint(format!("Pass --kube-context with one of its own: {names}.")));
        };
        let of_context = context.context.as_ref().and_then(|context| context.namespace.as_deref());
        let namespace = settings.get(Var::KubeNamespace).or(of_context).unwrap_or("default");
        // It becomes part of a request's path.
        if !pattern!("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$").is_match(namespace) {
            return Err(Error::usage(format!("{namespace:?} is no name for a namespace"))
                .hint("It has up to 63 small letters, digits and `-`."));
        }
        let runs_program =
            kubeconfig.auth_infos.iter().any(|user| user.auth_info.as_ref().is_some_and(|it| it.exec.is_some()));
        let is_needed = |name: &str| match runs_program {
            true => CREDENTIALS.iter().all(|var| var.name() != name),
            false => [Var::HttpsProxy, Var::NoProxy].iter().any(|var| var.name().eq_ignore_ascii_case(name)),
        };
        let variables = settings.all_variables().filter(|(name, _)| is_needed(name));
        let variables = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
        let access = Self { files, context: context.name.clone(), namespace: namespace.into(), variables };
        let key = sha256_hex(serde_json::to_string(&(&access, &kubeconfig)).cannot("read the kubeconfig")?);
        Ok((access, key))
    }

    /// What may be written to disk.
    pub fn without_secrets(&self) -> Self {
        let mut kept = self.clone();
        kept.variables
            .retain(|name, _| pattern!("^(HOME|PATH|AWS_PROFILE|AWS_REGION|CLOUDSDK_CONFIG)$").is_match(name));
        kept
    }

    pub fn has_files(&self) -> bool {
        self.files.iter().all(|file| file.exists())
    }

    async fn config(&self) -> Result<kube::Config> {
        let kubeconfig = blocking(|| read(&self.files))?;
        let options = KubeConfigOptions { context: Some(self.context.clone()), ..KubeConfigOptions::default() };
        let unusable = format!("use the context {:?}", self.context);
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await.cannot(unusable)?;
        if let Some(program) = &mut config.auth_info.exec {
            let entry = |(name, value): (&String, &String)| {
                HashMap::from([("name".into(), name.clone()), ("value".into(), value.clone())])
            };
            program.env =
                Some(self.variables.iter().map(entry).chain(program.env.take().into_iter().flatten()).collect());
            let is_set = |name: &String| program.env.iter().flatten().any(|entry| entry.get("name") == Some(name));
            let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            program.drop_env = Some(own.filter(|name| !is_set(name)).collect());
            program.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let cluster = kubeconfig.contexts.iter().find(|it| it.name == self.context).and_then(|it| it.context.as_ref());
        let cluster = kubeconfig.clusters.iter().find(|it| Some(&it.name) == cluster.map(|context| &context.cluster));
        let callers = Settings::new(PathBuf::new(), self.variables.clone());
        let exempt = format!("localhost,127.0.0.0/8,::1,{}", callers.get(Var::NoProxy).unwrap_or_default());
        let is_proxied = |proxy: &&str| {
            Matcher::builder().https(proxy.to_string()).no(exempt).build().intercept(&config.cluster_url).is_some()
        };
        let proxy = cluster
            .and_then(|it| it.cluster.as_ref()?.proxy_url.as_deref())
            .or(callers.get(Var::HttpsProxy).filter(is_proxied));
        let with_scheme =
            |proxy: &str| if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") };
        config.proxy_url = proxy
            .map(|proxy| with_scheme(proxy).parse())
            .transpose()
            .cannot("read the address of the cluster's proxy")?;
        // `Api` decides what is tried again.
        config.default_retry = false;
        Ok(config)
    }

    pub async fn connect(&self) -> Result<Api> {
        let config = self.config().await?;
        let server = config.cluster_url.to_string();
        let client = blocking(|| if config.proxy_url.is_some() { config.try_into() } else { direct_client(&config) });
        let client = client.cannot(format_args!("sign in to the cluster at {server}"));
        let hint = format!("Check that `kubectl --context {} get pods` works.", self.context);
        Ok(Api::new(client.map_err(|error| error.hint(hint))?, server, self.namespace.clone()))
    }
}

/// The crate's own client leaves Nagle's algorithm on, which holds each small frame back for up to 40 ms.
fn direct_client(config: &kube::Config) -> kube::Result<kube::Client> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_LIMIT));
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(super::api::MAX_CALLS)
        .build(config.rustls_https_connector_with_connector(connector)?);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}
