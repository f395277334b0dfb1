//! A cassette's source scenario, and whether that would still make the same recording.

use super::Cassette;
use crate::input::shapes::{Text, TextOr};
use crate::json::to_value;
use crate::paths::{normalize, relative_to};
use crate::run_dir::slug;
use crate::scenario::ScenarioFile;
use crate::session::Session;
use crate::settings::Settings;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct Source {
    pub file: PathBuf,
    /// It is a guess from the scenario's name, and not the file that was recorded.
    pub is_found_by_name: bool,
}

pub fn recorded_source(cassette: &Cassette) -> Option<PathBuf> {
    cassette.recording.scenario_source.as_ref().map(|source| normalize(&cassette.dir().join(source)))
}

pub fn source(cassette: &Cassette) -> Option<Source> {
    let slug = slug(cassette.name());
    let guesses = ["../scenarios", "."]
        .into_iter()
        .flat_map(|dir| ["yaml", "yml"].map(|extension| format!("{dir}/{slug}.{extension}")));
    let by_name = guesses.map(|guess| Source { file: normalize(&cassette.dir().join(guess)), is_found_by_name: true });
    let recorded = recorded_source(cassette).map(|file| Source { file, is_found_by_name: false });
    recorded.into_iter().chain(by_name).find(|source| source.file.is_file())
}

/// A scenario's inline session, with its relative paths starting from `base` instead: an absolute folder, or none.
pub fn inline_session(file: &ScenarioFile, base: &Path, settings: &Settings) -> Option<Value> {
    let TextOr::Long(session) = &file.scenario.session else { return None };
    rebased((**session).clone(), &settings.absolute(file.dir()), base)
}

pub(super) fn rebased(mut session: Session, from: &Path, to: &Path) -> Option<Value> {
    for path in session.paths_mut().filter(|path| !path.starts_with(['/', '~'])) {
        *path = Text::try_from(relative_to(&normalize(&from.join(&**path)), to)).ok()?;
    }
    Some(to_value(session))
}

pub fn has_other_assertions(cassette: &Cassette, file: &ScenarioFile) -> bool {
    !same(&to_value(&cassette.assertions), &to_value(&file.scenario.assert))
        || cassette.strings("expect_denied") != file.scenario.expect_denied
}

/// The fields that shape a recording, where `file` differs from what was recorded.
pub fn differences(cassette: &Cassette, file: &ScenarioFile, settings: &Settings) -> Vec<&'static str> {
    let defaults = [
        ("prompt", Value::Null),
        ("baseline", json!("latest")),
        ("fidelity", json!("container")),
        ("lane", json!("local")),
        ("answers", json!([])),
        ("skills", json!([])),
        ("requires_capabilities", json!([])),
        ("model_script", Value::Null),
    ];
    let (frozen, now) = (&cassette.recording.scenario, to_value(&file.scenario));
    let differs =
        |(key, default): &(&str, Value)| !same(frozen.get(key).unwrap_or(default), now.get(key).unwrap_or(default));
    let mut fields: Vec<_> = defaults.into_iter().filter(differs).map(|(key, _)| key).collect();
    if let Some(recorded) = &cassette.recording.inline_session {
        fields.extend(
            (!inline_session(file, &settings.absolute(cassette.dir()), settings)
                .is_some_and(|now| same(recorded, &now)))
            .then_some("session"),
        );
    }
    fields
}

/// Equal, but for text that was redacted from the frozen copy. Each token carries the digest of what it replaced.
fn same(frozen: &Value, now: &Value) -> bool {
    match (frozen, now) {
        (Value::String(frozen), Value::String(now)) => super::redact::could_be_redaction_of(frozen, now),
        (Value::Array(frozen), Value::Array(now)) => {
            frozen.len() == now.len() && frozen.iter().zip(now).all(|(a, b)| same(a, b))
        }
        (Value::Object(frozen), Value::Object(now)) => {
            frozen.len() == now.len() && frozen.iter().all(|(key, a)| now.get(key).is_some_and(|b| same(a, b)))
        }
        _ => frozen == now,
    }
}
