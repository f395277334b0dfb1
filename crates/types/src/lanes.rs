//! The outcomes of the tests that ran on both lanes, side by side.

use crate::result::Outcome;
use crate::tier::Lane;
use indexmap::IndexMap;

/// One test on one lane, with its repeats.
#[derive(Default)]
pub struct Runs(Vec<Outcome>);

impl Runs {
    pub fn worst(&self) -> Outcome {
        self.0.iter().copied().min().unwrap_or(Outcome::Inconclusive)
    }

    pub fn words(&self) -> String {
        match self.0.iter().filter(|outcome| **outcome == Outcome::Passed).count() {
            passes if self.0.len() > 1 => format!("{passes} of {} passed", self.0.len()),
            _ => self.worst().word().into(),
        }
    }
}

/// By the test's name, in the order of [`Lane::ALL`].
pub type SideBySide = IndexMap<String, [Runs; 2]>;

pub fn side_by_side(runs: impl Iterator<Item = (String, Lane, Outcome)>) -> SideBySide {
    let mut rows = SideBySide::new();
    runs.for_each(|(name, lane, outcome)| rows.entry(name).or_default()[lane as usize].0.push(outcome));
    rows.retain(|_, lanes| lanes.iter().all(|runs| !runs.0.is_empty()));
    rows
}
