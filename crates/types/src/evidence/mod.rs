//! What a run did. Observations fold into [`Evidence`], which is also the body of `result.json`.

pub mod activity;
mod collected;
pub mod declared;
pub mod ending;
pub mod faults;
pub mod material;
pub mod observation;
pub mod records;
pub mod timeline;
pub mod workspace;

pub use collected::Collected;

use crate::agent::gate::Question;
use crate::cloud::CloudRun;
use crate::focus::Focus;
use crate::rubric::{Grade, Rubric};
use crate::session::AnswerChannel;
use crate::tier::Lane;
use ending::Mishap;
use indexmap::IndexMap;
use records::{
    AgentContext, Artifact, ContextEvent, Cost, Decision, EgressEntry, ErrorKind, ErrorSource, EvidenceErrors,
    FileAttempt, GateDelivery, GateProvenance, HookEvent, InfraError, McpError, PathDenial, PresentedFile, ProbeStatus,
    RedundantCall, ReferenceAccess, Resources, RunOutcome, Scan, SkillWindow, StoredResult, Subagent, Task, Thought,
    ToolDuration, ToolTally, UnmetCapabilities, UnscriptedAnswer, WebSearch, WorkspaceFile,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A field that may be unknown is `Collected`. The others are complete: `None` or an empty list says that there was none.
#[serde_with::apply(
    Collected => #[serde(default, skip_serializing_if = "Collected::is_missing")],
    Option => #[serde(skip_serializing_if = "Option::is_none")],
    Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
    bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")],
)]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    pub result: RunOutcome,
    pub result_subtype: Option<String>,
    pub result_error_kind: Option<ErrorKind>,
    pub error_source: Option<ErrorSource>,
    /// What went wrong, when the result is `error`.
    pub error_message: Option<String>,
    /// What cut the run short, when that says nothing of the skill.
    pub mishap: Option<Mishap>,
    pub final_message: Option<String>,
    pub stalled_on_question: bool,
    /// How `model_script` failed to fit the run.
    pub script_fault: Option<String>,
    /// What was broken or went untested in the plugins, the prompt and the script.
    pub faults: Vec<faults::Fault>,
    pub infra_errors: Vec<InfraError>,
    pub evidence_errors: Option<EvidenceErrors>,
    pub lane: Option<Lane>,
    /// A run on `lane: remote` lacks it if it was not in the cloud's container: at `protocol`, or in an older recording.
    pub cloud: Option<CloudRun>,
    pub effective_fidelity: Option<String>,
    pub answer_channel: Option<AnswerChannel>,

    pub context: Collected<AgentContext>,
    pub context_events: Collected<Vec<ContextEvent>>,
    pub models: Vec<String>,
    pub model_usage: Collected<Value>,
    pub usage: Collected<Value>,
    pub cost: Collected<Cost>,
    pub thinking: Vec<Thought>,
    pub thinking_elided: Collected<u64>,

    pub tool_counts: Collected<IndexMap<String, u64>>,
    pub tool_errors: Collected<IndexMap<String, ToolTally>>,
    pub tool_durations: Collected<IndexMap<String, ToolDuration>>,
    pub tool_results: Collected<Vec<StoredResult>>,
    pub redundant_tool_calls: Collected<Vec<RedundantCall>>,
    pub tasks: Collected<Vec<Task>>,
    pub web_searches: Vec<WebSearch>,
    pub skills_invoked: Collected<Vec<String>>,
    /// The skills whose `SKILL.md` the model read by itself.
    pub skills_read: Vec<String>,
    pub skill_tool_available: Collected<bool>,
    pub skill_activity: Collected<Vec<SkillWindow>>,
    pub references_read: Vec<String>,
    pub references_accessed: Collected<Vec<ReferenceAccess>>,
    pub subagents: Collected<Vec<Subagent>>,
    pub file_tool_attempts: Collected<Vec<FileAttempt>>,
    pub present_files_calls: Collected<u64>,
    pub presented_files: Collected<Vec<PresentedFile>>,

    #[serde_with(skip_apply)]
    #[serde(default)]
    pub decisions: Vec<Decision>,
    pub gate_deliveries: Collected<Vec<GateDelivery>>,
    pub gate_provenance: Option<GateProvenance>,
    pub non_reproducible_answers: Collected<Vec<UnscriptedAnswer>>,
    pub non_deterministic: Collected<bool>,
    pub permissive_auto_allow: Vec<String>,
    pub hook_events: Collected<Vec<HookEvent>>,
    pub path_denials: Collected<Vec<PathDenial>>,

    pub egress: Collected<Vec<EgressEntry>>,
    /// Hosts that were allowed, and gave no answer.
    pub unreached_hosts: Vec<String>,
    /// Hosts that were refused to the hooks and servers of the host loop, whose requests `egress` lacks.
    pub refused_to_agent: Vec<String>,
    pub mcp_errors: Collected<Vec<McpError>>,
    pub resources: Collected<Resources>,
    pub scan: Collected<Scan>,
    pub capability_probe: Collected<ProbeStatus>,
    pub requires_capability_unmet: Option<UnmetCapabilities>,
    pub missing_capability_use: Vec<String>,
    pub lacks: Vec<records::Lack>,
    #[serde(alias = "l0PluginDivergence")]
    pub l0_host_config_contamination: bool,
    pub fidelity_warnings: Vec<String>,

    pub user_visible_roots: Collected<Vec<String>>,
    pub readonly_folder_roots: Collected<Vec<String>>,
    pub artifacts: Collected<Vec<Artifact>>,
    pub workspace_files: Collected<Vec<WorkspaceFile>>,
    pub scratchpad_evidence_complete: Collected<bool>,
    pub pre_run_paths: Collected<Vec<String>>,
    pub pre_run_hashes: Collected<IndexMap<String, Option<String>>>,
    pub pre_run_origin: Collected<String>,
    pub pre_run_link_aware: Collected<bool>,

    // A run dir keeps these beside `result.json`.
    /// The main agent's text.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub transcript: Collected<String>,
    /// The title of each sub-question that was asked.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub question_titles: Collected<Vec<String>>,
    /// The same sub-questions, with their options.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub questions: Collected<Vec<Question>>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub calls: Collected<Vec<activity::ToolCall>>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub hook_runs: Collected<Vec<activity::HookRun>>,
    /// The hooks whose runs the agent does not report, and what hooks have fed back to the model.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub unreported_hooks: Vec<declared::Hook>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub hook_feedback: Vec<String>,
    /// The names of the plugins' servers that have a URL.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub remote_servers: Vec<String>,
    /// A cassette says only that some answer came from no rule.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub had_decider: bool,

    // These are gathered only for a scenario that asks, and reach `result.json` through its assertions.
    /// An error says why it cannot be told.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub lost_writes: Collected<Result<Vec<String>, String>>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub grades: Vec<(Rubric, Grade)>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub commands: Vec<(activity::CommandLine, activity::CommandEnd)>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub model_input: Collected<Vec<String>>,
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub material: Vec<(Focus, material::Material)>,
}

