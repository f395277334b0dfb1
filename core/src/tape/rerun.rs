//! A rerun: the recorded scenario, today's session, and the tape in the model's place.

use super::Tape;
use super::changes::Changes;
use super::divergence::{Comparison, Divergence};
use super::noise::Clocks;
use super::reader::{is_redacted, unusable};
use super::rewrite::Rewriter;
use super::witness::Witness;
use crate::assertions::{Assertion, AssertionResult, Check, Subject};
use crate::cassette::replay::{Playback, Skipped};
use crate::cassette::staleness::{Class, Staleness};
use crate::cassette::{Cassette, drift};
use crate::evidence::Evidence;
use crate::evidence::files::Tree;
use crate::fingerprint::Sources;
use crate::input::Document;
use crate::json::{Fields, to_value};
use crate::plan::{ModelSource, Places, Plan};
use crate::result::RunResult;
use crate::scenario::{INLINE_SESSION, ScenarioFile};
use crate::script::Player;
use crate::scrub::Scrubber;
use crate::settings::Settings;
use crate::text::listing;
use crate::verdict::FailureKind;
use crate::{Error, Note, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub is_strict: bool,
    pub fails_on_drift: bool,
    /// Stands in for the recorded session.
    pub session: Option<PathBuf>,
    /// Take the assertions from the scenario on disk.
    pub reasserts: bool,
    /// That scenario, if it is not the recording's own source.
    pub source: Option<PathBuf>,
}

/// The `rerun` of a result.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "RerunReport")]
pub struct Report {
    /// The cassette or run dir.
    pub source: String,
    /// How many calls the tape holds.
    pub steps: usize,
    pub divergences: Vec<Divergence>,
    pub changes: Changes,
    /// The checks that need a judge, which were not evaluated.
    pub skipped: Vec<Value>,
    /// Web searches, which got their recorded results, and prompt hooks, which were told to go on.
    pub side_requests: u64,
}

pub struct Rerun {
    pub tape: Arc<Tape>,
    cassette: Cassette,
    options: Options,
    changes: Changes,
    skipped: (Vec<Check>, Skipped),
    /// What the recording shows.
    recorded: Evidence,
}

