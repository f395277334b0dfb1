//! Spells out a `model_script` as the turns that a model would send.

use crate::yaml::Document;
use cowork_types::input::shapes::{Text, TextOr};
use cowork_types::input::strict::{Issue, item_path};
use cowork_types::script::turns::{Block, ModelTurn};
use cowork_types::script::{AskCall, PLACEHOLDERS, SkillCall, Step, Turn};
use cowork_types::text::{excerpt, nearest};
use cowork_types::tier::Tier;
use cowork_types::{Note, pattern};
use serde_json::{Value, json};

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
                    *name = cowork_types::tools::WORKSPACE_BASH.into();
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
            TextOr::Long(step) => step_blocks(step, &path, document),
        };
        let place = document.describe(&Issue::at(&path, "")).trim_end_matches([':', ' ']).to_owned();
        ModelTurn { place, blocks, is_optional: false }
    };
    turns.iter().enumerate().map(compile_turn).collect()
}

/// Any other `{{name}}` is sent as written, since skills use templates too. One that is nearly ours gets a warning.
pub fn misspelt_placeholders(turns: &[Turn]) -> Vec<Note> {
    let text = cowork_types::json::to_value(turns).to_string();
    let names: indexmap::IndexSet<_> =
        pattern!(r"\{\{\s*(\w+)\s*\}\}").captures_iter(&text).map(|found| found[1].to_owned()).collect();
    let warn = |name: &String| {
        let near = nearest(name, PLACEHOLDERS).filter(|near| near != name)?;
        Some(Note::Warning(format!("model_script: {{{{{name}}}}} is sent as written; did you mean {{{{{near}}}}}?")))
    };
    names.iter().filter_map(warn).collect()
}

fn step_blocks(step: &Step, path: &str, document: &Document) -> Vec<Block> {
    let call =
        |name: &str, input: Value, turns: Vec<ModelTurn>| Block::Call { id: None, name: name.into(), input, turns };
    let nested = |turns: &[Turn], key: &str| conversation(turns, &format!("{path}.{key}.turns"), document);
    let simple = [
        step.bash.as_ref().map(|command| ("Bash", json!({"command": command}))),
        step.read.as_ref().map(|file| ("Read", json!({"file_path": file}))),
        step.write.as_ref().map(|write| ("Write", json!({"file_path": write.path, "content": write.content}))),
        step.ask.as_ref().map(|ask| ("AskUserQuestion", ask_input(ask))),
        step.present.as_ref().map(|files| {
            let files: Vec<_> = files.items().iter().map(|file| json!({"file_path": file})).collect();
            (cowork_types::tools::PRESENT_FILES, json!({"files": files}))
        }),
        step.tool.as_deref().map(|name| (name, step.input.clone().unwrap_or_default().into())),
    ];
    let mut blocks: Vec<_> = step.say.iter().map(|text| Block::Text(text.to_string())).collect();
    blocks.extend(simple.into_iter().flatten().map(|(name, input)| call(name, input, Vec::new())));
    blocks.extend(step.skill.iter().map(|skill| match skill {
        TextOr::Short(name) => call("Skill", json!({"skill": name}), Vec::new()),
        TextOr::Long(SkillCall { name, args, turns }) => {
            let input = args.as_ref().map_or(json!({"skill": name}), |args| json!({"skill": name, "args": args}));
            call("Skill", input, turns.as_ref().map(|turns| nested(turns, "skill")).unwrap_or_default())
        }
    }));
    blocks.extend(step.agent.iter().map(|agent| {
        let description = agent.description.as_ref().map_or_else(|| excerpt(&agent.prompt, 40), Text::to_string);
        let kind = agent.kind.as_deref().unwrap_or("general-purpose");
        let input = json!({"description": description, "prompt": agent.prompt, "subagent_type": kind});
        call("Agent", input, nested(&agent.turns, "agent"))
    }));
    for (index, step) in step.parallel.iter().flat_map(|steps| steps.iter().enumerate()) {
        blocks.extend(step_blocks(step, &item_path(&format!("{path}.parallel"), index), document));
    }
    blocks.extend(step.hook.clone().map(Block::HookAnswer));
    if step.fails == Some(true) { vec![Block::Failing(blocks)] } else { blocks }
}

fn ask_input(ask: &AskCall) -> Value {
    let options: Vec<_> = ask.options.iter().map(|label| json!({"label": label, "description": label})).collect();
    json!({"questions": [{
        "question": ask.question,
        "header": ask.header.as_deref().unwrap_or("Question"),
        "options": options,
        "multiSelect": ask.multi_select.unwrap_or(false),
    }]})
}
