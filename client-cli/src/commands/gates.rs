//! `cowork gates`

use crate::Context;
use crate::connection::{self, refused};
use crate::deciders::folder::{self, DONE, WRITING_GRACE};
use crate::folder_events::FolderEvents;
use crate::output::Exit;
use crate::terminal::write_json;
use cowork_plan::gates::reply::read_request;
use cowork_sdk::v1;
use cowork_sdk::v1::gate_event::Event;
use cowork_store::locate;
use cowork_types::views::gates::GateLine;
use cowork_types::{Result, json};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use tonic::Code;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or a --decider-dir folder [default: every run]
    #[arg(value_name = "RUN|DIR")]
    target: Option<String>,
    /// Keep printing gates as they open: until that run ends, or for ever
    #[arg(long)]
    follow: bool,
    /// Only the runs that were started in this folder, or below it
    #[arg(long, value_name = "DIR", conflicts_with = "target")]
    project: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let run_id = args.target.as_deref().and_then(locate::run_id).map(String::from);
    let scope = v1::Scope { run_id, project: args.project.as_ref().map(|dir| connection::project(context, dir)) };
    match &args.target {
        Some(dir) if scope.run_id.is_none() => connection::block_on(of_folder(Path::new(dir), args.follow))?,
        _ => connection::block_on(of_daemon(context, scope, args.follow))?,
    }
    Ok(Exit::OK)
}

/// Says whether anyone is still reading.
fn show(gate: &v1::Gate) -> bool {
    let request = json::parse(&gate.request_json).unwrap_or_default();
    write_json(&GateLine::Pending { seq: gate.number.into(), request })
}

async fn of_daemon(context: &Context, scope: v1::Scope, follows: bool) -> Result<()> {
    let not_running = || {
        let Some(id) = &scope.run_id else { return Ok(()) };
        locate::run(id, &context.settings, &mut Vec::new()).map(|_| _ = write_json(&GateLine::DONE))
    };
    let client = match super::status::under_way(context, scope.clone()).await? {
        Some((client, runs)) if follows || !runs.is_empty() => client,
        None if follows => connection::connect(context).await?,
        _ => return not_running(),
    };
    if !follows {
        let listed = client.gates().list_gates(v1::ListGatesRequest { scope: Some(scope) }).await.map_err(refused)?;
        listed.get_ref().gates.iter().all(show);
        return Ok(());
    }
    let request = v1::WatchRequest { scope: Some(scope.clone()), after: None };
    let mut events = match client.gates().watch_gates(request).await {
        Err(status) if status.code() == Code::NotFound => return not_running(),
        events => events.map_err(refused)?.into_inner(),
    };
    while let Some(event) = events.message().await.map_err(refused)? {
        if matches!(&event.event, Some(Event::Opened(gate)) if !show(gate)) {
            return Ok(());
        }
    }
    write_json(&GateLine::DONE);
    Ok(())
}

async fn of_folder(dir: &Path, follows: bool) -> Result<()> {
    let mut shown = HashSet::new();
    loop {
        let events = follows.then(|| FolderEvents::watch(dir)).transpose()?;
        let (is_done, mut trouble) = (dir.join(DONE).exists(), None);
        let pending = if follows && !dir.exists() { Vec::new() } else { folder::numbers(dir, "req")? };
        for number in pending {
            match read_request(&dir.join(folder::request_name(number))) {
                Ok(Some(request))
                    if shown.insert(number)
                        && !write_json(&GateLine::Pending { seq: number, request: request.clone() }) =>
                {
                    return Ok(());
                }
                Ok(_) => {}
                Err(error) => trouble = trouble.or(Some(error)),
            }
        }
        match (events, trouble) {
            (None, Some(error)) => return Err(error),
            (Some(events), Some(error)) => {
                tokio::time::timeout(WRITING_GRACE, events.changed()).await.map_err(|_| error)?
            }
            (Some(events), None) if !is_done => events.changed().await,
            _ => {
                is_done.then(|| write_json(&GateLine::DONE));
                return Ok(());
            }
        }
    }
}
