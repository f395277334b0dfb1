//! The scenario file: one prompt, the conditions it runs under, and what must hold afterwards.

use crate::assertions::Assertion;
use crate::assertions::Check;
use crate::input::shapes::{OneOrMany, Regex, Text, TextOr, Valid};
use crate::metrics::Metric;
use crate::rules::Rule;
use crate::script::Turn;
use crate::session::Session;
use crate::tier::{Lane, OnUnanswered, Tier};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU64;

pub const INLINE_SESSION: &str = "(inline)";

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Names the run directory. The default is the file's name.
    #[serde(default)]
    pub name: String,
    /// `latest`, the name of a baseline, or an absolute path.
    #[serde(default = "latest")]
    pub baseline: String,
    /// The path of a session file, relative to this file, or the session itself.
    #[serde(default = "inline")]
    pub session: TextOr<String, Box<Session>>,
    /// The tier to run at. The default is `container`.
    pub fidelity: Option<Tier>,
    /// Only `local` can run. For the cloud, use `lane`.
    #[serde(default)]
    pub execution: Execution,
    /// Where the session runs: on the user's computer (`local`), in Cowork's cloud (`remote`), or a list of both.
    #[serde(default = "local")]
    pub lane: OneOrMany<Lane>,
    /// The user's first turn, sent as written.
    pub prompt: String,
    /// The user's further turns. Each is sent once the agent has answered the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<Text>,
    /// A folder, relative to this file, whose files are in `outputs` from the start.
    pub workspace_fixture: Option<Text>,
    /// Numbers from the run's files, for the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Valid<Metric>>,
    /// The agent is killed after this long.
    pub timeout_ms: Option<NonZeroU64>,
    /// The run ends as soon as a skill whose id matches this regex has loaded or been read.
    pub stop_on_skill: Option<Regex>,
    /// Rules that answer the agent's questions and permission requests.
    #[serde(default)]
    pub answers: Vec<Rule>,
    /// What happens to a question that no rule answers. The default is `fail`.
    pub on_unanswered: Option<OnUnanswered>,
    /// Hosts that the run must have tried, and been refused.
    #[serde(default)]
    pub expect_denied: Vec<String>,
    /// What must hold after the run. All the keys of an entry must hold.
    #[serde(default)]
    pub assert: Vec<Assertion>,
    /// Narrows a cassette's staleness check to these skills.
    #[serde(default)]
    pub skills: Vec<String>,
    /// Results and files that vary by nature, and so are no difference in a rerun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rerun_ignore: Vec<Text>,
    /// Families of tools that the sandbox must have.
    #[serde(default)]
    pub requires_capabilities: Vec<String>,
    /// Consent to a writable folder at `hostloop`.
    pub allow_host_writes: Option<bool>,
    /// Lets hooks and MCP servers run on this machine with no sandbox. `protocol` needs it, and so does `hostloop` on macOS.
    pub allow_host_hooks: Option<bool>,
    /// The model's turns. With them the run needs no token.
    pub model_script: Option<Vec<Turn>>,
}

fn latest() -> String {
    "latest".into()
}

fn local() -> OneOrMany<Lane> {
    TextOr::Short(Lane::Local)
}

impl Scenario {
    /// The first, until one of several has been picked.
    pub fn lane(&self) -> Lane {
        self.lane.items().first().copied().unwrap_or_default()
    }
}

fn inline() -> TextOr<String, Box<Session>> {
    TextOr::Short(INLINE_SESSION.into())
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Execution {
    #[default]
    Local,
    CloudDescribe,
}

/// A scenario's `assert`, followed by one `egress_denied` for each `expect_denied` host.
pub fn all_of(scenario: &Scenario) -> Vec<Assertion> {
    let denied = scenario.expect_denied.iter().map(|host| Assertion(vec![Check::egress_denied(host.clone())]));
    scenario.assert.iter().cloned().chain(denied).collect()
}

/// A script stands in for the agent's model, and not for the judge or the decider.
pub fn spends(scenario: &Scenario) -> bool {
    scenario.model_script.is_none()
        || scenario.on_unanswered == Some(OnUnanswered::Llm)
        || crate::assertions::has_tag(&scenario.assert, crate::assertions::Tag::Judged)
}
