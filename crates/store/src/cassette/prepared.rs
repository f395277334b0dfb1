//! One cassette with the assertions and the staleness that today's files give it, ready to be judged.

use super::Cassette;
use super::reassert::{self, Choice};
use super::replay::Playback;
use super::staleness::{Checker, Strictness};
use cowork_plan::idle;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::assertions::Assertion;
use cowork_types::baseline::Baseline;
use cowork_types::input::strict;
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::replay::Staleness;
use cowork_types::scenario::Scenario;
use cowork_types::settings::Settings;
use cowork_types::{Note, Result};
use serde_json::json;

pub struct Prepared<'a> {
    pub playback: Playback<'a>,
    pub wanted: Vec<Assertion>,
    /// The scenario that `wanted` came from, unless they are the frozen ones.
    pub source: Option<ScenarioFile>,
    /// The failures that lie outside the recording.
    pub added: Vec<AssertionResult>,
    stale: Vec<Staleness>,
    settings: &'a Settings,
}

impl<'a> Prepared<'a> {
    pub fn new<'s: 'a>(
        cassette: &'a Cassette,
        choice: &Choice,
        strictness: Strictness,
        checker: &mut Checker<'s>,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let settings = checker.settings;
        let source = choice.source(cassette, settings, notes)?;
        let is_asked_for = matches!(choice, Choice::Source | Choice::File(_));
        if let Some(source) = source.as_ref().filter(|_| is_asked_for && !strictness.allows_stale) {
            reassert::require_same_recording(cassette, source, settings)?;
        }
        let mut stale = checker.findings(cassette);
        stale.extend(checker.scenario_findings(cassette, source.as_ref(), matches!(choice, Choice::File(_))));
        let source = source.filter(|_| *choice != Choice::Recorded);
        notes.extend(source.as_ref().map_or(&cassette.notes, |source| &source.notes).iter().cloned());
        let wanted = match &source {
            Some(source) => reassert::for_replay(cassette, source, settings, notes)?,
            None => cassette.all_assertions(),
        };
        notes.extend(checker.latest().and_then(|baseline| cannot_fail(cassette, &wanted, baseline)));
        let added = strictness.failures(cassette, &stale, notes);
        Ok(Self { playback: Playback::new(cassette)?, wanted, source, added, stale, settings })
    }

    pub fn judge(self, notes: &mut Vec<Note>) -> RunResult {
        let staleness = Some(self.stale).filter(|stale| !stale.is_empty());
        let mut result = RunResult { staleness, ..self.playback.judge(&self.wanted, self.added, notes) };
        self.source.iter().for_each(|source| source.locate_in(&mut result, self.settings));
        result
    }
}

/// `run` refuses such a check. A recording was made among the tools of its own day, so here it only warns.
fn cannot_fail(cassette: &Cassette, wanted: &[Assertion], baseline: &Baseline) -> Option<Note> {
    let mut scenario = strict::read::<Scenario>(&json!({"name": cassette.name(), "prompt": ""})).ok()?.value;
    scenario.assert = wanted.to_vec();
    let tier = serde_json::from_value(cassette.tier().into()).ok()?;
    idle::refuse(&scenario, tier, baseline, None).err().map(|error| Note::Warning(error.message))
}
