//! `model_script:`: the model's turns as an author writes them.

mod hooks;
mod outcomes;
mod player;
mod turns;
mod values;

pub use player::{CALL_ID_PREFIX, ModelRequest, Player, Reply, SKILL_DIR_LEAD};
pub use turns::{Block, ModelTurn};
pub use values::PLACEHOLDERS;

use crate::input::shapes::{OneOrMany, Text, TextOr, Valid, Validate};
use crate::input::strict::item_path;
use crate::input::{Document, Issue};
use crate::scenario::Tier;
use crate::text::{excerpt, nearest};
use crate::{Note, pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use serde_with::skip_serializing_none;

/// Plain text is a turn that only speaks.
pub type Turn = TextOr<Text, Valid<Box<Step>>>;

/// One turn: something to say, one tool call (or several under `parallel`), or both.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    say: Option<Text>,
    /// Runs a shell command.
    bash: Option<Text>,
    /// Loads a skill by its id.
    skill: Option<TextOr<Text, SkillCall>>,
    /// Reads a file.
    read: Option<Text>,
    write: Option<WriteCall>,
    /// Asks the user a question.
    ask: Option<AskCall>,
    /// Dispatches a sub-agent.
    agent: Option<AgentCall>,
    /// Hands files to the user.
    present: Option<OneOrMany<Text>>,
    /// Calls any tool by name, with `input`.
    tool: Option<Text>,
    input: Option<Map<String, Value>>,
    /// Several calls in one turn.
    parallel: Option<Valid<Vec<Valid<Box<Step>>>>>,
    /// The call must fail; under `parallel`, one of them. Without this, a call that fails, fails the run.
    fails: Option<bool>,
    /// Answers a hook of type `prompt` or `agent`. It is no turn of the conversation.
    hook: Option<hooks::HookAnswer>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SkillCall {
    name: Text,
    args: Option<String>,
    /// For a skill with `context: fork`, the turns of its own conversation.
    turns: Option<Valid<Vec<Turn>>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteCall {
    path: Text,
    content: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AskCall {
    question: Text,
    /// Two to four labels.
    options: Vec<Text>,
    header: Option<Text>,
    multi_select: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentCall {
    prompt: Text,
    /// The default is `general-purpose`.
    #[serde(rename = "type")]
    kind: Option<Text>,
    description: Option<Text>,
    /// The sub-agent's own turns.
    turns: Valid<Vec<Turn>>,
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

/// Spells the turns out as the model would send them. Each keeps its position in the file, for messages.
pub fn compile(turns: &[Turn], document: &Document, tier: Tier) -> Vec<ModelTurn> {
    let mut turns = conversation(turns, "model_script", document);
    if tier == Tier::Hostloop {
        use_workspace_shell(&mut turns);
    }
    turns
}

fn use_workspace_shell(turns: &mut [ModelTurn]) {
    fn rename(block: &mut Block) {
        match block {
            Block::Call { name, turns, .. } => {
                if name == "Bash" {
                    *name = crate::agent::WORKSPACE_BASH.into();
                }
                use_workspace_shell(turns);
            }
            Block::Failing(blocks) => blocks.iter_mut().for_each(rename),
            Block::Text(_) | Block::HookAnswer(_) => {}
        }
    }
    turns.iter_mut().flat_map(|turn| &mut turn.blocks).for_each(rename);
}

fn conversation(turns: &[Turn], path: &str, document: &Document) -> Vec<ModelTurn> {
    let compile_turn = |(index, turn): (usize, &Turn)| {
        let path = item_path(path, index);
        let blocks = match turn {
            TextOr::Short(text) => vec![Block::Text(text.to_string())],
            TextOr::Long(step) => step.blocks(&path, document),
        };
        let place = document.describe(&Issue::at(&path, "")).trim_end_matches([':', ' ']).to_owned();
        ModelTurn { place, blocks, is_optional: false }
    };
    turns.iter().enumerate().map(compile_turn).collect()
}

impl Step {
    fn blocks(&self, path: &str, document: &Document) -> Vec<Block> {
        let call =
            |name: &str, input: Value, turns: Vec<ModelTurn>| Block::Call { id: None, name: name.into(), input, turns };
        let nested = |turns: &[Turn], key: &str| conversation(turns, &format!("{path}.{key}.turns"), document);
        let simple = [
            self.bash.as_ref().map(|command| ("Bash", json!({"command": command}))),
            self.read.as_ref().map(|file| ("Read", json!({"file_path": file}))),
            self.write.as_ref().map(|write| ("Write", json!({"file_path": write.path, "content": write.content}))),
            self.ask.as_ref().map(|ask| ("AskUserQuestion", ask.input())),
            self.present.as_ref().map(|files| {
                let files: Vec<_> = files.items().iter().map(|file| json!({"file_path": file})).collect();
                (crate::agent::PRESENT_FILES, json!({"files": files}))
            }),
            self.tool.as_deref().map(|name| (name, self.input.clone().unwrap_or_default().into())),
        ];
        let mut blocks: Vec<_> = self.say.iter().map(|text| Block::Text(text.to_string())).collect();
        blocks.extend(simple.into_iter().flatten().map(|(name, input)| call(name, input, Vec::new())));
        blocks.extend(self.skill.iter().map(|skill| match skill {
            TextOr::Short(name) => call("Skill", json!({"skill": name}), Vec::new()),
            TextOr::Long(SkillCall { name, args, turns }) => {
                let input = args.as_ref().map_or(json!({"skill": name}), |args| json!({"skill": name, "args": args}));
                call("Skill", input, turns.as_ref().map(|turns| nested(turns, "skill")).unwrap_or_default())
            }
        }));
        blocks.extend(self.agent.iter().map(|agent| {
            let description = agent.description.as_ref().map_or_else(|| excerpt(&agent.prompt, 40), Text::to_string);
            let kind = agent.kind.as_deref().unwrap_or("general-purpose");
            let input = json!({"description": description, "prompt": agent.prompt, "subagent_type": kind});
            call("Agent", input, nested(&agent.turns, "agent"))
        }));
        for (index, step) in self.parallel.iter().flat_map(|steps| steps.iter().enumerate()) {
            blocks.extend(step.blocks(&item_path(&format!("{path}.parallel"), index), document));
        }
        blocks.extend(self.hook.clone().map(Block::HookAnswer));
        if self.fails == Some(true) { vec![Block::Failing(blocks)] } else { blocks }
    }
}

impl AskCall {
    fn input(&self) -> Value {
        let options: Vec<_> = self.options.iter().map(|label| json!({"label": label, "description": label})).collect();
        json!({"questions": [{
            "question": self.question,
            "header": self.header.as_deref().unwrap_or("Question"),
            "options": options,
            "multiSelect": self.multi_select.unwrap_or(false),
        }]})
    }
}

/// Any other `{{name}}` is sent as written, since skills use templates too. One that is nearly ours gets a warning.
pub fn misspelt_placeholders(turns: &[Turn]) -> Vec<Note> {
    let text = crate::json::to_value(turns).to_string();
    let names: indexmap::IndexSet<_> =
        pattern!(r"\{\{\s*(\w+)\s*\}\}").captures_iter(&text).map(|found| found[1].to_owned()).collect();
    let warn = |name: &String| {
        let near = nearest(name, PLACEHOLDERS).filter(|near| near != name)?;
        Some(Note::Warning(format!("model_script: {{{{{name}}}}} is sent as written; did you mean {{{{{near}}}}}?")))
    };
    names.iter().filter_map(warn).collect()
}
