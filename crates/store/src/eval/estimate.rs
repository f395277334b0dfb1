//! What an eval is likely to cost, and what a comparison can show for that.

use super::plan::{Plan, Slot};
use crate::history::{self, project::ProjectFilter};
use cowork_types::Result;
use cowork_types::eval::Preview;
use cowork_types::eval::cases::Case;
use cowork_types::eval::options::Options;
use cowork_types::json::Fields;
use cowork_types::settings::Var;
use cowork_verdict::eval::inference::{detectable, power};
use cowork_verdict::grading::DEFAULT_MODEL;
use cowork_verdict::prices::cost_usd;
use serde_json::{Value, json};

/// Our guesses, in tokens: Cowork's prompt and tools, what a turn adds, what a judge reads, and what either writes.
const OPENING: u64 = 20_000;
const TURN: u64 = 1500;
const EVIDENCE: u64 = 6000;
const REPLY: u64 = 400;
const USUAL_TURNS: u64 = 5;
/// The most runs to an arm that `--target-effect` tries.
const MAX_ADVISED_RUNS: u32 = 150;

pub fn typical_grade_usd(model: &str, votes: f64) -> f64 {
    cost_usd(model, &json!({"input_tokens": EVIDENCE, "output_tokens": REPLY})) * votes
}

fn typical_run_usd(case: &Case, scenario: &Value, model: &str, judge: &str) -> f64 {
    let turns = if case.should_trigger == Some(true) { 1 } else { USUAL_TURNS };
    let agent = json!({
        "cache_creation_input_tokens": OPENING + TURN * (turns - 1),
        "cache_read_input_tokens": (OPENING + TURN * turns / 2) * (turns - 1),
        "output_tokens": REPLY * turns,
    });
    let rubrics = scenario.list("assert").iter().filter_map(|entry| entry.get("semantic_matches"));
    let of_judge = |rubric: &Value| {
        typical_grade_usd(rubric.text("judge_model").unwrap_or(judge), rubric["votes"].as_f64().unwrap_or(1.0))
    };
    rubrics
        .map(of_judge)
        .fold(if scenario.get("model_script").is_some() { 0.0 } else { cost_usd(model, &agent) }, |sum, usd| sum + usd)
}

fn describe_power(runs: u32, options: &Options) -> String {
    let (alpha, points) = (options.alpha(), |share: f64| (share * 100.0).round());
    let now = match detectable((runs, runs), runs, alpha) {
        Some(drop) => format!(
            "With {runs} runs to an arm, a check that always passed must drop by {} points to be flagged.",
            points(drop)
        ),
        None => format!("With {runs} runs to an arm, no change can be flagged."),
    };
    let Some(effect) = options.target_effect else { return now };
    let steps = (4..20).chain((20..=MAX_ADVISED_RUNS).step_by(5));
    let needed = steps.into_iter().find(|runs| power(*runs, effect, alpha) >= 0.8);
    format!(
        "{now} A change of {} points is flagged {}% of the time; 80% takes --reps {}.",
        points(effect),
        points(power(runs, effect, alpha)),
        needed.map_or(format!("above {MAX_ADVISED_RUNS}"), |runs| runs.to_string())
    )
}

impl Plan {
    /// `pending` are the runs that are still to be made.
    pub fn preview(&self, pending: &[Slot]) -> Result<Preview> {
        let (settings, manifest) = (&self.settings, &self.manifest);
        let costs = history::costs(&settings.runs_root()?, ProjectFilter::new(settings, false));
        let mut preview = Preview {
            cases: manifest.cases.len() as u32,
            runs: pending.len() as u32,
            finished_runs: (self.slots().len() - pending.len()) as u32,
            power: manifest
                .cases
                .first()
                .filter(|_| manifest.is_comparison())
                .map(|case| describe_power(case.runs, &manifest.options)),
            problems: manifest
                .refused
                .iter()
                .map(|refusal| &refusal.why)
                .chain(&self.flaws)
                .map(|why| settings.shorten(why))
                .collect(),
            ..Preview::default()
        };
        for slot in pending.iter().filter(|slot| self.spends(slot.case)) {
            let scenario = self.written_scenario(slot.case);
            let known =
                costs.get(&(scenario.string("name").unwrap_or_default(), scenario.get("model_script").is_none()));
            let known = known.map(|costs| costs.highest_usd).filter(|usd| *usd > 0.0);
            let model =
                manifest.options.model.as_deref().or(scenario["session"].text("model")).or(settings.get(Var::Model));
            let judge = settings.get(Var::JudgeModel).unwrap_or(DEFAULT_MODEL);
            preview.paid_runs += 1;
            preview.guessed_runs += u32::from(known.is_none());
            preview.estimate_usd += known.unwrap_or_else(|| {
                typical_run_usd(&manifest.cases[slot.case], scenario, model.unwrap_or(DEFAULT_MODEL), judge)
            });
        }
        Ok(preview)
    }
}
