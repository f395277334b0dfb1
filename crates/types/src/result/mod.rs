//! A run's result: what was run, its evidence, and the verdict. This is `result.json`.

pub mod assertion;
pub mod replay;
pub mod rerun;
pub mod verdict;

use crate::evidence::Collected;
use crate::evidence::Evidence;
use crate::evidence::records::{PREVIEW_CHARS, STORED_CHARS};
use crate::fingerprint::Fingerprint;
use crate::json::{Fields, to_value};
use crate::scrub::Scrubber;
use crate::text::cut;
use crate::tier::ModelSource;
use assertion::AssertionResult;
use replay::{Mutation, Skipped, SkippedCheck, Staleness};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;
use verdict::{Outcome, Verdict};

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
    /// How a rerun compares with its recording.
    pub rerun: Option<rerun::RerunReport>,
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(default)]
    pub assertions: Vec<AssertionResult>,
    #[serde(skip_deserializing)]
    pub outcome: Option<Outcome>,
    #[serde(skip_deserializing)]
    pub verdict: Verdict,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SandboxFacts {
    /// `native`, `docker`, `lima` or, at `protocol`, `none`
    pub backend: String,
    /// Whose programs the skill found: the `host`'s, the `image`'s or the `vm`'s.
    pub toolchain: String,
    pub image: Option<Image>,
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

impl RunResult {
    /// The stored form, in which secrets are scrubbed, and long texts are then cut and marked as cut.
    pub fn into_stored(mut self, scrubber: &Scrubber) -> Value {
        let shorten = |text: &mut String| {
            let scrubbed = scrubber.text(text);
            let kept = cut(&scrubbed, STORED_CHARS).to_owned();
            let is_cut = kept.len() < scrubbed.len();
            *text = kept;
            is_cut
        };
        for result in self.evidence.tool_results.seen_mut().iter_mut() {
            let Some(whole) = &mut result.assert_text else { continue };
            result.assert_text_truncated = Some(shorten(whole) || result.assert_text_truncated == Some(true));
            result.text = cut(whole, PREVIEW_CHARS).to_owned();
        }
        for subagent in self.evidence.subagents.seen_mut().iter_mut() {
            subagent.prompt.as_mut().map(shorten);
            if subagent.output.as_mut().is_some_and(shorten) {
                subagent.output_truncated = Some(true);
            }
        }
        // The format requires this list even where, as on replay, nothing reads it.
        self.evidence.egress = Collected::Yes(self.evidence.egress.into_option().unwrap_or_default());
        let mut stored = to_value(self);
        scrubber.value(&mut stored);
        stored
    }
}

/// Which model ran, and whether the skill did: the `provenance` of a stored result in an envelope.
pub fn provenance(result: &Value) -> Value {
    let is_real = |model: &&str| !(model.starts_with('<') && model.ends_with('>'));
    let models: Vec<_> = result.list("models").iter().filter_map(Value::as_str).filter(is_real).collect();
    let skill = match (result["context"]["availableSkills"].as_array(), result["skillsInvoked"].as_array()) {
        (None, _) => "unknown",
        (Some(offered), _) if offered.is_empty() => "not-offered",
        (_, None) => "offered,unknown",
        (_, Some(invoked)) if invoked.is_empty() => "offered,NOT-invoked",
        _ => "offered,invoked",
    };
    let model = if models.is_empty() { "unknown".into() } else { models.join(",") };
    json!({"model": model, "skill": skill, "ablated": result["ablated"] == true})
}
