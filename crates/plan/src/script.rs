//! Spells out a `model_script` as the turns that a model would send.

use crate::yaml::Document;
use cowork_types::assertions::paths;
use cowork_types::cloud::DEVICE_ROOT;
use cowork_types::input::shapes::{Text, TextOr};
use cowork_types::input::strict::{Issue, item_path};
use cowork_types::script::turns::{Block, ModelTurn};
use cowork_types::script::{AskCall, PLACEHOLDERS, SkillCall, Step, Turn};
use cowork_types::text::{excerpt, nearest};
use cowork_types::tier::{Lane, Tier};
use cowork_types::tools::{ASK_USER, DEVICE_COMMIT, DEVICE_STAGE, PRESENT_FILES, SEND_FILE, WORKSPACE_BASH};
use cowork_types::{Note, pattern};
use serde_json::{Value, json};

/// Spells the turns out as the model would send them. Each keeps its position in the file, for messages.
pub struct Compiler<'a> {
    document: &'a Document,
    lane: Lane,
    is_host_loop: bool,
    is_cloud: bool,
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

impl<'a> Compiler<'a> {
    pub fn new(document: &'a Document, tier: Tier, lane: Lane, is_cloud: bool) -> Self {
        Self { document, lane, is_host_loop: tier == Tier::Hostloop, is_cloud }
    }

    pub fn compile(&self, turns: &[Turn]) -> Vec<ModelTurn> {
        self.conversation(turns, "model_script")
    }

    fn conversation(&self, turns: &[Turn], path: &str) -> Vec<ModelTurn> {
        let compile_turn = |(index, turn): (usize, &Turn)| {
            let path = item_path(path, index);
            let blocks = match turn {
                TextOr::Short(text) => vec![Block::Text(text.to_string())],
                TextOr::Long(step) => self.is_taken(step).then(|| self.step_blocks(step, &path))?,
            };
            let place = self.document.describe(&Issue::at(&path, "")).trim_end_matches([':', ' ']).to_owned();
            Some(ModelTurn { place, blocks, is_optional: false })
        };
        turns.iter().enumerate().filter_map(compile_turn).collect()
    }

    fn is_taken(&self, step: &Step) -> bool {
        step.lane.is_none_or(|lane| lane == self.lane)
            && (self.is_cloud || (step.stage.is_none() && step.commit.is_none()))
            && step.parallel.as_ref().is_none_or(|steps| steps.iter().any(|step| self.is_taken(step)))
    }

    fn present(&self, files: &[Text]) -> (&'static str, Value) {
        match self.is_cloud {
            true => (SEND_FILE, json!({"files": files, "status": "normal"})),
            false => {
                let files = Value::from_iter(files.iter().map(|file| json!({"file_path": file})));
                (PRESENT_FILES, json!({"files": files}))
            }
        }
    }

    fn step_blocks(&self, step: &Step, path: &str) -> Vec<Block> {
        let call = |name: &str, input: Value, turns: Vec<ModelTurn>| {
            let name = if self.is_host_loop && name == "Bash" { WORKSPACE_BASH } else { name };
            Block::Call { id: None, name: name.into(), input, turns }
        };
        let nested = |turns: &[Turn], key: &str| self.conversation(turns, &format!("{path}.{key}.turns"));
        let simple = [
            step.bash.as_ref().map(|command| ("Bash", json!({"command": command}))),
            step.read.as_ref().map(|file| ("Read", json!({"file_path": file}))),
            step.write.as_ref().map(|write| ("Write", json!({"file_path": write.path, "content": write.content}))),
            step.ask.as_ref().map(|ask| (ASK_USER, ask_input(ask))),
            step.present.as_ref().map(|files| self.present(files.items())),
            step.stage.as_ref().map(|files| (DEVICE_STAGE, stage_input(files.items()))),
            step.commit.as_ref().map(|files| (DEVICE_COMMIT, commit_input(files.items()))),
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
        let together = step.parallel.iter().flat_map(|steps| steps.iter().enumerate());
        for (index, step) in together.filter(|(_, step)| self.is_taken(step)) {
            blocks.extend(self.step_blocks(step, &item_path(&format!("{path}.parallel"), index)));
        }
        blocks.extend(step.hook.clone().map(Block::HookAnswer));
        if step.fails == Some(true) { vec![Block::Failing(blocks)] } else { blocks }
    }
}

fn on_device(file: &str) -> String {
    format!("{DEVICE_ROOT}/{}", paths::expand(file))
}

fn stage_input(files: &[Text]) -> Value {
    json!({"paths": Value::from_iter(files.iter().map(|file| on_device(file)))})
}

fn commit_input(files: &[Text]) -> Value {
    let staged = |file: &str| format!("{{{{mnt}}}}/{}", paths::expand(file));
    let files = files.iter().map(|file| json!({"devicePath": on_device(file), "stagedPath": staged(file)}));
    json!({"files": Value::from_iter(files)})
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
