//! The flags of `cowork eval`. Those of `claude plugin eval`, skill-creator and `cowork-harness` keep their names.

use crate::job::flags::{amount, share};
use cowork_sdk::v1::EvalOptions;
use cowork_sdk::v1::eval_options::{Ablation, Correction, FailOn};

/// Those that `regrade` has too.
#[derive(clap::Args)]
#[group(id = "grading")]
pub struct GradingArgs {
    /// The model that grades [default: claude-haiku-4-5 for a plugin-eval suite, and otherwise claude-opus-5-5]
    #[arg(long, value_name = "ID")]
    judge_model: Option<String>,
    /// The mean score at which a case passes [default: 1]
    #[arg(long, value_name = "0..1", value_parser = share)]
    threshold: Option<f64>,
    /// A query must trigger at least this often, or less often if it should not [default: 0.5]
    #[arg(long, value_name = "0..1", value_parser = share)]
    trigger_threshold: Option<f64>,
    /// End when the agent and the judge have spent this much in all
    #[arg(long, visible_alias = "max-cost-usd", value_name = "USD", value_parser = amount)]
    pub max_budget_usd: Option<f64>,
    /// How many runs are under way at once [default: 1, or one for each core if none spends]
    #[arg(long, short, visible_alias = "concurrency", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=2000))]
    pub jobs: Option<u32>,
    /// Write all results here [default: ~/.cowork-harness/evals/<id>, and where each format's own tool puts its files]
    #[arg(long, visible_alias = "output-dir", value_name = "DIR")]
    out: Option<String>,
    /// Check everything, print the number of runs and their likely cost, and start nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl GradingArgs {
    pub fn options(&self) -> EvalOptions {
        EvalOptions {
            judge_model: self.judge_model.clone(),
            threshold: self.threshold,
            trigger_threshold: self.trigger_threshold,
            out: self.out.clone(),
            dry_run: self.dry_run,
            ..EvalOptions::default()
        }
    }
}

#[derive(clap::Args)]
#[group(id = "suites")]
#[command(next_help_heading = "Cases")]
pub struct SuiteArgs {
    /// Runs of each case in each arm [default: its own, 1 for an evals.json, 3 for a query or a scenario, 5 with --arm]
    #[arg(long, visible_alias = "reps", value_name = "N")]
    runs: Option<u32>,
    /// Only the cases whose names fit this glob
    #[arg(long = "case", value_name = "GLOB")]
    cases: Vec<String>,
    /// Only the cases with one of these tags
    #[arg(long = "tag", value_name = "TAG", num_args = 1..)]
    tags: Vec<String>,
    /// Where the plugin has its cases [default: its manifest's experimental.evals, or evals]
    #[arg(long, value_name = "DIR")]
    eval_dir: Option<String>,
    /// The skill that a suite is about, if its place does not say
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Whether to run each case without the plugin too [default: with-without, except for queries and scenarios]
    #[arg(long, value_name = "MODE", value_parser = ["with-without", "none"])]
    ablation: Option<String>,
    /// Rules for the agent's questions. Any other question gets its first option
    #[arg(long, visible_alias = "answer-policy", value_name = "FILE")]
    answers: Option<String>,
    /// [default: container]
    #[arg(long, value_name = "TIER", value_parser = ["container", "cowork", "hostloop", "microvm", "protocol"])]
    fidelity: Option<String>,
    /// Outranks each case's limit. A query that has loaded no skill by then counts as not triggered
    #[arg(long, value_name = "N")]
    max_turns: Option<u64>,
    /// Do not run the cases' scaffold scripts
    #[arg(long)]
    no_scaffold: bool,
    /// `off` ignores the suite's mocks, and starts the plugin's own servers
    #[arg(long, value_name = "MODE", value_parser = ["record", "off"])]
    mocks: Option<String>,
    /// Also start the servers that have no mock
    #[arg(long)]
    allow_real_servers: bool,
    /// `WebFetch(domain:HOST)` lets a run reach that host. Every tool of Cowork's is offered in any case
    #[arg(long, value_name = "TOOL", num_args = 1..)]
    allow_tools: Vec<String>,
    /// Tools that no run is offered
    #[arg(long, value_name = "TOOL", num_args = 1..)]
    disallow_tools: Vec<String>,
    /// Also install the files that git does not track
    #[arg(long)]
    include_untracked: bool,
    /// Start again, and do not go on with an eval that was cut short
    #[arg(long)]
    fresh: bool,
    /// Refuse unless there is such an eval to go on with
    #[arg(long, conflicts_with = "fresh")]
    resume: bool,
    /// No effect: scaffolds run in the sandbox, nothing needs trust, nothing is published, and every run is kept
    #[arg(long, aliases = ["trust-plugin", "no-publish", "keep-temp"], action = clap::ArgAction::Count, hide = true)]
    scaffold: u8,

