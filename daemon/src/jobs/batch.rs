//! The mode `run`: scenarios or a matrix's cells, each once or several times.

use super::job::{Job, not_started};
use super::parallel::{self, Runs};
use crate::claims::Claim;
use cowork_plan::Overrides;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_proto::v1;
use cowork_store::suite::runs::{self, DEFAULT_MAX_CELLS, MatrixOptions, Suite, Test};
use cowork_store::suite::spending::{Estimate, Planned};
use cowork_types::job::{Group, TestResult};
use cowork_types::{Error, Note, Result};
use cowork_verdict::statistics::{Repeats, Rules};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

/// The scenarios of the job's targets, or the one that came as text.
pub fn scenarios(job: &Job) -> Result<Vec<ScenarioFile>> {
    let run = job.template();
    match &run.scenario_text {
        Some(text) => Ok(vec![ScenarioFile::load_in(&job.settings.cwd, run.scenario.as_ref(), Some(text))?]),
        None => job.noting(|notes| runs::scenarios(&job.targets(), &job.settings, notes)),
    }
}

fn rules(request: &v1::JobRequest) -> Rules {
    let repeat = request.repeat.unwrap_or_default();
    Rules {
        times: repeat.times.max(1),
        min_pass_rate: repeat.min_pass_rate.unwrap_or(1.0),
        stops_on_diverge: repeat.stop_on_diverge,
        budget_usd: request.max_budget_usd,
        allows_budget_stop: repeat.allow_budget_stop,
    }
}

/// Each run resolves its scenario again. This is so that a fault in the last is met before the first spends anything.
/// A cell that cannot be resolved fails alone, and the inner error is for that.
fn precheck(job: &Job, test: &Test) -> Result<Result<()>> {
    let v1::RunRequest { model, ablate_skill, baseline, plugin_dir, .. } = job.template();
    let mut cell = test.cell.clone().unwrap_or_default();
    (cell.variant.baseline, cell.variant.skill_dir) =
        (cell.variant.baseline.or(baseline), cell.variant.skill_dir.or(plugin_dir));
    let overrides = Overrides { model, ablates: ablate_skill, ..Overrides::default() };
    match (Test { file: test.file.clone(), cell: Some(cell) }).resolve(&overrides, &job.settings)? {
        Ok(plan) => plan.check_credential(&job.settings).map(Ok),
        Err(error) if job.request.matrix.is_some() => {
            job.note(&Note::Warning(format!("a cell cannot run, and will fail: {error}")));
            Ok(Err(error))
        }
        Err(error) => Err(error),
    }
}

pub async fn run(job: &Job) -> Result<bool> {
    let (settings, targets, rules) = (&job.settings, job.targets(), rules(&job.request));
    let matrix = job.request.matrix.as_ref().map(|matrix| MatrixOptions {
        file: matrix.file.clone().into(),
        max_cells: if matrix.max_cells == 0 { DEFAULT_MAX_CELLS.into() } else { matrix.max_cells as usize },
        allows_truncation: matrix.allow_truncated,
    });
    let (files, lanes) = (scenarios(job)?, job.request.wanted_lanes()?);
    let suite =
        job.noting(|notes| Suite::new(&targets, files, (job.selection(), &lanes), matrix.as_ref(), settings, notes))?;
    let planned = suite.planned(&targets, rules.times, settings);
    job.require_consent(&planned)?;
    let is_alone = (suite.tests.len() == 1 || job.request.keep_going) && matrix.is_none();
    let prechecks = suite.tests.iter().map(|test| if is_alone { Ok(Ok(())) } else { precheck(job, test) });
    let prechecks = prechecks.collect::<Result<Vec<_>>>()?;
    let distinct = suite.tests.iter().take(if matrix.is_some() { 1 } else { usize::MAX });
    for test in distinct.filter(|_| rules.budget_usd.is_some() && rules.times == 1) {
        job.noting(|notes| Estimate::of([&test.file.scenario], settings)?.check(rules.budget_usd, notes))?;
    }
    job.update(|job| job.matrix_cells = suite.matrix_cells.map(|count| count as u64));

    let mut namesakes = HashMap::<_, HashSet<_>>::new();
    for Test { file, .. } in &suite.tests {
        namesakes.entry(&file.scenario.name).or_default().insert(&file.document.file);
    }
    let members = Vec::from_iter(suite.tests.iter().zip(prechecks).enumerate().map(|(index, (test, precheck))| {
        Member::new(job, rules, (index, test), namesakes[&test.file.scenario.name].len() > 1, precheck)
    }));
    let times = rules.times as usize;
    let conflict = |a: usize, b: usize| {
        let (a, b) = (a / times, b / times);
        (a == b && rules.is_serial()) || members[a].claim.conflicts_with(&members[b].claim)
    };
    // Runs that are all queued at once do their waiting in the daemon.
    let runs = Runs::new(job, members.len() * times, |a, b| !job.request.queue_all && conflict(a, b));
    job.begin(&Planned { at_once: runs.at_once(), ..planned });

    let ends_at_an_error = times == 1 && matrix.is_none() && !job.request.keep_going;
    let batch = Batch { job, rules, ends_at_an_error, error: RefCell::default() };
    let verdicts = runs.each(async |index| batch.run(&members[index / times], index).await).await;
    let all_pass = verdicts.into_iter().flatten().all(|pass| pass);
    let is_whole = matrix.is_none_or(|it| it.allows_truncation || suite.matrix_cells == Some(suite.tests.len()));
    let error = batch.error.into_inner().or(job.is_cancelled().then(Error::cancelled));
    error.map_or(Ok(all_pass && is_whole), Err)
}

