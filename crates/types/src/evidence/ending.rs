//! How a run ended.

use crate::pattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the agent's process came to stop, when it was not by a clean exit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    NotStarted(String),
    Protocol(String),
    TimedOut {
        after_ms: u64,
    },
    /// `how` is such as "with code 1".
    Exited {
        how: String,
        stderr_tail: String,
    },
    /// We stopped it, for this reason.
    Stopped(String),
    /// We stopped it at one of the limits that every run has.
    Limit(Interruption),
    /// A model call went wrong and no retry made up for it. The agent then ended in this way, or as if all were well.
    After(Interruption, Option<Box<Ending>>),
}

/// A mishap, and its cause in words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interruption {
    pub mishap: Mishap,
    pub why: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mishap {
    Timeout,
    RateLimit,
    /// The model's endpoint, the sandbox, the agent's process or the daemon failed.
    Infrastructure,
    Budget,
    /// The account's credit balance is empty.
    NoCredit,
    /// The model needs a newer agent.
    AgentTooOld,
    Cancelled,
    /// The run reached its limit of memory or of bytes written.
    ResourceLimit,
    /// The run failed, and needed a program or library that Cowork has and its sandbox lacked.
    MissingCapability,
}

impl Mishap {
    /// Of an error from the model's endpoint. `None` when the request itself is at fault, as one that is too long is.
    pub fn of_refusal(status: Option<u64>, text: &str) -> Option<Self> {
        let is_too_old = pattern!(concat!(
            r"(?i)claude_code_version_too_old|version \S+ or newer is required|is older than the minimum version",
            r"|newer version of Claude Code|Claude Code.{0,40}(too old|needs an update)|run .claude update"
        ));
        match status {
            _ if status == Some(402) || is_out_of_credit(text) => Some(Self::NoCredit),
            _ if is_too_old.is_match(text) => Some(Self::AgentTooOld),
            Some(429) => Some(Self::RateLimit),
            Some(408 | 500..) => Some(Self::Infrastructure),
            _ if pattern!("rate_limit_error|specified (workspace )?API usage limits").is_match(text) => {
                Some(Self::RateLimit)
            }
            _ => None,
        }
    }
}

pub fn is_out_of_credit(text: &str) -> bool {
    pattern!("(?i)credit balance is too low|billing_error").is_match(text)
}
