//! The model's turns as the player takes them, from a script or a recording.

use super::HookAnswer;
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct ModelTurn {
    /// Where it was written or recorded.
    pub place: String,
    pub blocks: Vec<Block>,
    /// It is no fault if the agent never asks for it.
    pub is_optional: bool,
}

impl ModelTurn {
    pub fn calls_a_tool(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Call { .. } | Block::Failing(_)))
    }
}

#[derive(Debug, Clone)]
pub enum Block {
    Text(String),
    /// `turns` are those of the conversation that the call starts, if it starts one.
    Call {
        id: Option<String>,
        name: String,
        input: Value,
        turns: Vec<ModelTurn>,
    },
    /// Blocks among which a call must fail.
    Failing(Vec<Block>),
    HookAnswer(HookAnswer),
}

pub const CALL_ID_PREFIX: &str = "toolu_script";
/// How the agent tells the model where a skill that it has just loaded lies.
pub const SKILL_DIR_LEAD: &str = "Base directory for this skill: ";
