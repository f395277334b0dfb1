//! A plan as `--dry-run` shows it.

use crate::Plan;
use crate::launch::options::LaunchContext;
use cowork_types::Note;
use cowork_types::cloud::DEVICE_ROOT;
use cowork_types::file_names::slug;
use cowork_types::json::to_value;
use cowork_types::settings::Settings;
use cowork_types::views::dry_run::{MountOutline, Outline, PlanPreview, SkillOutline};

const RUN_ID: &str = "local_dryrun";

impl Plan {
    /// Adds the plan's own notes, and a warning if the credential would be refused.
    pub fn preview(&self, settings: &Settings, notes: &mut Vec<Note>) -> PlanPreview {
        let credential = settings.model_access().map(|kind| kind.name().to_owned());
        notes.extend(self.notes.iter().cloned());
        let refusal = credential.as_ref().and_then(|_| self.check_credential(settings).err());
        notes.extend(refusal.map(|refusal| Note::Warning(format!("a run would be refused: {refusal}"))));

        let run_dir = settings.runs_root().unwrap_or_default().join(slug(&self.scenario.name)).join(RUN_ID);
        let launch = self.launch(&LaunchContext::new(RUN_ID, &run_dir, jiff::Zoned::now(), settings), settings);
        let place = |at: &str| match self.cloud {
            Some(_) if self.connected().any(|folder| folder.at == at) => format!("{DEVICE_ROOT}/{at}"),
            Some(_) => launch.places.of(at),
            None => format!("mnt/{at}"),
        };
        let mounts = self.mounts.iter().map(|mount| MountOutline {
            at: place(&mount.at),
            mode: mount.mode,
            source: mount.source.to_string_lossy().into(),
        });
        let skills = self.catalog.skills.iter();
        let skills = skills.map(|skill| SkillOutline { id: skill.id.clone(), description: skill.description.clone() });
        PlanPreview {
            scenario: self.scenario.name.clone(),
            fidelity: self.tier,
            lane: self.scenario.lane(),
            baseline: self.baseline.app_version.clone(),
            agent_version: self.baseline.agent_version.clone(),
            model_source: self.model_source(),
            model: self.model.clone(),
            token: credential.is_some(),
            prompt: self.scenario.prompt.clone(),
            mounts: to_value(&self.mounts),
            plugins: to_value(&self.catalog.plugins),
            skills: to_value(&self.catalog.skills),
            allowlist: self.allowlist.clone(),
            settings: self.agent_settings.clone(),
            launch: to_value(&launch),
            outline: Outline {
                credential,
                uses_own_login: self.keeps_own_config,
                outputs: place("outputs"),
                mounts: mounts.collect(),
                skills: skills.collect(),
                argv: launch.argv,
            },
        }
    }
}
