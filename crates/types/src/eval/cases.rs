//! One case of an eval, whatever its format, and what came of one run of it.

use crate::metrics::Better;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    PluginEval,
    SkillCreator,
    Trigger,
    #[default]
    Scenario,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Case {
    /// Its file and its name, with a number if an earlier case has both too.
    pub id: String,
    pub name: String,
    pub format: Format,
    /// Where it is written, and the folder or file of its suite.
    pub file: PathBuf,
    pub suite: PathBuf,
    /// The name of the plugin or skill that it tests, and that one's folder.
    pub subject: String,
    pub subject_dir: Option<PathBuf>,
    /// As it is written.
    pub prompt: String,
    /// It is run `runs` times in each of the first `arms` arms.
    pub runs: u32,
    pub arms: usize,
    pub threshold: f64,
    pub checks: Vec<Check>,
    /// The id of the skill that it is about.
    pub skill: Option<String>,
    pub should_trigger: Option<bool>,
    pub metrics: IndexMap<String, Better>,
    pub is_holdout: bool,
    pub advisories: Vec<String>,
    /// What the result files of its own format say of it.
    pub export: Value,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    pub weight: f64,
    /// Which of the scenario's assertions it is, and which claim of that one's rubric.
    pub assertion: usize,
    pub claim: Option<usize>,
    /// It cannot pass without the plugin. So it is not made in that arm, and is scored in neither.
    pub with_only: bool,
    /// It follows from other checks, so a comparison does not count it as one more test.
    pub is_derived: bool,
}

impl Case {
    /// A query that should not trigger must do so less often than its threshold.
    pub fn meets_threshold(&self, score: f64) -> bool {
        // A mean of weighted shares is a little off its true value.
        let threshold = self.threshold - 1e-9;
        if self.should_trigger == Some(false) { 1.0 - score < threshold } else { score >= threshold }
    }

    pub fn title(&self) -> String {
        if self.subject.is_empty() { self.name.clone() } else { format!("{}: {}", self.subject, self.name) }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It got to its end, and its checks decide.
    Graded,
    /// It did not, or its plugin broke. It fails every check.
    Failed,
    /// It says nothing about the plugin, and is left out.
    #[default]
    Lost,
}

/// A line of `runs.jsonl`. A later line for the same case, arm and number replaces it.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub case: usize,
    pub arm: usize,
    /// From 1.
    pub number: u32,
    pub status: Status,
    pub error: Option<String>,
    /// In the order of its case's. It is empty unless the run was graded.
    pub checks: Vec<CheckResult>,
    pub run_dir: Option<String>,
    pub started_at: String,
    pub duration_ms: Option<u64>,
    /// It includes the judge's.
    pub cost_usd: f64,
    pub judge_cost_usd: f64,
    pub turns: Option<u64>,
    pub tokens: Option<u64>,
    pub tool_calls: Option<u64>,
    pub tool_errors: Option<u64>,
    pub model: Option<String>,
    pub judge_models: Vec<String>,
    /// Those that loaded or were read.
    pub skills: Vec<String>,
    /// Each question that no rule answered, with the option that was taken.
    pub default_answers: Vec<String>,
    pub metrics: IndexMap<String, f64>,
    /// The server and the tool of a mock that failed the run.
    pub failed_mock: Option<[String; 2]>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckResult {
    /// `None` if it could not be made.
    pub passed: Option<bool>,
    pub explanation: String,
    pub votes: Option<Vec<bool>>,
}

impl Run {
    pub fn slot(&self) -> (usize, usize, u32) {
        (self.case, self.arm, self.number)
    }

    pub fn passed(&self, check: usize) -> Option<bool> {
        match self.status {
            Status::Graded => self.checks.get(check)?.passed,
            Status::Failed => Some(false),
            Status::Lost => None,
        }
    }

    /// The weighted share of its checks that passed. `None` if any could not be made.
    pub fn score(&self, case: &Case) -> Option<f64> {
        let scored = case.checks.iter().enumerate().filter(|(_, check)| !check.with_only && check.weight > 0.0);
        let earned = scored.clone().map(|(at, check)| Some(if self.passed(at)? { check.weight } else { 0.0 }));
        let total: f64 = scored.map(|(_, check)| check.weight).sum();
        Some(earned.sum::<Option<f64>>()? / total).filter(|score| score.is_finite())
    }
}

/// `runs` are sorted by their slots.
pub fn runs_in(runs: &[Run], case: usize, arm: usize) -> &[Run] {
    let [from, to] = [arm, arm + 1].map(|arm| runs.partition_point(|run| (run.case, run.arm) < (case, arm)));
    &runs[from..to]
}
