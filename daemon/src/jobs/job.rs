//! What every mode does: it announces its plan, starts runs, and reports each test and the end.

use super::owner::Owner;
use super::registry::{self, Active};
use super::stored::Writer;
use crate::claims::Claim;
use crate::run::RunSpec;
use crate::workload::Work;
use crate::{Daemon, launch, lock};
use cowork_proto::v1::job_event::Event;
use cowork_proto::v1::{self, JobMode, run_event};
use cowork_store::suite::spending::{Planned, found_in_subfolder};
use cowork_store::suite::{Selection, Shard};
use cowork_types::error::Context;
use cowork_types::job::{Group, Tally, TestResult};
use cowork_types::result::{Outcome, RunResult};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result, json};
use futures_util::{StreamExt, stream};
use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

const MAX_NOTES_OF_RUNS: usize = 30;

pub struct Job {
    pub daemon: Arc<Daemon>,
    pub request: v1::JobRequest,
    pub settings: Settings,
    pub scrubber: Scrubber,
    pub work: Work,
    pub id: String,
    active: Arc<Active>,
    owner: Owner,
    /// `None` until it is planned, so that refused jobs push no others out.
    file: RefCell<Option<Writer>>,
    tally: RefCell<Tally>,
    notes_of_runs: RefCell<HashSet<String>>,
    /// For coverage: each run that has ended, after the plugins and skills that it had.
    pub covered: RefCell<Vec<(Vec<PathBuf>, RunResult)>>,
}