/// The scenario on disk. One that was only guessed at, or that no longer loads, is used only if it was asked for.
fn source(
    cassette: &Cassette,
    options: &Options,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Option<ScenarioFile>> {
    let found = drift::source(cassette).filter(|source| options.reasserts || !source.is_found_by_name);
    match options
        .source
        .clone()
        .or(found.map(|source| source.file))
        .map(|file| ScenarioFile::load(&settings.absolute(&file)))
    {
        None if options.reasserts => {
            Err(Error::usage(format!("{}: its source scenario cannot be found", cassette.file.display()))
                .hint("Name it with --assert-from."))
        }
        Some(Err(error)) if !options.reasserts => {
            notes
                .push(Note::Warning(format!("the recording's source does not load, so its own copy is used: {error}")));
            Ok(None)
        }
        loaded => loaded.transpose(),
    }
}

/// The recorded scenario, with today's session and, if they are asked for, today's assertions.
fn scenario(
    cassette: &Cassette,
    source: Option<&ScenarioFile>,
    options: &Options,
    settings: &Settings,
) -> Result<ScenarioFile> {
    let absolute = Path::new("");
    let mut scenario = cassette.thawed(absolute, settings)?;
    let is_inline = cassette.frozen("session", INLINE_SESSION) == INLINE_SESSION;
    let has_skills = cassette.recording.fingerprint.as_ref().is_some_and(|print| print.skill_sources.is_some());
    match (&options.session, source) {
        (Some(file), _) => scenario["session"] = settings.absolute(file).to_string_lossy().into(),
        (None, Some(source)) if is_inline || options.source.is_some() => {
            let in_file = source.session_file(settings)?.map(|file| file.to_string_lossy().into());
            scenario["session"] =
                in_file.or_else(|| drift::inline_session(source, absolute, settings)).unwrap_or(json!({}));
        }
        _ if is_inline && has_skills && cassette.recording.inline_session.is_none() => {
            return Err(Error::usage(format!("{} does not say what its session was", cassette.file.display()))
                .hint("Name the session with --session, or the scenario with --assert-from."));
        }
        _ => {}
    }
    if let Some(source) = source.filter(|_| options.reasserts) {
        scenario["assert"] = to_value(&source.scenario.assert);
        scenario["expect_denied"] = to_value(&source.scenario.expect_denied);
    } else if is_redacted(&scenario["assert"].to_string()) {
        return Err(unusable(cassette, "its assertions were redacted, and a new run's output is not")
            .hint("Pass --reassert to take them from the scenario on disk."));
    }
    if let Some(file) = scenario.text("session").filter(|file| !Path::new(file).is_file()) {
        return Err(Error::usage(format!("{}: its session, {file}, cannot be found", cassette.file.display()))
            .hint("If the cassette has moved, name the session with --session."));
    }
    ScenarioFile::read(Document::of_value(&cassette.file, scenario))
}

/// Takes out the checks that need a judge.
fn skip_judged(assertions: &mut Vec<Assertion>) -> (Vec<Check>, Skipped) {
    let (mut judged, mut counts) = (Vec::new(), Skipped::default());
    assertions.retain_mut(|entry| {
        let before = judged.len();
        judged.extend(entry.0.extract_if(.., |check| matches!(check, Check::semantic_matches(_))));
        let lost = u64::from(judged.len() > before);
        *(if entry.0.is_empty() { &mut counts.full } else { &mut counts.partial }) += lost;
        lost == 0 || !entry.0.is_empty()
    });
    (judged, counts)
}

impl Rerun {
    /// `path` is a cassette or a run dir. Returns the scenario to run too.
    pub fn load(path: &Path, options: &Options, settings: &Settings) -> Result<(Self, ScenarioFile)> {
        let cassette = Cassette::open(&settings.absolute(path))?;
        let tape = Tape::read(&cassette)?;
        if let Some(step) = tape.redacted_step() {
            return Err(unusable(&cassette, format_args!("redaction changed the input of {step}, so it cannot be executed"))
                .hint("Narrow the redaction policy and record it again, or write the call out with `cowork scaffold --script`."));
        }
        let mut notes = Vec::new();
        let source = source(&cassette, options, settings, &mut notes)?;
        let mut file = scenario(&cassette, source.as_ref(), options, settings)?;
        let mut changes = Changes::since(&cassette, &tape, &Sources::of_file(&file, settings)?, settings, &mut notes)?;
        if let Some(source) = &source {
            let shaping =
                drift::differences(&cassette, source, settings).into_iter().filter(|field| *field != "session");
            changes.model_facing.extend(shaping.map(|field| format!("the scenario's {field}")));
            if !options.reasserts && drift::has_other_assertions(&cassette, source) {
                let source = source.document.file.display();
                notes.push(Note::Warning(format!(
                    "{source} now has other assertions; the recorded ones are used unless you pass --reassert"
                )));
            }
        }
        let skipped = skip_judged(&mut file.scenario.assert);
        if !skipped.0.is_empty() {
            notes.push(Note::Warning(format!(
                "skipped, and not checked: {} `semantic_matches`, which needs a judge",
                skipped.0.len()
            )));
        }
        if !changes.covered.is_empty() {
            notes.push(Note::Notice(format!(
                "changed since the recording, which a passing rerun covers: {}",
                listing(&changes.covered)
            )));
        }
        file.notes.extend(notes);
        let recorded = Playback::new(&cassette)?.evidence;
        Ok((Self { tape: tape.into(), cassette, options: options.clone(), changes, skipped, recorded }, file))
    }

    /// `started` is in the sandbox's time zone.
    pub fn player(&self, plan: &Plan, places: &Places, session_id: &str, started: jiff::Zoned) -> Player {
        let recording = &self.cassette.recording;
        let recorded_at =
            recording.timeline_header.as_ref().and_then(|header| header.text("startedAtWall")?.parse().ok());
        let plugins =
            Vec::from_iter(plan.catalog.plugins.iter().map(|plugin| (plugin.name.as_str(), places.of(&plugin.at))));
        let rewriter = Rewriter::new(Arc::clone(&self.tape), session_id, &plugins, Clocks::new(recorded_at, started));
        let folders = recording.folder_prefix_map.as_deref().unwrap_or_default();
        Player::of_tape(self.tape.turns.clone(), rewriter.on_host(places, session_id, folders))
    }

    /// A tape spends nothing and so never compacts. The keys about that would pass or fail for no reason, so they get the
    /// recording's figures.
    pub fn evaluate(&self, subject: &Subject) -> Vec<AssertionResult> {
        let mut usage = self.recorded.usage.clone().filter(Value::is_object).unwrap_or(json!({}));
        usage["turns"] = subject.evidence.turns().into();
        let evidence = Evidence {
            usage: Some(usage),
            cost: self.recorded.cost.clone(),
            context_events: self.recorded.context_events.clone(),
            ..subject.evidence.clone()
        };
        Subject { evidence: &evidence, ..*subject }.evaluate(ModelSource::Tape)
    }

    /// Adds the comparison with the recording to a result that has no verdict yet.
    pub fn report(
        &self,
        result: &mut RunResult,
        rewriter: &Rewriter,
        witness: &Witness,
        trees: [&Tree; 2],
        scrubber: &Scrubber,
    ) {
        let (tape, recording, evidence) = (&self.tape, &self.cassette.recording, &result.evidence);
        let comparison = Comparison { tape, recording, rewriter, witness, evidence, trees, scrubber };
        let report = Report {
            source: self.cassette.file.display().to_string(),
            steps: tape.steps.len(),
            divergences: if result.partial.is_some() {
                Vec::new()
            } else {
                comparison.divergences(self.options.is_strict)
            },
            changes: self.changes.clone(),
            skipped: self.skipped.0.iter().map(|check| to_value(Assertion(vec![check.clone()]))).collect(),
            side_requests: rewriter.side_requests,
        };
        if let Some(message) = self.changes.doubt() {
            let class = if self.changes.model_facing.is_empty() { Class::UnverifiableSkill } else { Class::Skill };
            let fails = self.options.fails_on_drift || self.options.is_strict;
            result
                .assertions
                .extend(fails.then(|| AssertionResult::added(FailureKind::Staleness, None, message.clone())));
            result.staleness = Some(vec![Staleness { class, message }]);
        }
        (result.evidence.rerun, result.evidence.script_fault) = (Some(report), None);
        result.skipped_assertions = Some(self.skipped.1);
    }
}
