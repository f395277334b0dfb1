//! The back end that scales out: each sandbox is a pod, and its guest's pipe runs through the API server.

mod access;
mod api;
mod cluster;
mod exec;
mod isolation;
mod manifest;
mod pods;
mod reaper;
mod start;
mod status;

pub(crate) use reaper::remove_pods;
pub use reaper::{REAPER_NAME, reaper_main};

use crate::backend::{Backend, Journal, Sharing};
use crate::guest::Guest;
use crate::lock;
use crate::pipe::Pipe;
use crate::spec::Spec;
use async_trait::async_trait;
use cluster::Cluster;
use cowork_types::result::{Image, NetworkPolicy, SandboxFacts};
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;
use cowork_types::{Error, Result};
use manifest::{RUN_LABEL, Role, Template};
use std::sync::Arc;
use std::time::Duration;

/// Time for a new node, and for it to pull a large image.
const DEFAULT_START_LIMIT_MS: u64 = 600_000;

pub struct Kubernetes {
    cluster: Arc<Cluster>,
    template: Template,
    start_limit: Duration,
    policy: NetworkPolicy,
}

pub fn refuse_tier(tier: Tier) -> Result<()> {
    let why = match tier {
        Tier::Protocol => "runs the agent on this machine, with no sandbox",
        Tier::Microvm => "needs a virtual machine",
        Tier::Container | Tier::Hostloop | Tier::Cowork => return Ok(()),
    };
    Err(Error::usage(format!("a pod cannot serve the `{tier}` tier, which {why}"))
        .hint("Use `fidelity: cowork` or `container`, or another --sandbox."))
}

/// Says where the caller's pods would go, once the cluster has answered.
pub async fn check_cluster(settings: &Settings) -> Result<String> {
    let Cluster { access, pods, .. } = &*Cluster::of(settings).await?;
    Ok(format!("{}, as the context {}, in the namespace {}", pods.api.server, access.context, access.namespace))
}

impl Kubernetes {
    pub async fn connect(settings: &Settings) -> Result<Self> {
        let policy = match settings.get(Var::KubeAllowUnenforced) {
            None | Some("0") => NetworkPolicy::Enforced,
            Some("1") => NetworkPolicy::Unenforced,
            Some(other) => {
                return Err(Error::usage(format!(
                    "{} is {other:?}; it must be 0 or 1",
                    Var::KubeAllowUnenforced.name()
                )));
            }
        };
        let (template, start_limit) =
            (Template::of(settings)?, settings.duration(Var::KubeStartTimeout, DEFAULT_START_LIMIT_MS)?);
        Ok(Self { cluster: Cluster::of(settings).await?, template, start_limit, policy })
    }

    /// For a checkup, whose pod runs no skill, and which makes the probe itself.
    #[must_use]
    pub fn unprobed(self) -> Self {
        Self { policy: NetworkPolicy::Unenforced, ..self }
    }
}

#[async_trait]
impl Backend for Kubernetes {
    fn facts(&self) -> SandboxFacts {
        let id = lock(&self.cluster.image_ids).get(&self.template.image).cloned();
        let registry_digest = id.as_ref().and_then(|id| Some(id.split_once('@')?.1.into()));
        let image = Image {
            name: self.template.image.clone(),
            config_id: id.filter(|_| registry_digest.is_none()),
            registry_digest,
        };
        SandboxFacts {
            image: Some(image),
            network_policy: Some(self.policy),
            ..SandboxFacts::new("kubernetes", "image")
        }
    }

    fn kind(&self) -> String {
        format!("{} {:?} {:?}", self.cluster.key, self.template, self.policy)
    }

    fn sharing(&self) -> Sharing {
        Sharing::Nothing
    }

    fn claim(&self, id: &str) -> bool {
        self.cluster.pods.claim(id)
    }

    async fn rename(&self, id: &str, run_id: &str) {
        let _ = self.cluster.pods.api.label(id, serde_json::json!({RUN_LABEL: manifest::label_value(run_id)})).await;
    }

    async fn start(&self, spec: &Spec, journal: &dyn Journal) -> Result<Pipe> {
        if let Some(bind) = spec.binds.first() {
            return Err(Error::internal(format!("a pod was asked to bind {}", bind.at)));
        } else if self.policy == NetworkPolicy::Enforced {
            self.prepare_probe(spec, journal).await?;
        }
        self.start_pod(spec, Role::Sandbox, journal).await
    }

    async fn admit(&self, guest: &Guest, journal: &dyn Journal) -> Result<()> {
        match self.policy {
            NetworkPolicy::Enforced => self.require_isolation(guest.handle(), journal).await,
            NetworkPolicy::Unenforced => Ok(()),
        }
    }
}
