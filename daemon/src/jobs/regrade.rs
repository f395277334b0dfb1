//! The mode `regrade`: kept runs are judged again, by one scenario or by their eval's suites as those are now.

use super::eval::{Work, announce};
use super::job::{Job, in_order};
use crate::egress::{Account, Budget, Helper, Meter};
use crate::judge::Judge;
use crate::model::BilledRun;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_store::eval::{Plan, dir, typical_grade_usd};
use cowork_store::locate;
use cowork_store::regrade::{Leniency, Regrade};
use cowork_store::suite::spending::Planned;
use cowork_types::assertions::Check;
use cowork_types::eval::cases::{Run, Status};
use cowork_types::eval::options::Options;
use cowork_types::eval::{Eval, Preview};
use cowork_types::job::TestResult;
use cowork_types::result::{Outcome, RunResult};
use cowork_types::{Error, Result};
use cowork_verdict::eval::record::record;
use cowork_verdict::grading::model_for;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub async fn run(job: &Job) -> Result<bool> {
    let flags = job.request.eval.clone().unwrap_or_default();
    let leniency = Leniency { allows_drift: flags.allow_doc_drift, allows_unchecked: flags.allow_unchecked };
    let done = match (&flags.scenario, job.request.targets.as_slice()) {
        (Some(scenario), _) => of_runs(job, scenario.as_ref(), flags.judge_model, leniency).await,
        (None, [eval]) if locate::run_id(eval).is_none() && !locate::is_run_dir(&job.settings.cwd.join(eval)) => {
            // An eval's checks go by their places, so none may be left out.
            of_eval(job, eval, Leniency { allows_unchecked: false, ..leniency }).await
        }
        _ => Err(Error::usage("runs are regraded by a scenario").hint("Pass --scenario, or name one eval.")),
    };
    done.map_err(|error| job.settings.shorten_error(error))
}

/// Adds one run to what the job is about to do.
fn foresee(preview: &mut Preview, regrade: Option<&Regrade>, job: &Job) {
    let rubrics = regrade.map(Regrade::new_rubrics).unwrap_or_default();
    let usd = rubrics
        .iter()
        .map(|it| typical_grade_usd(model_for(it, &job.settings), it.votes.map_or(1, |votes| votes.get()).into()));
    preview.estimate_usd += usd.sum::<f64>();
    preview.runs += 1;
    preview.paid_runs += u32::from(!rubrics.is_empty());
    preview.guessed_runs = preview.paid_runs;
}

fn may_go_on(job: &Job, preview: &Preview) -> Result<bool> {
    announce(job, preview.clone(), if preview.paid_runs > 0 { crate::model::check(&job.settings) } else { Ok(()) })
}

async fn judge(job: &Job, account: &Account, regrade: Regrade) -> Result<RunResult> {
    let (meter, interruption) = (Meter::new(None, Some(account.clone())), OnceLock::new());
    let billed_run = BilledRun { meter: &meter, helper: Helper::Judge, interruption: &interruption };
    let judge =
        Judge { billed_run, sandboxes: job.daemon.sandboxes(), settings: &job.settings, scrubber: &job.scrubber };
    let grades = job.work.cancel.run_until_cancelled(judge.grade(&regrade.new_rubrics(), &regrade.run())).await;
    let grades = grades.ok_or_else(Error::cancelled)??;
    let mut result = regrade.conclude(grades, &cowork_analyze::writeback::ANALYSER, (&job.id, &job.scrubber))?;
    if let Some(cut) = interruption.into_inner() {
        let mishap =
            if meter.overdrawn.initialized() { cowork_types::evidence::ending::Mishap::Budget } else { cut.mishap };
        (result.evidence.mishap, result.evidence.error_message) = (Some(mishap), Some(cut.why));
    }
    Ok(result)
}

async fn of_runs(job: &Job, scenario: &Path, judge_model: Option<String>, leniency: Leniency) -> Result<bool> {
    let settings = &job.settings;
    let file = ScenarioFile::load_in(&settings.cwd, scenario, None)?.with_checks(|check| {
        if let Check::semantic_matches(rubric) = check {
            rubric.judge_model = judge_model.clone().or(rubric.judge_model.take());
        }
    });
    let (mut dirs, mut preview) = (Vec::new(), Preview { cases: 1, ..Preview::default() });
    for target in &job.request.targets {
        let dir = job.noting(|notes| locate::run(target, settings, notes))?;
        foresee(&mut preview, Some(&Regrade::open(&dir, &file, leniency, settings)?), job);
        dirs.push(dir);
    }
    if !may_go_on(job, &preview)? {
        return Ok(true);
    }
    job.begin(&Planned { runs: preview.runs, paid_runs: preview.paid_runs, ..Planned::default() });
    let account = Account { budget: Arc::new(Budget::new(job.request.max_budget_usd, 0.0)), ..Account::default() };
    let one = async |(index, dir): (usize, &std::path::PathBuf)| {
        let mut judged = async { judge(job, &account, Regrade::open(dir, &file, leniency, settings)?).await }.await;
        judged.iter_mut().for_each(|result| file.locate_in(result, settings));
        let (name, error) = (file.scenario.name.clone(), judged.as_ref().err().cloned());
        let test = TestResult {
            index,
            group: index,
            name,
            file: scenario.into(),
            result: judged.ok(),
            error,
            ..TestResult::default()
        };
        job.report(&test);
        test.outcome() == Outcome::Passed
    };
    Ok(in_order(dirs.iter().enumerate().map(one), job.concurrency()).await.into_iter().all(|pass| pass))
}

