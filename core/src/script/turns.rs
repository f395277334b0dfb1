//! The model's turns as the player takes them, from a script or a recording.

use super::hooks::{self, HookAnswer};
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

/// Takes the answers to hooks out of `turns`, at every depth.
pub(super) fn lift_answers(turns: &mut Vec<ModelTurn>, answers: &mut Vec<hooks::Written>) {
    fn lift(blocks: &mut Vec<Block>, place: &str, answers: &mut Vec<hooks::Written>) {
        blocks.retain_mut(|block| {
            match block {
                Block::HookAnswer(answer) => {
                    answers.push(hooks::Written { place: place.into(), answer: answer.clone(), is_used: false });
                    return false;
                }
                Block::Call { turns, .. } => lift_answers(turns, answers),
                Block::Failing(blocks) => lift(blocks, place, answers),
                Block::Text(_) => {}
            }
            true
        });
    }
    turns.retain_mut(|turn| {
        lift(&mut turn.blocks, &turn.place, answers);
        !turn.blocks.is_empty()
    });
}
