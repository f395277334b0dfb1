//! `cowork status`

mod file;

pub use file::is_running;

use crate::Context;
use crate::connection::{self, refused};
use crate::output::{Exit, VERSION};
use crate::terminal::{write_json, write_table};
use cowork_report::text::line;
use cowork_sdk::{Client, v1};
use cowork_store::history::project::ProjectFilter;
use cowork_store::locate;
use cowork_types::Result;
use cowork_types::file_names::PINNED_PREFIX;
use cowork_types::json::{self, Fields, merged, present};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const STALE: Exit = Exit(3);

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
    let project = ProjectFilter::new(&context.settings, args.all_projects);
    if let Some(scenario) = &args.latest_for {
        return file::latest_for(context, scenario, project);
    }
    connection::block_on(async {
        let Some(target) = &args.target else {
            let scope =
                v1::Scope { run_id: None, project: args.project.as_ref().map(|dir| connection::project(context, dir)) };
            return match (connection::find(context).await?, args.follow) {
                (Some(client), true) => follow(&client, scope).await,
                (None, true) => follow(&connection::connect(context).await?, scope).await,
                (client, false) => list(context, client, scope).await,
            };
        };
        match running_in(context, target, &project).await? {
            Some((client, run)) if args.follow => {
                follow(&client, v1::Scope { run_id: Some(run.run_id), project: None }).await
            }
            Some((_, run)) => Ok(show(context, &describe(&run), false)),
            None => {
                let mut notes = Vec::new();
                let dir = match ended(context, target).await? {
                    Some(dir) => dir,
                    None => run_dir(context, target, &project, &mut notes)?,
                };
                context.output.notes(&notes);
                if args.follow { file::follow(context, &dir).await } else { file::show(context, &dir) }
            }
        }
    })
}

fn run_dir(
    context: &Context,
    target: &str,
    project: &ProjectFilter,
    notes: &mut Vec<cowork_types::Note>,
) -> Result<PathBuf> {
    match Path::new(target).is_dir() {
        true => file::newest_within(&context.settings.absolute(target.as_ref()), project.clone()),
        false => locate::run_in(project.clone(), target, &context.settings, notes),
    }
}

/// The daemon remembers where a recent run is, even under another runs root. A pinned id may be another project's.
async fn ended(context: &Context, run_id: &str) -> Result<Option<PathBuf>> {
    let Some(client) = connection::find(context).await?.filter(|_| run_id.starts_with("local_")) else {
        return Ok(None);
    };
    let known = client.runs().get_run(v1::GetRunRequest { run_id: run_id.into() }).await.ok();
    Ok(known
        .and_then(|known| known.into_inner().status)
        .map(|status| PathBuf::from(status.run_dir))
        .filter(|dir| dir.is_dir()))
}

pub async fn under_way(client: &Client, scope: v1::Scope) -> Result<Vec<v1::RunStatus>> {
    let request = v1::ListRunsRequest { scope: Some(scope), include_ended: false };
    Ok(client.runs().list_runs(request).await.map_err(refused)?.into_inner().runs)
}

/// The run that a target names, if the daemon has it in hand.
pub async fn running(context: &Context, target: &str) -> Result<Option<(Client, v1::RunStatus)>> {
    running_in(context, target, &ProjectFilter::new(&context.settings, false)).await
}

async fn running_in(
    context: &Context,
    target: &str,
    project: &ProjectFilter,
) -> Result<Option<(Client, v1::RunStatus)>> {
    let Some(client) = connection::find(context).await? else { return Ok(None) };
    let runs = under_way(&client, v1::Scope::default()).await?;
    let by_dir = || {
        let dir = run_dir(context, target, project, &mut Vec::new()).ok()?.canonicalize().ok()?;
        runs.iter().find(|run| Path::new(&run.run_dir).canonicalize().is_ok_and(|real| real == dir))
    };
    // Two projects may pin the same id, and then it means this project's session.
    let by_id = runs.iter().find(|run| run.run_id == target);
    let is_own =
        |run: &&v1::RunStatus| !target.starts_with(PINNED_PREFIX) || project.clone().admits(Some(&run.project));
    Ok(by_id
        .filter(is_own)
        .or_else(by_dir)
        .or(by_id.filter(|_| run_dir(context, target, project, &mut Vec::new()).is_err()))
        .map(|run| (client, run.clone())))
}

