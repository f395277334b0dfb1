//! The mode `rerun`. A recording that is refused stops none of the others.

use super::job::{Job, not_started};
use super::parallel::{self, Runs};
use crate::launch;
use cowork_proto::v1;
use cowork_store::rerun::{self, accept};
use cowork_store::suite;
use cowork_store::suite::affected::Candidate;
use cowork_store::suite::spending::Planned;
use cowork_types::job::TestResult;
use cowork_types::result::{Outcome, RunResult};
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};

pub async fn run(job: &Job) -> Result<bool> {
    let template = job.template();
    let request = v1::RunRequest { rerun: Some(template.rerun.clone().unwrap_or_default()), ..template };
    let (options, mut recordings) = (launch::rerun_options(&request).unwrap_or_default(), Vec::new());
    for target in &job.request.targets {
        recordings
            .extend(job.noting(|notes| suite::recordings(target, options.session.as_deref(), &job.settings, notes))?);
    }
    if options.accepts
        && request.rerun.as_ref().is_some_and(|flags| flags.assert_from.is_some())
        && recordings.len() > 1
    {
        return Err(Error::usage("--assert-from with --accept would give every cassette the same scenario"));
    }
    let describe = |file: &PathBuf| Candidate::of_recording(file, &options, &job.settings);
    let (recordings, not_run) =
        job.noting(|notes| job.selection().apply((&job.targets(), recordings), describe, &job.settings, notes))?;
    let claims = Vec::from_iter(recordings.iter().map(|file| parallel::claim(job, file, &request)));
    let runs = Runs::new(job, recordings.len(), |a, b| claims[a].conflicts_with(&claims[b]));
    let planned = Planned::new(&job.targets(), recordings.iter().map(|file| (&**file, false)), 1, &job.settings);
    job.begin(&Planned { at_once: runs.at_once(), not_run, ..planned });

    let one = async |index: usize| {
        let file = &recordings[index];
        let test = TestResult {
            index,
            group: index,
            name: file.to_string_lossy().into(),
            file: file.clone(),
            ..Default::default()
        };
        let mut test = match job.is_cancelled() {
            true => not_started(test),
            false => job.attempt_claiming(&claims[index], test, request.clone()).await,
        };
        if let Some(result) = test.completed() {
            let mut notes = Vec::new();
            let error = options.accepts.then(|| accept(job, &options, file, result, &mut notes)).and_then(Result::err);
            (test.name, test.error, test.notes) = (result.scenario.clone(), error, notes);
        }
        test.ends_job = recordings.len() == 1 && test.error.is_some();
        job.report(&test);
        (test.outcome(), test.error)
    };
    let done = runs.each(one).await;
    let pass = done.iter().all(|(outcome, _)| *outcome == Outcome::Passed);
    match done.into_iter().find_map(|(_, error)| error) {
        Some(_) if job.is_cancelled() => Err(Error::cancelled()),
        error => error.map_or(Ok(pass), Err),
    }
}

/// A rerun that fails all the same leaves its cassette alone.
fn accept(job: &Job, options: &rerun::Options, file: &Path, result: &RunResult, notes: &mut Vec<Note>) -> Result<()> {
    let shown = file.display();
    if !result.verdict.pass {
        notes.push(Note::Warning(format!("{shown} is left as it is: the rerun fails for more than its differences")));
        return Ok(());
    }
    let is_changed = accept::store(file, options, result, &crate::timestamp(), &job.settings, notes)?;
    notes.push(Note::Notice(match is_changed {
        true => format!("accepted: {shown} holds today's results"),
        false => format!("{shown} holds today's results already"),
    }));
    Ok(())
}
