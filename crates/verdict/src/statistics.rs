//! Whether a test's repeats go on, and whether they pass as a whole.

use cowork_types::Category;
use cowork_types::evidence::ending::Mishap;
use cowork_types::job::{Group, Stop, TestResult};
use cowork_types::result::Outcome;

#[derive(Debug, Clone, Copy)]
pub struct Rules {
    pub times: u32,
    pub min_pass_rate: f64,
    pub stops_on_diverge: bool,
    /// For all of the repeats.
    pub budget_usd: Option<f64>,
    pub allows_budget_stop: bool,
}

impl Rules {
    /// Whether each run decides if there is to be another.
    pub fn is_serial(&self) -> bool {
        self.stops_on_diverge || self.budget_usd.is_some()
    }
}

pub struct Repeats {
    rules: Rules,
    pub group: Group,
    /// A run that a mishap cut short shows no difference in the skill, and is not among these.
    failures: u32,
    /// By the runs that have a cost.
    spent_usd: f64,
}

impl Repeats {
    pub fn new(rules: Rules, group: Group) -> Self {
        Self { rules, group: Group { requested: rules.times, ..group }, failures: 0, spent_usd: 0.0 }
    }

    pub fn budget_left(&self) -> Option<f64> {
        self.rules.budget_usd.map(|cap| cap - self.spent_usd)
    }

    /// Whether the repeats that were left out are no failure.
    pub fn is_excused(&self) -> bool {
        self.group.stop == Some(Stop::Budget) && self.rules.allows_budget_stop
    }

    pub fn add(&mut self, test: &TestResult) {
        let (evidence, group) = (test.result.as_ref().map(|result| &result.evidence), &mut self.group);
        if let Some(error) = &test.error {
            group.stop = Some(match (error.category, evidence.and_then(|evidence| evidence.mishap)) {
                (Category::Unanswered, _) => Stop::Unanswered,
                (_, Some(Mishap::Budget)) if self.rules.times > 1 => Stop::Budget,
                _ => Stop::Error,
            });
            group.error = Some(error.clone());
            return;
        }
        group.completed += 1;
        group.passes += u32::from(test.outcome() == Outcome::Passed);
        self.failures += u32::from(test.outcome() == Outcome::Failed);
        self.spent_usd += evidence.and_then(|evidence| evidence.cost_usd()).unwrap_or_default();
        let is_spent = self.rules.budget_usd.is_some_and(|cap| self.spent_usd >= cap);
        if self.rules.stops_on_diverge && group.passes > 0 && self.failures > 0 {
            group.stop = Some(Stop::Diverged);
        } else if is_spent && group.completed < group.requested {
            group.stop = Some(Stop::Budget);
        }
    }

    pub fn conclude(&self) -> Group {
        let is_whole = self.group.stop.is_none() || self.is_excused();
        let pass = is_whole && self.group.completed > 0 && self.group.pass_rate() >= self.rules.min_pass_rate;
        Group { pass, ..self.group.clone() }
    }
}
