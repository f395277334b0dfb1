//! `verify-run`: judges a kept run or a cassette by a scenario as that is now.

use crate::cassette::replay::Playback;
use crate::cassette::staleness::{Checker, Strictness};
use crate::cassette::{Cassette, drift, reassert, redact};
use crate::file_tree::Tree;
use crate::run_dir::RunDir;
use crate::run_dir::results::{latest_result, read_json, turns, unusable};
use cowork_plan::fingerprint::changed::changed_files;
use cowork_plan::fingerprint::sources::Sources;
use cowork_plan::gates::decide::scripted_answers;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::agent::event::{Event, Request, parse_line};
use cowork_types::agent::gate::{Gate, Question, joined_titles};
use cowork_types::assertions::KeyName;
use cowork_types::assertions::Tag;
use cowork_types::assertions::{self, checks};
use cowork_types::assertions::{Check, Replay};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::Observation;
use cowork_types::files::Analyser;
use cowork_types::files::Files;
use cowork_types::json::{self, Fields};
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::verdict::FailureKind;
use cowork_types::scenario::{self, Scenario};
use cowork_types::settings::Settings;
use cowork_types::tier::{ModelSource, OnUnanswered};
use cowork_types::{Error, Note, Result, file_names};
use cowork_verdict::authored::Roots;
use cowork_verdict::checks::artifact_json::measure;
use cowork_verdict::checks::{Subject, idle};
use cowork_verdict::fold::Fold;
use cowork_verdict::judge::EvidenceSource;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// How many of the recorded gates the scenario's rules still answer.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct AnswerCoverage {
    pub matched: usize,
    pub total: usize,
}

pub struct KeptRun {
    pub result: RunResult,
    dir: RunDir,
    /// `None` when the event log is missing or damaged.
    gates: Option<Vec<Vec<Question>>>,
}

impl KeptRun {
    pub fn open(path: &Path) -> Result<Self> {
        let dir = RunDir(path.to_owned());
        let turns = turns(&dir)?;
        let turn = match turns.as_slice() {
            [only] => dir.turn(*only),
            _ => return Err(unusable(&dir, "it has several turns, and a scenario describes one")),
        };
        let mut result = latest_result(&dir)?;
        let kinds = [
            (result.partial == Some(true), "it was stopped before it had finished"),
            (result.mode.as_deref() == Some("chat"), "it is a chat"),
            (result.command.as_deref() == Some("replay"), "it is a replay"),
            (result.turn.is_some_and(|turn| turn > 1), "it has several turns, and a scenario describes one"),
        ];
        if let Some((_, why)) = kinds.into_iter().find(|(is_so, _)| *is_so) {
            return Err(unusable(&dir, why));
        }
        let evidence = &mut result.evidence;
        evidence.effective_fidelity.get_or_insert(result.fidelity.clone());
        let log = RunDir(turn.clone()).lines(file_names::RUN_LOG).unwrap_or_default();
        evidence.transcript = log
            .iter()
            .filter_map(|line| json::parse::<Value>(line).ok())
            .rfind(|line| line["t"] == "transcript")
            .and_then(|line| line.string("text"))
            .into();
        evidence.question_titles = read_json(&turn.join(file_names::TRACE))
            .ok()
            .and_then(|trace| Vec::deserialize(&trace["questions"]).ok())
            .into();
        let gates = read_events(&dir, evidence);
        evidence.questions = gates.as_ref().map(|gates| gates.concat()).into();
        Ok(Self { result, dir, gates })
    }

