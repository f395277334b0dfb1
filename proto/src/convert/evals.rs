use crate::v1::eval_options::{Ablation, Correction as WireCorrection, FailOn};
use crate::v1::{self, eval};
use cowork_types::eval::cases::Case;
use cowork_types::eval::options::{Certainty, Correction, Options};
use cowork_types::eval::summary::{CaseSummary, Cell, Estimate, Row, TriggerSummary};
use cowork_types::eval::{Eval, Preview};
use cowork_types::json::{self, name_of};
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};

impl v1::JobRequest {
    pub fn eval_options(&self, settings: &Settings) -> Result<Options> {
        let (flags, run) = (self.eval.clone().unwrap_or_default(), self.run.clone().unwrap_or_default());
        let absolute = |path: &String| settings.absolute(path.as_ref());
        let tier = |name: &String| {
            json::parse(&json::to_value(name).to_string()).map_err(|_| Error::usage(format!("there is no tier {name}")))
        };
        Ok(Options {
            targets: self.targets.iter().map(absolute).collect(),
            ablation: (flags.ablation() != Ablation::Unspecified).then(|| flags.ablation() == Ablation::WithWithout),
            correction: if flags.correction() == WireCorrection::Holm { Correction::Holm } else { Correction::Bh },
            fail_on: match flags.fail_on() {
                FailOn::Unspecified => None,
                FailOn::Possible => Some(Certainty::Possible),
                FailOn::Confirmed => Some(Certainty::Confirmed),
            },
            fidelity: flags.fidelity.as_ref().map(tier).transpose()?,
            answers: flags.answers.as_ref().map(absolute),
            holdout: flags.holdout.iter().map(absolute).collect(),
            out: flags.out.as_ref().map(absolute),
            eval_dir: flags.eval_dir,
            skill: flags.skill,
            cases: flags.cases,
            case_ids: flags.case_ids,
            tags: flags.tags,
            runs: flags.runs,
            threshold: flags.threshold,
            trigger_threshold: flags.trigger_threshold,
            model: run.model,
            judge_model: flags.judge_model,
            lane: self.wanted_lanes()?.first().copied(),
            max_turns: flags.max_turns,
            timeout_ms: (run.timeout_ms > 0).then_some(run.timeout_ms),
            skips_scaffolds: flags.no_scaffold,
            ignores_mocks: flags.no_mocks,
            allows_real_servers: flags.allow_real_servers,
            allowed_tools: flags.allow_tools,
            disallowed_tools: flags.disallow_tools,
            includes_untracked: flags.include_untracked,
            arms: flags.arms,
            alpha: flags.alpha,
            allows_identical_arms: flags.allow_identical_arms,
            allows_underpowered: flags.allow_underpowered,
            target_effect: flags.target_effect,
            concurrency: self.concurrency,
        })
    }
}

impl From<Preview> for v1::EvalPlanned {
    fn from(
        Preview { cases, runs, paid_runs, finished_runs, estimate_usd, guessed_runs, power, problems }: Preview,
    ) -> Self {
        Self {
            cases,
            runs,
            paid_runs,
            finished_runs,
            estimate_usd,
            guessed_runs,
            power,
            problems,
            needs_consent: false,
        }
    }
}

impl From<v1::EvalPlanned> for Preview {
    fn from(planned: v1::EvalPlanned) -> Self {
        let v1::EvalPlanned {
            cases, runs, paid_runs, finished_runs, estimate_usd, guessed_runs, power, problems, ..
        } = planned;
        Self { cases, runs, paid_runs, finished_runs, estimate_usd, guessed_runs, power, problems }
    }
}

fn estimate(estimate: Option<Estimate>) -> Option<eval::Estimate> {
    estimate.map(|Estimate { value, low, high }| eval::Estimate { value, low, high })
}

fn case((case, summary): (&Case, &CaseSummary)) -> eval::Case {
    let cell = |Cell { arm, scored, passes, lost, score, default_answers, taken_by }| eval::Cell {
        arm,
        scored,
        passes,
        lost,
        score: estimate(score),
        default_answers,
        taken_by: taken_by.into_iter().collect(),
    };
    eval::Case {
        id: case.id.clone(),
        name: case.name.clone(),
        format: name_of(case.format),
        file: case.file.to_string_lossy().into(),
        outcome: v1::Outcome::from(summary.outcome).into(),
        why: summary.why.clone(),
        cells: summary.cells.iter().cloned().map(cell).collect(),
    }
}

impl From<&Eval> for v1::Eval {
    fn from(Eval { dir, manifest, summary, .. }: &Eval) -> Self {
        let triggers = |TriggerSummary { skill, arm, queries, passed, lost_runs, recall, precision }| eval::Triggers {
            skill,
            arm,
            queries,
            passed,
            lost_runs,
            recall: estimate(recall),
            precision: estimate(precision),
        };
        let row = |row: &Row| eval::Row {
            case: row.case as u32,
            name: row.name.clone(),
            kind: name_of(row.kind),
            difference: estimate(row.difference),
            p: row.p,
            corrected_p: row.corrected_p,
            label: name_of(row.label),
        };
        Self {
            dir: dir.to_string_lossy().into(),
            outcome: v1::Outcome::from(summary.outcome).into(),
            reasons: summary.reasons.clone(),
            stopped_early: summary.stopped_early.map(name_of),
            cost_usd: summary.cost_usd,
            cases: manifest.cases.iter().zip(&summary.cases).map(case).collect(),
            triggers: summary.triggers.iter().cloned().map(triggers).collect(),
            rows: summary.rows.iter().map(row).collect(),
            exports: Vec::new(),
        }
    }
}