/// Each run of the earlier eval under the place of today's case with its prompt. A case whose prompt is new gets none.
fn reassign(earlier: &Eval, plan: &mut Plan, job: &Job) -> Vec<Run> {
    let (mut unclaimed, mut runs) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (index, case) in earlier.manifest.cases.iter().enumerate() {
        unclaimed.entry((case.subject.clone(), case.prompt.clone())).or_default().push((index, case));
    }
    for (index, case) in plan.manifest.cases.iter_mut().enumerate().filter(|(_, case)| !case.checks.is_empty()) {
        let alike = unclaimed.entry((case.subject.clone(), job.scrubber.text(&case.prompt).into())).or_default();
        let Some(at) = alike.iter().position(|(_, then)| then.name == case.name).or((!alike.is_empty()).then_some(0))
        else {
            case.advisories.push("no kept run has its prompt, so it must be run again".into());
            continue;
        };
        let (was, then) = alike.remove(at);
        (case.runs, case.arms) = (then.runs, case.arms.min(then.arms));
        runs.extend(
            (0..case.arms).flat_map(|arm| earlier.runs_in(was, arm)).map(|run| Run { case: index, ..run.clone() }),
        );
    }
    runs
}

/// The earlier eval stays as it is, and the result is a new one.
async fn of_eval(job: &Job, target: &str, leniency: Leniency) -> Result<bool> {
    let (settings, asked) = (&job.settings, job.request.eval_options(&job.settings)?);
    let earlier = dir::open(&dir::locate(target, settings)?)?;
    let then = earlier.manifest.options.clone();
    let options = Options {
        judge_model: asked.judge_model.or(then.judge_model.clone()),
        threshold: asked.threshold.or(then.threshold),
        trigger_threshold: asked.trigger_threshold.or(then.trigger_threshold),
        out: asked.out,
        ..then
    };
    let mut plan = job.noting(|notes| Plan::new(options, settings, true, notes))?;
    let (manifest, was) = (&mut plan.manifest, &earlier.manifest);
    (manifest.arms, manifest.agent_version, manifest.key) =
        (was.arms.clone(), was.agent_version.clone(), format!("regrade-{}", was.key));
    let runs = reassign(&earlier, &mut plan, job);
    let open = |plan: &Plan, run: &Run| {
        let dir = run.run_dir.as_ref().ok_or_else(|| Error::usage("it has no run dir"))?;
        Regrade::open(dir.as_ref(), &plan.load(run.case, run.arm)?, leniency, settings)
    };
    let mut preview = Preview { runs: 0, finished_runs: 0, power: None, ..plan.preview(&[])? };
    runs.iter().for_each(|run| foresee(&mut preview, open(&plan, run).ok().as_ref(), job));
    if !may_go_on(job, &preview)? {
        return Ok(preview.problems.is_empty());
    }
    let work = Work::begin(job, &mut plan, None, &preview, 0.0)?;
    let one = async |(index, run): (usize, &Run)| {
        let (case, opened) = (&plan.manifest.cases[run.case], open(&plan, run));
        if !work.may_start(opened.as_ref().is_ok_and(|it| !it.new_rubrics().is_empty())) {
            return;
        }
        let judged = async { judge(job, &work.account, opened?).await }.await;
        let regraded = match &judged {
            Ok(result) => record(
                Run { checks: Vec::new(), ..run.clone() },
                case,
                plan.manifest.lacks_plugin(run.arm),
                Some(result),
                None,
            ),
            Err(_) if run.status != Status::Graded => run.clone(),
            Err(error) => {
                Run { status: Status::Lost, error: Some(error.message.clone()), checks: Vec::new(), ..run.clone() }
            }
        };
        let test = TestResult {
            index,
            group: run.case,
            name: case.title(),
            file: case.file.clone(),
            result: judged.ok(),
            ..TestResult::default()
        };
        work.enter(&regraded, &test);
    };
    work.reporting(in_order(runs.iter().enumerate().map(one), job.concurrency())).await;
    work.end()
}
