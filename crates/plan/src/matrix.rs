//! A matrix file: one scenario, run on each combination of baselines, models, copies of its plugin and lanes.

use crate::scenario_file::ScenarioFile;
use crate::yaml::Document;
use cowork_types::input::shapes::Text;
use cowork_types::input::strict::Issue;
use cowork_types::job::{Cell, Variant};
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::{Error, Result};
use serde::Deserialize;
use std::path::Path;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Matrix {
    baselines: Vec<Text>,
    models: Vec<Text>,
    skill_dirs: Vec<Text>,
    pub lanes: Vec<Lane>,
}

pub fn apply(variant: &Variant, file: &mut ScenarioFile, settings: &Settings) -> Result<()> {
    if let Some(lane) = variant.lane {
        *file = file.clone().on_lane(lane);
    }
    variant.baseline.iter().for_each(|baseline| file.scenario.baseline.clone_from(baseline));
    let dir = variant.skill_dir.as_ref().map(|dir| settings.path(dir, &settings.cwd)).transpose()?;
    file.plugin_dir = dir.map(|dir| dir.to_string_lossy().into());
    Ok(())
}

impl Matrix {
    /// Its folders come back absolute.
    pub fn load(file: &Path, settings: &Settings) -> Result<Self> {
        let document = Document::load(file, "matrix")?;
        let mut matrix: Self =
            if document.value.is_null() { Self::default() } else { document.read(|_| Vec::new())?.value };
        for (index, written) in matrix.skill_dirs.iter_mut().enumerate() {
            let dir = settings.path(written, file.parent().unwrap_or(file))?;
            if !dir.is_dir() {
                let issue =
                    Issue::at(format!("skill_dirs[{index}]"), format!("there is no folder at {}", dir.display()));
                return Err(Error::usage(document.describe(&issue)).hint("Relative paths start at the matrix file."));
            }
            *written = Text::try_from(dir.to_string_lossy().into_owned()).map_err(Error::usage)?;
        }
        Ok(matrix)
    }

    pub fn cell_count(&self) -> usize {
        [&self.baselines, &self.models, &self.skill_dirs]
            .iter()
            .fold(self.lanes.len().max(1), |count, axis| count.saturating_mul(axis.len().max(1)))
    }

    /// Baselines change slowest, and lanes fastest.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        (0..self.cell_count()).map(|mut number| {
            let lane = self.lanes.get(number % self.lanes.len().max(1)).copied();
            number /= self.lanes.len().max(1);
            let [skill_dir, model, baseline] = [&self.skill_dirs, &self.models, &self.baselines].map(|axis| {
                let value = axis.get(number % axis.len().max(1)).map(ToString::to_string);
                number /= axis.len().max(1);
                value
            });
            Cell { model, variant: Variant { baseline, skill_dir, lane } }
        })
    }
}
