//! What only the finished run shows of its plan: the hooks, rules and checks that had no part in it.

use super::Run;
use cowork_types::Note;
use cowork_types::cloud::CLOUD;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::faults::{Code, Fault};
use cowork_types::evidence::observation::Observation;
use cowork_types::rules::shadows::shadowed;
use cowork_types::scenario::all_of;
use cowork_types::tier::ModelSource;
use cowork_verdict::checks::idle;
use cowork_verdict::fold::faults::hooks::never_fired;

impl Run<'_> {
    /// A check that could not fail is a fault, unless a recording holds it.
    pub(super) fn review(&self, evidence: &Evidence, is_ablated: bool) -> Vec<Observation> {
        let (plan, reporter) = (&self.plan, self.reporter);
        for hook in never_fired(&plan.catalog.declared, evidence) {
            let is_late = plan.cloud.is_some() && CLOUD.hooks_only_on_resume.contains(&hook.event);
            let why = if is_late { ": on the cloud lane it does so only when a session is resumed" } else { "" };
            reporter.note(Note::Notice(format!("[hooks] {hook} never fired{why}")));
        }
        for issue in shadowed(&plan.scenario.answers, evidence.questions.seen()) {
            reporter.note(Note::Warning(issue.to_string()));
        }
        let mut idle = idle::in_run(&all_of(&plan.scenario), evidence);
        if is_ablated || plan.model_source() == ModelSource::Recording {
            idle.drain(..).for_each(|message| reporter.note(Note::Warning(message)));
        }
        idle.into_iter().map(|message| Observation::Fault(Fault::new(Code::IdleCheck, message))).collect()
    }
}
