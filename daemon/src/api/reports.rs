//! The `Reports` service.

use super::jobs::unknown_job;
use super::{Api, failure, settings_of};
use crate::blocking;
use cowork_proto::v1;
use cowork_proto::v1::render_request::Format;
use cowork_report::{html, junit, markdown};
use cowork_store::report;
use cowork_types::job::TestResult;
use cowork_types::report::{Case, Report};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use tonic::{Request, Response, Status};

/// A run dir that has been pruned leaves a case that is inconclusive.
fn of_job(job: v1::Job, settings: &Settings, scrubber: &Scrubber) -> Result<Report> {
    if job.ended_at_unix_ms.is_none() {
        return Err(Error::runtime(format!("{} has not ended", job.job_id)).hint("Wait for it with `WatchJob`."));
    }
    let (command, pass) = (job.mode().command().into(), job.is_ok());
    let case = |test: v1::TestResult| {
        let dir = test.result.as_ref().and_then(|result| result.run_dir.clone());
        let stored = dir.map(|dir| report::case(dir.as_ref(), settings, scrubber));
        let stored = stored.transpose().unwrap_or_else(|error| Some(Case { error: Some(error), ..Case::default() }));
        let (own, stored) = (Case::from(TestResult::try_from(test)?), stored.unwrap_or_default());
        Ok(Case {
            name: own.name,
            on_lane: own.on_lane,
            error: own.error.or(stored.error),
            source: own.source,
            ..stored
        })
    };
    let eval = job.eval.map(|eval| cowork_store::eval::dir::open(eval.dir.as_ref())).transpose()?.map(Into::into);
    // An eval's runs are not its verdicts: one without the plugin is meant to fail.
    let cases = job.tests.into_iter().filter(|_| eval.is_none()).map(case).collect::<Result<_>>()?;
    let (check, coverage) = (job.check.map(Into::into), job.coverage.map(Into::into));
    let (error, not_run) = (job.error.map(Into::into), job.not_run.into_iter().map(Into::into).collect());
    Ok(Report { command, pass, cases, not_run, error, check, coverage, eval, findings: Vec::new() }.settled())
}

fn render(request: &v1::RenderRequest, job: Option<v1::Job>, settings: &Settings) -> Result<v1::RenderResponse> {
    let (scrubber, mut notes) = (Scrubber::new(settings), Vec::new());
    let report = match (job, request.targets.is_empty()) {
        (Some(job), true) => of_job(job, settings, &scrubber)?,
        (None, false) => report::gather(&request.targets, settings, &mut notes)?,
        _ => return Err(Error::usage("a report needs either `targets` or `job_id`")),
    };
    let content = match request.format() {
        Format::Unspecified => {
            html::render(&report, &settings.cwd, &scrubber, &|recording| report::details(recording, settings))
        }
        Format::Junit => junit::render(&report, &settings.cwd)?,
        Format::Markdown => markdown::render(&report, &settings.cwd),
    };
    Ok(v1::RenderResponse { content, pass: report.pass, notes: notes.into_iter().map(Into::into).collect() })
}

#[tonic::async_trait]
impl v1::reports_server::Reports for Api {
    async fn render(&self, request: Request<v1::RenderRequest>) -> Result<Response<v1::RenderResponse>, Status> {
        let mut request = request.into_inner();
        let settings = settings_of(request.caller.take())?;
        let job = request.job_id.as_ref().map(|id| blocking(|| self.0.jobs.get(id)).ok_or_else(|| unknown_job(id)));
        let job = job.transpose()?;
        Ok(Response::new(blocking(|| render(&request, job, &settings)).map_err(failure)?))
    }
}
