//! The status of a run that no daemon has in hand, from its `status.json`.

use crate::Context;
use crate::folder_events::FolderEvents;
use crate::output::Exit;
use crate::terminal::write_json;
use cowork_report::views::status as render;
use cowork_store::run_dir::RunDir;
use cowork_store::run_dir::status::{freshness, read, wait_limit};
use cowork_types::Result;
use cowork_types::views::status::{OneRun, Status};
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

const STALE: Exit = Exit(3);

pub fn show_one(context: &Context, status: Status, is_stale: bool) -> Exit {
    let exit = context.output.say_own_view(status.is_ok() && !is_stale, &OneRun::new(status, is_stale), render::one);
    if is_stale { STALE } else { exit }
}

pub fn show(context: &Context, dir: &RunDir) -> Result<Exit> {
    match read(dir) {
        Ok(status) => {
            let is_stale = freshness(&status, &context.settings)? == Some(Duration::ZERO);
            Ok(show_one(context, status, is_stale))
        }
        Err(error) => Ok(context.output.failure(&error).min(Exit::FAILED)),
    }
}

pub async fn follow(context: &Context, dir: &RunDir) -> Result<Exit> {
    let (events, mut last, mut troubled_since) = (FolderEvents::watch(&dir.0)?, None, None);
    loop {
        match read(dir) {
            Ok(status) => {
                let (left, seen) =
                    (freshness(&status, &context.settings)?, Some((status.updated_at.clone(), status.state)));
                let is_heard = seen == last || write_json(&status);
                let Some(left) = left.filter(|left| is_heard && !left.is_zero()) else {
                    return Ok(if left == Some(Duration::ZERO) { STALE } else { Exit::passing(status.is_ok()) });
                };
                (last, troubled_since) = (seen, None);
                let _ = timeout(left, events.changed()).await;
            }
            Err(error) => {
                let deadline = *troubled_since.get_or_insert_with(Instant::now) + wait_limit(dir, &context.settings)?;
                if timeout_at(deadline, events.changed()).await.is_err() {
                    return Ok(context.output.failure(&error).min(Exit::FAILED));
                }
            }
        }
    }
}
