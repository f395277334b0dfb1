//! The mode `eval`. The suites have become scenarios by now, so each of its runs is a run like any other.

use super::job::{Job, in_order};
use crate::egress::{Account, Budget};
use crate::launch;
use crate::run::Purpose;
use cowork_proto::v1;
use cowork_proto::v1::job_event::Event;
use cowork_proto::v1::run_request::OnUnanswered;
use cowork_store::eval::dir::{Earlier, Journal};
use cowork_store::eval::{Plan, Slot, export};
use cowork_store::suite::spending::Planned;
use cowork_types::eval::cases::{Format, Run, Status};
use cowork_types::eval::{CONSENT_USD, End, Eval, Preview, Stop, dollars};
use cowork_types::evidence::ending::Mishap;
use cowork_types::job::TestResult;
use cowork_types::result::Outcome;
use cowork_types::{Category, Error, Note, Result};
use cowork_verdict::eval::record::record;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After this many in a row, the next would be lost too.
const MAX_LOST_IN_A_ROW: u32 = 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

pub async fn run(job: &Job) -> Result<bool> {
    let (settings, flags) = (&job.settings, job.request.eval.clone().unwrap_or_default());
    let options = job.request.eval_options(settings)?;
    let mut plan =
        job.noting(|notes| Plan::new(options, settings, false, notes)).map_err(|it| settings.shorten_error(it))?;
    let earlier = Earlier::wanted(&plan, flags.fresh, flags.resume)?;
    let pending = Earlier::pending(earlier.as_ref(), &plan);
    let preview = plan.preview(&pending)?;
    let access = plan
        .check_credential()
        .and_then(|()| if preview.paid_runs > 0 { crate::model::check(settings) } else { Ok(()) });
    if !announce(job, preview.clone(), access)? {
        return Ok(preview.problems.is_empty());
    }
    // Runs that spend, or that may meet in a folder, go one at a time unless the caller says otherwise.
    plan.manifest.options.concurrency = match job.request.concurrency {
        _ if plan.shares_folder => 1,
        0 if preview.paid_runs == 0 && job.template().on_unanswered() != OnUnanswered::Program => {
            (if settings.uses_pods() { crate::config::PODS_AT_ONCE } else { crate::config::cores() }) as u32
        }
        asked => asked.max(1),
    };
    let spent_usd = earlier.as_ref().map_or(0.0, Earlier::spent_usd);
    let work = Work::begin(job, &mut plan, earlier, &preview, spent_usd)?;
    let each = pending.iter().enumerate().map(|(index, slot)| one(&work, &plan, index, *slot));
    work.reporting(in_order(each, plan.manifest.options.concurrency as usize)).await;
    work.end()
}

/// Says whether the job is to go on. `access` is whether its model can be reached.
pub(super) fn announce(job: &Job, preview: Preview, access: Result<()>) -> Result<bool> {
    let (request, estimate) = (&job.request, preview.estimate_usd);
    let is_dry = request.eval.as_ref().is_some_and(|flags| flags.dry_run);
    let is_dear = estimate > CONSENT_USD && request.max_budget_usd.is_none();
    let must_ask = is_dear || (request.confirm_spending && preview.paid_runs > 0);
    let needs_consent = must_ask && !request.allow_spending && access.is_ok() && !is_dry;
    let problems = preview.problems.iter().map(|why| job.scrubber.text(why).into()).collect();
    job.emit(Event::EvalPlanned(v1::EvalPlanned { needs_consent, problems, ..preview.into() }));
    if is_dry {
        return Ok(false);
    } else if needs_consent && !is_dear {
        return Err(Error::usage(format!("nothing was started, since it may cost {}", dollars(estimate))));
    } else if needs_consent {
        return Err(Error::runtime(format!(
            "nothing was started, since it may cost {}, which is above ${CONSENT_USD}",
            dollars(estimate)
        ))
        .hint("Pass --max-budget-usd with the most that it may spend."));
    } else if let Some(budget) = request.max_budget_usd.filter(|budget| *budget < estimate) {
        job.note(&Note::Warning(format!("the budget of ${budget} is below the estimate, so the eval may end early")));
    }
    access.map(|()| true)
}

