//! `run --dry-run`: the plan, with every path resolved.

use crate::allowlist::Allowlist;
use crate::session::Mode;
use crate::tier::{Lane, ModelSource, Tier};
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRun {
    dry_run: bool,
    pub plans: Vec<PlanPreview>,
}

impl DryRun {
    pub fn new(plans: Vec<PlanPreview>) -> Self {
        Self { dry_run: true, plans }
    }
}

/// The fields of type `Value` are parts of the plan, in their own JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanPreview {
    pub scenario: String,
    pub fidelity: Tier,
    pub lane: Lane,
    pub baseline: String,
    pub agent_version: String,
    pub model_source: ModelSource,
    pub model: Option<String>,
    /// There is a credential.
    pub token: bool,
    pub prompt: String,
    pub mounts: Value,
    pub plugins: Value,
    pub skills: Value,
    pub allowlist: Allowlist,
    pub settings: Value,
    pub launch: Value,
    #[serde(skip)]
    pub outline: Outline,
}

/// What the text shows of those parts.
pub struct Outline {
    /// The name of the credential's variable.
    pub credential: Option<String>,
    pub uses_own_login: bool,
    /// Where the agent finds `outputs`, as with the next.
    pub outputs: String,
    pub mounts: Vec<MountOutline>,
    pub skills: Vec<SkillOutline>,
    pub argv: Vec<String>,
}

pub struct MountOutline {
    pub at: String,
    pub mode: Mode,
    pub source: String,
}

pub struct SkillOutline {
    pub id: String,
    pub description: String,
}
