//! `cowork cancel`

use crate::Context;
use crate::connection::{self, refused};
use crate::output::Exit;
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_types::{Error, Result};
use serde_json::json;

/// Returns once the run, or each of the job's runs, has been stored.
pub fn run(context: &Context, target: &str) -> Result<Exit> {
    connection::block_on(async {
        if target.starts_with("job_") {
            let client =
                connection::find(context).await?.ok_or_else(|| Error::usage(format!("{target} is not running")))?;
            client.jobs().cancel_job(v1::CancelJobRequest { job_id: target.into() }).await.map_err(refused)?;
            super::jobs::wait(&client, target).await?;
            context.output.tell(&line(&format!("cancelled {target}")));
            context.output.envelope(true, json!({"jobId": target}));
            return Ok(Exit::OK);
        }
        let (client, run) = super::status::running(context, target).await?.ok_or_else(|| {
            Error::usage(format!("{target} is not running")).hint("`cowork status` lists the runs that are.")
        })?;
        let scope = Some(v1::Scope { run_id: Some(run.run_id.clone()), project: None });
        let mut statuses =
            client.runs().watch_status(v1::WatchRequest { scope, after: None }).await.map_err(refused)?.into_inner();
        client.runs().cancel_run(v1::CancelRunRequest { run_id: run.run_id.clone() }).await.map_err(refused)?;
        while statuses.message().await.map_err(refused)?.is_some() {}
        context.output.tell(&line(&format!("cancelled {}", run.run_id)));
        context.output.envelope(true, json!({"runId": run.run_id, "runDir": run.run_dir}));
        Ok(Exit::OK)
    })
}