/// One test or cell, with its repeats.
struct Member {
    blank: TestResult,
    request: v1::RunRequest,
    claim: Claim,
    precheck: Result<()>,
    repeats: RefCell<Repeats>,
    /// How many of its runs have yet to end.
    left: Cell<u32>,
}

impl Member {
    fn new(job: &Job, rules: Rules, (index, test): (usize, &Test), has_namesake: bool, precheck: Result<()>) -> Self {
        let Test { file, cell } = test;
        let (name, path) = (&file.scenario.name, &file.document.file);
        let (mut own, template) = (cell.clone().unwrap_or_default(), job.template());
        let lane = own.variant.lane.take();
        let variant = own.label().or(has_namesake.then(|| format!("({})", path.display())));
        let request = v1::RunRequest {
            model: own.model.or(template.model),
            baseline: own.variant.baseline.or(template.baseline),
            plugin_dir: own.variant.skill_dir.or(template.plugin_dir),
            lane: Some(file.scenario.lane().to_string()),
            ..template
        };
        let group = Group { index, scenario: name.clone(), cell: cell.clone(), ..Group::default() };
        Self {
            blank: TestResult {
                group: index,
                name: name.clone(),
                variant,
                lane,
                file: path.clone(),
                ..Default::default()
            },
            claim: parallel::claim(job, path, &request),
            request,
            precheck,
            repeats: RefCell::new(Repeats::new(rules, group)),
            left: Cell::new(rules.times),
        }
    }
}

struct Batch<'a> {
    job: &'a Job,
    rules: Rules,
    ends_at_an_error: bool,
    /// The one that has ended the batch.
    error: RefCell<Option<Error>>,
}

impl Batch<'_> {
    /// No further run starts then. Those under way are paid for, and finish.
    fn is_over(&self) -> bool {
        self.error.borrow().is_some() || self.job.is_cancelled()
    }

    /// The last of a member's runs to end says whether its repeats pass as a whole.
    async fn run(&self, member: &Member, index: usize) -> Option<bool> {
        self.attempt(member, TestResult { index, ..member.blank.clone() }).await;
        member.left.update(|left| left - 1);
        (member.left.get() == 0).then(|| {
            let mut group = member.repeats.borrow().conclude();
            group.pass &= !self.job.is_cancelled();
            let pass = group.pass;
            self.job.report_group(group);
            pass
        })
    }

    async fn attempt(&self, Member { request, claim, precheck, repeats, .. }: &Member, test: TestResult) {
        if repeats.borrow().is_excused() {
            return;
        } else if self.is_over() || repeats.borrow().group.stop.is_some() {
            return self.job.report(&not_started(test));
        }
        let request = v1::RunRequest { max_budget_usd: repeats.borrow().budget_left(), ..request.clone() };
        let test = match precheck.clone() {
            Ok(()) => self.job.attempt_claiming(claim, test, request).await,
            Err(error) => TestResult { error: Some(error), ..test },
        };
        repeats.borrow_mut().add(&test);
        self.report(test);
    }

    fn report(&self, mut test: TestResult) {
        if self.ends_at_an_error && test.error.is_some() && self.error.borrow().is_none() {
            (test.ends_job, *self.error.borrow_mut()) = (true, test.error.clone());
        }
        self.job.report(&test);
        let is_unpriced = test.completed().is_some_and(|result| result.evidence.cost_usd().is_none());
        if is_unpriced && self.rules.times > 1 && self.rules.budget_usd.is_some() {
            self.job.note(&Note::Warning("a run reported no cost, so the budget counts only the other runs".into()));
        }
    }
}
