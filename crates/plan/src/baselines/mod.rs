//! Finds and loads a baseline by its name: one that is built in, one of the user's own, or a file.

pub mod import;
pub mod shipped;

use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::baseline::{Baseline, is_version, version_key};
use cowork_types::settings::Settings;
use cowork_types::{Error, Result, json};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// A baseline that can be loaded.
pub struct Named {
    pub name: String,
    /// `None` for one that is built in.
    pub file: Option<PathBuf>,
}

/// The version in `1.2.3`, `desktop-1.2.3` or `desktop-1.2.3.json`.
fn version_in(name: &str) -> Option<&str> {
    let bare = name.strip_suffix(".json").unwrap_or(name);
    Some(bare.strip_prefix("desktop-").unwrap_or(bare)).filter(|version| is_version(version))
}

impl Named {
    pub(super) fn of_file(path: PathBuf) -> Self {
        Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into(), file: Some(path) }
    }

    /// The release of Desktop that its name gives. A user's own may have any name.
    fn release(&self) -> Option<&str> {
        self.name.strip_prefix("desktop-").filter(|version| is_version(version))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = match &self.file {
            Some(path) => json::parse(&read_text(path, "baseline", MAX_CONFIG_BYTES)?),
            None => serde_json::from_value(shipped::document(self.release().unwrap_or_default())),
        };
        parsed.map_err(|error| self.invalid(&json::explain(&error)))
    }

    pub(super) fn invalid(&self, why: &str) -> Error {
        let shown = self.file.as_ref().map_or(self.name.clone(), |path| path.display().to_string());
        Error::usage(format!("the baseline {shown} is not valid: {why}"))
    }

    pub fn document(&self) -> Result<Value> {
        self.parse()
    }
}

/// The built-in ones and the user's own, which outrank them, with the newest Desktop last.
pub fn all(settings: &Settings) -> Result<Vec<Named>> {
    let folder = settings.baselines_dir().ok().filter(|folder| folder.is_dir());
    let own = folder.map(|folder| crate::fs::files_in(&folder, &[".json"])).transpose()?;
    let built_in = shipped::versions().map(|version| Named { name: format!("desktop-{version}"), file: None });
    let mut all: Vec<_> = own.into_iter().flatten().map(Named::of_file).chain(built_in).collect();
    all.sort_by_cached_key(|named| (named.release().map(version_key), named.name.clone()));
    all.dedup_by(|later, earlier| later.name == earlier.name);
    Ok(all)
}

pub fn find(name: &str, settings: &Settings) -> Result<Named> {
    if Path::new(name).is_absolute() {
        return Ok(Named::of_file(name.into()));
    }
    let bare = name.strip_suffix(".json").unwrap_or(name);
    if let Some(found) = all(settings)?.into_iter().rfind(|named| name == "latest" || named.name == bare) {
        return Ok(found);
    }
    let hint = match version_in(name).and_then(|version| nearest_with_spawn(version, settings).ok()) {
        Some(Named { name: nearest, .. }) => format!(
            "The nearest is {nearest}: write `baseline: {nearest}`. `cowork list` names the others, and `cowork sync` adds one."
        ),
        None => "Use latest, a name that `cowork list` shows, or the absolute path of a baseline file.".into(),
    };
    Err(Error::usage(format!("there is no baseline named {name:?}")).hint(hint))
}

/// The newest that is not newer than this Desktop, or else the oldest. It takes a version, or a baseline's name.
pub fn nearest(version: &str, settings: &Settings) -> Result<Named> {
    nearest_that(version, settings, |_| true)
}

/// As `nearest`, among those that serve every tier. The oldest has no `spawn`, and so serves only `protocol`.
pub fn nearest_with_spawn(version: &str, settings: &Settings) -> Result<Named> {
    nearest_that(version, settings, |named| named.load().is_ok_and(|baseline| baseline.spawn.is_some()))
}

fn nearest_that(version: &str, settings: &Settings, is_fit: impl Fn(&Named) -> bool) -> Result<Named> {
    let wanted = version_in(version).map(version_key);
    let releases = all(settings)?.into_iter().filter(|named| named.release().is_some());
    let (older, newer): (Vec<_>, Vec<_>) = releases.partition(|named| named.release().map(version_key) <= wanted);
    let found = older.into_iter().rev().chain(newer).find(is_fit);
    found.ok_or_else(|| Error::usage(format!("there is no baseline near {version:?}")))
}

/// All of its file, and not only what a run reads.
pub fn document(name: &str, settings: &Settings) -> Result<Value> {
    find(name, settings)?.document()
}

impl Named {
    pub fn load(&self) -> Result<Baseline> {
        let baseline: Baseline = self.parse()?;
        // These two end up in a download's address and in a mount point.
        if !is_version(&baseline.agent_version) {
            return Err(self.invalid(&format!("agentVersion {:?} is not a version", baseline.agent_version)));
        }
        if !cowork_types::pattern!(r"^/sessions/\{sessionId\}(/mnt)?$").is_match(&baseline.mount_layout.session_root) {
            return Err(self.invalid("mountLayout.sessionRoot is not /sessions/{sessionId}"));
        }
        Ok(baseline)
    }
}

pub fn load(name: &str, settings: &Settings) -> Result<Baseline> {
    find(name, settings)?.load()
}

/// That of this release of Desktop or, if there is none, the nearest that can start an agent, under its number.
pub fn for_release(version: &str, settings: &Settings) -> Result<Baseline> {
    let nearest = load(&nearest_with_spawn(version, settings)?.name, settings)?;
    Ok(Baseline { app_version: version.into(), ..nearest })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_is_never_newer_unless_all_are() {
        let settings = Settings::default();
        for (asked, expected) in [
            ("2.9939.4", "desktop-2.9939.4"),
            ("2.9939.10", "desktop-2.9939.4"),
            ("desktop-2.10000.0.json", "desktop-2.9939.4"),
            ("1.20186.0", "desktop-1.11847.5"),
            ("0.0.1", "desktop-1.11847.5"),
            ("100.0.0", &find("latest", &settings).unwrap().name),
        ] {
            assert_eq!(nearest(asked, &settings).unwrap().name, expected, "{asked}");
        }
        assert_eq!(nearest_with_spawn("1.20186.0", &settings).unwrap().name, "desktop-1.32352.0");
    }
}

#[cfg(test)]
mod baseline_tests;
