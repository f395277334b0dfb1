//! What becomes known once the agent has stopped: grades, late faults, and what the whole run cost.

use cowork_types::evidence::activity::CommandEnd;
use cowork_types::evidence::activity::CommandLine;
use cowork_types::evidence::ending::{Interruption, Mishap};
use cowork_types::evidence::faults::Fault;
use cowork_types::evidence::material::Material;
use cowork_types::evidence::records::{Cost, RunOutcome};
use cowork_types::evidence::{Collected, Evidence};
use cowork_types::focus::Focus;
use cowork_types::rubric::{Grade, Rubric};

#[derive(Default)]
pub struct LateEvidence {
    pub lost_writes: Collected<Result<Vec<String>, String>>,
    pub grades: Vec<(Rubric, Grade)>,
    pub commands: Vec<(CommandLine, CommandEnd)>,
    pub model_input: Collected<Vec<String>>,
    pub material: Vec<(Focus, Material)>,
    pub faults: Vec<Fault>,
    pub stop: Option<(String, Option<Mishap>)>,
    pub helper_failure: Option<Interruption>,
    /// By the gateway's count. Its `usd` is the agent's part.
    pub spent: Option<Cost>,
}

impl LateEvidence {
    pub fn derive(&self, evidence: &mut Evidence) {
        (evidence.lost_writes, evidence.grades) = (self.lost_writes.clone(), self.grades.clone());
        (evidence.commands, evidence.model_input) = (self.commands.clone(), self.model_input.clone());
        evidence.material.clone_from(&self.material);
        evidence.faults.extend_from_slice(&self.faults);
        if let Some((why, mishap)) = &self.stop {
            (evidence.result, evidence.mishap) = (RunOutcome::Error, mishap.or(evidence.mishap));
            evidence.error_message.get_or_insert_with(|| why.clone());
        }
        if let Some(counted) = &self.spent {
            // The agent says what it has spent only at the end of a turn.
            let was_cut_short = self.stop.is_some() || evidence.mishap.is_some();
            let more = counted.usd.filter(|usd| was_cut_short && *usd > evidence.cost_usd().unwrap_or_default());
            let parts = [more.or(evidence.cost_usd()), counted.judge_usd, counted.decider_usd];
            let usd = parts.into_iter().flatten().reduce(|sum, part| sum + part);
            evidence.cost = usd.map(|usd| Cost { usd: Some(usd), ..counted.clone() }).into();
        }
        if let Some(interruption) = self.helper_failure.as_ref().filter(|_| evidence.mishap.is_none()) {
            evidence.mishap = Some(interruption.mishap);
            evidence.error_message.get_or_insert_with(|| interruption.why.clone());
        }
    }
}