impl Evidence {
    pub fn tier(&self) -> &str {
        let tier = self.effective_fidelity.as_deref().unwrap_or("unknown");
        tier.strip_prefix("replay:").unwrap_or(tier)
    }

    /// Whether it was on `lane: remote` with no way to tell what reached the user.
    pub fn hides_delivery(&self) -> bool {
        self.lane == Some(Lane::Remote) && self.cloud.is_none()
    }

    /// Whether the user has a file that lies in a visible folder.
    pub fn delivers(&self, path: &str) -> bool {
        self.cloud.as_ref().is_none_or(|cloud| cloud.delivers(path))
    }

    pub fn material(&self, focus: &Focus) -> Option<&material::Material> {
        self.material.iter().find(|(known, _)| known == focus).map(|(_, material)| material)
    }

    /// Those that loaded, and then those that were read.
    pub fn skills_consulted(&self) -> impl Iterator<Item = &String> {
        self.skills_invoked.seen().iter().chain(&self.skills_read)
    }

    pub fn tokens(&self) -> Option<u64> {
        tokens(self.usage.get()?)
    }

    /// Whether no folder was missed when the files were listed before the run.
    pub fn has_whole_pre_run(&self) -> bool {
        self.pre_run_origin.get().is_none_or(|origin| origin == workspace::WHOLE_WALK)
    }

    pub fn turns(&self) -> Option<u64> {
        self.usage.get()?["turns"].as_u64()
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.cost.get()?.usd
    }

    pub fn tool_calls(&self) -> Option<u64> {
        Some(self.tool_counts.get()?.values().sum())
    }

    pub fn tool_error_count(&self) -> Option<u64> {
        Some(self.tool_errors.get()?.values().map(|tally| tally.errors).sum())
    }

    pub fn redundant_calls(&self) -> Option<u64> {
        Some(self.redundant_tool_calls.get()?.iter().map(|group| group.count.saturating_sub(1)).sum())
    }

    pub fn delivered_gates(&self) -> Option<u64> {
        Some(self.gate_deliveries.get()?.iter().filter(|gate| gate.delivered == Some(true)).count() as u64)
    }
}

/// Those of a `usage`, cached ones aside.
pub fn tokens(usage: &Value) -> Option<u64> {
    Some(usage["input_tokens"].as_u64()?.saturating_add(usage["output_tokens"].as_u64()?))
}
