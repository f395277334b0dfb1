//! What the scan of a cassette finds that should not be committed.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "PrivacyClass")]
pub enum Class {
    Email,
    Currency,
    Domain,
    Path,
    MachineInventory,
    HostInventory,
    Binary,
    /// A file whose content is not in the cassette. It never fails.
    Unscanned,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Finding {
    #[serde(rename = "where")]
    pub place: String,
    #[serde(rename = "cls")]
    pub class: Class,
    pub sample: String,
}
