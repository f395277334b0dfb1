//! The calls to the API server, and what their failures mean to a user.

use super::status::Pod;
use cowork_types::Error;
use cowork_types::error::causes;
use futures_util::Stream;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{AttachParams, DeleteParams, ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams};
use kube::client::Connection;
use kube::core::{ObjectList, Request};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use std::time::Duration;
use tokio::sync::Semaphore;

/// At once, so that a job's hundreds of starts do not crowd out the cluster's other clients.
pub const MAX_CALLS: usize = 32;
const CALL_LIMIT: Duration = Duration::from_secs(30);
/// A watch that was cut with no word is noticed after this long.
pub const WATCH_SECONDS: u32 = 60;
const RETRY_GAPS_MS: [u64; 4] = [200, 600, 1500, 3000];
pub const APPLY_MANIFESTS: &str =
    "Apply the manifests in cowork's `kubernetes` folder, and pass --kube-namespace with their namespace.";

type Result<T> = std::result::Result<T, kube::Error>;

pub struct Api {
    client: kube::Client,
    pub server: String,
    pub namespace: String,
    pods: Request,
    calls: Semaphore,
}

pub fn code_of(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Kubernetes has no other mark for it than its message.
pub fn full_quota(error: &kube::Error) -> Option<&str> {
    let kube::Error::Api(status) = error else { return None };
    let starts = ["exceeded quota: ", "status unknown for quota: "].iter().find_map(|lead| status.message.find(lead));
    starts.filter(|_| status.code == 403).map(|at| &status.message[at..])
}

fn is_passing(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 429 || status.code >= 500 || status.reason == "Conflict",
        other => {
            matches!(other, kube::Error::HyperError(_) | kube::Error::Service(_) | kube::Error::UpgradeConnection(_))
        }
    }
}

/// With no wait for the kubelet: the guests end as their pipes close.
fn at_once() -> DeleteParams {
    DeleteParams::default().grace_period(0)
}

impl Api {
    pub fn new(client: kube::Client, server: String, namespace: String) -> Self {
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        Self { client, server, namespace, pods, calls: Semaphore::new(MAX_CALLS) }
    }

    pub fn explain(&self, doing: &str, error: &kube::Error) -> Error {
        let why = if let kube::Error::Api(status) = error { status.message.clone() } else { causes(error) };
        let message = format!("cannot {doing} in the namespace {} at {}: {why}", self.namespace, self.server);
        match code_of(error) {
            _ if is_passing(error) => {
                Error::sandbox_lost(message).hint("Check that `kubectl get pods` works, and run `cowork doctor`.")
            }
            Some(403 | 404) => Error::runtime(message).hint(APPLY_MANIFESTS),
            Some(401) => Error::runtime(message).hint("Sign in to the cluster again."),
            _ => Error::runtime(message),
        }
    }

    async fn once<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.calls.acquire().await;
        tokio::time::timeout(CALL_LIMIT, call).await.unwrap_or_else(|late| Err(kube::Error::Service(late.into())))
    }

    /// It outlasts a short outage.
    async fn patiently<T, F: Future<Output = Result<T>>>(&self, call: impl Fn() -> F) -> Result<T> {
        for gap in RETRY_GAPS_MS {
            match self.once(call()).await {
                Err(error) if is_passing(&error) => tokio::time::sleep(Duration::from_millis(gap)).await,
                outcome => return outcome,
            }
        }
        self.once(call()).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T> {
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// Returns the pod as it was admitted.
    pub async fn create(&self, name: &str, pod: &Value) -> Result<Value> {
        match self.patiently(|| self.send(self.pods.create(&PostParams::default(), pod.to_string().into()))).await {
            // An earlier try got through, and its answer did not.
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => {
                self.patiently(|| self.send(self.pods.get(name, &Default::default()))).await
            }
            outcome => outcome,
        }
    }

    pub async fn label(&self, name: &str, labels: Value) -> Result<IgnoredAny> {
        let patch = Patch::Merge(serde_json::json!({"metadata": {"labels": labels}}));
        self.once(self.send(self.pods.patch(name, &PatchParams::default(), &patch))).await
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.patiently(|| self.send::<IgnoredAny>(self.pods.delete(name, &at_once()))).await {
            Err(error) if code_of(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn delete_all(&self, which: &ListParams) -> Result<IgnoredAny> {
        self.once(self.send(self.pods.delete_collection(&at_once(), which))).await
    }

    pub async fn list(&self, labels: &str) -> Result<ObjectList<Pod>> {
        self.once(self.send(self.pods.list(&ListParams::default().labels(labels)))).await
    }

    pub async fn watch(
        &self,
        labels: &str,
        version: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Pod>>> + use<>> {
        let request = self.pods.watch(&WatchParams::default().labels(labels).timeout(WATCH_SECONDS), version);
        let events = self.once(self.client.request_events(request.map_err(kube::Error::BuildRequest)?)).await?;
        Ok(events)
    }

    pub async fn exec(&self, name: &str, container: &str, argv: &[String]) -> Result<Connection> {
        let streams = AttachParams::default().container(container).stdin(true);
        self.patiently(async || {
            self.client.connect(self.pods.exec(name, argv, &streams).map_err(kube::Error::BuildRequest)?).await
        })
        .await
    }

    pub async fn network_policies(&self) -> Result<Vec<NetworkPolicy>> {
        let policies =
            Request::new(format!("/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies", self.namespace));
        Ok(self.patiently(|| self.send::<ObjectList<_>>(policies.list(&ListParams::default()))).await?.items)
    }
}
