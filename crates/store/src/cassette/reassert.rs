//! Judging a recording by the assertions that are on disk now, and freezing those into it.

use super::document::{read_document, write_document};
use super::redact::{Policy, scrubber};
use super::replay::{Playback, has_unknown_class};
use super::{Cassette, drift};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::yaml::Document;
use cowork_types::assertions::Replay;
use cowork_types::assertions::{Assertion, checks};
use cowork_types::input::strict;
use cowork_types::json::to_value;
use cowork_types::redaction::tokens;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result, scenario};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Which assertions judge a recording.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Choice {
    /// Its source scenario's if that is found, and else the frozen ones.
    #[default]
    OnDisk,
    Recorded,
    /// Its source scenario's, which must be found.
    Source,
    File(PathBuf),
}

impl Choice {
    pub fn of_flags(recorded: bool, reassert: bool, assert_from: Option<PathBuf>) -> Self {
        match assert_from {
            Some(file) => Self::File(file),
            None if reassert => Self::Source,
            None if recorded => Self::Recorded,
            None => Self::OnDisk,
        }
    }

    /// The scenario on disk. Under `Recorded` it still says whether the recording is stale.
    pub fn source(
        &self,
        cassette: &Cassette,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Option<ScenarioFile>> {
        let shown = cassette.file.display();
        let source = match (self, drift::source(cassette)) {
            (Self::File(file), _) => return drift::load(cassette, &settings.absolute(file)).map(Some),
            (Self::Source, None) => {
                return Err(Error::usage(format!("{shown}: its source scenario cannot be found"))
                    .hint("Name it with --assert-from."));
            }
            (_, None) => {
                let gone = drift::recorded_source(cassette).filter(|_| *self == Self::OnDisk);
                notes.extend(gone.map(|gone| {
                    Note::Warning(format!(
                        "{} cannot be found, so {shown} is judged by its frozen assertions",
                        gone.display()
                    ))
                }));
                return Ok(None);
            }
            (_, Some(source)) => source,
        };
        let is_other = |file: &ScenarioFile| {
            source.is_found_by_name && drift::differences(cassette, file, settings).contains(&"prompt")
        };
        let why = match drift::load(cassette, &source.file) {
            loaded if *self == Self::Source => return loaded.map(Some),
            Ok(file) if is_other(&file) => "it has the recording's name, and another prompt".into(),
            Ok(file) => return Ok(Some(file)),
            Err(error)
                if *self == Self::OnDisk && !source.is_found_by_name && !is_as_recorded(cassette, &source.file) =>
            {
                let hint = format!("{shown} is judged by that scenario. Mend it, or pass --recorded.");
                let hint = error.hint.as_ref().map_or(hint.clone(), |own| format!("{own} {hint}"));
                return Err(error.hint(hint));
            }
            Err(error) => error.message,
        };
        notes.push(Note::Warning(format!("{} is not used for {shown}: {why}", source.file.display())));
        Ok(None)
    }
}

/// Whether a file that does not load is held up by a check which the cassette holds too, and has no other.
fn is_as_recorded(cassette: &Cassette, file: &Path) -> bool {
    let is_same = |written: &Value, key: &str| {
        let none = serde_json::json!([]);
        drift::same(cassette.data.scenario.get(key).unwrap_or(&none), written.get(key).unwrap_or(&none))
    };
    checks(&cassette.assertions).any(has_unknown_class)
        && Document::load(file, "scenario")
            .is_ok_and(|document| ["prompt", "assert", "expect_denied"].iter().all(|key| is_same(&document.value, key)))
}

/// Refuses a scenario that was asked for by name, and that would make another recording.
pub fn require_same_recording(cassette: &Cassette, file: &ScenarioFile, settings: &Settings) -> Result<()> {
    let mut fields = drift::differences(cassette, file, settings);
    fields.retain(|field| *field != "baseline");
    if fields.is_empty() {
        return Ok(());
    }
    let (source, recorded) = (file.document.file.display(), cassette.file.display());
    Err(Error::usage(format!("{source} differs in {} from what {recorded} recorded", listing(fields))).hint(
        "Only `assert` and `expect_denied` can change without a new recording. Record it again, or pass --allow-stale.",
    ))
}

/// The assertions of `source`, redacted as the cassette is. Otherwise a check that a text is absent could not fail.
pub fn for_replay(
    cassette: &Cassette,
    source: &ScenarioFile,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Vec<Assertion>> {
    let (recording, wanted) = (&cassette.data, scenario::all_of(&source.scenario));
    let files = recording.artifacts.iter().flatten().flat_map(|file| file.body.iter().chain([&file.path]));
    let hosts = recording.egress.iter().flatten().map(|entry| &entry.host);
    if !recording.events.iter().chain(files).chain(hosts).any(|text| text.contains("[REDACTED")) {
        return Ok(wanted);
    }
    let (policy, scrubber) = (
        Policy::load(&[source.dir(), cassette.dir()], settings, notes)?.suited_to(cassette),
        scrubber(source, settings),
    );
    let frozen = cassette.all_assertions();
    let redacted = |entry: Assertion| {
        let mut written = to_value(&entry);
        if let Some(twin) = frozen.iter().map(to_value).find(|twin| drift::same(twin, &written)) {
            return Ok(as_changed(entry, twin));
        }
        scrubber.value(&mut written);
        policy.value(&mut written).map(|()| as_changed(entry, written))
    };
    wanted.into_iter().map(redacted).collect()
}

/// With each secret replaced, as it is in whatever was stored.
pub fn scrubbed(wanted: Vec<Assertion>, scrubber: &Scrubber) -> Vec<Assertion> {
    let scrub = |entry: Assertion| {
        let mut written = to_value(&entry);
        scrubber.value(&mut written);
        as_changed(entry, written)
    };
    wanted.into_iter().map(scrub).collect()
}

fn as_changed(entry: Assertion, mut written: Value) -> Assertion {
    if written == to_value(&entry) {
        return entry;
    }
    escape_tokens(&mut written, false);
    strict::read(&written).map_or(entry, |reading| reading.value)
}

/// In a regex, a token's brackets would make it a class of characters.
fn escape_tokens(value: &mut Value, is_regex: bool) {
    match value {
        Value::String(text) if is_regex => {
            let escaped = tokens().replace_all(text, |found: &regex::Captures| regex::escape(&found[0]));
            *text = escaped.replace("[REDACTED]", r"\[REDACTED\]");
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| escape_tokens(field, key.ends_with("matches")))
        }
        _ => {}
    }
}

/// Replaces the two blocks, and says whether that changed anything.
pub fn write(cassette: &Cassette, source: &ScenarioFile, settings: &Settings, notes: &mut Vec<Note>) -> Result<bool> {
    let refuse = |why: String| {
        Error::usage(format!("{} is not rewritten: {why}", cassette.file.display())).hint("Record it again.")
    };
    let playback = Playback::new(cassette)?;
    let mut replayable =
        checks(&source.scenario.assert).filter(|check| ![Replay::Never, Replay::Egress].contains(&check.key().replay));
    if let Some(why) = replayable
        .find_map(|check| Some(format!("{} {}", playback.obstacle(check)?, check.key().name)))
        .or(cassette.too_new_message())
    {
        return Err(refuse(why));
    }
    let policy = Policy::load(&[source.dir(), cassette.dir()], settings, notes)?.suited_to(cassette);
    let mut document = read_document(&cassette.file)?;
    let mut is_changed = false;
    for (key, mut block) in
        [("assert", to_value(&source.scenario.assert)), ("expect_denied", to_value(&source.scenario.expect_denied))]
    {
        scrubber(source, settings).value(&mut block);
        policy.value(&mut block)?;
        if *document["scenario"].get(key).unwrap_or(&serde_json::json!([])) != block {
            (document["scenario"][key], is_changed) = (block, true);
        }
    }
    if !is_changed {
        return Ok(false);
    }
    let rewritten = Cassette::from_document(&cassette.file, document.clone())?;
    let outcomes = |assertions| {
        playback
            .evaluate(&playback.supported(assertions, &mut Vec::new()).0)
            .iter()
            .map(|result| result.pass)
            .collect::<Vec<_>>()
    };
    if outcomes(&rewritten.assertions) != outcomes(&source.scenario.assert) {
        return Err(refuse("redacting the assertions would change their outcome".into()));
    }
    write_document(&cassette.file, &document).map(|()| true)
}
