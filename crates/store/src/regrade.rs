//! Judges a kept run by other assertions. Unlike `verify-run` it has a judge's grades, and pays for none twice.

use crate::cassette::{reassert, redact};
use crate::file_tree::Tree;
use crate::material::FinishedRun;
use crate::run_dir::RunDir;
use crate::run_dir::results::unusable;
use crate::verify_run::KeptRun;
use cowork_plan::fs::{files_in, read, write_output};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::assertions::{Assertion, Check, KeyName, rubrics, uses_key};
use cowork_types::evidence::records::{FileClass, RunOutcome};
use cowork_types::evidence::{Collected, Evidence};
use cowork_types::file_names::SCENARIO;
use cowork_types::files::{Analyser, Files};
use cowork_types::json::to_value;
use cowork_types::metrics::Metric;
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::rubric::{Grade, Rubric};
use cowork_types::scenario::all_of;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::tier::ModelSource;
use cowork_types::{Result, input::shapes::Valid};
use cowork_verdict::checks::Subject;
use cowork_verdict::checks::artifact_json::measure;
use cowork_verdict::judge::{EvidenceSource, conclude};
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Default)]
pub struct Leniency {
    /// The run's files may have changed since it ended.
    pub allows_drift: bool,
    /// A check that a kept run has no evidence for is left out, and does not fail.
    pub allows_unchecked: bool,
}

pub struct Regrade {
    result: RunResult,
    dir: RunDir,
    work: Tree,
    scratchpad: Tree,
    wanted: Vec<Assertion>,
    metrics: Vec<Valid<Metric>>,
    /// What the run and its earlier regrades found.
    earlier: Vec<AssertionResult>,
    leniency: Leniency,
}

fn folder(dir: &RunDir) -> PathBuf {
    dir.turn(1).join("regrade")
}

/// A run lists its files beforehand only if a check of its own needs that. With no folder and no fixture, it had none.
fn began_with_no_files(evidence: &Evidence, dir: &RunDir) -> bool {
    let scenario = &read(&dir.join(SCENARIO))["scenario"];
    evidence.pre_run_paths.is_missing()
        && evidence.user_visible_roots.seen() == ["outputs"]
        && scenario.is_object()
        && scenario["workspace_fixture"].is_null()
}

impl Regrade {
    pub fn open(path: &Path, file: &ScenarioFile, leniency: Leniency, settings: &Settings) -> Result<Self> {
        let (mut result, dir) = (KeptRun::open(path)?.result, RunDir(path.into()));
        let file = &file.clone().on_lane(result.evidence.lane.unwrap_or(file.scenario.lane()));
        let scrubber = redact::scrubber(file, settings);
        if result.prompt.as_deref() != Some(&scrubber.text(&file.scenario.prompt)) {
            return Err(unusable(&dir, "it had another prompt").hint("Run it again."));
        }
        let gone = |error| unusable(&dir, format_args!("its files are gone: {error}"));
        let (work, scratchpad) =
            (Tree::open(&dir.work_root(), Vec::new()).map_err(gone)?, dir.open_scratchpad().map_err(gone)?);
        let outputs = result
            .evidence
            .workspace_files
            .seen()
            .iter()
            .filter(|file| file.class == FileClass::Output && !leniency.allows_drift);
        if let Some(changed) =
            outputs.filter(|file| file.sha256.is_some()).find(|file| work.sha256(&file.path).ok() != file.sha256)
        {
            return Err(unusable(&dir, format_args!("{} has changed since it ended", changed.path))
                .hint("Pass --allow-doc-drift to judge it as it is."));
        }
        // If only its judge could not be asked, the agent's part is whole.
        if result.evidence.result == RunOutcome::Success
            && result.assertions.iter().any(|it| it.unavailable.is_some() && it.grade.semantic_evidence.is_some())
        {
            (result.evidence.mishap, result.evidence.error_message) = (None, None);
        }
        let regrades = files_in(&folder(&dir), &[".json"]).unwrap_or_default();
        let regraded =
            regrades.iter().rev().filter_map(|file| Vec::deserialize(&read(file)["assertions"]).ok()).flatten();
        let earlier = regraded.chain(std::mem::take(&mut result.assertions)).collect();
        let wanted = reassert::scrubbed(all_of(&file.scenario), &scrubber);
        if !uses_key(&wanted, KeyName::input_unmodified) && began_with_no_files(&result.evidence, &dir) {
            (result.evidence.pre_run_paths, result.evidence.pre_run_hashes) =
                (Collected::Yes(Vec::new()), Collected::Yes(Default::default()));
        }
        let mut regrade =
            Self { result, dir, work, scratchpad, wanted, metrics: file.scenario.metrics.clone(), earlier, leniency };
        regrade.result.evidence.material = regrade.run().material(&regrade.wanted);
        Ok(regrade)
    }

