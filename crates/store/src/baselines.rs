//! The baselines that are kept: listing them, and adding one.

use crate::diff;
use cowork_plan::baselines;
use cowork_plan::fs::write_atomically;
use cowork_types::error::Context;
use cowork_types::json::{self, Fields};
use cowork_types::settings::Settings;
use cowork_types::views::baselines::{Listed, Synced};
use cowork_types::views::checkup::VmBaseline;
use cowork_types::{Error, Note, Result};
use serde_json::Value;
use std::path::Path;

pub fn list(settings: &Settings) -> Result<Vec<Listed>> {
    let listed = |named: baselines::Named| Listed { file: format!("{}.json", named.name), name: named.name };
    Ok(baselines::all(settings)?.into_iter().map(listed).collect())
}

pub fn for_vm(name: &str, settings: &Settings) -> Result<VmBaseline> {
    let found = baselines::find(name, settings)?;
    let document = found.document()?;
    Ok(VmBaseline {
        name: found.name,
        path: found.file.and_then(|path| path.into_os_string().into_string().ok()),
        app_version: document.string("appVersion"),
        agent_version: document.string("agentVersion"),
        baseline_version: document["baselineVersion"].as_u64().unwrap_or(1),
        base_image: document["guest"].string("baseImage"),
    })
}

/// Adds a baseline file of `cowork-harness`.
pub fn import(file: &Path, only_compares: bool, settings: &Settings, notes: &mut Vec<Note>) -> Result<Synced> {
    let imported = baselines::import::import(&settings.absolute(file))?;
    notes.extend(imported.notes);
    Ok(Synced {
        unused: Some(imported.unused.into_iter().collect()),
        ..save(&imported.document, only_compares, settings)?
    })
}

/// A baseline that was derived from Desktop.
pub struct Derived<'a> {
    pub text: &'a str,
    /// What could not be explained.
    pub deltas: Vec<String>,
    pub only_compares: bool,
    /// Write it in spite of the deltas.
    pub force: bool,
}

pub fn add_derived(derived: Derived, settings: &Settings, notes: &mut Vec<Note>) -> Result<Synced> {
    let Derived { text, deltas, only_compares, force } = derived;
    if !deltas.is_empty() && !force && !only_compares {
        let deltas: String = deltas.iter().map(|delta| format!("- {delta}\n")).collect();
        let error = Error::runtime("this Desktop has changed in ways that sync cannot explain, so nothing was written");
        return Err(error.hint(format!("{deltas}Update cowork, or pass --force to keep the old values for these.")));
    }
    notes.extend(deltas.iter().cloned().map(Note::Warning));
    Ok(Synced { deltas, ..save(&json::parse(text).cannot("read the new baseline")?, only_compares, settings)? })
}

fn save(document: &Value, only_compares: bool, settings: &Settings) -> Result<Synced> {
    let entries = diff::baselines::compare(&baselines::document("latest", settings)?, document);
    let (folder, name) =
        (settings.baselines_dir()?, format!("desktop-{}", document.text("appVersion").unwrap_or_default()));
    let file = folder.join(format!("{name}.json"));
    if !only_compares {
        std::fs::create_dir_all(&folder).cannot_path("create", &folder)?;
        write_atomically(&file, &format!("{document:#}\n"))?;
    }
    let (path, latest) =
        ((!only_compares).then(|| file.to_string_lossy().into()), baselines::find("latest", settings)?.name);
    Ok(Synced { path, entries, deltas: Vec::new(), unused: None, name, latest })
}
