//! `trace`: what a run did in its last turn.

use crate::agent::gate::Question;
use crate::evidence::records::ToolDuration;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Number;
use serde_with::skip_serializing_none;

/// Which view is wanted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TraceKind {
    #[default]
    Steps,
    /// Only the steps that are calls.
    Tools,
    Questions,
    Dispatches,
    ToolDurations,
    ToolErrors,
    Files,
    Usage,
    Research,
}

#[derive(Debug, Serialize)]
pub struct Trace {
    /// The event log or the cassette.
    pub file: String,
    #[serde(flatten)]
    pub view: TraceView,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum TraceView {
    Steps { rows: Vec<Step>, note: Option<String> },
    Questions { gates: Vec<AskedQuestion> },
    Dispatches { total: usize, dispatches: Vec<Dispatch> },
    ToolDurations { durations: IndexMap<String, ToolDuration>, note: Option<String> },
    ToolErrors { tool_errors: Vec<ToolError> },
    Files(Files),
    Usage { rows: Vec<ModelUsage>, note: Option<String> },
    Research { available: bool, reason: Option<String>, rows: Vec<Research> },
}

impl TraceView {
    /// Why its evidence is missing. Its empty list then proves nothing.
    pub fn unavailable(&self) -> Option<&str> {
        match self {
            Self::ToolDurations { note: reason, .. }
            | Self::Usage { note: reason, .. }
            | Self::Files(Files { reason, .. })
            | Self::Research { reason, .. } => reason.as_deref(),
            Self::Steps { .. } | Self::Questions { .. } | Self::Dispatches { .. } | Self::ToolErrors { .. } => None,
        }
    }
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Step {
    Tool(ToolCall),
    Dispatch {
        name: &'static str,
        dispatch_agent_type: String,
        declared_tools: Vec<String>,
        description: Option<String>,
    },
    Text {
        detail: String,
    },
    Thinking {
        detail: String,
    },
    /// A gate, by its kind and its subject.
    Decision {
        name: &'static str,
        detail: String,
    },
    /// One run of a plugin's hook, by its event and tool.
    Hook {
        name: String,
        detail: String,
    },
    /// `success` or `error`
    Result {
        detail: &'static str,
    },
    Fault {
        name: String,
        detail: String,
    },
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub name: String,
    /// The start of its input.
    pub detail: String,
    /// A sub-agent made it.
    pub child: bool,
    pub tool_use_id: Option<String>,
    pub result_status: Option<CallStatus>,
    /// The first line of its result.
    pub result_text: Option<String>,
    pub result_text_full: Option<String>,
    pub detail_full: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallStatus {
    Ok,
    Error,
    /// The log holds no result of the call.
    Unobserved,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AskedQuestion {
    pub question: String,
    pub request_id: String,
    pub sub_question_count: usize,
    pub sub_questions: Vec<Question>,
    /// `answers` as the JSON that was sent.
    pub injected_answer: Option<String>,
    /// By the text of each question.
    #[serde(skip)]
    pub answers: IndexMap<String, String>,
    pub delivered: CallStatus,
    pub error: Option<String>,
    pub answered_by: Option<String>,
    pub model: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dispatch {
    pub tool_use_id: String,
    pub dispatch_agent_type: String,
    pub description: Option<String>,
    pub declared_tools: Vec<String>,
    pub depth: usize,
    pub prompt: Option<String>,
    pub dispatch_model: Option<String>,
    pub resolved_model: Option<String>,
    pub output: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolError {
    pub name: String,
    pub detail: String,
    pub result_text: String,
    pub child: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    pub available: bool,
    pub reason: Option<String>,
    pub workspace_files_recorded: bool,
    pub diff_available: bool,
    pub rows: Vec<File>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct File {
    pub path: String,
    pub class: Option<String>,
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    pub diff: FileChange,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileChange {
    Added,
    Modified,
    Unchanged,
    Removed,
    /// A digest is missing, from before the run or from after it.
    Unavailable,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelUsage {
    pub model: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_input_tokens: u64,
    pub cache_creation_input_tokens: u64,
    /// As the agent wrote it, whole or not.
    #[serde(rename = "costUSD")]
    pub cost_usd: Number,
    pub cache_read_ratio: Option<f64>,
}

/// The web searches of one sub-agent.
#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Research {
    pub label: Option<String>,
    pub web_searches: Option<Vec<Search>>,
    pub web_searches_elided: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    pub query: Option<String>,
    pub result_text: Option<String>,
    pub result_truncated: Option<bool>,
}
