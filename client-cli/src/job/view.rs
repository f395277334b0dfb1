//! Shows a job's events, and gathers its result.

use super::board::Board;
use super::held::Held;
use crate::watcher::Watcher;
use crate::{Context, progress};
use cowork_plan::fs::write_output;
use cowork_report::batch;
use cowork_report::footer::{self, Footer};
use cowork_report::text::line;
use cowork_sdk::v1::job_event::Event;
use cowork_sdk::v1::{self, JobMode, run_event, watch_event};
use cowork_types::job::{Group, JobResult, TestResult};
use cowork_types::result::Outcome;
use cowork_types::{Note, Result};
use futures_util::future::OptionFuture;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

pub struct View<'a> {
    context: &'a Context,
    watcher: &'a Watcher<'a>,
    mode: JobMode,
    is_ablated: bool,
    /// Its runs are many, and its own folder has them. So they are neither shown nor kept.
    is_eval: bool,
    shows_steps: bool,
    is_detached: bool,
    /// The lines of runs that are not alone would mingle, so each run's wait for its end.
    pub holds_output: bool,
    /// By the run's id.
    held: HashMap<String, Held>,
    pub board: Option<Board<'a>>,
    run_began: Option<Instant>,
    /// A job that is started again, with consent, repeats these.
    notes_given: HashSet<Note>,
    pub unconfirmed: Vec<String>,
    /// An eval has been refused for its estimate.
    pub needs_consent: bool,
    tests: Vec<TestResult>,
    groups: Vec<Group>,
}

pub fn announce(context: &Context, runs: u32, paid_runs: u32, is_from_folder: bool) {
    if (runs > 1 || (is_from_folder && runs > 0)) && (paid_runs > 0 || !context.output.is_json) {
        context.output.say(&format!("{paid_runs} of {runs} run(s) will spend on a real model"));
    }
}