    pub fn run(&self) -> FinishedRun<'_> {
        let Self { result, dir, work, scratchpad, .. } = self;
        FinishedRun {
            dir,
            prompt: result.prompt.as_deref().unwrap_or_default(),
            evidence: &result.evidence,
            work,
            scratchpad,
        }
    }

    fn earlier_grade(&self, rubric: &Rubric) -> Option<&Grade> {
        let (written, graded) =
            (to_value(rubric), self.earlier.iter().filter(|entry| entry.grade.semantic_claims.is_some()));
        graded
            .filter(|_| !self.leniency.allows_drift)
            .find(|entry| entry.assertion["semantic_matches"] == written)
            .map(|entry| &entry.grade)
    }

    /// Those that the judge must be asked about. A run that was cut short fails them in any case.
    pub fn new_rubrics(&self) -> Vec<&Rubric> {
        let is_whole = self.result.evidence.result == RunOutcome::Success || self.result.evidence.mishap.is_none();
        rubrics(&self.wanted).filter(|rubric| is_whole && self.earlier_grade(rubric).is_none()).collect()
    }

    /// Stores the new result beside the run's own, which stays. `stamp` names its file.
    pub fn conclude(
        mut self,
        mut grades: Vec<(Rubric, Grade)>,
        analyser: &Analyser,
        (stamp, scrubber): (&str, &Scrubber),
    ) -> Result<RunResult> {
        grades.extend(
            rubrics(&self.wanted).filter_map(|rubric| Some((rubric.clone(), self.earlier_grade(rubric)?.clone()))),
        );
        if uses_key(&self.wanted, KeyName::no_lost_write_back) {
            let lost = cowork_verdict::authored::lost_writes(analyser, &self.result.evidence, self.run().roots());
            self.result.evidence.lost_writes = Collected::Yes(lost);
        }
        let Self { mut result, dir, work, wanted, metrics, earlier, leniency, .. } = self;
        result.evidence.grades = grades;
        let subject = Subject { evidence: &result.evidence, files: Some(&work), assertions: &wanted };
        let (found, metrics) =
            (subject.evaluate(result.model_source.unwrap_or(ModelSource::Live)), measure(&metrics, &subject));
        // Only the run itself could make these checks, so what it found of an unchanged one stands.
        let needs_the_run = |check: &Check| {
            matches!(check, Check::command_succeeds(_) | Check::model_saw(_) | Check::model_did_not_see(_))
        };
        let settle = |(new, entry): (AssertionResult, &Assertion)| {
            let is_lacking = new.unavailable.is_some() && entry.0.iter().any(needs_the_run);
            match earlier.iter().find(|old| is_lacking && old.assertion == new.assertion && old.unavailable.is_none()) {
                Some(old) => Some(old.clone()),
                None => (!is_lacking || !leniency.allows_unchecked).then_some(new),
            }
        };
        (result.assertions, result.metrics) = (found.into_iter().zip(&wanted).filter_map(settle).collect(), metrics);
        let left_out = (wanted.len() - result.assertions.len()) as u64;
        result.skipped_assertions =
            (left_out > 0).then_some(cowork_types::result::replay::Skipped { full: left_out, partial: 0 });
        conclude(&mut result, &wanted, EvidenceSource::Live);
        let result = result.scrubbed(scrubber);
        write_output(&folder(&dir).join(format!("{stamp}.json")), &format!("{:#}\n", to_value(&result)))?;
        Ok(result)
    }
}
