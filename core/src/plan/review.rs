//! What only the finished run shows of its plan: the hooks, rules and checks that had no part in it.

use super::{ModelSource, Plan};
use crate::assertions::{all_of, idle};
use crate::evidence::Evidence;
use crate::evidence::faults::{Code, Fault, hooks};
use crate::{Note, rules};

impl Plan {
    /// A check that could not fail is a fault, unless a recording holds it.
    pub fn review(&self, evidence: &mut Evidence, is_ablated: bool) -> Vec<Note> {
        let unfired = hooks::never_fired(&self.catalog.declared, evidence);
        let mut notes = Vec::from_iter(unfired.iter().map(|hook| Note::Notice(format!("[hooks] {hook} never fired"))));
        notes.extend(rules::shadowed(&self.scenario.answers, evidence.questions.as_deref().unwrap_or_default()));
        for message in idle::in_run(&all_of(&self.scenario), evidence) {
            match is_ablated || self.model_source() == ModelSource::Tape {
                true => notes.push(Note::Warning(message)),
                false => evidence.faults.get_or_insert_default().push(Fault::new(Code::IdleCheck, message)),
            }
        }
        notes
    }
}
