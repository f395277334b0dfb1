//! What comes of a job: its tests, grouped by scenario or matrix cell, and their tally.

use crate::json::name_of;
use crate::result::{Outcome, RunResult};
use crate::scrub::Scrubber;
use crate::tier::Lane;
use crate::views::check::{Check, Coverage};
use crate::{Error, Note};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What a cell changes in its scenario.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Variant {
    pub baseline: Option<String>,
    pub skill_dir: Option<String>,
    pub lane: Option<Lane>,
}

/// One combination of a matrix.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cell {
    pub model: Option<String>,
    #[serde(flatten)]
    pub variant: Variant,
}

impl Cell {
    /// Such as `[claude-sonnet-4-6, latest]`.
    pub fn label(&self) -> Option<String> {
        let lane = self.variant.lane.map(name_of);
        let values = [&self.model, &self.variant.baseline, &self.variant.skill_dir, &lane];
        let values = Vec::from_iter(values.into_iter().flatten().cloned());
        (!values.is_empty()).then(|| format!("[{}]", values.join(", ")))
    }
}

/// One run of one test, or one that was to be made and was not.
#[derive(Debug, Clone, Default)]
pub struct TestResult {
    /// Tests end in any order, and are reported in this one.
    pub index: usize,
    pub group: usize,
    pub name: String,
    /// What tells it from others of that name: its cell, or its file.
    pub variant: Option<String>,
    /// Set when the job runs it on both lanes.
    pub lane: Option<Lane>,
    /// The scenario or the recording, from the caller's directory.
    pub file: PathBuf,
    pub run_id: Option<String>,
    /// Partial if the run was stopped.
    pub result: Option<RunResult>,
    /// What refused or stopped the run, or kept its cassette from being written.
    pub error: Option<Error>,
    /// No further run starts, and `error` is the job's too.
    pub ends_job: bool,
    pub not_started: bool,
    pub transcript: String,
    pub reply: Option<String>,
    pub cassette: Option<WrittenCassette>,
    /// About what was done after its run.
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone)]
pub struct WrittenCassette {
    pub file: PathBuf,
    pub artifacts: usize,
    /// Its content, when `file` is a descriptor of the caller's, which only the caller can write to.
    pub text: Option<String>,
}

impl TestResult {
    pub fn outcome(&self) -> Outcome {
        Outcome::of(self.result.as_ref(), self.error.as_ref())
    }

    /// It is the same on each lane.
    pub fn name_and_variant(&self) -> String {
        self.variant.as_ref().map_or(self.name.clone(), |variant| format!("{} {variant}", self.name))
    }

    pub fn full_name(&self) -> String {
        self.name_and_variant() + &self.lane.map(|lane| format!(" [{lane}]")).unwrap_or_default()
    }

    /// The result, if the test went through to its end.
    pub fn completed(&self) -> Option<&RunResult> {
        self.result.as_ref().filter(|_| self.error.is_none())
    }
}

/// A test that was left out, because no change affects it. It has neither passed nor failed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NotRun {
    pub name: String,
    /// The scenario or the recording, from the caller's directory.
    pub file: String,
}

impl NotRun {
    pub const REASON: &str = "no change affects it";

    #[must_use]
    pub fn scrubbed(&self, scrubber: &Scrubber) -> Self {
        Self { name: scrubber.text(&self.name).into(), file: scrubber.text(&self.file).into() }
    }
}

/// Why a test's repeats ended early.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Unanswered,
    Error,
    Diverged,
    Budget,
}

/// One test, or one cell of a matrix, with its repeats.
#[derive(Debug, Clone, Default)]
pub struct Group {
    pub index: usize,
    pub scenario: String,
    pub cell: Option<Cell>,
    pub pass: bool,
    pub requested: u32,
    /// The runs that got a verdict, and those of them that passed.
    pub completed: u32,
    pub passes: u32,
    pub stop: Option<Stop>,
    pub error: Option<Error>,
}

impl Group {
    pub fn pass_rate(&self) -> f64 {
        f64::from(self.passes) / f64::from(self.completed.max(1))
    }
}

fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub passed: u32,
    pub failed: u32,
    pub inconclusive: u32,
    /// The inconclusive runs by their mishap, or as `error`.
    pub causes: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "is_zero")]
    pub not_started: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped_checks: u64,
    /// Tests that no change affects.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_run: u32,
}

impl Tally {
    pub fn count(&mut self, result: Option<&RunResult>, error: Option<&Error>) {
        self.not_started = self.not_started.saturating_sub(1);
        self.skipped_checks = self.skipped_checks.saturating_add(result.map_or(0, RunResult::skip_count));
        match Outcome::of(result, error) {
            Outcome::Passed => self.passed += 1,
            Outcome::Failed => self.failed += 1,
            Outcome::Inconclusive => {
                let mishap = result.and_then(|result| result.evidence.mishap);
                *self.causes.entry(mishap.map_or("error".into(), name_of)).or_default() += 1;
                self.inconclusive += 1;
            }
        }
    }

    pub fn done(&self) -> u32 {
        self.passed + self.failed + self.inconclusive
    }

    /// Every test was left out.
    pub fn is_idle(&self) -> bool {
        self.not_run > 0 && self.done() == 0 && self.not_started == 0
    }
}

#[derive(Debug, Clone, Default)]
pub struct JobResult {
    pub id: String,
    pub pass: bool,
    /// Why it was refused, or ended early.
    pub error: Option<Error>,
    pub planned_runs: u32,
    pub tally: Tally,
    pub tests: Vec<TestResult>,
    pub groups: Vec<Group>,
    pub not_run: Vec<NotRun>,
    /// How many cells its matrix has, which may be more than were run.
    pub matrix_cells: Option<u64>,
    pub critique: Option<Critique>,
    pub check: Option<Check>,
    pub coverage: Option<Coverage>,
    /// An eval's folder, and the result files of other tools that it has written.
    pub eval: Option<(PathBuf, Vec<PathBuf>)>,
}

impl JobResult {
    /// Otherwise its one verdict says it all.
    pub fn has_score(&self) -> bool {
        self.planned_runs > 1 || !self.not_run.is_empty()
    }

    pub fn completed(&self) -> impl Iterator<Item = &RunResult> {
        self.tests.iter().filter_map(TestResult::completed)
    }

    /// `tests` are in order, and so those of a group are together.
    pub fn completed_in(&self, group: &Group) -> Vec<&RunResult> {
        let from = self.tests.partition_point(|test| test.group < group.index);
        self.tests[from..]
            .iter()
            .take_while(|test| test.group == group.index)
            .filter_map(TestResult::completed)
            .collect()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Critique {
    pub folder: String,
    /// How the agent ended the task.
    pub task_result: String,
    pub run_dir: String,
    pub cost_usd: f64,
    /// Why there is no critique.
    pub failure: Option<String>,
    pub cautions: Vec<String>,
    pub findings: Vec<CritiqueFinding>,
    /// `critique-report.json`
    pub report: Value,
}

impl Critique {
    pub const CAVEAT: &str = "One model's reading of one run. Each quotation was checked by machine; whether it supports its finding was not.";
}

#[derive(Debug, Clone)]
pub struct CritiqueFinding {
    pub idea: String,
    pub classification: String,
    pub source: String,
    pub quotation: String,
    pub quotation_found: bool,
    pub action: String,
}

/// The flags of `cowork record`.
#[derive(Debug, Clone, Default)]
pub struct RecordOptions {
    pub out: Option<PathBuf>,
    pub rerecord_stale: bool,
    pub from_embedded: bool,
    pub no_redact: bool,
    pub allow_failing: bool,
    pub force: bool,
    pub allow_host_inventory_fixture: bool,
    pub allow_host_inventory_findings: bool,
    pub max_artifact_bytes: Option<u64>,
    /// The model that the caller named.
    pub model: Option<String>,
    /// A model answers the gates, so every run spends.
    pub has_model_decider: bool,
    pub budget_usd: Option<f64>,
    /// They outrank each scenario's own.
    pub lanes: Vec<Lane>,
}
