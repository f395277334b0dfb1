//! What a run did. Observations fold into [`Evidence`], which is also the body of `result.json`.

pub mod authored;
pub mod capabilities;
pub mod declared;
mod deletes;
mod ending;
pub mod faults;
pub mod files;
mod fold;
mod gates;
mod outcome;
pub mod read_only;
pub mod records;
mod references;
mod scan;
mod skills;
mod subagents;
pub mod timeline;
mod tools;
mod trail;
pub mod workspace;

pub use ending::{Ending, is_spent_quota};
pub use fold::{Fold, Observation};
pub use scan::{DeleteWatch, ScanRules};
pub use skills::command_in;

use crate::agent::gate::Question;
use crate::judging::rubric::{Grade, Rubric};
use crate::scenario::Lane;
use indexmap::IndexMap;
use records::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// `None` means that it was not collected, and no check may pass on it. An empty list is real evidence.
#[serde_with::skip_serializing_none]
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
    pub stalled_on_question: Option<bool>,
    /// How `model_script` failed to fit the run.
    pub script_fault: Option<String>,
    /// What was broken or went untested in the plugins, the prompt and the script.
    pub faults: Option<Vec<faults::Fault>>,
    /// How a rerun compares with its recording.
    pub rerun: Option<crate::tape::rerun::Report>,
    pub infra_errors: Option<Vec<InfraError>>,
    pub evidence_errors: Option<EvidenceErrors>,
    pub lane: Option<Lane>,
    pub effective_fidelity: Option<String>,

    pub context: Option<AgentContext>,
    pub context_events: Option<Vec<ContextEvent>>,
    pub models: Option<Vec<String>>,
    pub model_usage: Option<Value>,
    pub usage: Option<Value>,
    pub cost: Option<Cost>,
    pub thinking: Option<Vec<Thought>>,
    pub thinking_elided: Option<u64>,

    pub tool_counts: Option<IndexMap<String, u64>>,
    pub tool_errors: Option<IndexMap<String, ToolTally>>,
    pub tool_durations: Option<IndexMap<String, ToolDuration>>,
    pub tool_results: Option<Vec<StoredResult>>,
    pub redundant_tool_calls: Option<Vec<RedundantCall>>,
    pub tasks: Option<Vec<Task>>,
    pub web_searches: Option<Vec<WebSearch>>,
    pub skills_invoked: Option<Vec<String>>,
    pub skill_tool_available: Option<bool>,
    pub skill_activity: Option<Vec<SkillWindow>>,
    pub references_read: Option<Vec<String>>,
    pub references_accessed: Option<Vec<ReferenceAccess>>,
    pub subagents: Option<Vec<Subagent>>,
    pub file_tool_attempts: Option<Vec<FileAttempt>>,
    pub present_files_calls: Option<u64>,
    pub presented_files: Option<Vec<PresentedFile>>,

    #[serde(default)]
    pub decisions: Vec<Decision>,
    pub gate_deliveries: Option<Vec<GateDelivery>>,
    pub gate_provenance: Option<GateProvenance>,
    pub non_reproducible_answers: Option<Vec<UnscriptedAnswer>>,
    pub non_deterministic: Option<bool>,
    pub permissive_auto_allow: Option<Vec<String>>,
    pub hook_events: Option<Vec<HookEvent>>,
    pub path_denials: Option<Vec<PathDenial>>,

    pub egress: Option<Vec<EgressEntry>>,
    /// Hosts that were allowed, and gave no answer.
    pub unreached_hosts: Option<Vec<String>>,
    pub mcp_errors: Option<Vec<McpError>>,
    pub resources: Option<Resources>,
    pub scan: Option<Scan>,
    pub capability_probe: Option<ProbeStatus>,
    pub requires_capability_unmet: Option<UnmetCapabilities>,
    pub missing_capability_use: Option<Vec<String>>,
    #[serde(alias = "l0PluginDivergence")]
    pub l0_host_config_contamination: Option<bool>,
    pub fidelity_warnings: Option<Vec<String>>,

    pub user_visible_roots: Option<Vec<String>>,
    pub readonly_folder_roots: Option<Vec<String>>,
    pub artifacts: Option<Vec<Artifact>>,
    pub workspace_files: Option<Vec<WorkspaceFile>>,
    pub scratchpad_evidence_complete: Option<bool>,
    pub pre_run_paths: Option<Vec<String>>,
    pub pre_run_hashes: Option<IndexMap<String, Option<String>>>,
    pub pre_run_origin: Option<String>,
    pub pre_run_link_aware: Option<bool>,

    // A run dir keeps these beside `result.json`.
    /// The main agent's text.
    #[serde(skip)]
    pub transcript: Option<String>,
    /// The title of each sub-question that was asked.
    #[serde(skip)]
    pub question_titles: Option<Vec<String>>,
    /// The same sub-questions, with their options.
    #[serde(skip)]
    pub questions: Option<Vec<Question>>,

    // These are gathered only for a scenario that asks, and reach `result.json` through its assertions.
    /// An error says why it cannot be told.
    #[serde(skip)]
    pub lost_writes: Option<Result<Vec<String>, String>>,
    #[serde(skip)]
    pub grades: Vec<(Rubric, Grade)>,
}

impl Evidence {
    pub fn tier(&self) -> &str {
        let tier = self.effective_fidelity.as_deref().unwrap_or("unknown");
        tier.strip_prefix("replay:").unwrap_or(tier)
    }

    pub fn is_remote(&self) -> bool {
        self.lane == Some(Lane::Remote)
    }

    pub fn tokens(&self) -> Option<u64> {
        crate::result::tokens(self.usage.as_ref()?)
    }

    /// Whether no folder was missed when the files were listed before the run.
    pub fn has_whole_pre_run(&self) -> bool {
        self.pre_run_origin.as_deref().is_none_or(|origin| origin == workspace::WHOLE_WALK)
    }

    pub fn turns(&self) -> Option<u64> {
        self.usage.as_ref()?["turns"].as_u64()
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.cost.as_ref()?.usd
    }

    pub fn tool_calls(&self) -> Option<u64> {
        Some(self.tool_counts.as_ref()?.values().sum())
    }

    pub fn tool_error_count(&self) -> Option<u64> {
        Some(self.tool_errors.as_ref()?.values().map(|tally| tally.errors).sum())
    }

    pub fn redundant_calls(&self) -> Option<u64> {
        Some(self.redundant_tool_calls.as_ref()?.iter().map(|group| group.count.saturating_sub(1)).sum())
    }

    pub fn delivered_gates(&self) -> Option<u64> {
        Some(self.gate_deliveries.as_ref()?.iter().filter(|gate| gate.delivered == Some(true)).count() as u64)
    }
}

/// A count, if the list was collected.
pub fn count<T>(list: &Option<Vec<T>>) -> Option<u64> {
    list.as_ref().map(|items| items.len() as u64)
}

/// For the fields that are stored only when they have something to say.
fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

pub fn is_vm_path(path: &str) -> bool {
    path == "/sessions" || path.starts_with("/sessions/")
}
