//! The model's part of a cassette: its turns, with the results and answers that it saw.

pub mod context;
pub mod hooks;
pub mod reader;

use cowork_types::agent::event::ToolResult;
use cowork_types::agent::gate::{Answer, Gate};
use cowork_types::file_names;
use cowork_types::json::Fields;
use cowork_types::script::turns::ModelTurn;
use cowork_types::text::{excerpt, without_root};
use indexmap::IndexMap;
use serde_json::Value;

pub(super) const WEB_SEARCH: &str = "WebSearch";
/// A shorter value could turn up in a later command by chance.
pub(super) const MIN_LEARNED_BYTES: usize = 6;

#[derive(Default)]
pub struct RecordedTurns {
    /// The main conversation. A call that starts another holds that one's turns.
    pub turns: Vec<ModelTurn>,
    /// What the user said after the first prompt.
    pub later_prompts: Vec<String>,
    /// Every call at any depth, by id, in the order in which they were made.
    pub steps: IndexMap<String, Step>,
    pub gates: Vec<(Gate, Answer)>,
    pub model: Option<String>,
    /// Some answer came from a person, a program or a model.
    pub had_decider: bool,
    pub session_id: Option<String>,
    /// It ran in the cloud's container, whose paths are the same in every run.
    pub is_cloud: bool,
    /// For an agent on the host, the folder that held `outputs`. It may be redacted.
    pub host_mnt: Option<String>,
    /// What the recording shows of the rules that it ran under. `None` where it does not say.
    pub had_auto_memory: Option<bool>,
    pub shell_rewrote_paths: Option<bool>,
    /// Each plugin's name and folder in the recorded sandbox.
    pub plugins: Vec<(String, String)>,
    pub denials: hooks::HookDenials,
    pub context: context::Context,
}

pub struct Step {
    pub tool: String,
    pub input: Value,
    pub result: Option<ToolResult>,
    /// The folder of the skill that this call loaded.
    pub skill_dir: Option<String>,
}

/// The part of a call's input that says most about it.
pub fn gist(input: &Value) -> String {
    let keys = ["command", "skill", "file_path", "url", "pattern", "query", "description"];
    let question = || input["questions"][0].string("question");
    keys.iter().find_map(|key| input.string(key)).or_else(question).unwrap_or_else(|| input.to_string())
}

impl RecordedTurns {
    pub fn host_run_dir(&self) -> Option<&str> {
        let mnt = self.host_mnt.as_ref()?;
        [file_names::MNT, file_names::BARE_MNT].iter().find_map(|tail| mnt.strip_suffix(tail)?.strip_suffix('/'))
    }

    /// For an agent on the host, which reports none of its own.
    pub fn shells_session_id(&self) -> Option<&str> {
        let commands = self.steps.values().filter(|_| !self.is_cloud).filter_map(|step| step.input.text("command"));
        let mut named =
            commands.filter_map(|command| cowork_types::pattern!(r"/sessions/([\w-]+)").captures(command)?.get(1));
        self.host_run_dir().and_then(|dir| dir.rsplit('/').next()).or_else(|| Some(named.next()?.as_str()))
    }

    /// `None` if it is so short that it could be any other word.
    pub fn recorded_session_id(&self) -> Option<&str> {
        self.session_id.as_deref().or_else(|| self.shells_session_id()).filter(|id| id.len() >= MIN_LEARNED_BYTES)
    }

    /// Such as `step 2 (Bash: ls)`.
    pub fn name_step(&self, index: usize) -> String {
        let step = &self.steps[index];
        format!("step {} ({}: {})", index + 1, step.tool, excerpt(&without_root(&gist(&step.input)), 80))
    }
}
