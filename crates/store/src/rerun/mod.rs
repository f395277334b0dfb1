//! A rerun: the recorded scenario, today's session, and the recording's turns in the model's place.

pub mod accept;
mod changes;
pub mod connectors;
mod divergence;
pub mod gates;
mod ignore;
pub mod recorded_turns;
mod release;
pub mod rewrite;
pub mod scaffold;
pub mod step_times;
mod wording;

use crate::cassette::reassert::Choice;
use crate::cassette::replay::{Playback, SkippedChecks, has_unknown_class};
use crate::cassette::{self, Cassette, drift, started_at};
use crate::compare::noise::Clocks;
use crate::file_tree::Tree;
use cowork_plan::Plan;
use cowork_plan::fingerprint::sources::Sources;
use cowork_plan::launch::places::Places;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::yaml::Document;
use cowork_types::assertions::Assertion;
use cowork_types::assertions::Check;
use cowork_types::baseline::Baseline;
use cowork_types::baseline::behaviour::Behaviour;
use cowork_types::cloud::CloudRun;
use cowork_types::connectors::RecordedServer;
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::input::shapes::Text;
use cowork_types::json::{Fields, to_value};
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::replay::{Staleness, StalenessClass};
use cowork_types::result::rerun::{Changes, RerunReport};
use cowork_types::result::verdict::FailureKind;
use cowork_types::scenario::INLINE_SESSION;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::tier::ModelSource;
use cowork_types::{Error, Note, Result, file_names};
use cowork_verdict::checks::Subject;
use divergence::Comparison;
use recorded_turns::RecordedTurns;
use recorded_turns::reader::{is_redacted, unusable};
use rewrite::Rewriter;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use step_times::StepTimes;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub allows_stale: bool,
    /// The caller is going to store the differences, so they do not fail.
    pub accepts: bool,
    /// Stands in for the recorded session.
    pub session: Option<PathBuf>,
    pub assertions: Choice,
    /// Stands in for the recorded baseline.
    pub baseline: Option<String>,
}

pub struct Rerun {
    pub recorded_turns: Arc<RecordedTurns>,
    pub cassette: Cassette,
    /// The scenario on disk.
    pub source: Option<ScenarioFile>,
    pub release: (Baseline, Behaviour),
    options: Options,
    changes: Changes,
    ignore: Vec<Text>,
    skips: SkippedChecks,
    /// The assertions that are evaluated.
    kept: Vec<Assertion>,
    /// What the recording shows.
    recorded: Evidence,
}

/// The model's turns were an answer to these keys, so they stay as they were recorded.
const READ_BY_THE_MODEL: [&str; 7] =
    ["prompt", "stop_on_skill", "follow_ups", "fidelity", "lane", "answers", "model_script"];

/// The recorded scenario, with today's session, assertions and settings.
fn scenario(
    cassette: &Cassette,
    source: Option<&ScenarioFile>,
    options: &Options,
    settings: &Settings,
) -> Result<(ScenarioFile, SkippedChecks)> {
    let absolute = Path::new("");
    let mut scenario = cassette.scenario_for(absolute, settings)?;
    let is_inline = cassette.frozen("session", INLINE_SESSION) == INLINE_SESSION;
    let has_skills = cassette.data.fingerprint.as_ref().is_some_and(|print| print.skill_sources.is_some());
    match (&options.session, source) {
        (Some(file), _) => scenario["session"] = settings.absolute(file).to_string_lossy().into(),
        (None, Some(source)) => {
            let in_file = source.session_file(settings)?.map(|file| file.to_string_lossy().into());
            scenario["session"] =
                in_file.or_else(|| drift::inline_session(source, absolute, settings)).unwrap_or(json!({}));
        }
        _ if is_inline && has_skills && cassette.data.inline_session.is_none() => {
            return Err(Error::usage(format!("{} does not say what its session was", cassette.file.display()))
                .hint("Name the session with --session, or the scenario with --assert-from."));
        }
        _ => {}
    }
    if let Some((Value::Object(today), fields)) =
        source.map(|source| to_value(&source.scenario)).zip(scenario.as_object_mut())
    {
        let stays = |key: &str| {
            READ_BY_THE_MODEL.contains(&key)
                || ["name", "session", "skills", "on_unanswered"].contains(&key)
                || (options.assertions == Choice::Recorded && ["assert", "expect_denied"].contains(&key))
        };
        // A scenario that only lends its assertions takes no consent away.
        fields.retain(|key, _| stays(key) || matches!(options.assertions, Choice::File(_)));
        fields.extend(today.into_iter().filter(|(key, _)| !stays(key)));
    }
    if let Some(dir) = source.map(|source| source.fixture_dir(settings)).transpose()?.flatten() {
        scenario["workspace_fixture"] = dir.to_string_lossy().into();
    }
    let is_frozen = source.is_none() || options.assertions == Choice::Recorded;
    if is_frozen && is_redacted(&format!("{}{}", scenario["assert"], scenario["expect_denied"])) {
        return Err(unusable(cassette, "its assertions were redacted, and a new run's output is not")
            .hint("Take them from the scenario on disk: drop --recorded, or name it with --assert-from."));
    }
    if let Some(file) = scenario.text("session").filter(|file| !Path::new(file).is_file()) {
        return Err(Error::usage(format!("{}: its session, {file}, cannot be found", cassette.file.display()))
            .hint("If the cassette has moved, name the session with --session."));
    }
    let mut wanted =
        source.filter(|_| !is_frozen).map_or(&cassette.assertions, |source| &source.scenario.assert).clone();
    wanted.retain(|entry| entry.is_for(cassette.lane()));
    let skips = skip_unanswerable(&mut wanted);
    scenario["assert"] = to_value(wanted);
    let mut file = ScenarioFile::read(Document::of_value(&cassette.file, scenario))?;
    let written_in = source.map(|source| source.document.file.clone()).or_else(|| Some(drift::source(cassette)?.file));
    file.origin = written_in.map(|file| file.with_file_name(""));
    Ok((file, skips))
}

