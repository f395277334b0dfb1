//! `doctor`, `boundary-check` and `vm`.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Doctor {
    pub tier: String,
    pub checks: Vec<Diagnosis>,
}

impl Doctor {
    pub fn is_ready(&self) -> bool {
        self.checks.iter().all(|check| check.status != Health::Fail)
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub id: String,
    pub title: String,
    pub status: Health,
    pub detail: String,
    pub remedy: Option<String>,
    pub required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warn,
    Skip,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Boundary {
    pub pass: bool,
    pub sandbox: String,
    pub results: Vec<Probe>,
}

#[derive(Debug, Serialize)]
pub struct Probe {
    pub check: String,
    pub expectation: String,
    pub pass: bool,
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct Vm {
    pub subcommand: &'static str,
    pub instance: String,
    pub baseline: VmBaseline,
    pub fidelity: Tiers,
    pub image: VmImage,
    pub warnings: Vec<&'static str>,
    #[serde(flatten)]
    pub outcome: VmOutcome,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VmBaseline {
    pub name: String,
    /// `None` for one that is built in.
    pub path: Option<String>,
    pub app_version: Option<String>,
    pub agent_version: Option<String>,
    pub baseline_version: u64,
    #[serde(skip)]
    pub base_image: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Tiers {
    pub tiers: &'static [&'static str],
    pub default: crate::tier::Tier,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VmImage {
    pub guest_os: &'static str,
    pub guest_arch: String,
    pub base_image: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VmOutcome {
    /// `Absent`, or Lima's own word.
    Status(String),
    Deleted(bool),
    Pruned(Vec<String>),
}
