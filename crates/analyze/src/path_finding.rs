//! What `analyze-skill` reports of a path or an address.

use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PathFinding {
    pub line: usize,
    pub rule: &'static str,
    /// `error` or `advisory`
    pub severity: &'static str,
    /// The path or address that it is about.
    pub path: String,
    pub message: String,
}