impl<'a> View<'a> {
    pub fn new(watcher: &'a Watcher<'a>, request: &v1::JobRequest) -> Self {
        let (context, mode) = (watcher.context, request.mode());
        let is_eval = mode == JobMode::Eval
            || (mode == JobMode::Regrade && request.eval.as_ref().is_none_or(|it| it.scenario.is_none()));
        let is_alone =
            (request.concurrency <= 1 || matches!(mode, JobMode::Run | JobMode::Rerun | JobMode::Record)) && !is_eval;
        Self {
            context,
            watcher,
            mode,
            is_ablated: request.run.as_ref().is_some_and(|run| run.ablate_skill),
            shows_steps: is_alone && !request.detached && !context.output.is_json && !watcher.view.quiet,
            is_detached: request.detached,
            holds_output: false,
            held: HashMap::new(),
            board: None,
            run_began: None,
            notes_given: HashSet::new(),
            unconfirmed: Vec::new(),
            needs_consent: false,
            is_eval,
            tests: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// For a run that has been silent for a while.
    pub fn beat(&self) {
        if let Some(began) = self.run_began.filter(|_| self.shows_steps && !self.holds_output) {
            self.context.output.say(&format!("  … still running after {} s", began.elapsed().as_secs()));
        }
    }

    /// Returns the job's result once it has ended.
    pub async fn take(&mut self, event: v1::JobEvent) -> Result<Option<JobResult>> {
        let (output, Some(kind)) = (&self.context.output, event.event) else { return Ok(None) };
        match kind {
            Event::Note(note) => {
                let note = Note::from(note);
                if self.notes_given.insert(note.clone()) {
                    output.note(&note);
                }
            }
            Event::Planned(planned) => self.planned(planned),
            Event::TestStarted(test) => {
                self.run_began = Some(Instant::now());
                let board = self.board.as_mut().filter(|_| !self.is_eval);
                board.into_iter().for_each(|board| board.started(test.index as usize, &test.name));
                if self.mode == JobMode::Watch {
                    self.say(&format!("{} {}", if test.is_rerun { "rerunning" } else { "running" }, test.file));
                }
            }
            Event::Run(v1::RunEvent { run_id, event: Some(event), .. }) if self.holds_output => {
                self.hold(run_id, event)
            }
            Event::Run(v1::RunEvent { event: Some(run_event::Event::Activity(step)), .. }) if self.shows_steps => {
                progress::activity(output, &step, self.watcher.view.verbose);
            }
            Event::Run(_) => {}
            Event::EvalPlanned(planned) => {
                // A job that is started again, with consent, has said this.
                if !std::mem::replace(&mut self.needs_consent, planned.needs_consent) {
                    cowork_report::eval::text::preview(&planned.into()).iter().for_each(|text| output.say(text));
                }
            }
            Event::EvalProgress(progress) => self.board.iter_mut().for_each(|board| board.show_eval(&progress)),
            Event::TestFinished(test) if self.is_eval => {
                let dir = test.result.and_then(|result| result.run_dir);
                OptionFuture::from(dir.as_deref().map(|dir| self.watcher.archive_gates(dir))).await;
            }
            Event::TestFinished(test) => {
                let test = TestResult::try_from(test)?;
                self.finished(&test).await?;
                let board = self.board.as_mut().filter(|_| !test.not_started);
                board
                    .into_iter()
                    .for_each(|board| board.finished(test.index, &event.tally.clone().unwrap_or_default().into()));
                self.tests
                    .extend((self.mode != JobMode::Watch).then(|| TestResult { transcript: String::new(), ..test }));
            }
            Event::GroupFinished(group) => {
                let group = Group::from(group);
                if group.requested > 1 && !self.watcher.was_interrupted() {
                    output.tell(&batch::repeats(output.style, &group, self.is_ablated));
                }
                self.groups.push(group);
            }
            Event::Watch(watch) => watch.event.into_iter().for_each(|event| self.watched(event)),
            Event::Phase(phase) => {
                self.shows_steps = false;
                if self.mode != JobMode::Check || !(output.is_json || self.watcher.view.quiet) {
                    output.say(&line(&format!("[{}] {phase}", self.mode.command())));
                }
            }
            Event::Finished(job) => {
                self.board = None;
                self.tests.sort_by_key(|test| test.index);
                self.groups.sort_by_key(|group| group.index);
                let (tests, groups) = (std::mem::take(&mut self.tests), std::mem::take(&mut self.groups));
                return Ok(Some(JobResult { tests, groups, ..job.try_into()? }));
            }
        }
        Ok(None)
    }

    fn hold(&mut self, run_id: String, event: run_event::Event) {
        let (held, view) = (self.held.entry(run_id).or_default(), self.watcher.view);
        match event {
            run_event::Event::Note(note) if self.watcher.is_compact && note.level() == v1::note::Level::Notice => {}
            run_event::Event::Note(note) => held.note(note),
            run_event::Event::Activity(step) if self.shows_steps => held.step(step, view.verbose),
            // They explain the wait.
            run_event::Event::Download(_) => held.show_notes(&self.context.output),
            run_event::Event::Started(_) => self.board.iter().for_each(Board::draw),
            _ => {}
        }
    }

    fn planned(&mut self, planned: v1::JobPlanned) {
        let v1::JobPlanned { runs, paid_runs, from_folder, unconfirmed, concurrency, not_run } = planned;
        self.holds_output = concurrency > 1 && !self.context.output.is_json && !self.is_detached;
        let is_said = !std::mem::replace(&mut self.unconfirmed, unconfirmed).is_empty();
        match self.mode {
            JobMode::Rerun | JobMode::Critique | JobMode::Check | JobMode::Eval | JobMode::Regrade => {}
            _ if is_said || (self.mode == JobMode::Watch && paid_runs == 0) => {}
            _ => announce(self.context, runs, paid_runs, from_folder),
        }
        // They come first, so that what has failed stays on the screen.
        let (output, not_run) = (&self.context.output, not_run.into_iter().filter(|_| self.unconfirmed.is_empty()));
        output.tell_all(not_run.map(|test| batch::not_run(output.style, &test.into())));
        let is_batch = runs > 1
            && self.unconfirmed.is_empty()
            && ![JobMode::Watch, JobMode::Critique, JobMode::Check].contains(&self.mode);
        self.board = (is_batch && !self.watcher.view.quiet)
            .then(|| Board::new(&self.context.output, runs, self.mode != JobMode::Record));
    }

    async fn finished(&mut self, test: &TestResult) -> Result<()> {
        let Context { output, settings, .. } = self.context;
        let is_watched = self.mode == JobMode::Watch;
        let footer = Footer { is_quiet: self.watcher.view.quiet, marks_stale: is_watched, ..output.footer(settings) };
        self.run_began = None;
        let mut held = test.run_id.as_ref().and_then(|id| self.held.remove(id)).unwrap_or_default();
        let is_among_others = self.holds_output && self.shows_steps;
        // Other runs have spoken since its `[status]` line.
        if let Some(id) = test.run_id.as_ref().filter(|_| is_among_others && test.outcome() != Outcome::Passed) {
            output.tell(&line(&format!("{} ({id}):", test.full_name())));
        }
        held.show_notes(output);
        if let Some(result) = &test.result {
            held.show_steps(output, result);
            self.watcher.archive_gates(&result.out_dir).await;
            match test.error.as_ref().filter(|_| result.partial == Some(true)) {
                Some(error) => {
                    let place = Note::Notice(format!("the partial run is in {}", result.out_dir));
                    output.notes(Some(place).filter(|_| !self.watcher.is_compact).as_slice());
                    output.tell_all(footer.stopped(result, error));
                }
                None => {
                    let words = footer::transcript(result, &test.transcript, test.reply.as_deref());
                    output.tell_all(words.filter(|_| !footer.is_quiet).into_iter().chain(footer.lines(result)));
                }
            }
        }
        output.notes(&test.notes);
        if (test.variant.is_some() || test.lane.is_some()) && !test.not_started {
            output.tell(&line(&format!("  that was {}", test.full_name())));
        }
        if let Some(cassette) = &test.cassette {
            cassette.text.iter().try_for_each(|text| write_output(&cassette.file, text))?;
            output.tell(&line(&format!("recorded {}, with {} file(s)", cassette.file.display(), cassette.artifacts)));
        }
        // The error that ends a job is given at its end, and a critique reports its own.
        let is_told_later = test.ends_job || test.not_started || self.mode == JobMode::Critique;
        match &test.error {
            Some(error) if is_watched => drop(output.failure(error)),
            Some(error) if !is_told_later && !self.watcher.was_interrupted() => output.complain(error),
            None if is_watched => output.results(test.outcome() == Outcome::Passed, &test.result, ()),
            _ => {}
        }
        Ok(())
    }

    fn watched(&mut self, event: watch_event::Event) {
        match event {
            watch_event::Event::Superseded(run) => {
                self.say(&format!("{} is cancelled: {} changed", run.file, run.changed))
            }
            watch_event::Event::Idle(watch_event::Idle { passing, failing, stale }) => {
                let stale = if stale > 0 { format!(", {stale} stale") } else { String::new() };
                self.say(&format!("{passing} passing, {failing} failing{stale}; waiting for changes"));
            }
            watch_event::Event::Refused(error) => {
                self.unconfirmed.clear();
                self.context.output.complain(&error.into());
            }
        }
    }

    fn say(&self, text: &str) {
        self.context.output.say(&format!("[watch] {}", line(text)));
    }
}
