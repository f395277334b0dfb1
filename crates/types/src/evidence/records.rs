//! The records inside [`super::Evidence`], in the shape that `result.json` stores.

use crate::agent::gate::Question;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stored records tolerate missing fields, since releases of `cowork-harness` differ in them.
macro_rules! records {
    ($($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* })*) => {$(
        $(#[$meta])*
        #[serde_with::skip_serializing_none]
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($body)* }
    )*};
}

macro_rules! names {
    ($($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* })*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        $(#[$meta])*
        pub enum $name { $($body)* }
    )*};
}

names! {
    #[derive(Default)]
    pub enum RunOutcome { Success, #[default] Error }
    pub enum ErrorKind { Transport, Agent, UsageLimit }
    pub enum ErrorSource { Spawn, Protocol, Exit, Agent, Result, NoResult, Timeout }
    pub enum ProbeStatus { Definitive, Unverified, Skipped }
    #[derive(Default)]
    pub enum Passage { Allow, #[default] Deny }
    #[derive(Default)]
    pub enum Origin { Main, Subagent, #[default] Unknown }
    #[derive(Default)]
    pub enum DenialSource { #[default] Pretooluse, CanUseTool, PermissionDenied }
    #[derive(Default)]
    pub enum FileClass { #[default] Output, Mount, Input, Scratchpad }
}

records! {
    pub struct InfraError {
        pub source: String,
        pub message: String,
    }

    /// How many pieces of each kind of evidence could not be read.
    pub struct EvidenceErrors {
        pub task_tracking: u64,
        pub present_files_malformed: u64,
        pub egress_parse: u64,
        pub protocol_malformed: u64,
    }

    /// What the agent said that it had, when it started.
    pub struct AgentContext {
        pub tools: Option<Vec<String>>,
        pub mcp_servers: Option<Vec<Value>>,
        pub available_skills: Option<Vec<OfferedSkill>>,
    }

    pub struct OfferedSkill {
        pub id: String,
        pub when_to_use: Option<String>,
    }

    pub struct ContextEvent {
        pub subtype: String,
        pub data: Option<Value>,
    }

    pub struct Cost {
        /// All that the run spent, with the two parts below.
        pub usd: Option<f64>,
        pub judge_usd: Option<f64>,
        pub decider_usd: Option<f64>,
    }

    pub struct Thought {
        pub text: String,
        pub redacted: Option<bool>,
    }

    pub struct ToolTally {
        pub calls: u64,
        pub errors: u64,
    }

    pub struct ToolDuration {
        pub calls: u64,
        pub total_ms: u64,
        pub max_ms: u64,
    }

    pub struct StoredResult {
        pub tool_use_id: Option<String>,
        pub is_error: bool,
        /// The start of the result.
        pub text: String,
        /// What assertions search: whole while a run is judged, and cut when it is stored.
        pub assert_text: Option<String>,
        pub assert_text_truncated: Option<bool>,
    }

    pub struct RedundantCall {
        pub name: String,
        pub arg_hash: String,
        pub count: u64,
    }

    pub struct Task {
        pub id: String,
        pub subject: String,
        pub status: String,
        pub description: Option<String>,
        pub active_form: Option<String>,
    }

    pub struct WebSearch {
        pub tool_use_id: Option<String>,
        pub query: String,
        pub results: Vec<SearchHit>,
    }

    pub struct SearchHit {
        pub title: String,
        pub url: String,
    }

    /// The calls from one top-level `Skill` call to the next.
    pub struct SkillWindow {
        pub skill_id: String,
        pub invocation_seq: u64,
        pub tool_counts: IndexMap<String, u64>,
        pub tool_call_count: u64,
        pub dispatch_count: u64,
        pub duration_ms: Option<u64>,
    }

    pub struct ReferenceAccess {
        pub path: String,
        pub via: Vec<String>,
    }

    pub struct Subagent {
        pub tool_use_id: String,
        pub parent_tool_use_id: Option<String>,
        pub dispatch_agent_type: String,
        pub resolved_agent_type: Option<String>,
        pub dispatch_type_omitted: Option<bool>,
        pub declared_tools: Vec<String>,
        pub tools_used: Vec<ToolUse>,
        pub references_read: Option<Vec<String>>,
        pub references_accessed: Option<Vec<ReferenceAccess>>,
        pub description: Option<String>,
        pub prompt: Option<String>,
        pub dispatch_model: Option<String>,
        pub resolved_model: Option<String>,
        pub output: Option<String>,
        pub output_truncated: Option<bool>,
        pub attributed_skill_id: Option<String>,
        pub reasoning: Option<Vec<Reasoning>>,
        pub reasoning_elided: Option<u64>,
    }

    pub struct ToolUse {
        pub name: String,
        pub count: u64,
    }

    pub struct Reasoning {
        /// `thinking` or `text`
        pub kind: String,
        pub text: String,
        pub redacted: Option<bool>,
    }

    pub struct FileAttempt {
        pub tool: String,
        pub paths: IndexMap<String, String>,
        pub gate_path: Option<String>,
        pub origin: Origin,
        pub parent_tool_use_id: Option<String>,
        pub tool_use_id: Option<String>,
    }

    pub struct PresentedFile {
        pub from: String,
        pub to: String,
        pub promoted: bool,
        pub leaked: bool,
    }

    pub struct Decision {
        pub kind: String,
        pub name: String,
        pub decision: String,
        pub by: Option<String>,
        pub request_id: Option<String>,
        pub detail: Option<Value>,
        pub rationale: Option<String>,
        pub model: Option<String>,
        pub questions: Option<Vec<Question>>,
    }

    pub struct GateDelivery {
        pub question: String,
        /// Null when the tool's result was never seen.
        #[serialize_always]
        pub delivered: Option<bool>,
        pub error: Option<String>,
        pub reason: Option<String>,
    }

    pub struct GateProvenance {
        pub total: u64,
        pub by_source: IndexMap<String, u64>,
        pub gates: Vec<AnsweredGate>,
    }

    pub struct AnsweredGate {
        pub question: String,
        pub answered_by: String,
        pub answer: String,
        pub model: Option<String>,
    }

    pub struct UnscriptedAnswer {
        pub question: String,
        pub chosen: String,
        pub by: String,
        pub rationale: Option<String>,
        pub model: Option<String>,
    }

    pub struct HookEvent {
        pub callback_id: String,
        /// `block` or `allow`
        pub decision: String,
        pub reason: Option<String>,
        pub tool: Option<String>,
    }

    pub struct PathDenial {
        pub source: DenialSource,
        pub tool: String,
        pub path: Option<String>,
        pub callback_id: Option<String>,
        pub decision_reason_type: Option<String>,
        pub agent_id: Option<String>,
        pub decision: Passage,
        pub reason: Option<String>,
        pub tool_use_id: Option<String>,
    }

    pub struct EgressEntry {
        /// Milliseconds since the epoch.
        pub ts: Option<i64>,
        pub host: String,
        pub decision: Passage,
        pub method: Option<String>,
        pub path: Option<String>,
        pub port: Option<u16>,
        pub bytes: Option<u64>,
        pub reason: Option<String>,
    }

    pub struct McpError {
        pub server: String,
        pub code: Option<i64>,
        pub message: String,
    }

    pub struct Resources {
        pub tier: String,
        pub sample_count: u64,
        pub interval_ms: u64,
        pub peak_rss_bytes: Option<u64>,
        pub avg_cpu_pct: Option<f64>,
        pub peak_cpu_pct: Option<f64>,
        pub malformed_lines: Option<u64>,
    }

    pub struct ResourceSample {
        pub ts: i64,
        pub rss_bytes: u64,
        pub cpu_pct: f64,
    }

    pub struct Scan {
        pub outputs_deletes: Vec<String>,
        pub mount_deletes: Vec<MountDelete>,
        /// The mounts in which Cowork lets a delete through, from the start or since the user allowed it.
        pub deletes_allowed_in: Option<Vec<String>>,
        /// The sandbox saw every delete, and the lists hold those. Otherwise they are guessed from commands.
        pub deletes_enforced: Option<bool>,
        pub host_path_leaked: bool,
        /// The first host path that was found.
        pub host_path: Option<String>,
        pub self_heal_ran: bool,
    }

    pub struct MountDelete {
        pub mount: String,
        pub command: String,
    }

    pub struct UnmetCapabilities {
        pub caps: Vec<String>,
        /// `omitted`, `unverifiable` or `unknown`
        pub reason: String,
    }

    /// Something of Cowork's that a run called for, and its sandbox did not have.
    pub struct Lack {
        /// A program, `python:<module>` or `node:<package>`
        pub name: String,
        /// A command ended in an error for want of it.
        pub has_failed: bool,
        /// Why it could not be fetched.
        pub why: Option<String>,
    }

    pub struct Artifact {
        pub path: String,
        pub bytes: u64,
    }

    pub struct WorkspaceFile {
        pub path: String,
        pub bytes: u64,
        pub sha256: Option<String>,
        pub hash_error: Option<String>,
        pub class: FileClass,
    }
}

/// How many characters of a result `text` holds.
pub const PREVIEW_CHARS: usize = 500;
/// How many characters of a long text `result.json` holds.
pub const STORED_CHARS: usize = 10_240;

impl StoredResult {
    /// The text to search, and whether its end is missing.
    pub fn searchable(&self) -> (&str, bool) {
        match &self.assert_text {
            Some(text) => (text, self.assert_text_truncated == Some(true)),
            None => (&self.text, self.text.encode_utf16().count() >= PREVIEW_CHARS),
        }
    }
}

impl Scan {
    pub fn allows_deletes_in(&self, mount: &str) -> bool {
        self.deletes_allowed_in.iter().flatten().any(|allowed| allowed == mount)
    }

    pub fn refused_in_outputs(&self) -> &[String] {
        if self.allows_deletes_in("outputs") { &[] } else { &self.outputs_deletes }
    }
}
