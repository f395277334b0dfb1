//! The `Jobs` service.

use super::streams::{Events, out_of_range};
use super::{Api, failure, real_folder, refusal, settings_of, stopping};
use crate::blocking;
use crate::jobs::{self, Subscription};
use cowork_proto::v1;
use cowork_proto::v1::job_event::Event;
use futures_util::{StreamExt, stream};
use tonic::{Code, Request, Response, Status};

type Reply<T> = Result<Response<T>, Status>;

pub fn unknown_job(id: &str) -> Status {
    refusal(Code::NotFound, format!("the daemon knows no job {id}"))
}

impl Api {
    fn start(&self, mut request: v1::JobRequest) -> Result<Subscription, Status> {
        let settings = settings_of(request.caller.take())?;
        let work = self.0.workload.admit().ok_or_else(stopping)?;
        Ok(jobs::start(&self.0, request, settings, work).map_err(failure)?)
    }

    fn job(&self, id: &str) -> Result<v1::Job, Status> {
        blocking(|| self.0.jobs.get(id)).ok_or_else(|| unknown_job(id))
    }
}

#[tonic::async_trait]
impl v1::jobs_server::Jobs for Api {
    type RunJobStream = Events<v1::JobEvent>;
    type WatchJobStream = Events<v1::JobEvent>;

    async fn run_job(&self, request: Request<v1::JobRequest>) -> Reply<Self::RunJobStream> {
        let step = async |mut job: Subscription| Some((Ok(job.next().await?), job));
        Ok(Response::new(stream::unfold(self.start(request.into_inner())?, step).boxed()))
    }

    async fn start_job(&self, request: Request<v1::JobRequest>) -> Reply<v1::Job> {
        let mut job = self.start(v1::JobRequest { detached: true, ..request.into_inner() })?;
        while let Some(v1::JobEvent { job_id, event, .. }) = job.next().await {
            match event {
                Some(Event::Planned(planned)) if planned.unconfirmed.is_empty() => {
                    return self.job(&job_id).map(Response::new);
                }
                Some(Event::Finished(refused)) => return Err(refused.error.unwrap_or_default().into()),
                _ => {}
            }
        }
        Err(stopping())
    }

    async fn watch_job(&self, request: Request<v1::WatchJobRequest>) -> Reply<Self::WatchJobStream> {
        let v1::WatchJobRequest { job_id, after } = request.into_inner();
        let Some(reader) = self.0.jobs.events(&job_id, after) else {
            let job = v1::Job { tests: Vec::new(), groups: Vec::new(), ..self.job(&job_id)? };
            let elsewhere =
                || refusal(Code::FailedPrecondition, format!("{job_id} is in the hands of a daemon that is stopping"));
            let at_unix_ms = job.ended_at_unix_ms.ok_or_else(elsewhere)?;
            let seq = after.unwrap_or_default().saturating_add(1);
            let last = v1::JobEvent { job_id, seq, at_unix_ms, event: Some(Event::Finished(job)), tally: None };
            return Ok(Response::new(stream::iter([Ok(last)]).boxed()));
        };
        let step = async |reader: Option<crate::hub::Reader<v1::JobEvent>>| {
            let mut reader = reader?;
            let event = reader.next().await?.map_err(|_| out_of_range());
            let rest = event.is_ok().then_some(reader);
            Some((event, rest))
        };
        Ok(Response::new(stream::unfold(Some(reader), step).boxed()))
    }

    async fn cancel_job(&self, request: Request<v1::CancelJobRequest>) -> Reply<v1::CancelJobResponse> {
        let id = &request.get_ref().job_id;
        match self.0.jobs.cancel(id) {
            true => Ok(Response::new(v1::CancelJobResponse {})),
            false => Err(refusal(Code::NotFound, format!("{id} is not running"))),
        }
    }

    async fn get_job(&self, request: Request<v1::GetJobRequest>) -> Reply<v1::Job> {
        self.job(&request.get_ref().job_id).map(Response::new)
    }

    async fn list_jobs(&self, request: Request<v1::ListJobsRequest>) -> Reply<v1::ListJobsResponse> {
        let v1::ListJobsRequest { project, include_ended } = request.into_inner();
        let (project, mut jobs) = blocking(|| (project.map(real_folder), self.0.jobs.list()));
        jobs.retain(|job| include_ended || job.ended_at_unix_ms.is_none());
        jobs.retain(|job| project.as_ref().is_none_or(|wanted| std::path::Path::new(&job.project).starts_with(wanted)));
        Ok(Response::new(v1::ListJobsResponse { jobs }))
    }
}
