//! `cowork gates`

use crate::Context;
use crate::connection::{self, refused};
use crate::deciders::folder::{self, DONE, WRITING_GRACE};
use crate::folder_events::FolderEvents;
use crate::output::Exit;
use crate::terminal::write_json;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_sdk::v1;
use cowork_sdk::v1::gate_event::Event;
use cowork_store::locate;
use cowork_types::json::{self, merged};
use cowork_types::{Error, Result, pattern};
use serde_json::{Value, json};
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

/// The run that a target names by its id or its run dir. Anything else is a `--decider-dir` folder.
pub fn run_id(target: &str) -> Option<&str> {
    let path = Path::new(target);
    let id =
        if locate::is_run_dir(path) { path.file_name()?.to_str()? } else { Some(target).filter(|_| !path.exists())? };
    pattern!(r"^(local_[0-9a-z]+|sess-[\w-]+(~[0-9]+)?)$").is_match(id).then_some(id)
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let project = args.project.as_ref().map(|dir| connection::project(context, dir));
    connection::block_on(async {
        match args.target.as_deref().map(|target| (target, run_id(target))) {
            Some((dir, None)) => of_folder(Path::new(dir), args.follow).await,
            target => {
                of_daemon(
                    context,
                    v1::Scope { run_id: target.and_then(|(_, id)| id).map(Into::into), project },
                    args.follow,
                )
                .await
            }
        }
    })?;
    Ok(Exit::OK)
}

/// Says whether anyone is still reading.
fn show(number: u64, request: Value) -> bool {
    write_json(&merged([json!({"seq": number}), request]))
}

fn show_gate(gate: &v1::Gate) -> bool {
    show(gate.number.into(), json::parse(&gate.request_json).unwrap_or_default())
}

fn done() {
    write_json(&json!({"done": true}));
}

async fn of_daemon(context: &Context, scope: v1::Scope, follows: bool) -> Result<()> {
    let unknown = || {
        let Some(id) = &scope.run_id else { return Ok(()) };
        locate::run(id, &context.settings, &mut Vec::new()).map(|_| done())
    };
    let client = match connection::find(context).await? {
        Some(client) => client,
        None if follows => connection::connect(context).await?,
        None => return unknown(),
    };
    if !follows {
        let run =
            client.runs().list_runs(v1::ListRunsRequest { scope: Some(scope.clone()), include_ended: false }).await;
        if run.map_err(refused)?.get_ref().runs.is_empty() {
            return unknown();
        }
        let listed = client.gates().list_gates(v1::ListGatesRequest { scope: Some(scope) }).await.map_err(refused)?;
        listed.get_ref().gates.iter().all(show_gate);
        return Ok(());
    }
    let mut events =
        match client.gates().watch_gates(v1::WatchRequest { scope: Some(scope.clone()), after: None }).await {
            Err(status) if status.code() == Code::NotFound => return unknown(),
            events => events.map_err(refused)?.into_inner(),
        };
    while let Some(event) = events.message().await.map_err(refused)? {
        if matches!(&event.event, Some(Event::Opened(gate)) if !show_gate(gate)) {
            return Ok(());
        }
    }
    done();
    Ok(())
}

/// `None` if it has just been answered.
pub fn read_request(file: &Path) -> Result<Option<Value>> {
    let unreadable = |why: String| Error::usage(format!("{} is not a gate: {why}", file.display()));
    let request = read_text(file, "the gate", MAX_CONFIG_BYTES).and_then(|text| match json::parse::<Value>(&text) {
        Ok(request) if request.is_object() => Ok(request),
        Ok(_) => Err(unreadable("it is no JSON object".into())),
        Err(error) => Err(unreadable(json::explain(&error))),
    });
    request.map(Some).or_else(|error| if file.exists() { Err(error) } else { Ok(None) })
}

async fn of_folder(dir: &Path, follows: bool) -> Result<()> {
    let mut shown = HashSet::new();
    loop {
        let events = follows.then(|| FolderEvents::watch(dir)).transpose()?;
        let (is_done, mut trouble) = (dir.join(DONE).exists(), None);
        let pending = if follows && !dir.exists() { Vec::new() } else { folder::numbers(dir, "req")? };
        for number in pending {
            match read_request(&dir.join(folder::request_name(number))) {
                Ok(Some(request)) if shown.insert(number) && !show(number, request.clone()) => return Ok(()),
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
                is_done.then(done);
                return Ok(());
            }
        }
    }
}