/// An eval, or the regrading of one, that is under way.
pub(super) struct Work<'a> {
    pub job: &'a Job,
    pub account: Account,
    journal: Journal,
    began: Instant,
    /// How many runs are still to be made, how many have been, and how many of those were lost: in all, and since the last that was not.
    planned: u32,
    done: Cell<u32>,
    lost: Cell<(u32, u32)>,
    /// Why no further run starts.
    stop: RefCell<Option<(Stop, Error)>>,
}

impl<'a> Work<'a> {
    pub fn begin(
        job: &'a Job,
        plan: &mut Plan,
        earlier: Option<Earlier>,
        preview: &Preview,
        spent_usd: f64,
    ) -> Result<Self> {
        let journal =
            Journal::begin(plan, earlier, [job.id.replace("job_", "eval_"), crate::timestamp()], &job.scrubber)?;
        job.begin(&Planned { runs: preview.runs, paid_runs: preview.paid_runs, ..Planned::default() });
        let account =
            Account { budget: Arc::new(Budget::new(job.request.max_budget_usd, spent_usd)), ..Account::default() };
        let (began, planned) = (Instant::now(), preview.runs);
        Ok(Self {
            job,
            account,
            journal,
            began,
            planned,
            done: Cell::default(),
            lost: Cell::default(),
            stop: RefCell::default(),
        })
    }

    fn halt(&self, stop: Stop, error: Error) {
        self.stop.borrow_mut().get_or_insert((stop, error));
    }

    /// Those under way are paid for, and finish.
    pub fn may_start(&self, spends: bool) -> bool {
        if self.job.is_cancelled() {
            self.halt(Stop::Interrupted, Error::cancelled());
        } else if let Some(error) = self.account.budget.check().err().filter(|_| spends) {
            self.halt(Stop::CostCeiling, error);
        }
        self.stop.borrow().is_none()
    }

    fn progress(&self) -> v1::EvalProgress {
        let (spent_usd, paused_ms) =
            (self.account.budget.spent_usd(), self.account.pace.time_paused().as_millis() as u64);
        v1::EvalProgress { done: self.done.get(), lost: self.lost.get().0, spent_usd, paused_ms }
    }

    pub async fn reporting(&self, work: impl Future) {
        let ticking = async {
            loop {
                let before = self.progress();
                tokio::time::sleep(PROGRESS_EVERY).await;
                if self.progress() != before {
                    self.job.emit(Event::EvalProgress(self.progress()));
                }
            }
        };
        tokio::select! {
            _ = work => {}
            _ = ticking => {}
        }
    }

    /// Ends the job if what kept this run from a result would keep every other from one too.
    pub fn enter(&self, run: &Run, test: &TestResult) {
        let (is_lost, (all, in_a_row)) = (run.status == Status::Lost, self.lost.get());
        self.done.update(|done| done + 1);
        self.lost.set(if is_lost { (all + 1, in_a_row + 1) } else { (all, 0) });
        let why = || test.error.clone().unwrap_or_else(|| Error::runtime(run.error.clone().unwrap_or_default()));
        let is_refused =
            test.result.is_none() && test.error.as_ref().is_some_and(|error| error.category != Category::Usage);
        match test.result.as_ref().and_then(|result| result.evidence.mishap) {
            _ if !is_lost => {}
            // What was lost in the eval is lost in its regrading, and says nothing of the runs to come.
            _ if self.job.request.mode() == v1::JobMode::Regrade
                && !self.account.pace.is_unauthorized()
                && self.may_start(true) => {}
            _ if self.job.is_cancelled() => self.halt(Stop::Interrupted, Error::cancelled()),
            _ if self.account.pace.is_unauthorized() => self.halt(Stop::AuthFailed, why()),
            Some(Mishap::Budget) => self.halt(Stop::CostCeiling, why()),
            Some(Mishap::RateLimit | Mishap::NoCredit | Mishap::AgentTooOld) => self.halt(Stop::Unavailable, why()),
            _ if is_refused || in_a_row + 1 >= MAX_LOST_IN_A_ROW => self.halt(Stop::Unavailable, why()),
            _ => {}
        }
        if let Err(error) = self.journal.finished(run) {
            self.halt(Stop::Unavailable, error);
        }
        self.job.report(test);
        self.job.emit(Event::EvalProgress(self.progress()));
    }

