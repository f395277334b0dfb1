//! Judging a cassette by the assertions that are on disk now, and freezing those into it.

use super::redact::Policy;
use super::replay::Playback;
use super::{Cassette, drift, read_document, write_document};
use crate::assertions::{Assertion, Replay, checks};
use crate::json::to_value;
use crate::scenario::ScenarioFile;
use crate::scrub::Scrubber;
use crate::settings::Settings;
use crate::text::listing;
use crate::{Error, Note, Result};
use std::path::Path;

/// The scenario to take assertions from: `chosen`, or else the cassette's source. It must ask for the same recording.
pub fn scenario(cassette: &Cassette, chosen: Option<&Path>, settings: &Settings) -> Result<ScenarioFile> {
    let file =
        chosen.map(Path::to_owned).or_else(|| drift::source(cassette).map(|source| source.file)).ok_or_else(|| {
            Error::usage(format!("{}: its source scenario cannot be found", cassette.file.display()))
                .hint("Name it with --assert-from.")
        })?;
    let scenario = ScenarioFile::load(&file)?;
    match drift::differences(cassette, &scenario, settings).as_slice() {
        [] => Ok(scenario),
        fields => Err(Error::usage(format!(
            "{} differs in {} from what {} recorded",
            file.display(),
            listing(fields),
            cassette.file.display()
        ))
        .hint("Only `assert` and `expect_denied` can change without a new recording. Record it again.")),
    }
}

/// The assertions of `source`, or else the cassette's own: with how many hosts they expect to be denied, and their notes.
pub fn wanted<'a>(cassette: &'a Cassette, source: Option<&'a ScenarioFile>) -> (&'a [Assertion], usize, Vec<Note>) {
    match source {
        Some(file) => (&file.scenario.assert, file.scenario.expect_denied.len(), file.notes.clone()),
        None => (&cassette.assertions, cassette.strings("expect_denied").len(), cassette.notes.clone()),
    }
}

/// Replaces the two blocks, and says whether that changed anything.
pub fn write(cassette: &Cassette, source: &ScenarioFile, settings: &Settings, notes: &mut Vec<Note>) -> Result<bool> {
    let refuse = |why: String| {
        Error::usage(format!("{} is not rewritten: {why}", cassette.file.display())).hint("Record it again.")
    };
    let playback = Playback::new(cassette)?;
    let mut replayable = checks(&source.scenario.assert).filter(|check| check.key().replay != Replay::Never);
    if let Some(why) = replayable
        .find_map(|check| Some(format!("{} {}", playback.obstacle(check)?, check.key().name)))
        .or(cassette.too_new_message())
    {
        return Err(refuse(why));
    }
    let policy = Policy::load(&[source.dir(), cassette.dir()], settings, notes)?;
    let mut document = read_document(&cassette.file)?;
    let mut is_changed = false;
    for (key, mut block) in
        [("assert", to_value(&source.scenario.assert)), ("expect_denied", to_value(&source.scenario.expect_denied))]
    {
        Scrubber::new(settings).value(&mut block);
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
            .evaluate(&playback.supported(assertions, 0, &mut Vec::new()).0)
            .iter()
            .map(|result| result.pass)
            .collect::<Vec<_>>()
    };
    if outcomes(&rewritten.assertions) != outcomes(&source.scenario.assert) {
        return Err(refuse("redacting the assertions would change their outcome".into()));
    }
    write_document(&cassette.file, &document).map(|()| true)
}