    /// A version to compare: a folder, or git:REF:PATH. Give two; the first is the base
    #[arg(long = "arm", value_name = "NAME=SOURCE", help_heading = "Comparing")]
    pub arms: Vec<String>,
    /// Exit 1 for a drop that is at least this sure
    #[arg(long, value_name = "LEVEL", value_parser = ["possible", "confirmed"], help_heading = "Comparing")]
    fail_on: Option<String>,
    /// The p up to which a change is possible [default: 0.05]
    #[arg(long, value_name = "P", help_heading = "Comparing")]
    alpha: Option<f64>,
    /// How the number of checks is allowed for [default: bh]
    #[arg(long, value_name = "METHOD", value_parser = ["bh", "holm"], help_heading = "Comparing")]
    correction: Option<String>,
    /// A case that the change was not tuned on. It is reported apart
    #[arg(long, value_name = "FILE", help_heading = "Comparing")]
    holdout: Vec<String>,
    /// Say how many runs it takes to detect a change of this many points, such as 30pp
    #[arg(long, value_name = "POINTS", value_parser = points, help_heading = "Comparing")]
    target_effect: Option<f64>,
    /// Compare a version with itself, to see how much runs differ by chance
    #[arg(long, help_heading = "Comparing")]
    allow_identical_arms: bool,
    /// Accept fewer than 4 runs to an arm
    #[arg(long, help_heading = "Comparing")]
    allow_underpowered: bool,
}

fn points(text: &str) -> Result<f64, &'static str> {
    let number =
        text.trim_end_matches("pp").trim_end_matches('%').parse::<f64>().ok().filter(|it| (1.0..=100.0).contains(it));
    number.map(|points| points / 100.0).ok_or("it must be from 1 to 100 points, such as 30pp")
}

impl SuiteArgs {
    pub fn options(&self, grading: &GradingArgs) -> EvalOptions {
        let ablation =
            self.ablation.as_deref().map(|mode| if mode == "none" { Ablation::None } else { Ablation::WithWithout });
        let fail_on =
            self.fail_on.as_deref().map(|level| if level == "possible" { FailOn::Possible } else { FailOn::Confirmed });
        let correction = self.correction.as_deref().filter(|method| *method == "holm").map(|_| Correction::Holm);
        EvalOptions {
            runs: self.runs,
            cases: self.cases.clone(),
            tags: self.tags.clone(),
            eval_dir: self.eval_dir.clone(),
            skill: self.skill.clone(),
            ablation: ablation.unwrap_or_default().into(),
            answers: self.answers.clone(),
            fidelity: self.fidelity.clone(),
            max_turns: self.max_turns,
            no_scaffold: self.no_scaffold,
            no_mocks: self.mocks.as_deref() == Some("off"),
            allow_real_servers: self.allow_real_servers,
            allow_tools: self.allow_tools.clone(),
            disallow_tools: self
                .disallow_tools
                .iter()
                .flat_map(|tools| tools.split(','))
                .map(|tool| tool.trim().into())
                .collect(),
            include_untracked: self.include_untracked,
            fresh: self.fresh,
            resume: self.resume,
            arms: self.arms.clone(),
            fail_on: fail_on.unwrap_or_default().into(),
            alpha: self.alpha,
            correction: correction.unwrap_or_default().into(),
            holdout: self.holdout.clone(),
            target_effect: self.target_effect,
            allow_identical_arms: self.allow_identical_arms,
            allow_underpowered: self.allow_underpowered,
            ..grading.options()
        }
    }
}
