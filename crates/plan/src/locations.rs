//! Where a scenario's assertions and turns are written.

use crate::scenario_file::ScenarioFile;
use cowork_types::assertions::Assertion;
use cowork_types::input::strict::{child_path, item_path};
use cowork_types::json::to_value;
use cowork_types::location::Location;
use cowork_types::result::RunResult;
use cowork_types::result::verdict::Verdict;
use cowork_types::scenario::all_of;
use cowork_types::settings::Settings;
use serde_json::Value;

/// An evaluated entry may have lost the keys that were skipped, and a value in it may be redacted.
fn stems_from(evaluated: &Value, written: &Value) -> bool {
    let is_same = |value: &Value, own: &Value| own == value || value.to_string().contains("[REDACTED");
    let mut keys = evaluated.as_object().into_iter().flatten();
    keys.all(|(key, value)| written.get(key).is_some_and(|own| is_same(value, own)))
}

impl ScenarioFile {
    pub fn location(&self, path: &str, settings: &Settings) -> Option<Location> {
        let (line, column) = self.document.position(path, true)?;
        Some(Location { file: settings.absolute(&self.document.file).to_string_lossy().into(), line, column })
    }

    /// Each entry of `assert` and `expect_denied`, with its path in the document.
    pub fn entries(&self) -> impl Iterator<Item = (Value, String)> {
        let counts = |entry: &Assertion| self.scenario.lane.items().iter().any(|lane| entry.is_for(*lane));
        let kept = self.all_assertions.iter().enumerate().filter(move |(_, entry)| counts(entry));
        let denied = (0..).map(|index| item_path("expect_denied", index));
        let paths = kept.map(|(index, _)| item_path("assert", index)).chain(denied);
        all_of(&self.scenario).into_iter().map(to_value).zip(paths)
    }

    /// Names this file in a result that its assertions have judged, and gives each assertion and failure its place.
    pub fn locate_in(&self, result: &mut RunResult, settings: &Settings) {
        result.scenario_file = Some(settings.absolute(&self.document.file).to_string_lossy().into());
        let mut written = self.entries();
        for entry in result.assertions.iter_mut().filter(|entry| entry.source.is_none()) {
            let Some((_, path)) = written.find(|(written, _)| stems_from(&entry.assertion, written)) else { break };
            let of_key = entry.failed_key.and_then(|key| self.location(&child_path(&path, key), settings));
            entry.location = of_key.or_else(|| self.location(&path, settings));
        }
        // The verdict lists the failed assertions first, and in order.
        let failed = result.assertions.iter().filter(|entry| !entry.pass);
        result
            .verdict
            .failures
            .iter_mut()
            .zip(failed)
            .for_each(|(failure, entry)| failure.location = entry.location.clone());
        let Verdict { signals, failures, .. } = &mut result.verdict;
        let is_of_script = |why: &str| signals.iter().any(|it| it.code == "model_script" && it.message == why);
        for failure in failures.iter_mut().filter(|failure| is_of_script(&failure.message)) {
            if let Some((location, rest)) = self.split_place(&failure.message, settings) {
                (failure.location, failure.message) = (Some(location), rest);
            }
        }
    }

    /// A script's fault starts with the place of its turn, as `file:line:column: `.
    fn split_place(&self, fault: &str, settings: &Settings) -> Option<(Location, String)> {
        let (place, rest) = fault.strip_prefix(&format!("{}:", self.document.file.display()))?.split_once(": ")?;
        let (line, column) = place.split_once(':')?;
        let file = settings.absolute(&self.document.file).to_string_lossy().into();
        Some((Location { file, line: line.parse().ok()?, column: column.parse().ok()? }, rest.into()))
    }
}
