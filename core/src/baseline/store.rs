//! Finds a baseline by its name: one that is built in, one of the user's own, or a file.

use super::version_key;
use crate::json;
use crate::settings::Settings;
use crate::text::{MAX_CONFIG_BYTES, listing, read_text};
use crate::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::{Path, PathBuf};

macro_rules! shipped {
    ($($version:literal),* $(,)?) => {
        &[$((concat!("desktop-", $version), include_str!(concat!("../../../baselines/desktop-", $version, ".json")))),*]
    };
}

/// Oldest first.
const SHIPPED: &[(&str, &str)] = shipped![
    "1.11847.5",
    "1.32352.0",
    "1.32885.1",
    "1.34493.1",
    "1.40609.1",
    "1.44121.1",
    "1.46388.3",
    "1.46388.4",
    "4.23118.0"
];

/// A baseline that can be loaded.
pub struct Named {
    pub name: String,
    /// `None` for one that is built in.
    pub file: Option<PathBuf>,
    built_in: &'static str,
}

impl Named {
    fn of_file(path: PathBuf) -> Self {
        Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into(), file: Some(path), built_in: "" }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self
            .file
            .as_ref()
            .map_or(Ok(self.built_in.into()), |path| read_text(path, "baseline", MAX_CONFIG_BYTES))?;
        json::parse(&text).map_err(|error| self.invalid(&json::explain(&error)))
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
    let own = folder.map(|folder| crate::paths::files_in(&folder, &[".json"])).transpose()?;
    let built_in = SHIPPED.iter().map(|(name, built_in)| Named { name: (*name).into(), file: None, built_in });
    let mut all: Vec<_> = own.into_iter().flatten().map(Named::of_file).chain(built_in).collect();
    all.sort_by_key(|named| (named.name.strip_prefix("desktop-").map(version_key), named.name.clone()));
    all.dedup_by(|later, earlier| later.name == earlier.name);
    Ok(all)
}

pub fn find(name: &str, settings: &Settings) -> Result<Named> {
    if Path::new(name).is_absolute() {
        return Ok(Named::of_file(name.into()));
    }
    let (all, bare) = (all(settings)?, name.strip_suffix(".json").unwrap_or(name));
    let known = listing(all.iter().rev().map(|named| &named.name));
    all.into_iter().rfind(|named| name == "latest" || named.name == bare).ok_or_else(|| {
        Error::usage(format!("there is no baseline named {name:?}"))
            .hint(format!("Use latest, one of {known}, or the absolute path of a baseline file."))
    })
}

/// All of its file, and not only what a run reads.
pub fn document(name: &str, settings: &Settings) -> Result<Value> {
    find(name, settings)?.document()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::baseline::Baseline;

    #[test]
    fn every_baseline_file_is_shipped_in_version_order() {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../baselines");
        let files = crate::paths::files_in(&dir, &[".json"]).unwrap();
        let mut versions: Vec<_> = files
            .iter()
            .map(|file| Baseline::load(file.to_str().unwrap(), &Settings::default()).unwrap().app_version)
            .collect();
        versions.sort_by_key(|version| version_key(version));
        let names: Vec<_> = versions.iter().map(|version| format!("desktop-{version}")).collect();
        assert_eq!(names, SHIPPED.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    }
}