    pub fn verify(
        self,
        file: &ScenarioFile,
        analyser: &Analyser,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<(RunResult, Option<AnswerCoverage>)> {
        let lane = self.result.evidence.lane.unwrap_or(file.scenario.lane());
        let file = &file.clone().on_lane(lane);
        let scenario = &file.scenario;
        let wanted = reassert::scrubbed(scenario::all_of(scenario), &redact::scrubber(file, settings));
        let folders = read_json(&self.dir.join(file_names::MOUNTS)).unwrap_or_default()["folders"].take();
        let folders = folders
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(at, source)| Some((source.as_str()?.into(), at.clone())));
        let sources = folders.clone().map(|(source, _)| source).collect();
        let was_in_pod = self.result.sandbox.as_ref().is_some_and(|sandbox| sandbox.backend == "kubernetes");
        let copies = folders.filter(|_| was_in_pod && self.result.evidence.tier() == "hostloop");
        let work_dir = self.result.work_dir.as_ref().map(|dir| settings.absolute(dir.as_ref()));
        let tree = work_dir.and_then(|dir| Tree::open(&dir, sources).ok()).map(|tree| tree.with_copies(copies));
        let reads_files = |check: &&Check| check.key().replay == Replay::Manifest || check.key().has(Tag::ReadsFiles);
        if let Some(check) = checks(&wanted).find(reads_files).filter(|_| tree.is_none()) {
            let gone = self.result.work_dir.as_deref().unwrap_or("its work folder");
            return Err(unusable(
                &self.dir,
                format_args!("`{}` reads the run's files, and {gone} is gone", check.key().name),
            ));
        }
        let (coverage, uncovered) = match scenario.answers.is_empty() {
            true => (None, Vec::new()),
            false => {
                self.answer_coverage(file, settings, notes).map(|(coverage, failures)| (Some(coverage), failures))?
            }
        };
        let mut result = self.result;
        result.evidence.lane = Some(lane);
        if let Some(work) = tree.as_ref().filter(|_| assertions::uses_key(&wanted, KeyName::no_lost_write_back))
            && let Ok(scratchpad) = match result.evidence.cloud {
                Some(_) => self.dir.open_scratchpad(),
                None => Tree::open(&work.path().join(".."), Vec::new()),
            }
        {
            result.evidence.lost_writes = Collected::Yes(cowork_verdict::authored::lost_writes(
                analyser,
                &result.evidence,
                Roots { work, scratchpad: &scratchpad },
            ));
        }
        notes.extend(idle::warnings(&wanted, &result.evidence));
        let subject = Subject {
            evidence: &result.evidence,
            files: tree.as_ref().map(|tree| tree as &dyn Files),
            assertions: &wanted,
        };
        result.metrics = measure(&scenario.metrics, &subject);
        result.assertions =
            subject.evaluate(result.model_source.unwrap_or(ModelSource::Live)).into_iter().chain(uncovered).collect();
        cowork_verdict::judge::conclude(&mut result, &wanted, EvidenceSource::Live);
        file.locate_in(&mut result, settings);
        Ok((result, coverage))
    }

