//! A cassette's source scenario, and whether that would still make the same recording.

use super::Cassette;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::file_names::slug;
use cowork_types::input::shapes::{Text, TextOr};
use cowork_types::input::strict;
use cowork_types::json::to_value;
use cowork_types::paths::{normalize, relative_to};
use cowork_types::redaction::REDACTED;
use cowork_types::session::Session;
use cowork_types::settings::Settings;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct Source {
    pub file: PathBuf,
    /// It is a guess from the scenario's name, and not the file that was recorded.
    pub is_found_by_name: bool,
}

pub fn recorded_source(cassette: &Cassette) -> Option<PathBuf> {
    cassette.data.scenario_source.as_ref().map(|source| normalize(&cassette.dir().join(source)))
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

/// The scenario on the recording's lane. If it has ceased to name that one, it stays as it is, and so differs.
pub fn on_its_lane(cassette: &Cassette, file: ScenarioFile) -> ScenarioFile {
    let was_forced = cassette.data.environment.as_ref().is_some_and(|environment| environment["laneForced"] == true);
    if was_forced || file.named_lanes.contains(&cassette.lane()) { file.on_lane(cassette.lane()) } else { file }
}

pub fn load(cassette: &Cassette, file: &Path) -> cowork_types::Result<ScenarioFile> {
    ScenarioFile::load(file).map(|file| on_its_lane(cassette, file))
}

/// A scenario's inline session, with its relative paths starting from `base` instead: an absolute folder, or none.
pub fn inline_session(file: &ScenarioFile, base: &Path, settings: &Settings) -> Option<Value> {
    let TextOr::Long(session) = &file.scenario.session else { return None };
    rebased((**session).clone(), &settings.absolute(file.dir()), base)
}

pub(crate) fn rebased(mut session: Session, from: &Path, to: &Path) -> Option<Value> {
    for path in session.paths_mut().filter(|path| !path.starts_with(['/', '~'])) {
        *path = Text::try_from(relative_to(&normalize(&from.join(&**path)), to)).ok()?;
    }
    Some(to_value(session))
}

pub fn has_other_assertions(cassette: &Cassette, file: &ScenarioFile) -> bool {
    !same(&to_value(&cassette.assertions), &to_value(&file.scenario.assert))
        || cassette.strings("expect_denied") != file.scenario.expect_denied
}

pub fn names_other_session(cassette: &Cassette, file: &ScenarioFile, settings: &Settings) -> bool {
    let real =
        |file: cowork_types::Result<Option<PathBuf>>| file.ok().map(|file| file.map(|file| file.canonicalize().ok()));
    let (recorded, now) = (cassette.session_file(None, settings), file.session_file(settings));
    recorded.as_ref().ok() != now.as_ref().ok() && real(recorded) != real(now)
}

/// The fields that shape a recording, where `file` differs from what was recorded.
pub fn differences(cassette: &Cassette, file: &ScenarioFile, settings: &Settings) -> Vec<&'static str> {
    let defaults = [
        ("prompt", Value::Null),
        ("follow_ups", json!([])),
        ("baseline", json!("latest")),
        ("fidelity", json!("container")),
        ("lane", json!("local")),
        ("answers", json!([])),
        ("skills", json!([])),
        ("requires_capabilities", json!([])),
        ("model_script", Value::Null),
    ];
    let now = to_value(&file.scenario);
    let differs = |(key, default): &(&str, Value)| {
        let [frozen, now] = [&cassette.data.scenario, &now].map(|scenario| scenario.get(key).unwrap_or(default));
        let bare = |mut turns: Value| {
            drop_expectations(&mut turns);
            turns
        };
        !(same(frozen, now) || (*key == "model_script" && same(&bare(frozen.clone()), &bare(now.clone()))))
    };
    let mut fields: Vec<_> = defaults.into_iter().filter(differs).map(|(key, _)| key).collect();
    let real = |dir: Option<PathBuf>| dir.map(|dir| dir.canonicalize().ok());
    let has_same_fixture = real(cassette.fixture_dir(settings)) == real(file.fixture_dir(settings).ok().flatten());
    fields.extend((!has_same_fixture).then_some("workspace_fixture"));
    if let Some(recorded) = &cassette.data.inline_session {
        // Reading it again fills in the defaults of keys that are newer than the recording.
        let staged = |session: &Value| {
            let mut session = strict::read::<Session>(session).ok()?.value;
            session.staleness = Default::default();
            Some(to_value(session))
        };
        let now = inline_session(file, &settings.absolute(cassette.dir()), settings).unwrap_or(json!({}));
        let is_same = staged(recorded).zip(staged(&now)).is_some_and(|(then, now)| same(&then, &now));
        fields.extend((!is_same).then_some("session"));
    }
    fields
}

/// `fails` says what a turn expects, and changes nothing that the model does.
fn drop_expectations(turns: &mut Value) {
    match turns {
        Value::Array(turns) => turns.iter_mut().for_each(drop_expectations),
        Value::Object(turn) => {
            turn.shift_remove("fails");
            turn.iter_mut().filter(|(key, _)| *key != "input").for_each(|(_, inner)| drop_expectations(inner));
        }
        _ => {}
    }
}

/// Equal, but for text that was redacted from the frozen copy. Each token but a secret's carries the digest of what it replaced.
pub(super) fn same(frozen: &Value, now: &Value) -> bool {
    match (frozen, now) {
        (Value::String(frozen), Value::String(now)) if frozen.contains(REDACTED) => {
            let around_secrets = frozen.split(REDACTED).map(regex::escape).collect::<Vec<_>>().join(".+");
            regex::Regex::new(&format!("(?s)^{around_secrets}$")).is_ok_and(|shape| shape.is_match(now))
        }
        (Value::String(frozen), Value::String(now)) => cowork_types::redaction::could_be_redaction_of(frozen, now),
        (Value::Array(frozen), Value::Array(now)) => {
            frozen.len() == now.len() && frozen.iter().zip(now).all(|(a, b)| same(a, b))
        }
        (Value::Object(frozen), Value::Object(now)) => {
            frozen.len() == now.len() && frozen.iter().all(|(key, a)| now.get(key).is_some_and(|b| same(a, b)))
        }
        _ => frozen == now,
    }
}
