//! Finds out whether a pod is cut off from the network. A cluster accepts a NetworkPolicy even if nothing enforces it.
//!
//! The policies must allow a sandbox nothing. Each pod then tries a listener of ours, and must fail. That counts only
//! because a control pod, which the policies let through, has reached the same listener.

use super::Kubernetes;
use super::api::APPLY_MANIFESTS;
use super::manifest::Role;
use super::status::State;
use crate::backend::Journal;
use crate::guest::{Guest, Handle, Process};
use crate::spec::Spec;
use cowork_guest::EXIT_UNREACHED;
use cowork_guest::frame::Exit;
use cowork_types::error::Kind;
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use futures_util::future::try_join_all;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::core::{Selector, SelectorExt};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;

/// Some plugins take a moment to apply a policy to a new pod.
const SETTLING: Duration = Duration::from_secs(5);
const TRY_GAP: Duration = Duration::from_millis(500);
const POLICY_LIFE: Duration = Duration::from_secs(10);
/// So that each run of a job does not start the probe's pods anew, only to be refused.
const REFUSAL_LIFE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Probe {
    listener: Option<Arc<Listener>>,
    policies_read: Option<Instant>,
    refusal: Option<(Instant, Error)>,
}

struct Listener {
    guest: Guest,
    _process: Process,
    /// Those at which the control has reached it.
    addresses: Vec<String>,
}

fn refuse(why: String, remedy: &str) -> Error {
    Error::boundary(format!("{why}, so a skill could get around the egress rule"))
        .hint(format!("{remedy} To run skills that you trust all the same, set {}=1.", Var::KubeAllowUnenforced.name()))
}

/// Policies add up, so one that allows anything undoes another that denies all.
fn policy_fault(policies: &[NetworkPolicy]) -> Option<String> {
    let labels = BTreeMap::from_iter(Role::Sandbox.labels().map(|(name, value)| (name.to_owned(), value.to_owned())));
    let specs = policies.iter().filter_map(|policy| Some((policy.metadata.name.as_deref()?, policy.spec.as_ref()?)));
    let applying = Vec::from_iter(specs.filter(|(_, spec)| {
        Selector::try_from(spec.pod_selector.clone().unwrap_or_default())
            .map_or(true, |selector| selector.matches(&labels))
    }));
    ["Egress", "Ingress"].into_iter().find_map(|way| {
        let mut ruling =
            applying.iter().filter(|(_, spec)| spec.policy_types.iter().flatten().any(|kind| kind == way)).peekable();
        if ruling.peek().is_none() {
            return Some(format!("no NetworkPolicy denies {} to cowork's pods", way.to_lowercase()));
        }
        let open = ruling.find(|(_, spec)| match way {
            "Egress" => spec.egress.iter().flatten().next().is_some(),
            _ => spec.ingress.iter().flatten().next().is_some(),
        });
        open.map(|(name, _)| format!("the NetworkPolicy {name} allows {} to cowork's pods", way.to_lowercase()))
    })
}

async fn broken(guest: Handle<'_>) -> Error {
    guest.loss().await.unwrap_or_else(|| Error::runtime("the probe of the cluster's network could not run"))
}

/// The addresses that answer, once `is_settled` holds for them or the time is up.
async fn reached(
    guest: Handle<'_>,
    addresses: &[String],
    is_settled: impl Fn(&[String]) -> bool,
) -> Result<Vec<String>> {
    let began = Instant::now();
    let reach = async |address: &String| match guest.spawn_own(&["reach", address]).await.exit.await {
        Ok(Exit::Code(0)) => Ok(Some(address.clone())),
        Ok(Exit::Code(EXIT_UNREACHED)) => Ok(None),
        _ => Err(broken(guest).await),
    };
    loop {
        let answering = Vec::from_iter(try_join_all(addresses.iter().map(reach)).await?.into_iter().flatten());
        if is_settled(&answering) || began.elapsed() > SETTLING {
            return Ok(answering);
        }
        tokio::time::sleep(TRY_GAP).await;
    }
}

impl Kubernetes {
    async fn start_probe_pod(&self, role: Role, on_behalf: &Spec, journal: &dyn Journal) -> Result<Guest> {
        let spec = Spec { waits_for: on_behalf.waits_for.clone(), ..Spec::new(role.name(), true) };
        Ok(Guest::attach(self.start_pod(&spec, role, journal).await?).await?.0)
    }

