//! `cowork status`

mod file;

use crate::Context;
use crate::connection::{self, refused};
use crate::output::Exit;
use crate::terminal::write_json;
use cowork_report::views::status as render;
use cowork_sdk::{Client, v1};
use cowork_store::history::project::{ProjectFilter, latest_for};
use cowork_store::locate;
use cowork_store::run_dir::RunDir;
use cowork_types::Result;
use cowork_types::views::status::{Live, Running, Status};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id or folder [default: all that are running]
    #[arg(value_name = "RUN")]
    target: Option<String>,
    /// Print a line of JSON at each change: until that run ends, or for ever
    #[arg(long)]
    follow: bool,
    /// Only the runs that were started in this folder, or below it
    #[arg(long, value_name = "DIR", conflicts_with = "target")]
    project: Option<PathBuf>,
    /// Name this project's newest run dir of this scenario
    #[arg(long, value_name = "SCENARIO", conflicts_with_all = ["target", "follow", "project"])]
    latest_for: Option<String>,
    /// Look for the newest run among those of every project
    #[arg(long, conflicts_with = "project")]
    all_projects: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, settings) = (&context.output, &context.settings);
    let project = ProjectFilter::new(settings, args.all_projects);
    if let Some(scenario) = &args.latest_for {
        return Ok(output.say_own_view(true, &latest_for(&settings.runs_root()?, scenario, project)?, render::latest));
    }
    connection::block_on(async {
        let Some(target) = &args.target else { return all(context, args).await };
        match running_in(context, target, &project).await? {
            Some((client, run)) if args.follow => {
                follow(&client, v1::Scope { run_id: Some(run.run_id), project: None }).await
            }
            Some((_, run)) => Ok(file::show_one(context, view(&run), false)),
            None => {
                let find = || output.with_notes(|notes| locate::run_with_status(&project, target, settings, notes));
                let dir = RunDir(ended(context, target).await?.map_or_else(find, Ok)?);
                if args.follow { file::follow(context, &dir).await } else { file::show(context, &dir) }
            }
        }
    })
}

async fn all(context: &Context, args: &Args) -> Result<Exit> {
    let scope = v1::Scope { run_id: None, project: args.project.as_ref().map(|dir| connection::project(context, dir)) };
    if args.follow {
        return match connection::find(context).await? {
            Some(client) => follow(&client, scope).await,
            None => follow(&connection::connect(context).await?, scope).await,
        };
    }
    let runs = Vec::from_iter(under_way(context, scope).await?.iter().flat_map(|(_, runs)| runs).map(view));
    Ok(match runs.is_empty() {
        true => context.output.say_view(true, &Running { runs }, |_| vec!["nothing is running".into()]),
        false => context.output.print_view(true, &Running { runs }, render::running),
    })
}

/// The daemon knows where a run is, even under another runs root. A pinned id may be another project's.
async fn ended(context: &Context, run_id: &str) -> Result<Option<PathBuf>> {
    let client = connection::find(context).await?.filter(|_| run_id.starts_with("local_"));
    let Some(client) = client else { return Ok(None) };
    let request = v1::GetRunRequest { run_id: run_id.into(), caller: connection::caller(context).ok().flatten() };
    let status = client.runs().get_run(request).await.ok().and_then(|known| known.into_inner().status);
    Ok(status.map(|status| PathBuf::from(status.run_dir)).filter(|dir| dir.is_dir()))
}

/// The daemon and its runs. `None` if it is not running.
pub async fn under_way(context: &Context, scope: v1::Scope) -> Result<Option<(Client, Vec<v1::RunStatus>)>> {
    let Some(client) = connection::find(context).await? else { return Ok(None) };
    let listed = client.runs().list_runs(v1::ListRunsRequest { scope: Some(scope), include_ended: false }).await;
    Ok(Some((client, listed.map_err(refused)?.into_inner().runs)))
}

/// The run that a target names, if the daemon has it in hand.
pub async fn running(context: &Context, target: &str) -> Result<Option<(Client, v1::RunStatus)>> {
    running_in(context, target, &ProjectFilter::new(&context.settings, false)).await
}

async fn running_in(context: &Context, target: &str, scope: &ProjectFilter) -> Result<Option<(Client, v1::RunStatus)>> {
    let Some((client, mut runs)) = under_way(context, v1::Scope::default()).await? else { return Ok(None) };
    let found = locate::running(&Vec::from_iter(runs.iter().map(Live::from)), scope, target, &context.settings);
    Ok(found.map(|at| (client, runs.swap_remove(at))))
}

fn view(run: &v1::RunStatus) -> Status {
    Status::of_live(run.into(), &run.status_json, &format!("{:.3}", jiff::Timestamp::now()))
}

async fn follow(client: &Client, scope: v1::Scope) -> Result<Exit> {
    let statuses = client.runs().watch_status(v1::WatchRequest { scope: Some(scope), after: None }).await;
    let (mut statuses, mut exit) = (statuses.map_err(refused)?.into_inner(), Exit::OK);
    while let Some(status) = statuses.message().await.map_err(refused)?.as_ref().map(view) {
        exit = Exit::passing(status.is_ok());
        if !write_json(&status) {
            break;
        }
    }
    Ok(exit)
}
