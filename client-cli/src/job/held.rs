//! What a run of a parallel suite has to show, kept until it ends so that it is shown in one piece.

use crate::output::Output;
use cowork_report::views::progress;
use cowork_sdk::v1::activity::Kind;
use cowork_sdk::v1::{self, Activity};
use cowork_types::Note;
use cowork_types::result::RunResult;
use std::collections::{HashMap, VecDeque};

/// The last ones are nearest to the failure.
const MAX_FAILED_CALLS: usize = 5;

#[derive(Default)]
pub struct Held {
    notes: Vec<Note>,
    /// Every step, for `--verbose`.
    steps: Vec<Activity>,
    /// Those that await their result, by their id.
    calls: HashMap<String, Activity>,
    /// Each call, if it was seen, and its error.
    failed: VecDeque<(Option<Activity>, Activity)>,
    earlier_failures: usize,
}

impl Held {
    pub fn note(&mut self, note: v1::Note) {
        self.notes.push(note.into());
    }

    pub fn step(&mut self, step: Activity, is_verbose: bool) {
        match step.kind() {
            _ if is_verbose => self.steps.push(step),
            Kind::ToolCall => drop(self.calls.insert(step.tool_use_id.clone(), step)),
            Kind::ToolResult => drop(self.calls.remove(&step.tool_use_id)),
            Kind::ToolError => self.failed.push_back((self.calls.remove(&step.tool_use_id), step)),
            _ => {}
        }
        if self.failed.len() > MAX_FAILED_CALLS {
            self.failed.pop_front();
            self.earlier_failures += 1;
        }
    }

    pub fn show_notes(&mut self, output: &Output) {
        output.notes(&std::mem::take(&mut self.notes));
    }

    pub fn show_steps(&self, output: &Output, result: &RunResult) {
        self.steps.iter().for_each(|step| crate::progress::activity(output, step, true));
        if result.verdict.pass {
            return;
        } else if self.earlier_failures > 0 {
            output
                .tell(&format!("  … {} earlier call(s) failed too; `cowork trace` shows them", self.earlier_failures));
        }
        for (call, error) in &self.failed {
            let call = call.as_ref().and_then(Activity::view);
            output
                .tell_all(error.view().map_or(Vec::new(), |it| progress::failed_call(call, &it, result, output.style)));
        }
    }
}