/// What [`Rerun::load`] would run, and what that is made from.
pub struct Composed {
    pub cassette: Cassette,
    pub source: Option<ScenarioFile>,
    pub file: ScenarioFile,
}

/// It spares the work of reading the turns and hashing the skills.
pub fn compose(path: &Path, options: &Options, settings: &Settings) -> Result<Composed> {
    let cassette = Cassette::open(&settings.absolute(path))?;
    let source = options.assertions.source(&cassette, settings, &mut Vec::new())?;
    let (file, _) = scenario(&cassette, source.as_ref(), options, settings)?;
    Ok(Composed { cassette, source, file })
}

/// Takes out the checks that need a judge, and those whose pattern is none.
fn skip_unanswerable(assertions: &mut Vec<Assertion>) -> SkippedChecks {
    let mut skips = SkippedChecks::default();
    assertions.retain_mut(|entry| {
        let needs_judge = |check: &Check| matches!(check, Check::semantic_matches(_));
        let lost: Vec<_> = entry.0.extract_if(.., |check| needs_judge(check) || has_unknown_class(check)).collect();
        for check in &lost {
            let why =
                if needs_judge(check) { "it needs a judge" } else { r"its `\p{…}` names no class of characters" };
            skips.add(check, why.into());
        }
        let counts = &mut skips.counts;
        *(if entry.0.is_empty() { &mut counts.full } else { &mut counts.partial }) += u64::from(!lost.is_empty());
        lost.is_empty() || !entry.0.is_empty()
    });
    skips
}

impl Rerun {
    /// `path` is a cassette or a run dir. Returns the scenario to run too.
    pub fn load(path: &Path, options: &Options, settings: &Settings) -> Result<(Self, ScenarioFile)> {
        let cassette = Cassette::open(&settings.absolute(path))?;
        if options.accepts && cassette.file.is_dir() {
            return Err(Error::usage(format!("--accept rewrites a cassette, and {} is a kept run", path.display())));
        }
        if cassette.data.scenario["device_bridge"] == true {
            return Err(unusable(
                &cassette,
                "it was recorded with `device_bridge`, whose tools have other paths than ours",
            )
            .hint("Record it again without that key: `lane: remote` has the device tools."));
        }
        let recorded_turns = RecordedTurns::read(&cassette)?;
        if let Some(step) = recorded_turns.redacted_step() {
            return Err(unusable(&cassette, format_args!("redaction changed the input of {step}, so it cannot be executed"))
                .hint("Narrow the redaction policy and record it again, or write the call out with `cowork scaffold --script`."));
        }
        let mut notes = Vec::new();
        let source = options.assertions.source(&cassette, settings, &mut notes)?;
        let (mut file, skips) = scenario(&cassette, source.as_ref(), options, settings)?;
        let mut changes =
            changes::since(&cassette, &recorded_turns, &Sources::of_file(&file, settings)?, settings, &mut notes)?;
        changes.is_waived = options.allows_stale;
        if let Some(source) = &source {
            // A run dir of `cowork-harness` has the prompt, and not the rest.
            let is_whole = !cassette.file.is_dir() || cassette.file.join(file_names::SCENARIO).exists();
            let mut fields = drift::differences(&cassette, source, settings);
            fields.retain(|field| READ_BY_THE_MODEL.contains(field) && (is_whole || *field == "prompt"));
            let name = source.document.file.file_name().unwrap_or_default().to_string_lossy();
            changes.model_facing.extend(fields.iter().map(|field| format!("the {field} of {name}")));
        }
        let release = release::of(
            &cassette,
            &recorded_turns,
            source.as_ref(),
            options.baseline.as_deref(),
            settings,
            &mut notes,
        )?;
        notes.extend(cassette.data.accepted.as_ref().map(|_| Note::Notice(cassette::ACCEPTED_REMARK.into())));

        let keys = Vec::from_iter(skips.assertions().filter_map(|check| check.as_object()?.keys().next()));
        notes.extend((!keys.is_empty()).then(|| Note::Warning(format!("skipped, and not checked: {}", listing(keys)))));
        if !changes.covered.is_empty() {
            notes.push(Note::Notice(format!(
                "changed since the recording, which a passing rerun covers: {}",
                listing(&changes.covered)
            )));
        }
        file.notes.extend(notes);
        let recorded = Playback::new(&cassette)?.evidence;
        let (ignore, kept) = (file.scenario.rerun_ignore.clone(), cowork_types::scenario::all_of(&file.scenario));
        let (recorded_turns, options) = (recorded_turns.into(), options.clone());
        Ok((Self { recorded_turns, cassette, source, release, options, changes, ignore, skips, kept, recorded }, file))
    }

