//! `gates` and `answer`.

use serde::Serialize;
use serde_json::Value;

/// A line of `gates`.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum GateLine {
    Pending {
        seq: u64,
        /// The gate as a decider gets it.
        #[serde(flatten)]
        request: Value,
    },
    End {
        done: bool,
    },
}

impl GateLine {
    /// No more gates will come.
    pub const DONE: Self = Self::End { done: true };
}

#[derive(Debug, Serialize)]
pub struct Answered {
    pub gate: u32,
    /// By the text of each question: a label, a position, or a list of those.
    pub answers: Value,
}
