//! How a rerun compares with its recording.

use crate::pattern;
use crate::text::listing;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The `rerun` of a result.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RerunReport {
    /// The cassette or run dir.
    pub source: String,
    /// How many calls the tape holds.
    pub steps: usize,
    pub divergences: Vec<Divergence>,
    pub changes: Changes,
    /// The checks that need a judge, which were not evaluated.
    pub skipped: Vec<Value>,
    /// Web searches and prompt hooks, which got their recorded answers.
    pub side_requests: u64,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// Scripts and data. The rerun used them as they are now.
    pub covered: Vec<String>,
    /// Text that the model reads. With it, the model might now choose differently.
    pub model_facing: Vec<String>,
    /// Why there is no telling what has changed.
    pub unknown: Option<String>,
    /// `--allow-stale` was given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waived: bool,
}

impl Changes {
    /// A prompt hook's prompt is text for a model, and it lies among the hooks that are programs.
    pub fn count_hooks_as_read(&mut self) {
        let declares_hooks = pattern!(r"(^|/)([^/]*hooks?[^/]*|hooks/.*|settings)\.json$");
        self.model_facing.extend(self.covered.extract_if(.., |path| declares_hooks.is_match(path)));
    }

    /// Why the tape may no longer be what a model would do.
    pub fn doubt(&self) -> Option<String> {
        let named = (!self.model_facing.is_empty())
            .then(|| format!("text that it reads has changed: {}", listing(&self.model_facing)));
        let way_on = if self.is_waived { "" } else { ". Record it again, or pass --allow-stale" };
        let why = named.or(self.unknown.clone())?;
        Some(format!("the recording is stale: the model might now choose differently, because {why}{way_on}"))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Divergence {
    /// Counts the recording's calls from 1, at every depth.
    pub step: Option<usize>,
    pub tool: Option<String>,
    pub tool_use_id: Option<String>,
    pub kind: DivergenceKind,
    /// Whether it fails the run.
    pub fails: bool,
    pub message: String,
    /// Lines that start with `-` were recorded, and those with `+` are new.
    pub diff: Option<String>,
    pub texts: Option<Texts>,
}

/// The two sides of a diff. Lines that differ only by noise are the same in both, and `…` marks where they are cut.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Texts {
    pub recorded: String,
    pub current: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DivergenceKind {
    NewlyFails,
    NewlySucceeds,
    /// The agent asked for a turn or an answer that the tape lacks, or left some unused.
    Misfit,
    /// Something changed at a step that used the live network.
    Network,
    Result,
    File,
    Egress,
    /// Something that could not be compared, because the recording never held it. It is no difference.
    Uncompared,
}

impl Divergence {
    /// Whether it fails the run, and `rerun --accept` would store it.
    pub fn is_acceptable(&self) -> bool {
        self.fails && !matches!(self.kind, DivergenceKind::NewlyFails | DivergenceKind::Misfit)
    }
}