/// What `status.json` holds, and what only the daemon knows.
fn describe(run: &v1::RunStatus) -> Value {
    let state = if run.has_ended() { "error" } else { "running" };
    let before_a_run_dir = json!({
        "schemaVersion": 1, "state": state, "sessionId": run.run_id, "updatedAt": format!("{:.3}", jiff::Timestamp::now()),
        "toolCounts": {}, "subagentCount": 0,
    });
    let live = json!({
        "runId": run.run_id, "phase": run.state().as_str_name().trim_start_matches("STATE_").to_lowercase(),
        "openGates": run.open_gates, "project": run.project, "runDir": Some(&run.run_dir).filter(|dir| !dir.is_empty()),
        "error": run.failure.as_ref().map(|failure| &failure.message),
    });
    let mut status = present(merged([json::parse(&run.status_json).unwrap_or(before_a_run_dir), live]));
    if status["state"] == "running" {
        status["state"] = state.into();
    }
    status
}

/// A run that has ended exits as its verdict does.
fn exit_of(status: &Value, is_stale: bool) -> Exit {
    if is_stale { STALE } else { Exit::passing(status["pass"].as_bool().unwrap_or(status["state"] != "error")) }
}

async fn follow(client: &Client, scope: v1::Scope) -> Result<Exit> {
    let mut statuses = client
        .runs()
        .watch_status(v1::WatchRequest { scope: Some(scope), after: None })
        .await
        .map_err(refused)?
        .into_inner();
    let mut exit = Exit::OK;
    while let Some(status) = statuses.message().await.map_err(refused)?.as_ref().map(describe) {
        exit = exit_of(&status, false);
        if !write_json(&status) {
            break;
        }
    }
    Ok(exit)
}

/// Its id, scenario, state, age and number of calls.
fn cells(status: &Value) -> [String; 5] {
    let text = |key: &str| line(status.text(key).unwrap_or_default());
    let mut state = status.text("phase").or(status.text("state")).unwrap_or_default().replace('_', " ");
    state.extend(status.list("openGates").iter().map(|number| format!(" (gate {number})")));
    state.extend(status["pass"].as_bool().map(|pass| if pass { ", PASS" } else { ", FAIL" }));
    let calls =
        status["toolCounts"].as_object().into_iter().flat_map(|counts| counts.values()).filter_map(Value::as_u64);
    let id = if status.get("runId").is_some() { text("runId") } else { text("sessionId") };
    let seconds = status["elapsedMs"].as_u64().unwrap_or_default() / 1000;
    [
        id,
        text("scenario"),
        line(&state),
        format!("{seconds} s"),
        format!("{} call(s)", calls.fold(0, u64::saturating_add)),
    ]
}

fn show(context: &Context, status: &Value, is_stale: bool) -> Exit {
    let (output, exit) = (&context.output, exit_of(status, is_stale));
    if output.is_json {
        output.own(exit == Exit::OK, merged([json!({"version": VERSION, "stale": is_stale}), status.clone()]));
    } else {
        let stale = if is_stale { "; STALE: nothing has updated it, so its process has probably died" } else { "" };
        output.say(&format!("{}{stale}", cells(status).join("  ")));
    }
    exit
}

async fn list(context: &Context, client: Option<Client>, scope: v1::Scope) -> Result<Exit> {
    let mut runs = Vec::new();
    if let Some(client) = client {
        runs.extend(under_way(&client, scope).await?.iter().map(describe));
    }
    let row = |status: &Value| {
        Vec::from_iter(cells(status).into_iter().chain([line(status.text("project").unwrap_or_default())]))
    };
    let header = ["RUN", "SCENARIO", "STATE", "AGE", "TOOLS", "PROJECT"].map(str::to_owned).to_vec();
    let rows: Vec<_> = std::iter::once(header).chain(runs.iter().map(row)).collect();
    match context.output.is_json {
        true => context.output.envelope(true, json!({"runs": runs})),
        false if runs.is_empty() => context.output.say("nothing is running"),
        false => write_table(&rows),
    }
    Ok(Exit::OK)
}
