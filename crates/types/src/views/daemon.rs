//! `daemon`: its status, its end, its log and its service.

use serde::Serialize;
use std::path::PathBuf;

#[derive(Debug, Default, Serialize)]
pub struct DaemonStatus {
    pub running: bool,
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub daemon_version: String,
    pub socket: String,
    pub log: Option<String>,
    pub uptime_ms: u64,
    pub active_jobs: u32,
    pub active_runs: Vec<String>,
    pub indexed_runs: Option<u64>,
    pub queue: Queue,
    pub pool: Pool,
    pub standby: Standby,
}

#[derive(Debug, Serialize)]
pub struct Queue {
    pub limit: u32,
    pub running: u32,
    pub queued: u32,
    pub projects: Vec<ProjectQueue>,
}

#[derive(Debug, Serialize)]
pub struct ProjectQueue {
    pub project: String,
    pub running: u32,
    pub queued: u32,
}

#[derive(Debug, Serialize)]
pub struct Pool {
    pub ready: u32,
    pub hits: u64,
    pub misses: u64,
    pub kinds: Vec<PoolKind>,
}

#[derive(Debug, Serialize)]
pub struct PoolKind {
    pub backend: String,
    pub image: Option<String>,
    pub ready: u32,
    pub starting: u32,
}

/// The agents that `watch` starts ahead of their runs.
#[derive(Debug, Serialize)]
pub struct Standby {
    pub ready: u32,
    pub hits: u64,
    pub misses: u64,
}

#[derive(Debug, Serialize)]
pub struct Stopped {
    pub stopped: bool,
    pub pid: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct LogTail {
    pub log: Option<String>,
    pub lines: Vec<String>,
}

/// Those that were written or removed. Their paths are UTF-8.
#[derive(Debug, Serialize)]
pub struct ServiceFiles {
    pub files: Vec<PathBuf>,
}
