//! `daemon`

use super::lines;
use cowork_types::views::daemon::{
    DaemonStatus, Details, LogTail, PoolKind, ProjectQueue, ServiceFiles, Standby, Stopped,
};

const NOT_RUNNING: &str = "coworkd is not running";

pub fn status(status: &DaemonStatus) -> Vec<String> {
    let Some((pid, details)) = status.pid.zip(status.details.as_ref()) else { return vec![NOT_RUNNING.into()] };
    let Details { daemon_version, socket, uptime_ms, active_jobs, queue, pool, standby, .. } = details;
    let seconds = uptime_ms / 1000;
    let mut texts = vec![
        format!("coworkd {daemon_version} is running: pid {pid}, up {seconds} s, {active_jobs} job(s) in hand"),
        format!("  socket {socket}"),
        format!("  queue  {} running, {} queued, limit {}", queue.running, queue.queued, queue.limit),
    ];
    for ProjectQueue { project, running, queued } in &queue.projects {
        texts.push(format!("         {project}: {running} running, {queued} queued"));
    }
    texts.push(format!("  pool   {} hit(s), {} miss(es)", pool.hits, pool.misses));
    for PoolKind { backend, image, ready, starting } in &pool.kinds {
        let name = [backend, image.as_deref().unwrap_or_default()].join(" ");
        texts.push(format!("         {}: {ready} ready, {starting} starting", name.trim_end()));
    }
    let Standby { ready, hits, misses } = standby;
    if u64::from(*ready) + hits + misses > 0 {
        texts.push(format!("  watch  {ready} standby agent(s) ready, {hits} used, {misses} thrown away"));
    }
    lines(texts)
}

pub fn stopped(stopped: &Stopped) -> Vec<String> {
    vec![stopped.pid.map_or(NOT_RUNNING.into(), |pid| format!("coworkd (pid {pid}) has stopped"))]
}

pub fn log(tail: &LogTail) -> Vec<String> {
    lines(tail.lines.iter().cloned())
}

pub fn service_files(verb: &str, service: &ServiceFiles) -> Vec<String> {
    lines(service.files.iter().map(|file| format!("{verb} {}", file.display())))
}