    fn answer_coverage(
        &self,
        file: &ScenarioFile,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<(AnswerCoverage, Vec<AssertionResult>)> {
        let again = |why: &str| {
            unusable(&self.dir, format_args!("{why}, so its questions say nothing of `answers`"))
                .hint("Run the scenario again.")
        };
        let gates = self.gates.as_ref().ok_or_else(|| again("its event log is missing or damaged"))?;
        if let Some(recorded) = self.result.fingerprint.as_ref().filter(|recorded| recorded.skill_hash.is_some()) {
            let sources = Sources::of_file(file, settings)?;
            let now = cowork_plan::fingerprint::of_skills(&sources, &file.scenario.skills, settings, notes)?;
            let listed = recorded.file_sigs.as_ref().zip(now.file_sigs.as_ref());
            let is_same = listed.is_some_and(|(then, now)| changed_files(then, now, &sources.roots()).is_empty());
            if now.skill_hash != recorded.skill_hash && !is_same {
                return Err(again("the skills have changed since"));
            }
        }
        Ok(coverage(&file.scenario, gates, notes))
    }
}

/// The scenario that was named, or else the one that a recording came from.
pub fn source(cassette: &Cassette, named: Option<PathBuf>, settings: &Settings) -> Result<ScenarioFile> {
    let file = named.or_else(|| drift::source(cassette).map(|source| source.file)).ok_or_else(|| {
        Error::usage(format!("{}: its source scenario cannot be found", cassette.file.display()))
            .hint("Name the scenario after it.")
    })?;
    ScenarioFile::load_in(&settings.cwd, &file, None).map(|file| drift::on_its_lane(cassette, file))
}

/// Like a kept run, it is judged for what it did, so staleness only warns.
pub fn verify_cassette(
    cassette: &Cassette,
    scenario: Option<PathBuf>,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<(RunResult, Option<AnswerCoverage>)> {
    let file = source(cassette, scenario, settings)?;
    notes.extend(file.notes.clone());
    let stale = Checker::new(settings, None).findings(cassette);
    let mut added =
        Strictness { is_strict: false, allows_stale: true, allows_newer: false }.failures(cassette, &stale, notes);
    let events = cassette.data.events.iter().flat_map(|line| parse_line(line).unwrap_or_default());
    let asked = |event| match event {
        Event::Request { request: Request::Gate(Gate::Question { questions, .. }), .. } => Some(questions),
        _ => None,
    };
    let covered = (!file.scenario.answers.is_empty())
        .then(|| coverage(&file.scenario, &Vec::from_iter(events.filter_map(asked)), notes));
    let (covered, uncovered) = covered.unzip();
    added.extend(uncovered.into_iter().flatten());
    let wanted = reassert::for_replay(cassette, &file, settings, notes)?;
    let mut result = Playback::new(cassette)?.judge(&wanted, added, notes);
    file.locate_in(&mut result, settings);
    Ok((RunResult { staleness: Some(stale).filter(|stale| !stale.is_empty()), ..result }, covered))
}

fn coverage(
    scenario: &Scenario,
    gates: &[Vec<Question>],
    notes: &mut Vec<Note>,
) -> (AnswerCoverage, Vec<AssertionResult>) {
    let failure = |why| AssertionResult::added(FailureKind::Coverage, Some("answer_coverage"), why);
    let failures: Vec<_> = gates.iter().filter_map(|gate| unanswered(scenario, gate, notes)).map(failure).collect();
    (AnswerCoverage { matched: gates.len() - failures.len(), total: gates.len() }, failures)
}

fn unanswered(scenario: &Scenario, gate: &[Question], notes: &mut Vec<Note>) -> Option<String> {
    match scripted_answers(&scenario.answers, gate, notes) {
        Ok(Some(_)) => None,
        Ok(None)
            if matches!(scenario.on_unanswered, Some(OnUnanswered::First | OnUnanswered::Llm | OnUnanswered::Wait)) =>
        {
            None
        }
        Ok(None) => Some(format!("no rule answers {:?}", joined_titles(gate))),
        Err(error) => Some(error.message),
    }
}

/// The gates that were asked. The log also has the rest of each text that `result.json` cut, which is put back.
fn read_events(dir: &RunDir, evidence: &mut Evidence) -> Option<Vec<Vec<Question>>> {
    let (mut gates, mut whole_texts, mut fold) = (Vec::new(), HashMap::new(), Fold::default());
    for line in dir.lines(file_names::EVENTS).ok()? {
        for event in parse_line(&line).ok()? {
            fold.apply(Observation::Agent(event.clone()));
            match event {
                Event::Request { request: Request::Gate(Gate::Question { questions, .. }), .. } => {
                    gates.push(questions)
                }
                Event::ToolResult(result) => whole_texts.extend(result.call_id.map(|id| (id, result.text))),
                _ => {}
            }
        }
    }
    let Evidence { calls, hook_runs, unreported_hooks, hook_feedback, .. } = fold.evidence();
    (evidence.calls, evidence.hook_runs) = (calls, hook_runs);
    (evidence.unreported_hooks, evidence.hook_feedback) = (unreported_hooks, hook_feedback);
    let restore = |id: Option<&String>, text: &mut Option<String>, is_cut: &mut Option<bool>| {
        let continues =
            |whole: &&String| text.as_ref().is_some_and(|kept| whole.len() > kept.len() && whole.starts_with(kept));
        if let Some(whole) = id.and_then(|id| whole_texts.get(id)).filter(continues).filter(|_| *is_cut == Some(true)) {
            (*text, *is_cut) = (Some(whole.clone()), Some(false));
        }
    };
    for result in evidence.tool_results.seen_mut().iter_mut() {
        restore(result.tool_use_id.as_ref(), &mut result.assert_text, &mut result.assert_text_truncated);
    }
    for subagent in evidence.subagents.seen_mut().iter_mut() {
        restore(Some(&subagent.tool_use_id), &mut subagent.output, &mut subagent.output_truncated);
    }
    Some(gates)
}
