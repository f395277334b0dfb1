//! `model_script:`: the model's turns as an author writes them.

pub mod turns;

use crate::input::shapes::{OneOrMany, Regex, Text, TextOr, Valid, Validate};
use crate::tier::Lane;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

/// Plain text is a turn that only speaks.
pub type Turn = TextOr<Text, Valid<Box<Step>>>;

/// One turn: something to say, one tool call (or several under `parallel`), or both.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// What the model says.
    pub say: Option<Text>,
    /// Runs a shell command.
    pub bash: Option<Text>,
    /// Loads a skill by its id.
    pub skill: Option<TextOr<Text, SkillCall>>,
    /// Reads a file.
    pub read: Option<Text>,
    /// Writes a file.
    pub write: Option<WriteCall>,
    /// Asks the user a question.
    pub ask: Option<AskCall>,
    /// Dispatches a sub-agent.
    pub agent: Option<AgentCall>,
    /// Hands files to the user.
    pub present: Option<OneOrMany<Text>>,
    /// On the cloud lane, copies files of a connected folder into the container. Elsewhere the turn is left out.
    pub stage: Option<OneOrMany<Text>>,
    /// On the cloud lane, writes staged copies back to their folder. Elsewhere the turn is left out.
    pub commit: Option<OneOrMany<Text>>,
    /// Calls any tool by name, with `input`.
    pub tool: Option<Text>,
    /// The input of `tool`.
    pub input: Option<Map<String, Value>>,
    /// Several calls in one turn.
    pub parallel: Option<Valid<Vec<Valid<Box<Step>>>>>,
    /// The call must fail; under `parallel`, one of them. Without this, a call that fails, fails the run.
    pub fails: Option<bool>,
    /// Answers a hook of type `prompt` or `agent`. It is no turn of the conversation.
    pub hook: Option<HookAnswer>,
    /// The turn is taken only on this lane.
    pub lane: Option<Lane>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillCall {
    pub name: Text,
    pub args: Option<String>,
    /// For a skill with `context: fork`, the turns of its own conversation.
    pub turns: Option<Valid<Vec<Turn>>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteCall {
    pub path: Text,
    pub content: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskCall {
    pub question: Text,
    /// Two to four labels.
    pub options: Vec<Text>,
    pub header: Option<Text>,
    pub multi_select: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentCall {
    pub prompt: Text,
    /// The default is `general-purpose`.
    #[serde(rename = "type")]
    pub kind: Option<Text>,
    pub description: Option<Text>,
    /// The sub-agent's own turns.
    pub turns: Valid<Vec<Turn>>,
}

impl Validate for Box<Step> {
    fn problem(&self) -> Option<&'static str> {
        let calls = [
            self.bash.is_some(),
            self.skill.is_some(),
            self.read.is_some(),
            self.write.is_some(),
            self.ask.is_some(),
            self.agent.is_some(),
            self.present.is_some(),
            self.stage.is_some(),
            self.commit.is_some(),
            self.tool.is_some(),
            self.parallel.is_some(),
        ];
        match calls.into_iter().filter(|is_set| *is_set).count() {
            _ if self.input.is_some() && self.tool.is_none() => Some("`input` belongs with `tool`"),
            _ if self.ask.as_ref().is_some_and(|ask| !(2..=4).contains(&ask.options.len())) => {
                Some("the agent accepts a question only with two to four `options`")
            }
            count if self.hook.is_some() => (count > 0 || self.say.is_some() || self.fails.is_some())
                .then_some("`hook` stands alone; start a new turn with `-`"),
            0 if self.fails.is_some() => Some("`fails` belongs in the turn of a tool call, beside its key"),
            0 if self.say.is_none() => Some("a turn needs `say` or a tool call"),
            0 | 1 => None,
            _ => Some("a turn holds one tool call; start a new turn with `-`, or list the calls under `parallel`"),
        }
    }
}

pub const PLACEHOLDERS: [&str; 5] = ["root", "mnt", "outputs", "uploads", "skill_dir"];

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookAnswer {
    /// Answers only a hook whose prompt, with its input filled in, matches.
    #[serde(rename = "match")]
    pub selector: Option<Regex>,
    /// `false` blocks.
    pub ok: bool,
    pub reason: Option<Text>,
}
