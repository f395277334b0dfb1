//! `init`: the first scenarios.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Init {
    pub scenarios: Vec<FirstScenario>,
}

#[derive(Debug, Serialize)]
pub struct FirstScenario {
    pub skill: String,
    pub file: String,
    /// Otherwise a file was there already, and was kept.
    pub written: bool,
}
