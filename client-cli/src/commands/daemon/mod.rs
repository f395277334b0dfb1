//! `cowork daemon`

mod service;

use crate::Context;
use crate::connection::{address, block_on, connect, find, refused, unreachable};
use crate::output::Exit;
use crate::terminal::write_out;
use cowork_report::text::line;
use cowork_sdk::{Client, v1};
use cowork_types::error::Context as _;
use cowork_types::{Note, Result};
use serde_json::json;
use std::io::{Read, Seek, SeekFrom};

const MAX_LOG_BYTES: u64 = 16 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start it, unless it is running. Any command that needs it does this too
    Start,
    /// Stop it, unless it has work in hand
    Stop {
        /// Cancel that work
        #[arg(long)]
        force: bool,
    },
    /// Show its queue and its pool of warm sandboxes. Exits 1 if it is not running
    Status,
    /// Print the end of its log
    Logs {
        #[arg(long, value_name = "N", default_value_t = 200)]
        lines: usize,
    },
    /// Have systemd or launchd start it for you
    Install {
        /// Only write the service's files
        #[arg(long)]
        no_start: bool,
    },
    /// Undo that
    Uninstall,
}

pub fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Start => status(context, Some(block_on(connect(context))?)),
        Command::Status => status(context, block_on(find(context))?),
        Command::Stop { force } => stop(context, force),
        Command::Install { no_start } => service::install(context, !no_start),
        Command::Uninstall => service::uninstall(context),
        Command::Logs { lines } => logs(context, lines),
    }
}

fn status(context: &Context, client: Option<Client>) -> Result<Exit> {
    let output = &context.output;
    let Some(Client { status, .. }) = client else {
        output.envelope(false, json!({"running": false, "pid": null}));
        if !output.is_json {
            write_out("coworkd is not running");
        }
        return Ok(Exit::FAILED);
    };
    if status.version != context.build {
        output.note(&Note::Notice(format!("this client is {}, so its next run replaces the daemon", context.build)));
    }
    let v1::DaemonStatus { version, pid, socket, uptime_ms, active_jobs, active_runs, indexed_runs, queue, pool } =
        status;
    let (queue, pool) = (queue.unwrap_or_default(), pool.unwrap_or_default());
    if !output.is_json {
        write_out(&line(&format!(
            "coworkd {version} is running: pid {pid}, up {} s, {active_jobs} job(s) in hand",
            uptime_ms / 1000
        )));
        write_out(&line(&format!("  socket {socket}")));
        write_out(&format!("  queue  {} running, {} queued, limit {}", queue.running, queue.queued, queue.limit));
        for v1::queue_status::Project { project, running, queued } in &queue.projects {
            write_out(&line(&format!("         {project}: {running} running, {queued} queued")));
        }
        write_out(&format!("  pool   {} hit(s), {} miss(es)", pool.hits, pool.misses));
        for kind in &pool.kinds {
            let name = [&kind.backend, kind.image()].join(" ");
            write_out(&line(&format!(
                "         {}: {} ready, {} starting",
                name.trim_end(),
                kind.ready,
                kind.starting
            )));
        }
    }
    let projects =
        queue.projects.iter().map(|one| json!({"project": one.project, "running": one.running, "queued": one.queued}));
    let kinds = pool.kinds.iter().map(
        |kind| json!({"backend": kind.backend, "image": kind.image, "ready": kind.ready, "starting": kind.starting}),
    );
    let ready: u32 = pool.kinds.iter().map(|kind| kind.ready).sum();
    let payload = json!({
        "running": true, "pid": pid, "daemonVersion": version, "socket": socket, "log": address(context)?.log().to_str(),
        "uptimeMs": uptime_ms, "activeJobs": active_jobs, "activeRuns": active_runs, "indexedRuns": indexed_runs,
        "queue": {"limit": queue.limit, "running": queue.running, "queued": queue.queued, "projects": projects.collect::<Vec<_>>()},
        "pool": {"ready": ready, "hits": pool.hits, "misses": pool.misses, "kinds": kinds.collect::<Vec<_>>()},
    });
    output.envelope(true, payload);
    Ok(Exit::OK)
}

/// Returns the pid that it had, if it was running.
async fn shut_down(context: &Context, force: bool) -> Result<Option<u32>> {
    let Some(client) = find(context).await? else { return Ok(None) };
    client.daemon().shutdown(v1::ShutdownRequest { force }).await.map_err(refused)?;
    let pid = client.status.pid;
    drop(client);
    cowork_sdk::stopped(&address(context)?).await.map_err(unreachable).map(|()| Some(pid))
}

fn stop(context: &Context, force: bool) -> Result<Exit> {
    let pid = block_on(shut_down(context, force))?;
    if !context.output.is_json {
        write_out(&pid.map_or("coworkd is not running".into(), |pid| format!("coworkd (pid {pid}) has stopped")));
    }
    context.output.envelope(true, json!({"stopped": pid.is_some(), "pid": pid}));
    Ok(Exit::OK)
}

fn logs(context: &Context, count: usize) -> Result<Exit> {
    let (path, mut tail) = (address(context)?.log(), Vec::new());
    let read = std::fs::File::open(&path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_LOG_BYTES)))?;
        file.read_to_end(&mut tail)
    });
    if path.exists() {
        read.cannot_path("read", &path)?;
    } else {
        context.output.note(&Note::Notice(format!("there is no log at {} yet", path.display())));
    }
    let tail = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = tail.lines().collect();
    let lines = &lines[lines.len().saturating_sub(count)..];
    if !context.output.is_json {
        lines.iter().for_each(|text| write_out(&line(text)));
    }
    context.output.envelope(true, json!({"log": path.to_str(), "lines": lines}));
    Ok(Exit::OK)
}
