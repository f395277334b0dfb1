//! A run's result: what was run, its evidence, and the verdict. This is `result.json`.

pub mod assertion;
mod outcome;
pub mod replay;
pub mod rerun;
mod stored;
pub mod verdict;

pub use outcome::Outcome;

use crate::evidence::Evidence;
use crate::fingerprint::Fingerprint;
use crate::tier::ModelSource;
use assertion::AssertionResult;
use replay::{Mutation, Skipped, SkippedCheck, Staleness};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use verdict::{Delivery, Verdict};

/// The name by which programs recognise these formats.
pub const FORMAT_OWNER: &str = "cowork-harness";

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    pub generator: Option<String>,
    /// `run` or `chat`
    pub mode: Option<String>,
    pub command: Option<String>,
    pub scenario: String,
    /// The absolute path of the scenario's file, if it has one.
    pub scenario_file: Option<String>,
    pub prompt: Option<String>,
    pub fidelity: String,
    /// The version of Claude Desktop.
    pub baseline: String,
    pub model_source: Option<ModelSource>,
    pub sandbox: Option<SandboxFacts>,
    pub execution: Option<Value>,
    pub run_label: Option<String>,
    /// The real path of the project that it belongs to.
    pub project: Option<String>,
    /// The files and folders under `mnt` that git ignores. Their contents stay out of cassettes and reports.
    pub git_ignored: Option<Vec<String>>,
    pub turn: Option<u64>,
    /// It ran without its skills and plugins, as a control.
    pub ablated: Option<bool>,
    pub duration_ms: Option<u64>,
    pub out_dir: String,
    pub work_dir: Option<String>,
    pub outputs_dir: Option<String>,
    pub stderr_log_path: Option<String>,
    /// The run was stopped, and no assertion was evaluated.
    pub partial: Option<bool>,
    pub unanswered_gate: Option<UnansweredGate>,
    pub non_deterministic_terminal: Option<bool>,
    pub fingerprint: Option<Fingerprint>,
    /// The commit of the work tree that holds the skills.
    pub skill_commit: Option<String>,
    pub staleness: Option<Vec<Staleness>>,
    pub skipped_assertions: Option<Skipped>,
    /// Each check that was not evaluated, and why.
    pub skipped_checks: Option<Vec<SkippedCheck>>,
    pub mutation: Option<Mutation>,
    pub metrics: Option<Vec<crate::metrics::Measurement>>,
    /// How a rerun compares with its recording.
    pub rerun: Option<rerun::RerunReport>,
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(default)]
    pub assertions: Vec<AssertionResult>,
    #[serde(rename = "outcome", default, deserialize_with = "stored::or_default")]
    pub delivery: Option<Delivery>,
    #[serde(default, deserialize_with = "stored::or_default")]
    pub verdict: Verdict,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SandboxFacts {
    /// `native`, `docker`, `lima`, `kubernetes` or, at `protocol`, `none`
    pub backend: String,
    /// Whose programs the skill found: `cowork`'s own, as pinned, or the `host`'s, the `image`'s or the `vm`'s.
    pub toolchain: String,
    pub image: Option<Image>,
    /// Only a pod has one.
    pub network_policy: Option<NetworkPolicy>,
    /// Why each earlier attempt at the run lost its pod.
    pub retried_after: Option<Vec<String>>,
}

impl SandboxFacts {
    pub fn new(backend: &str, toolchain: &str) -> Self {
        Self { backend: backend.into(), toolchain: toolchain.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPolicy {
    /// A skill runs only in a pod that has been seen to be cut off.
    Enforced,
    /// That check was waived, so a skill may have had a way around the proxy.
    Unenforced,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    #[serde(rename = "ref")]
    pub name: String,
    /// It differs between two builds of the same recipe.
    pub config_id: Option<String>,
    /// Only an image that was pulled or pushed has one.
    pub registry_digest: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UnansweredGate {
    pub message: String,
    pub hint: Option<String>,
}

pub const NEEDS_LIVE_RUN: &str = "only a live run can check it";

/// Which model ran, and whether the skill did.
#[derive(Debug, Clone, Serialize)]
pub struct Provenance {
    pub model: String,
    pub skill: &'static str,
    pub ablated: bool,
}

impl RunResult {
    pub fn is_from(&self, command: &str) -> bool {
        self.command.as_deref() == Some(command)
    }

    /// A replay has none.
    pub fn run_dir(&self) -> Option<&str> {
        Some(&*self.out_dir).filter(|dir| !dir.is_empty() && !self.is_from("replay"))
    }

    pub fn divergences(&self) -> &[rerun::Divergence] {
        self.rerun.as_ref().map_or(&[], |rerun| &rerun.divergences)
    }

    /// Each check that the result names as skipped, and why it was.
    pub fn named_skips(&self) -> impl Iterator<Item = (&Value, &str)> {
        let named = self.skipped_checks.as_deref().unwrap_or_default();
        let judged = self.rerun.iter().flat_map(|rerun| &rerun.skipped).filter(|_| named.is_empty());
        let named = named.iter().map(|entry| (&entry.assertion, &*entry.reason));
        named.chain(judged.map(|check| (check, "it needs a judge")))
    }

    /// How many checks could not be made. An older result counts them, and names none.
    pub fn skip_count(&self) -> u64 {
        let Skipped { full, partial } = self.skipped_assertions.unwrap_or_default();
        full.saturating_add(partial).max(self.named_skips().count() as u64)
    }

    /// Whether nothing fails it but the age of its recording.
    pub fn is_only_stale(&self) -> bool {
        let failures = &self.verdict.failures;
        !failures.is_empty() && failures.iter().all(|failure| failure.kind == verdict::FailureKind::Staleness)
    }

    pub fn provenance(&self) -> Provenance {
        let evidence = &self.evidence;
        let is_real = |model: &&str| !(model.starts_with('<') && model.ends_with('>'));
        let models: Vec<_> = evidence.models.iter().map(String::as_str).filter(is_real).collect();
        let offered = evidence.context.get().and_then(|context| context.available_skills.as_deref());
        let skill = match (offered, evidence.skills_invoked.get().map(Vec::as_slice)) {
            (None, _) => "unknown",
            (Some([]), _) => "not-offered",
            (_, None) => "offered,unknown",
            (_, Some([])) => "offered,NOT-invoked",
            _ => "offered,invoked",
        };
        let model = if models.is_empty() { "unknown".into() } else { models.join(",") };
        Provenance { model, skill, ablated: self.ablated == Some(true) }
    }
}
