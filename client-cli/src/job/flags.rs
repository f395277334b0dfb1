//! The flags that shape a job.

use crate::ad_hoc;
use clap::builder::NonEmptyStringValueParser;
use cowork_report::text::shell_word;
use cowork_sdk::v1::job_request::{Matrix, Repeat, Shard};
use cowork_store::suite::runs::{DEFAULT_MAX_CELLS, MatrixOptions};
use cowork_types::Error;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[group(id = "repeating")]
pub struct RepeatArgs {
    /// Run it this many times, and report the pass rate
    #[arg(long, value_name = "2..100", value_parser = clap::value_parser!(u32).range(2..=100))]
    pub repeat: Option<u32>,
    /// The share of those runs that must pass [default: 1]
    #[arg(long, value_name = "0..1", requires = "repeat", value_parser = share)]
    min_pass_rate: Option<f64>,
    /// Stop, and fail, once one has passed and one has failed
    #[arg(long, requires = "repeat")]
    stop_on_diverge: bool,
    /// Stop a run that has spent this much, and refuse one that has before. With --repeat, it is for all of them
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub max_budget_usd: Option<f64>,
    /// Stopping for the budget is no failure
    #[arg(long, requires = "repeat")]
    allow_budget_stop: bool,
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("it must be a number from 0 to 1")
}

pub fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("it must be a number above 0")
}

impl RepeatArgs {
    pub fn request(&self) -> Option<Repeat> {
        let Self { repeat, min_pass_rate, stop_on_diverge, allow_budget_stop, .. } = *self;
        repeat.map(|times| Repeat { times, min_pass_rate, stop_on_diverge, allow_budget_stop })
    }
}

#[derive(clap::Args)]
#[group(id = "cells")]
pub struct MatrixArgs {
    /// Run one scenario on each combination of this file's `baselines`, `models`, `skill_dirs` and `lanes`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["shard", "changed"])]
    matrix: Option<PathBuf>,
    /// Run only the first N cells
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_CELLS, requires = "matrix", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    max_cells: u16,
    /// Cells that --max-cells leaves out are no failure
    #[arg(long, requires = "matrix")]
    allow_truncated_matrix: bool,
    /// The same as --jobs
    #[arg(long, value_name = "1..8", requires = "matrix", conflicts_with = "jobs", value_parser = clap::value_parser!(u16).range(1..=8))]
    pub concurrency: Option<u16>,
}

impl MatrixArgs {
    pub fn options(&self) -> Option<MatrixOptions> {
        let (max_cells, allows_truncation) = (self.max_cells.into(), self.allow_truncated_matrix);
        self.matrix.clone().map(|file| MatrixOptions { file, max_cells, allows_truncation })
    }

    pub fn request(&self) -> Option<Matrix> {
        let (max_cells, allow_truncated) = (self.max_cells.into(), self.allow_truncated_matrix);
        self.matrix.as_ref().map(|file| Matrix { file: file.to_string_lossy().into(), max_cells, allow_truncated })
    }
}

#[derive(clap::Args)]
#[group(id = "spread")]
pub struct SpreadArgs {
    /// Keep this many runs going at once [default: enough to fill the cores, but 1 of those that spend or ask]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=2000))]
    pub jobs: Option<u16>,
    /// Take only every Nth file, starting with the Ith, for one of N CI jobs
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,
}

#[derive(clap::Args)]
#[group(id = "changes")]
pub struct ChangedArgs {
    /// Run only the tests that are affected by what has changed since this branch, tag or commit [default: HEAD]
    #[arg(long, value_name = "REF", conflicts_with = "covering", value_parser = NonEmptyStringValueParser::new())]
    changed: Option<Option<String>>,
}

impl ChangedArgs {
    /// The command's target, and the REF. In `--changed tests`, the one word is the target.
    pub fn with_target(&self, target: Option<PathBuf>, cwd: &Path) -> Result<(PathBuf, Option<String>), Error> {
        let head = || "HEAD".to_owned();
        match (target, self.changed.clone()) {
            (Some(target), since) => Ok((target, since.map(|since| since.unwrap_or_else(head)))),
            (None, Some(Some(word))) if cwd.join(&word).exists() => Ok((word.into(), Some(head()))),
            (None, word) => {
                let since = word.flatten().map(|word| format!(" {}", shell_word(&word))).unwrap_or_default();
                Err(Error::usage("no file or folder of tests is named")
                    .hint(format!("Name one that exists, as in `tests --changed{since}`.")))
            }
        }
    }
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    let shard = numbers.filter(|(index, count)| (1..=*count).contains(index));
    shard.map(|(index, count)| Shard { index, count }).ok_or("it must be I/N, with I from 1 to N")
}

#[derive(clap::Args)]
#[group(id = "spending")]
pub struct SpendingArgs {
    /// Also start the scenarios in subfolders that call a real model
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(clap::Args)]
#[group(id = "lanes")]
pub struct LaneArgs {
    /// Run on `local` or on `remote`, which is Cowork's cloud, whatever a scenario names. Give both to compare them
    #[arg(long, value_name = "LANE", value_delimiter = ',', value_parser = ad_hoc::LANES, hide_possible_values = true)]
    pub lane: Vec<String>,
}

#[derive(clap::Args)]
#[group(id = "covering")]
pub struct CoverageArgs {
    /// Say which skills, commands, agents, hooks, tools, scripts and references the runs have used
    #[arg(long)]
    coverage: bool,
    /// Fail if they use a smaller percentage of those parts
    #[arg(long, value_name = "0..100", value_parser = percent)]
    min_coverage: Option<f64>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok().filter(|it| *it == 0.0 || (1.0..=100.0).contains(it));
    number.ok_or("it must be a percentage from 1 to 100, such as 80")
}

impl CoverageArgs {
    pub fn request(&self) -> Option<cowork_sdk::v1::CoverageOptions> {
        (self.coverage || self.min_coverage.is_some())
            .then_some(cowork_sdk::v1::CoverageOptions { minimum: self.min_coverage })
    }
}