    pub fn recorded_cloud(&self) -> Option<&CloudRun> {
        self.recorded.cloud.as_ref()
    }

    pub fn recorded_servers(&self) -> Vec<RecordedServer> {
        connectors::recorded(&self.cassette, &self.recorded)
    }

    pub fn takes_assertions_from_disk(&self) -> bool {
        self.source.is_some() && self.options.assertions != Choice::Recorded
    }

    /// `started` is in the sandbox's time zone.
    pub fn rewriter(&self, plan: &Plan, places: &Places, session_id: &str, started: jiff::Zoned) -> Rewriter {
        let recording = &self.cassette.data;
        let recorded_at = started_at(recording.timeline_header.as_ref());
        let plugins =
            Vec::from_iter(plan.catalog.plugins.iter().map(|plugin| (plugin.name.as_str(), places.of(&plugin.at))));
        let rewriter =
            Rewriter::new(Arc::clone(&self.recorded_turns), session_id, &plugins, Clocks::new(recorded_at, started));
        let folders = recording.folder_prefix_map.as_deref().unwrap_or_default();
        rewriter.on_host(places, session_id, folders)
    }

    /// A tape spends nothing and so never compacts. The keys about that would pass or fail for no reason, so they get the
    /// recording's figures.
    pub fn evaluate(&self, subject: &Subject) -> Vec<AssertionResult> {
        let mut usage = self.recorded.usage.get().cloned().filter(Value::is_object).unwrap_or(json!({}));
        usage["turns"] = subject.evidence.turns().into();
        let evidence = Evidence {
            usage: Collected::Yes(usage),
            cost: self.recorded.cost.clone(),
            context_events: self.recorded.context_events.clone(),
            ..subject.evidence.clone()
        };
        Subject { evidence: &evidence, ..*subject }.evaluate(ModelSource::Recording)
    }

    /// Adds the comparison with the recording to a result that has no verdict yet.
    pub fn report(
        &self,
        result: &mut RunResult,
        rewriter: &Rewriter,
        step_times: &StepTimes,
        trees: [&Tree; 2],
        scrubber: &Scrubber,
    ) {
        let (recorded_turns, recording, mut changes) =
            (&self.recorded_turns, &self.cassette.data, self.changes.clone());
        if rewriter.has_answered_hook {
            changes.count_hooks_as_read();
        }
        let comparison = Comparison {
            recorded: &self.recorded,
            recorded_turns,
            recording,
            rewriter,
            step_times,
            result,
            trees,
            scrubber,
            changes: &changes,
        };
        // What a run left undone when it was cut short is no difference.
        let is_whole = result.partial.is_none() && result.evidence.mishap.is_none();
        let divergences =
            if is_whole { comparison.divergences(&self.ignore, self.options.accepts) } else { Vec::new() };
        if let Some(message) = changes.doubt() {
            let class =
                if changes.model_facing.is_empty() { StalenessClass::UnverifiableSkill } else { StalenessClass::Skill };
            let failure = AssertionResult::added(FailureKind::Staleness, None, message.clone());
            result.assertions.extend((!changes.is_waived).then_some(failure));
            result.staleness = Some(vec![Staleness { class, message }]);
        }
        let report = RerunReport {
            source: self.cassette.file.display().to_string(),
            steps: recorded_turns.steps.len(),
            divergences,
            changes,
            skipped: self.skips.assertions().cloned().collect(),
            side_requests: rewriter.side_requests,
        };
        (result.rerun, result.evidence.script_fault) = (Some(report), None);
        self.skips.enter(result, &self.kept, "Use `cowork run`, or add a check that needs no judge");
    }
}
