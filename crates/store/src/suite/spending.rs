//! Which tests spend on a real model, and what they are likely to cost.

use crate::history::{self, project};
use cowork_plan::targets::is_in_subfolder;
use cowork_types::job::NotRun;
use cowork_types::scenario::{Scenario, spends};
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};

/// What a job is about to start.
#[derive(Debug, Clone, Default)]
pub struct Planned {
    pub runs: u32,
    pub paid_runs: u32,
    /// The most that are under way together, where the job works that out.
    pub at_once: u32,
    pub is_from_folder: bool,
    /// The files of the tests that spend.
    pub paid: Vec<String>,
    /// Those of them that the user has not named, by their file or its own folder.
    pub unnamed: Vec<String>,
    pub not_run: Vec<NotRun>,
}

impl Planned {
    /// Takes each test with the path by which it was found, such as its cassette's, and whether it spends.
    pub fn new<'a>(
        targets: &[PathBuf],
        tests: impl IntoIterator<Item = (&'a Path, bool)>,
        times: u32,
        settings: &Settings,
    ) -> Self {
        let targets = Vec::from_iter(targets.iter().map(|target| settings.cwd.join(target)));
        let mut planned = Self { is_from_folder: targets.iter().any(|target| target.is_dir()), ..Self::default() };
        for (file, is_paid) in tests {
            let file = settings.cwd.join(file);
            let holding = Vec::from_iter(targets.iter().filter(|target| file.starts_with(target)));
            let is_unnamed = !holding.is_empty() && holding.iter().all(|target| is_in_subfolder(&file, target));
            planned.runs += times;
            planned.paid_runs += if is_paid { times } else { 0 };
            let shown = is_paid.then(|| settings.shown(&file).display().to_string());
            planned.unnamed.extend(shown.clone().filter(|_| is_unnamed));
            planned.paid.extend(shown);
        }
        // A file has a test for each lane and cell.
        planned.paid.dedup();
        planned.unnamed.dedup();
        planned
    }
}

/// For the files that need the user's consent.
pub fn found_in_subfolder(files: &[String]) -> String {
    format!("{} scenario(s) that spend were found only in a subfolder: {}", files.len(), listing(files))
}

/// By the dearest earlier run of each scenario in this project.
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
        for scenario in scenarios.into_iter().filter(|scenario| spends(scenario)) {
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

    pub fn check(&self, cap: Option<f64>, notes: &mut Vec<Note>) -> Result<()> {
        let Some(cap) = cap else { return Ok(()) };
        if self.usd > cap {
            return Err(Error::runtime(format!(
                "earlier runs suggest a cost of ${:.4}, which is above the budget of ${cap}",
                self.usd
            ))
            .hint("Raise --max-budget-usd, or run fewer scenarios."));
        } else if !self.unpriced.is_empty() {
            notes.push(Note::Warning(format!(
                "there is no estimate for what has never run here, so only its spending is capped: {}",
                listing(&self.unpriced)
            )));
        }
        Ok(())
    }
}
