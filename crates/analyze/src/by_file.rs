//! Lints the files that an editor has open. Each gets the linter that fits it, and other programs' files get none.

use crate::files::has_extension;
use crate::{Finding, Unsaved, lint, skill};
use cowork_plan::mounts::staged::MANIFEST;
use cowork_plan::targets::is_scenario_in_project;
use cowork_types::settings::Settings;
use cowork_types::views::lint::Lint;
use cowork_types::{Result, pattern};
use std::path::{Path, PathBuf};

pub(crate) fn is_yaml(file: &Path) -> bool {
    has_extension(file, &["yaml", "yml"])
}

/// The saved text counts too, so that findings do not come and go while a key is retyped.
pub(crate) fn is_scenario(file: &Path, text: &str) -> bool {
    let saved = || Unsaved::default().read(file, "scenario");
    is_yaml(file) && (is_scenario_in_project(file, text) || saved().is_ok_and(|it| is_scenario_in_project(file, &it)))
}

fn is_of_plugin(file: &Path, unsaved: &Unsaved) -> bool {
    let part = pattern!(r"^((commands|agents)/.+\.md|hooks/hooks\.json|\.mcp\.json)$");
    let plugin = || file.ancestors().skip(1).find(|folder| unsaved.is_file(&folder.join(MANIFEST)));
    ["SKILL.md", MANIFEST, ".claude-plugin/marketplace.json"].iter().any(|name| file.ends_with(name))
        || plugin().and_then(|root| file.strip_prefix(root).ok()?.to_str()).is_some_and(|path| part.is_match(path))
}

fn of_file(file: &PathBuf, unsaved: &Unsaved, settings: &Settings) -> Result<Vec<Finding>> {
    let alone = std::slice::from_ref(file);
    if is_yaml(file) && is_scenario(file, &unsaved.read(file, "scenario").unwrap_or_default()) {
        return Ok(lint::scenarios(alone, unsaved, settings)?.findings);
    } else if !is_of_plugin(file, unsaved) {
        return Ok(Vec::new());
    }
    let own = |finding: Finding| {
        // What is said of a skill's folder is said of its SKILL.md.
        let is_own = Path::new(&finding.file) == file || Some(Path::new(&finding.file)) == file.parent();
        is_own.then(|| Finding { file: file.to_string_lossy().into(), ..finding })
    };
    Ok(skill::lint(alone, unsaved, &Default::default(), settings)?.findings.into_iter().filter_map(own).collect())
}

/// `files` are absolute.
pub fn lint(files: &[PathBuf], unsaved: &Unsaved, settings: &Settings) -> Result<Lint> {
    let each = files.iter().map(|file| of_file(file, unsaved, settings));
    Ok(Lint::new(each.collect::<Result<Vec<_>>>()?.concat()))
}
