//! Starts a job in the daemon, and follows it to its end or leaves it there.

mod board;
pub mod flags;
mod held;
mod view;

pub use view::announce;

use crate::connection::{self, refused};
use crate::lines::Lines;
use crate::output::Exit;
use crate::terminal::write_out;
use crate::watcher::{Following, Watcher};
use cowork_report::batch;
use cowork_report::envelope;
use cowork_report::text::line;
use cowork_sdk::v1::job_event::Event;
use cowork_sdk::v1::{self, JobMode, run_event};
use cowork_store::suite::spending::found_in_subfolder;
use cowork_types::job::{JobResult, NotRun};
use cowork_types::json::{merged, present};
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use indexmap::IndexMap;
use serde_json::json;
use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;
use view::View;

const HEARTBEAT_MS: u64 = 30_000;

/// A job that gives each of its runs what `run` holds.
pub fn request(mode: JobMode, targets: &[impl AsRef<Path>], mut run: v1::RunRequest) -> v1::JobRequest {
    let targets = targets.iter().map(|target| target.as_ref().to_string_lossy().into()).collect();
    v1::JobRequest { caller: run.caller.take(), mode: mode.into(), targets, run: Some(run), ..Default::default() }
}

/// A job of the one scenario that `run` holds.
pub fn of_flags(mode: JobMode, run: v1::RunRequest) -> v1::JobRequest {
    request(mode, &[] as &[&str], run)
}

