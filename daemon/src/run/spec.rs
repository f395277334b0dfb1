//! What a client has asked for.

use super::Standby;
use crate::claims::Ticket;
use crate::egress::Account;
use crate::model::ModelDecider;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::{Overrides, Plan};
use cowork_store::rerun::{self, Rerun};
use cowork_store::run_dir::RunDir;
use cowork_types::Result;
use cowork_types::baseline::Baseline;
use cowork_types::baseline::behaviour::Behaviour;
use cowork_types::file_names::{self, slug};
use cowork_types::job::Variant;
use cowork_types::scenario::Scenario;
use cowork_types::settings::Settings;
use serde::Serialize;
use std::path::PathBuf;

pub struct RunSpec {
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
    pub model_decider: ModelDecider,
    pub budget_usd: Option<f64>,
    /// What it shares with the other runs of its job.
    pub account: Option<Account>,
    pub timeout_ms: Option<std::num::NonZeroU64>,
    pub variant: Variant,
    /// An agent that was started ahead of it.
    pub standby: Option<Standby>,
    /// A job claims for its runs, so that they keep its order. The run takes the ticket.
    pub ticket: std::sync::Mutex<Option<Ticket>>,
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
    Check,
    Eval,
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

/// The file in which a run's assertions are written. One that is made of flags, or frozen in a recording, has none.
pub(super) fn source_of(file: ScenarioFile, rerun: Option<&Rerun>) -> Option<ScenarioFile> {
    match rerun {
        Some(rerun) => rerun.source.clone().filter(|_| rerun.takes_assertions_from_disk()),
        None => file.document.position("prompt", true).map(|_| file),
    }
}

impl RunSpec {
    /// The scenario that it runs.
    pub fn load(&self) -> Result<ScenarioFile> {
        if let Some(options) = &self.rerun {
            return Ok(rerun::compose(&self.scenario, options, &self.settings)?.file);
        }
        let mut file = ScenarioFile::load_in(&self.settings.cwd, &self.scenario, self.scenario_text.as_deref())?;
        cowork_plan::matrix::apply(&self.variant, &mut file, &self.settings).map(|()| file)
    }

    /// Makes every refusal that needs no sandbox.
    pub(super) fn resolve(&self) -> Result<(ScenarioFile, Option<Rerun>, Plan)> {
        let (file, rerun, overrides) = match &self.rerun {
            Some(options) => {
                let (rerun, file) = Rerun::load(&self.scenario, options, &self.settings)?;
                let (model, release) = (rerun.recorded_turns.model.clone(), Some(rerun.release.clone()));
                let (earlier_cloud, recorded_servers) = (rerun.recorded_cloud().cloned(), rerun.recorded_servers());
                let own = Overrides {
                    model,
                    release,
                    earlier_cloud,
                    recorded_servers,
                    on_unanswered: None,
                    is_rerun: true,
                    ..self.overrides
                };
                (file, Some(rerun), own)
            }
            None => {
                let file = self.load()?;
                let release = self.release_of_session(&file)?;
                (file, None, Overrides { release, ..self.overrides.clone() })
            }
        };
        let plan = Plan::resolve(&file, &overrides, &self.settings)?;
        Ok((file, rerun, plan))
    }

    /// The folders of those that its session has.
    pub fn plugins_and_skills(&self) -> Result<Vec<PathBuf>> {
        let mounts = self.resolve()?.2.mounts.into_iter();
        Ok(mounts
            .filter(|it| it.kind.is_plugin() || it.kind == cowork_plan::mounts::MountKind::Skill)
            .map(|it| it.source)
            .collect())
    }

    /// A resumed session stays on the release that was the latest when it began.
    fn release_of_session(&self, file: &ScenarioFile) -> Result<Option<(Baseline, Behaviour)>> {
        if !self.resumes() || file.scenario.baseline != "latest" {
            return Ok(None);
        }
        let first = RunDir(self.run_dir(&file.scenario)?.turn(1)).json(file_names::RESULT);
        let began_under =
            first["baseline"].as_str().map(|version| cowork_plan::baselines::for_release(version, &self.settings));
        Ok(began_under.transpose()?.map(Baseline::with_behaviour))
    }

    pub fn run_dir(&self, scenario: &Scenario) -> Result<RunDir> {
        Ok(RunDir(self.settings.runs_root()?.join(slug(&scenario.name)).join(&self.session_id)))
    }

    /// The time that the agent is told.
    pub(super) fn now(&self) -> jiff::Zoned {
        self.standby.as_ref().map_or_else(jiff::Zoned::now, |standby| standby.now.clone())
    }

    pub(super) fn resumes(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| pin.resumes)
    }
}
