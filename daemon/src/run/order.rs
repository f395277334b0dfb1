//! What a client has asked for.

use crate::model::StandIn;
use cowork_core::Result;
use cowork_core::matrix::Variant;
use cowork_core::plan::{Overrides, Plan};
use cowork_core::run_dir::{RunDir, slug};
use cowork_core::scenario::ScenarioFile;
use cowork_core::settings::Settings;
use cowork_core::tape::rerun::{self, Rerun};
use serde::Serialize;
use std::path::PathBuf;

pub struct Order {
    /// Names the run dir and the sandbox's session root.
    pub session_id: String,
    pub settings: Settings,
    pub scenario: PathBuf,
    /// Stands in for the content of `scenario`.
    pub scenario_text: Option<String>,
    pub overrides: Overrides,
    pub label: Option<String>,
    pub purpose: Purpose,
    /// With these, `scenario` is a cassette or a run dir.
    pub rerun: Option<rerun::Options>,
    pub pin: Option<Pin>,
    pub is_interactive: bool,
    pub is_detached: bool,
    /// The caller's decider is a program or a folder, and not a person.
    pub has_channel: bool,
    pub stand_in: StandIn,
    pub budget_usd: Option<f64>,
    pub variant: Variant,
}

/// A result's `command`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Run,
    Record,
    Rerun,
    Skill,
    Chat,
}

/// A session that the user has named, so that it can be continued.
pub struct Pin {
    pub id: String,
    pub resumes: bool,
    /// An earlier session of that id may be deleted.
    pub replaces: bool,
}

pub fn new_id() -> String {
    let random = uuid::Uuid::new_v4().as_u64_pair().1;
    let digits = (0..10).filter_map(|place| char::from_digit((random / 36u64.pow(place) % 36) as u32, 36));
    format!("local_{}", digits.collect::<String>())
}

impl Order {
    /// Makes every refusal that needs no sandbox.
    pub(super) fn resolve(&self) -> Result<(ScenarioFile, Option<Rerun>, Plan)> {
        let (file, rerun, overrides) = match &self.rerun {
            Some(options) => {
                let (rerun, file) = Rerun::load(&self.scenario, options, &self.settings)?;
                let model = rerun.tape.model.clone();
                (file, Some(rerun), Overrides { model, on_unanswered: None, has_tape: true, ..self.overrides })
            }
            None => {
                let mut file =
                    ScenarioFile::load_in(&self.settings.cwd, &self.scenario, self.scenario_text.as_deref())?;
                self.variant.apply(&mut file, &self.settings)?;
                (file, None, self.overrides.clone())
            }
        };
        let plan = Plan::resolve(&file, &overrides, &self.settings)?;
        Ok((file, rerun, plan))
    }

    pub(super) fn run_dir(&self, plan: &Plan) -> Result<RunDir> {
        Ok(RunDir(self.settings.runs_root()?.join(slug(&plan.scenario.name)).join(&self.session_id)))
    }

    pub(super) fn resumes(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| pin.resumes)
    }
}
