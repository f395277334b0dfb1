//! What `doctor` asks of a Kubernetes cluster. Each step needs the one before it.

use super::findings::{delete_rule, finding, skipped};
use crate::sandbox::{Sandboxes, agent_bind};
use cowork_plan::agent_binary::{Location, locate};
use cowork_proto::v1;
use cowork_sandbox::kubernetes::{self, Kubernetes};
use cowork_sandbox::{Backend, Spec};
use cowork_types::Result;
use cowork_types::baseline::Baseline;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;

const STEPS: [(&str, &str); 5] = [
    ("cluster", "Cluster"),
    ("image", "Agent image"),
    ("sandbox", "Sandbox"),
    ("deletes", "Deletes"),
    ("network-policy", "Network policy"),
];

/// `found` gets the outcome of each step that lets the next be taken.
async fn take_steps(
    sandboxes: Sandboxes<'_>,
    agent: Option<Location>,
    settings: &Settings,
    found: &mut Vec<Result<String>>,
) -> Result<()> {
    found.push(Ok(kubernetes::check_cluster(settings).await?));
    let cluster = Kubernetes::connect(settings).await?.unprobed();
    found.push(Ok(format!(
        "{} is named, and the next check pulls it",
        settings.get(Var::AgentImage).unwrap_or_default()
    )));
    let programs = match agent {
        Some(Location::Chosen(path) | Location::Staged(path) | Location::Cached(path)) => vec![agent_bind(&path)],
        _ => Vec::new(),
    };
    let with = if programs.is_empty() { "; the agent is not here to compare with the image's" } else { " and agent" };
    let spec = Spec { programs, ..Spec::new("doctor", true) };
    let (guest, _) = (&cluster as &dyn Backend).lease(&spec, sandboxes.journal).await?;
    let rule = delete_rule(guest.handle()).await;
    let isolation = cluster.require_isolation(guest.handle(), sandboxes.journal).await;
    guest.close().await;
    found.extend([
        Ok(format!("a pod starts, with this cowork's guest{with}")),
        rule?,
        isolation.map(|()| "it is enforced".into()),
    ]);
    Ok(())
}

pub async fn examine(
    sandboxes: Sandboxes<'_>,
    tier: Tier,
    baseline: &Baseline,
    settings: &Settings,
) -> Vec<v1::Diagnosis> {
    if let Err(refusal) = kubernetes::refuse_tier(tier) {
        return vec![finding("sandbox", "Sandbox", true, Err(refusal))];
    }
    let (agent, mut found) = (crate::blocking(|| locate(baseline, settings)).ok(), Vec::new());
    if let Err(error) = take_steps(sandboxes, agent, settings, &mut found).await {
        found.push(Err(error));
    }
    let is_required = |id| id != "deletes" && !(id == "network-policy" && settings.is(Var::KubeAllowUnenforced, "1"));
    let mut found = found.into_iter();
    let describe = |(id, title)| match found.next() {
        Some(outcome) => finding(id, title, is_required(id), outcome),
        None => skipped(id, title, "a check before it has failed"),
    };
    STEPS.map(describe).into()
}
