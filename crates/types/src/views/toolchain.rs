//! `toolchain status` and `toolchain prune`

use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolchainStatus {
    /// It changes with the pins.
    pub id: String,
    pub path: String,
    pub parts: Vec<PartStatus>,
    /// All that the cache holds of toolchains, and how much of that is of other pins.
    pub bytes: u64,
    pub other_bytes: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PartStatus {
    pub id: String,
    pub is_core: bool,
    /// `None` until it has been fetched.
    pub bytes: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolchainPruning {
    pub removed: Vec<String>,
    /// Those that a run or a download holds.
    pub in_use: Vec<String>,
    pub freed_bytes: u64,
}
