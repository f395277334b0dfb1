//! Where a cassette is to be written, and what is refused or doubted before a run is paid for.

use super::{ENDING, read_document};
use crate::assertions::conflicts;
use crate::baseline::Baseline;
use crate::json::Fields;
use crate::plan::tree::{git, may_be_in_work_tree};
use crate::run_dir::slug;
use crate::scenario::{OnUnanswered, ScenarioFile, Tier};
use crate::settings::Settings;
use crate::{Error, Note, Result};
use std::path::{Path, PathBuf};

pub fn default_path(file: &ScenarioFile) -> PathBuf {
    format!("cassettes/{}{ENDING}", slug(&file.scenario.name)).into()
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
    /// The path is ours to choose, so a cassette of another scenario there is an accident.
    pub guards_other_scenario: bool,
    pub allows_host_inventory: bool,
    pub has_redaction_policy: bool,
    pub settings: &'a Settings,
}

impl Destination<'_> {
    pub fn check(&self, file: &ScenarioFile, notes: &mut Vec<Note>) -> Result<()> {
        let (scenario, settings, shown) = (&file.scenario, self.settings, self.path.display());
        let path = settings.absolute(&self.path);
        let occupant =
            self.guards_other_scenario.then(|| read_document(&path).ok()?["scenario"].string("name")).flatten();
        if let Some(other) = occupant.filter(|other| *other != scenario.name) {
            return Err(Error::usage(format!("{shown} holds the cassette of another scenario, {other:?}"))
                .hint("Pass --out, or --force to replace it."));
        } else if path.is_dir() {
            return Err(Error::usage(format!("{shown} is a folder")).hint("Give --out the path of a file."));
        }
        let fidelity = scenario.fidelity.unwrap_or_default();
        let tier = Baseline::load(&scenario.baseline, settings)
            .map_or(fidelity, |baseline| baseline.effective_tier(fidelity, settings));
        if matches!(tier, Tier::Protocol | Tier::Hostloop) {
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