    pub fn end(self) -> Result<bool> {
        // A stop that came with the last run, and cost it nothing, has cut nothing short.
        let is_whole = self.done.get() == self.planned && self.lost.get().0 == 0;
        let (job, (stopped_early, error)) = (self.job, self.stop.into_inner().filter(|_| !is_whole).unzip());
        let end =
            End { seconds: self.began.elapsed().as_secs(), cost_usd: self.account.budget.spent_usd(), stopped_early };
        let eval = Rc::new(self.journal.end(end)?);
        write_reports(&eval, job)?;
        let exports = export::write(&eval).into_iter().filter_map(|written| {
            written
                .inspect_err(|error| {
                    job.note(&Note::Warning(format!("{error}; pass --out with a folder that you can write in")))
                })
                .ok()
        });
        let exports = exports.map(|file| file.to_string_lossy().into()).collect();
        job.update(|job| job.eval = Some(v1::Eval { exports, ..v1::Eval::from(&*eval) }));
        error.map_or(Ok(eval.summary.outcome == Outcome::Passed), Err)
    }
}

fn write_reports(eval: &Rc<Eval>, job: &Job) -> Result<()> {
    let details = |run: &str| cowork_store::report::details(run, &job.settings);
    let mut files = cowork_report::eval_files::render(eval, &job.settings.cwd, &job.scrubber, &details);
    files.try_for_each(|(name, text)| cowork_plan::fs::write_output(&eval.dir.join(name), &text))
}

async fn one(work: &Work<'_>, plan: &Plan, index: usize, Slot { case: at, arm, number }: Slot) {
    let (job, manifest, case) = (work.job, &plan.manifest, &plan.manifest.cases[at]);
    if !work.may_start(plan.spends(at)) {
        return;
    }
    let (template, arm_name) = (job.template(), &manifest.arms[arm].name);
    let has_no_rules = case.format != Format::Scenario && template.on_unanswered() == OnUnanswered::Unspecified;
    let request = v1::RunRequest {
        scenario: case.file.to_string_lossy().into(),
        scenario_text: Some(plan.scenario(at, arm).to_string()),
        on_unanswered: if has_no_rules { OnUnanswered::First.into() } else { template.on_unanswered },
        ablate_skill: manifest.lacks_plugin(arm),
        label: Some(format!("eval:{}:{arm_name}", manifest.id)),
        lane: None,
        ..template
    };
    let variant = Some(format!("[{arm_name} {number}]"));
    let test =
        TestResult { index, group: at, name: case.title(), variant, file: case.file.clone(), ..TestResult::default() };
    let run = Run { case: at, arm, number, started_at: crate::timestamp(), ..Run::default() };
    let spec = launch::spec(request, plan.settings.clone()).and_then(|mut spec| {
        (spec.purpose, spec.account) = (Purpose::Eval, Some(work.account.clone()));
        let run_dir = Some(spec.run_dir(&plan.load(at, arm)?.scenario)?.0.to_string_lossy().into());
        work.journal.started(&Run { run_dir, ..run.clone() }).map(|()| spec)
    });
    let test = match spec {
        Ok(spec) => job.attempt_spec(job.work.part(), test, spec).await,
        Err(error) => TestResult { error: Some(error), ..test },
    };
    work.enter(&record(run, case, manifest.lacks_plugin(arm), test.result.as_ref(), test.error.as_ref()), &test);
}