    async fn start_listener(&self, on_behalf: &Spec, journal: &dyn Journal) -> Result<Listener> {
        let (guest, control) = tokio::try_join!(
            self.start_probe_pod(Role::ProbeListener, on_behalf, journal),
            self.start_probe_pod(Role::ProbeControl, on_behalf, journal)
        )?;
        let mut process = guest.handle().spawn_own(&["listen"]).await;
        let state = guest.id.as_ref().and_then(|name| self.cluster.pods.state_of(name));
        let (Ok(_), Some(State::Running { addresses, .. })) = (process.stdio.read_u8().await, state) else {
            return Err(broken(guest.handle()).await);
        };
        let answering = reached(control.handle(), &addresses, |answering| answering.len() == addresses.len()).await;
        control.close().await;
        match answering? {
            none if none.is_empty() => {
                let why = "it is not known whether the cluster enforces its NetworkPolicy: the probe's listener was out of reach even where the policy allows it";
                Err(refuse(why.into(), APPLY_MANIFESTS))
            }
            addresses => Ok(Listener { guest, _process: process, addresses }),
        }
    }

    /// It comes before a sandbox's pod is created, which could otherwise take the room that the probe needs.
    pub(super) async fn prepare_probe(&self, spec: &Spec, journal: &dyn Journal) -> Result<()> {
        self.listener(spec, journal).await.map(drop)
    }

    /// Whoever started `on_behalf` hears if it has to wait for room.
    async fn listener(&self, on_behalf: &Spec, journal: &dyn Journal) -> Result<Arc<Listener>> {
        let (api, mut probe) = (&self.cluster.pods.api, self.cluster.probe.lock().await);
        if probe.policies_read.is_none_or(|at| at.elapsed() > POLICY_LIFE) {
            let policies =
                api.network_policies().await.map_err(|error| api.explain("list the network policies", &error))?;
            if let Some(fault) = policy_fault(&policies) {
                return Err(refuse(format!("in the namespace {}, {fault}", api.namespace), APPLY_MANIFESTS));
            }
            probe.policies_read = Some(Instant::now());
        }
        if let Some((_, refusal)) = probe.refusal.as_ref().filter(|(at, _)| at.elapsed() < REFUSAL_LIFE) {
            return Err(refusal.clone());
        } else if let Some(listener) = probe.listener.take().filter(|listener| !listener.guest.handle().mux.is_closed())
        {
            return Ok(Arc::clone(probe.listener.insert(listener)));
        }
        let started = self.start_listener(on_behalf, journal).await;
        probe.refusal = started
            .as_ref()
            .err()
            .filter(|error| error.kind != Kind::SandboxLost)
            .map(|error| (Instant::now(), error.clone()));
        Ok(Arc::clone(probe.listener.insert(started?.into())))
    }

    pub async fn require_isolation(&self, guest: Handle<'_>, journal: &dyn Journal) -> Result<()> {
        let listener = self.listener(&Spec::default(), journal).await?;
        if let Some(address) = reached(guest, &listener.addresses, <[String]>::is_empty).await?.first() {
            let why = format!(
                "the cluster does not enforce its NetworkPolicy: a sandbox has reached our listener at {address}"
            );
            let refusal = refuse(why, "Use a network plugin that enforces policies, such as Calico or Cilium.");
            self.cluster.probe.lock().await.refusal = Some((Instant::now(), refusal.clone()));
            return Err(refusal);
        }
        // A listener that has died is out of everyone's reach.
        if !listener.guest.handle().answers_in("/").await {
            return Err(Error::sandbox_lost("the listener of the network's probe did not answer"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn fault(specs: &[&Value]) -> Option<String> {
        let policy = |(index, spec)| {
            serde_json::from_value(json!({"metadata": {"name": format!("p{index}")}, "spec": spec})).unwrap()
        };
        policy_fault(&Vec::from_iter(specs.iter().enumerate().map(policy)))
    }

    #[test]
    fn the_policies_together_must_allow_a_sandbox_nothing() {
        let deny = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]});
        let dns = |selector| json!({"podSelector": selector, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53}]}]});
        let has_role = json!({"matchExpressions": [{"key": "cowork.role", "operator": "Exists"}]});
        assert_eq!(fault(&[&deny, &dns(json!({"matchLabels": {"cowork.role": "probe-control"}}))]), None);
        assert_eq!(fault(&[&deny, &dns(has_role)]).unwrap(), "the NetworkPolicy p1 allows egress to cowork's pods");
        assert!(fault(&[&json!({"podSelector": {}, "policyTypes": ["Ingress"]})]).unwrap().contains("denies egress"));
        assert!(fault(&[&json!({"podSelector": {}, "policyTypes": ["Egress"]})]).unwrap().contains("denies ingress"));
        assert!(fault(&[]).is_some());
    }
}