/// Has up to `limit` under way, and a slow one holds up none of the others.
pub async fn in_order<T>(work: impl Iterator<Item = impl Future<Output = T>>, limit: usize) -> Vec<T> {
    let numbered = work.enumerate().map(async |(index, work)| (index, work.await));
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(limit).collect().await;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

pub fn not_started(test: TestResult) -> TestResult {
    TestResult {
        error: Some(Error::runtime("it was not started, because the batch ended early")),
        not_started: true,
        ..test
    }
}

fn now() -> u64 {
    crate::epoch_ms().unsigned_abs()
}

impl Job {
    pub fn new(daemon: Arc<Daemon>, request: v1::JobRequest, settings: Settings, work: Work, owner: Owner) -> Self {
        let (id, scrubber) = (registry::new_id(), Scrubber::new(&settings));
        let summary = v1::Job {
            job_id: id.clone(),
            mode: request.mode.max(JobMode::Run.into()),
            project: settings.cwd.to_string_lossy().into(),
            targets: request.targets.iter().map(|target| scrubber.text(target).into()).collect(),
            started_at_unix_ms: now(),
            ..v1::Job::default()
        };
        let active = daemon.jobs.admit(summary, work.cancel.clone());
        Self {
            daemon,
            request,
            settings,
            scrubber,
            work,
            id,
            active,
            owner,
            file: RefCell::default(),
            tally: RefCell::default(),
            notes_of_runs: RefCell::default(),
            covered: RefCell::default(),
        }
    }

    pub fn targets(&self) -> Vec<PathBuf> {
        self.request.targets.iter().map(Into::into).collect()
    }

    pub fn selection(&self) -> Selection<'_> {
        let shard = self.request.shard.map(|shard| Shard { index: shard.index as usize, count: shard.count as usize });
        Selection { shard, changed_since: self.request.changed_since.as_deref() }
    }

    pub fn concurrency(&self) -> usize {
        self.request.concurrency.clamp(1, 1 << 20) as usize
    }

    /// What each of its runs is given.
    pub fn template(&self) -> v1::RunRequest {
        v1::RunRequest { caller: None, detached: self.request.detached, ..self.request.run.clone().unwrap_or_default() }
    }

    pub fn is_cancelled(&self) -> bool {
        self.work.cancel.is_cancelled()
    }

    pub fn emit(&self, event: Event) {
        let tally = matches!(event, Event::TestFinished(_)).then(|| self.tally.borrow().clone().into());
        let seq = self.active.events.last() + 1;
        let event = v1::JobEvent { job_id: self.id.clone(), seq, at_unix_ms: now(), event: Some(event), tally };
        self.active.events.push(|_| event.clone());
        self.owner.send(event);
    }

    /// Lets `work` add notes, and gives each of them once, however the work ends.
    pub fn noting<T>(&self, work: impl FnOnce(&mut Vec<Note>) -> T) -> T {
        let (mut notes, mut given) = (Vec::new(), HashSet::new());
        let outcome = work(&mut notes);
        notes.iter().filter(|note| given.insert(*note)).for_each(|note| self.note(note));
        outcome
    }

    pub fn note(&self, note: &Note) {
        self.emit(Event::Note(self.shown(note)));
    }

    fn shown(&self, note: &Note) -> v1::Note {
        note.map(|message| self.scrubber.text(&self.settings.shorten(message)).into()).into()
    }

    /// The files that spend, and that the user has neither named nor consented to.
    pub fn unconfirmed(&self, planned: &Planned) -> Vec<String> {
        let v1::JobRequest { confirm_spending, allow_spending, confirmed, .. } = &self.request;
        let files = if *confirm_spending { &planned.paid } else { &planned.unnamed };
        files.iter().filter(|file| !allow_spending && !confirmed.contains(file)).cloned().collect()
    }

    pub fn require_consent(&self, planned: &Planned) -> Result<()> {
        let unconfirmed = self.unconfirmed(planned);
        if unconfirmed.is_empty() {
            return Ok(());
        }
        let refusal = match self.request.confirm_spending {
            true => Error::usage(format!("nothing was started, since this would spend: {}", listing(&unconfirmed))),
            false => Error::usage(format!("nothing was started, since {}", found_in_subfolder(&unconfirmed)))
                .hint("Pass --yes to start them too, or name their folder or file."),
        };
        self.announce(planned, unconfirmed);
        Err(refusal)
    }

    pub fn announce(&self, planned: &Planned, unconfirmed: Vec<String>) {
        let Planned { runs, paid_runs, is_from_folder: from_folder, at_once: concurrency, .. } = *planned;
        let not_run = self.not_run(planned);
        self.emit(Event::Planned(v1::JobPlanned { runs, paid_runs, from_folder, unconfirmed, concurrency, not_run }));
    }

    fn not_run(&self, planned: &Planned) -> Vec<v1::NotRun> {
        planned.not_run.iter().map(|test| test.scrubbed(&self.scrubber).into()).collect()
    }

    /// Everything that could refuse the job as a whole has been checked.
    pub fn begin(&self, planned: &Planned) {
        let runs = if self.request.mode() == JobMode::Watch { 0 } else { planned.runs };
        self.tally.borrow_mut().not_started = runs;
        self.tally.borrow_mut().not_run = planned.not_run.len() as u32;
        self.update(|job| job.not_run = self.not_run(planned));
        self.update(|job| (job.planned_runs, job.tally) = (runs, Some(self.tally.borrow().clone().into())));
        let created = Writer::create(&self.daemon.jobs.dir, &self.id);
        *self.file.borrow_mut() = created.inspect_err(|error| tracing::warn!(%error, "cannot keep the job")).ok();
        let summary = lock(&self.active.summary).clone();
        self.store(&summary);
        self.announce(planned, Vec::new());
    }

    pub fn update(&self, change: impl FnOnce(&mut v1::Job)) {
        change(&mut lock(&self.active.summary));
    }

    /// A full disk must not keep a result from the client. The job then reads as one that died.
    fn store(&self, part: &v1::Job) {
        let mut file = self.file.borrow_mut();
        if let Some(Err(error)) = file.as_mut().map(|file| file.append(part)) {
            tracing::warn!(%error, "cannot keep the job");
            *file = None;
        }
    }

    /// Runs `test`, and passes its events on. It is not reported yet.
    pub async fn attempt(&self, test: TestResult, request: v1::RunRequest) -> TestResult {
        self.attempt_as(self.work.part(), self.settings.clone(), test, request).await
    }

    /// The same, for a run whose claim is made now, and so before those of the job's later runs.
    pub async fn attempt_claiming(&self, claim: &Claim, test: TestResult, request: v1::RunRequest) -> TestResult {
        let request = v1::RunRequest { scenario: test.file.to_string_lossy().into(), ..request };
        match launch::spec(request, self.settings.clone()) {
            Ok(spec) => {
                let ticket = Some(self.daemon.claims.enter(&spec.session_id, claim.clone())).into();
                self.attempt_spec(self.work.part(), test, RunSpec { ticket, ..spec }).await
            }
            Err(error) => TestResult { error: Some(error), ..test },
        }
    }

    /// The same, for a run that is cancelled on its own or has other settings.
    pub async fn attempt_as(
        &self,
        work: Work,
        settings: Settings,
        test: TestResult,
        request: v1::RunRequest,
    ) -> TestResult {
        let request = v1::RunRequest { scenario: test.file.to_string_lossy().into(), ..request };
        match launch::spec(request, settings) {
            Ok(spec) => self.attempt_spec(work, test, spec).await,
            Err(error) => TestResult { error: Some(error), ..test },
        }
    }

    /// The same, for a run that the API has no request for.
    pub async fn attempt_spec(&self, work: Work, mut test: TestResult, spec: RunSpec) -> TestResult {
        test.error = self.follow(work, &mut test, spec).await.err();
        test
    }

    async fn follow(&self, work: Work, test: &mut TestResult, spec: RunSpec) -> Result<()> {
        let (file, is_rerun, cancel) =
            (spec.scenario.to_string_lossy().into(), spec.rerun.is_some(), work.cancel.clone());
        let folders = self.request.coverage.map(|_| spec.plugins_and_skills().unwrap_or_default());
        let (run_id, mut events) = launch::start(&self.daemon, spec, work, Some(self.id.clone()), None);
        let (index, name) = (test.index as u32, self.scrubber.text(&test.name).into());
        self.emit(Event::TestStarted(v1::TestStarted { index, name, file, run_id: run_id.clone(), is_rerun }));
        test.run_id = Some(run_id.clone());
        let finished = loop {
            match events.next().await {
                Some(Ok(v1::RunEvent { event: Some(run_event::Event::Finished(finished)), .. })) => break finished,
                // A check's runs are its own business.
                Some(Ok(v1::RunEvent { ref event, .. }))
                    if self.request.mode() == JobMode::Check
                        && !matches!(event, Some(run_event::Event::Download(_))) => {}
                // A thousand runs would give the same one.
                Some(Ok(v1::RunEvent { event: Some(run_event::Event::Note(note)), .. }))
                    if self.request.mode() == JobMode::Eval =>
                {
                    let mut given = self.notes_of_runs.borrow_mut();
                    if note.level() != v1::note::Level::Notice
                        && given.len() < MAX_NOTES_OF_RUNS
                        && given.insert(note.message.clone())
                    {
                        self.note(&note.into());
                    }
                }
                Some(Ok(event)) => self.emit(Event::Run(event)),
                Some(Err(_)) => events.skip_gap(),
                None => {
                    let refusal = self.daemon.hub.status(&run_id).and_then(|status| status.failure);
                    return Err(
                        refusal.map_or(Error::runtime("the run was refused; see `cowork daemon logs`"), Into::into)
                    );
                }
            }
            cancel.run_until_cancelled(self.owner.ready()).await;
        };
        test.result = Some(json::parse(&finished.result_json).cannot("read the run's result")?);
        self.covered.borrow_mut().extend(folders.and_then(|folders| Some((folders, test.result.clone()?))));
        (test.transcript, test.reply) = (finished.transcript, finished.reply);
        finished.stopped.map_or(Ok(()), |stopped| Err(stopped.into()))
    }

    pub fn report(&self, test: &TestResult) {
        if !test.not_started {
            self.tally.borrow_mut().count(test.result.as_ref(), test.error.as_ref());
        }
        let scrub = |text: &String| self.scrubber.text(text).into_owned();
        let sent = v1::TestResult {
            name: scrub(&test.name),
            variant: test.variant.as_ref().map(scrub),
            error: test.error.clone().map(|error| self.scrubber.error(error).into()),
            notes: test.notes.iter().map(|note| self.shown(note)).collect(),
            ..test.into()
        };
        let tally = Some(v1::Tally::from(self.tally.borrow().clone()));
        self.update(|job| job.tally.clone_from(&tally));
        if self.request.mode() != JobMode::Watch {
            let cassette = sent.cassette.clone().map(|cassette| v1::WrittenCassette { text: None, ..cassette });
            let brief = v1::TestResult {
                result_json: String::new(),
                transcript: String::new(),
                reply: None,
                cassette,
                ..sent.clone()
            };
            self.store(&v1::Job { tests: vec![brief], tally, ..v1::Job::default() });
        }
        self.emit(Event::TestFinished(sent));
    }

    /// For a mode whose tally counts something other than runs.
    pub fn count(&self, outcome: Outcome) {
        let tally = &mut *self.tally.borrow_mut();
        tally.not_started = tally.not_started.saturating_sub(1);
        *match outcome {
            Outcome::Passed => &mut tally.passed,
            Outcome::Failed => &mut tally.failed,
            Outcome::Inconclusive => &mut tally.inconclusive,
        } += 1;
        self.update(|job| job.tally = Some(tally.clone().into()));
    }

    pub fn report_group(&self, group: Group) {
        let (scenario, error) =
            (self.scrubber.text(&group.scenario).into(), group.error.map(|it| self.scrubber.error(it)));
        let group = v1::TestGroup::from(Group { scenario, error, ..group });
        self.store(&v1::Job { groups: vec![group.clone()], ..v1::Job::default() });
        self.emit(Event::GroupFinished(group));
    }

    /// The work is released first, so that whoever hears of the end finds the daemon idle.
    pub fn end(self, outcome: Result<bool>) {
        let mut job = lock(&self.active.summary).clone();
        job.set_outcome(match outcome {
            Ok(true) if self.tally.borrow().is_idle() => v1::Outcome::NotRun,
            Ok(true) => v1::Outcome::Passed,
            _ if let Some(eval) = &job.eval => eval.outcome(),
            Ok(false) if job.coverage.is_some() && self.tally.borrow().inconclusive == 0 => v1::Outcome::Failed,
            _ if self.tally.borrow().failed > 0 => v1::Outcome::Failed,
            _ => v1::Outcome::Inconclusive,
        });
        (job.ended_at_unix_ms, job.error) = (Some(now()), outcome.err().map(|error| self.scrubber.error(error).into()));
        self.store(&v1::Job { targets: Vec::new(), not_run: Vec::new(), ..job.clone() });
        self.daemon.jobs.release(&self.id);
        let Self { work, active, owner, id, .. } = self;
        drop(work);
        let seq = active.events.last() + 1;
        let event = v1::JobEvent { job_id: id, seq, at_unix_ms: now(), event: Some(Event::Finished(job)), tally: None };
        active.events.push(|_| event.clone());
        active.events.close();
        owner.send(event);
    }
}
