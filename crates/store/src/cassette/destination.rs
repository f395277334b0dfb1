//! Where a cassette is to be written, and what is refused or doubted before a run is paid for.

use super::document::read_document;
use cowork_plan::conflicts;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::source_tree::{git, may_be_in_work_tree};
use cowork_types::file_names::{CASSETTE_ENDING, slug};
use cowork_types::json::Fields;
use cowork_types::settings::Settings;
use cowork_types::tier::{Lane, OnUnanswered, Tier};
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};

/// The cloud lane's is named apart, unless the scenario has no other.
pub fn default_path(file: &ScenarioFile) -> PathBuf {
    let lane = file.scenario.lane();
    let is_usual = file.named_lanes == [lane] || (lane == Lane::Local && file.named_lanes.contains(&lane));
    let mark = if is_usual { String::new() } else { format!(".{lane}") };
    format!("cassettes/{}{mark}{CASSETTE_ENDING}", slug(&file.scenario.name)).into()
}

/// Inside a git work tree and not ignored. If git cannot say, it counts as visible.
pub fn is_repo_visible(path: &Path, settings: &Settings) -> bool {
    let path = settings.absolute(path);
    let Some(dir) = path.ancestors().skip(1).find(|dir| dir.is_dir()).filter(|dir| may_be_in_work_tree(dir)) else {
        return false;
    };
    !git(dir, &["check-ignore", "-q", "--", &path.to_string_lossy()], settings).is_ok_and(|output| {
        output.status.success() || String::from_utf8_lossy(&output.stderr).contains("not a git repository (or any")
    })
}

/// The refusals that hold wherever the cassette goes.
pub fn check_scenario(file: &ScenarioFile) -> Result<()> {
    if file.scenario.on_unanswered == Some(OnUnanswered::Prompt) {
        return Err(Error::usage(format!("{}: `on_unanswered: prompt` cannot be recorded", file.scenario.name))
            .hint("Write `answers:` rules."));
    }
    conflicts::contradiction(&file.scenario)
}

pub struct Destination<'a> {
    pub path: PathBuf,
    pub replaces_anything: bool,
    pub allows_host_inventory: bool,
    pub has_redaction_policy: bool,
    pub settings: &'a Settings,
}

impl Destination<'_> {
    /// Only a cassette of this very scenario is replaced. One whose source is gone is taken for a scenario that has moved.
    pub fn check_occupant(&self, file: &ScenarioFile) -> Result<()> {
        let (path, shown) = (self.settings.absolute(&self.path), self.path.display());
        if self.replaces_anything
            || cowork_plan::fs::is_stream(&path)
            || !path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
        {
            return Ok(());
        }
        let document = read_document(&path).ok().filter(|document| document["events"].is_array()).unwrap_or_default();
        let real = |path: &Path| self.settings.absolute(path).canonicalize().ok();
        let source = document.text("scenarioSource").and_then(|source| real(&path.with_file_name(source)));
        let occupant = match (document["scenario"].text("name"), source) {
            (Some(_), source) if source.is_some() && source == real(&file.document.file) => return Ok(()),
            (Some(name), None) if name == file.scenario.name => return Ok(()),
            (Some(name), Some(source)) => {
                format!("holds the cassette of another scenario, {name:?} of {}", source.display())
            }
            (Some(name), None) => format!("holds the cassette of another scenario, {name:?}"),
            (None, _) => "is there already, and is no cassette".into(),
        };
        Err(Error::usage(format!("{shown} {occupant}"))
            .hint("Give the scenario another `name:`, pass --out, or pass --force to replace the file."))
    }

    pub fn check(&self, file: &ScenarioFile, notes: &mut Vec<Note>) -> Result<()> {
        let (scenario, settings, shown) = (&file.scenario, self.settings, self.path.display());
        let path = settings.absolute(&self.path);
        if path.is_dir() {
            return Err(Error::usage(format!("{shown} is a folder")).hint("Give --out the path of a file."));
        }
        self.check_occupant(file)?;
        let fidelity = scenario.fidelity.unwrap_or_default();
        let tier = cowork_plan::baselines::load(&scenario.baseline, settings)
            .map_or(fidelity, |baseline| baseline.effective_tier(fidelity, settings))
            .on(scenario.lane());
        let has_own_config = || file.session(settings).is_ok_and(|(session, _)| session.plugins.config_dir.is_some());
        if tier == Tier::Protocol || (tier == Tier::Hostloop && has_own_config()) {
            let risk = format!(
                "at {tier} the agent lists your own servers, account and skills, and {shown} would be committed"
            );
            match is_repo_visible(&path, settings) && !self.allows_host_inventory {
                true if !path.exists() => {
                    return Err(Error::usage(risk).hint(
                        "Record at `container`, write to an ignored path, or pass --allow-host-inventory-fixture.",
                    ));
                }
                true => notes.push(Note::Warning(risk)),
                false => {}
            }
            notes.extend((!self.has_redaction_policy).then(|| {
                Note::Warning(format!(
                    "a {tier} recording holds host paths, and there is no redaction policy; run `cowork init-redact`"
                ))
            }));
        }
        let source = settings.absolute(&file.document.file);
        let project = source.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&settings.cwd);
        let strays = [Some(path), Some(source.clone()), file.session_file(settings).ok().flatten()]
            .into_iter()
            .flatten()
            .filter(|path| !path.starts_with(project));
        notes.extend(strays.map(|path| {
            Note::Warning(format!(
                "{} is outside {}, so the cassette's relative paths will not hold in another checkout",
                path.display(),
                project.display()
            ))
        }));
        Ok(())
    }
}
