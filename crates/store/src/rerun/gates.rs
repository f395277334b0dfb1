//! Gives each gate of a rerun the answer that its counterpart got in the recording.

use cowork_types::agent::gate::{Answer, Gate, Grant, Ruling};

/// The recorded gates that have not been asked again yet.
pub struct RecordedAnswers {
    gates: Vec<(Gate, Answer)>,
    had_decider: bool,
}

impl RecordedAnswers {
    pub fn new(recorded_turns: &super::recorded_turns::RecordedTurns) -> Self {
        Self { gates: recorded_turns.gates.clone(), had_decider: recorded_turns.had_decider }
    }

    /// `by_rules` is what the scenario's rules make of the gate. It stands where it agrees with the recording, so that a
    /// tool that was allowed with no rule is reported again, unless someone may have been asked. `None` means that the recording lacks the gate.
    pub fn answer(&mut self, gate: &Gate, by_rules: Option<Ruling>) -> Option<Ruling> {
        let is_counterpart = |(recorded, _): &(Gate, Answer)| {
            let has_same_call = recorded.call_id().zip(gate.call_id()).map(|(then, now)| then == now);
            recorded.kind() == gate.kind() && has_same_call.unwrap_or_else(|| recorded.subject() == gate.subject())
        };
        let Some(index) = self.gates.iter().position(is_counterpart) else {
            // Some recorders settle a fetch's approval inside the tool, where no gate is logged.
            let refused = || Ruling::new(gate.refusal(cowork_types::agent::gate::FETCH_REFUSED), "abstain-fallback");
            return gate.is_fetch_approval().then(|| by_rules.unwrap_or_else(refused));
        };
        let answer = match (self.gates.remove(index), gate) {
            // A question's text may have been rewritten, so answers go by position.
            ((Gate::Question { questions: then, .. }, Answer::Answers(given)), Gate::Question { questions, .. }) => {
                let pairs = questions.iter().zip(&then);
                let answers = pairs.map(|(now, then)| Some((now.question.clone(), given.get(&then.question)?.clone())));
                Answer::Answers(answers.collect::<Option<_>>()?)
            }
            ((Gate::Permission(then), Answer::Allow { updated_input, .. }), _) => {
                Answer::Allow { updated_input: updated_input.filter(|input| *input != then.input), grant: Grant::Once }
            }
            ((_, answer), _) => answer,
        };
        let agrees = |ruling: &Ruling| {
            gate.reply(&ruling.answer) == gate.reply(&answer) && (ruling.by == "scripted" || !self.had_decider)
        };
        Some(by_rules.filter(agrees).unwrap_or(Ruling::new(answer, "replay").because("recorded")))
    }
}