impl Watcher<'_> {
    /// Only a person at a terminal is asked, and anything but a yes is a no.
    async fn consents(&self, question: &str) -> bool {
        let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if !is_attended || self.context.settings.get(Var::Ci).is_some() {
            return false;
        }
        self.context.output.say(&format!("{question} [y/N]"));
        let mut lines = Lines::new();
        tokio::select! {
            typed = lines.read("", false) => ["y", "yes"].contains(&&*typed.unwrap_or_default().trim().to_lowercase()),
            () = self.interrupted() => false,
        }
    }

    async fn start_job(&self, request: v1::JobRequest) -> Result<Following<'_, v1::JobEvent>> {
        let client = connection::connect(self.context).await?;
        let events = client.jobs().run_job(request).await.map_err(refused)?.into_inner();
        Ok(self.follow(client, events))
    }

    /// Shows the job until it ends. `None` if `leaves` says that an event is enough.
    async fn show_job(
        &self,
        mut request: v1::JobRequest,
        mut leaves: impl FnMut(&v1::JobEvent) -> bool,
    ) -> Result<Option<JobResult>> {
        let (settings, mut view) = (&self.context.settings, View::new(self, &request));
        let pause = settings.duration(Var::Heartbeat, HEARTBEAT_MS)?;
        let (beats, pause) = (settings.get(Var::NoHeartbeat).is_none(), pause.max(Duration::from_millis(1)));
        let mut batch_beats = tokio::time::interval_at(tokio::time::Instant::now() + pause, pause);
        batch_beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut job = self.start_job(request.clone()).await?;
        loop {
            job.shows_notes = !view.holds_output;
            let (has_open_gates, has_board) = (job.open_gates > 0, view.board.is_some());
            let event = tokio::select! {
                event = job.next() => event?,
                () = tokio::time::sleep(pause), if beats && !has_open_gates && !has_board => {
                    view.beat();
                    continue;
                }
                _ = batch_beats.tick(), if beats && has_board => {
                    view.board.iter().for_each(board::Board::beat);
                    continue;
                }
            };
            let is_enough = leaves(&event);
            match view.take(event).await? {
                Some(_) if view.needs_consent && self.consents("Start it?").await => {
                    request.allow_spending = true;
                    job = self.start_job(request.clone()).await?;
                }
                Some(_)
                    if !view.unconfirmed.is_empty()
                        && self
                            .consents(&format!("{}\nStart them?", line(&found_in_subfolder(&view.unconfirmed))))
                            .await =>
                {
                    request.confirmed.clone_from(&view.unconfirmed);
                    job = self.start_job(request.clone()).await?;
                }
                None if !is_enough => {}
                ended => return Ok(ended),
            }
        }
    }

    /// Runs a job to its end, and enters its tests in the reports. The error is for one that was refused as a whole.
    pub async fn run_job(&self, request: v1::JobRequest) -> Result<JobResult> {
        let job = self.show_job(request, |_| false).await?.unwrap_or_default();
        job.tests.iter().for_each(|test| self.context.output.ledger.enter(|| test.clone().into()));
        self.context.output.ledger.edit(|report| report.not_run.clone_from(&job.not_run));
        if let Some(coverage) = job.coverage.as_ref().filter(|_| !job.tests.is_empty()) {
            self.context.output.tell_all(cowork_report::views::check::coverage(coverage));
            self.context.output.ledger.edit(|report| report.coverage = Some(coverage.clone()));
        }
        job.error
            .clone()
            .filter(|_| job.tests.is_empty() && job.check.is_none() && job.eval.is_none())
            .map_or(Ok(job), Err)
    }

    /// For `run` and `skill`.
    pub async fn run_batch(&self, request: v1::JobRequest) -> Result<Exit> {
        if request.detached {
            return self.detach(request).await;
        }
        let (output, job) = (&self.context.output, self.run_job(request).await?);
        output.tell_all(batch::lanes(output.style, &job.tests));
        output.tell_all(job.has_score().then(|| batch::final_score(&job.tally)));
        if let Some(error) = &job.error {
            return Ok(output.failure_after(error, job.completed(), envelope::batch(&job)));
        }
        output.tell_all(
            job.groups.iter().filter(|_| job.matrix_cells.is_some()).map(|group| batch::cell(output.style, group)),
        );
        output.results(job.pass, job.completed(), envelope::batch(&job));
        Ok(Exit::passing(job.pass))
    }

    /// Stays only for whatever could refuse the job. Plain runs are all queued at once, and their ids are printed. Any other
    /// job starts its runs as it goes, and its own id is printed.
    pub async fn detach(&self, request: v1::JobRequest) -> Result<Exit> {
        let is_plain = request.mode() == JobMode::Run
            && request.repeat.is_none()
            && request.matrix.is_none()
            && request.coverage.is_none();
        let names_runs = is_plain && request.concurrency == 0;
        let (mut job_id, mut awaited, mut dirs, mut refusal) = (String::new(), None, IndexMap::new(), None);
        let mut not_run = Vec::new();
        let has_begun = |event: &v1::JobEvent| {
            job_id.clone_from(&event.job_id);
            match &event.event {
                Some(Event::Planned(it)) if it.unconfirmed.is_empty() => {
                    not_run = Vec::from_iter(it.not_run.iter().cloned().map(NotRun::from));
                    awaited = Some(if names_runs { it.runs } else { 0 })
                }
                Some(Event::TestStarted(test)) => drop(dirs.insert(test.run_id.clone(), None)),
                Some(Event::Run(v1::RunEvent { run_id, event: Some(event), .. })) => {
                    dirs.extend(run_dir(event).map(|dir| (run_id.clone(), Some(dir.to_owned()))));
                }
                Some(Event::TestFinished(test)) if test.result.is_none() => {
                    refusal = refusal.take().or(test.error.clone());
                    awaited = awaited.map(|count: u32| count.saturating_sub(1));
                }
                _ => {}
            }
            awaited.is_some_and(|count| dirs.values().flatten().count() >= count as usize)
        };
        let ended =
            self.show_job(v1::JobRequest { detached: true, queue_all: names_runs, ..request }, has_begun).await?;
        let (output, started) = (&self.context.output, Vec::from_iter(dirs.iter().filter(|(_, dir)| dir.is_some())));
        let runs = Vec::from_iter(started.iter().map(|(id, dir)| json!({"runId": id, "runDir": dir})));
        started.iter().filter(|_| !output.is_json).for_each(|(id, _)| write_out(id));
        // The runs that have started go on, and the caller needs their ids.
        if let Some(error) = refusal.map(Error::from).or(ended.and_then(|job| job.error)) {
            return Ok(output.failure_after(&error, [], json!({"runs": runs})));
        } else if !names_runs && !output.is_json {
            write_out(&job_id);
        }
        let only = runs.first().filter(|_| runs.len() == 1).cloned().unwrap_or_default();
        let rest = json!({"runs": runs, "jobId": job_id, "notRun": Some(not_run).filter(|all| !all.is_empty())});
        output.envelope(true, merged([json!({"detached": true}), only, present(rest)]));
        Ok(Exit::OK)
    }
}

fn run_dir(event: &run_event::Event) -> Option<&str> {
    match event {
        run_event::Event::Started(v1::RunStarted { run_dir, .. })
        | run_event::Event::Queued(v1::RunQueued { run_dir, .. }) => Some(run_dir),
        _ => None,
    }
}
