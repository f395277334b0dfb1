//! What a batch is likely to cost, by the dearest earlier run of each scenario in this project.

use crate::output::Output;
use cowork_store::history::{self, project};
use cowork_types::scenario::Scenario;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result};

pub fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("it must be a number above 0")
}

#[derive(Default)]
pub struct Estimate {
    pub usd: f64,
    /// The scenarios that have never run with a real model.
    pub unpriced: Vec<String>,
    /// How many earlier runs each of the others has.
    pub run_counts: Vec<u64>,
}

impl Estimate {
    pub fn of<'a>(scenarios: impl IntoIterator<Item = &'a Scenario>, settings: &Settings) -> Result<Self> {
        let costs = history::costs(&settings.runs_root()?, project::ProjectFilter::new(settings, false));
        let mut estimate = Self::default();
        for scenario in scenarios.into_iter().filter(|scenario| crate::spending::spends(scenario)) {
            match costs.get(&(scenario.name.clone(), scenario.model_script.is_none())) {
                Some(known) => {
                    estimate.usd += known.highest_usd;
                    estimate.run_counts.push(known.runs);
                }
                None => estimate.unpriced.push(scenario.name.clone()),
            }
        }
        Ok(estimate)
    }

    pub fn check(&self, cap: Option<f64>, output: &Output) -> Result<()> {
        let Some(cap) = cap else { return Ok(()) };
        if self.usd > cap {
            return Err(Error::runtime(format!(
                "earlier runs suggest a cost of ${:.4}, which is above the budget of ${cap}",
                self.usd
            ))
            .hint("Raise --max-budget-usd, or run fewer scenarios."));
        } else if !self.unpriced.is_empty() {
            output.note(&Note::Warning(format!(
                "there is no estimate for what has never run here, so only its spending is capped: {}",
                listing(&self.unpriced)
            )));
        }
        Ok(())
    }
}
