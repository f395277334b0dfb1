use crate::v1::{pool_status, queue_status};
use crate::{Address, v1};
use cowork_types::views::daemon::{DaemonStatus, Details, Pool, PoolKind, ProjectQueue, Queue, Standby};

impl v1::DaemonStatus {
    pub fn into_view(self, address: &Address) -> DaemonStatus {
        let v1::StandbyStatus { ready, hits, misses } = self.standby.unwrap_or_default();
        let details = Details {
            daemon_version: self.version,
            socket: self.socket,
            log: address.log().to_str().map(Into::into),
            uptime_ms: self.uptime_ms,
            active_jobs: self.active_jobs,
            active_runs: self.active_runs,
            indexed_runs: self.indexed_runs,
            queue: queue(self.queue.unwrap_or_default()),
            pool: pool(self.pool.unwrap_or_default()),
            standby: Standby { ready, hits, misses },
        };
        DaemonStatus { running: true, pid: Some(self.pid), details: Some(details) }
    }
}

fn queue(v1::QueueStatus { limit, running, queued, projects }: v1::QueueStatus) -> Queue {
    let project = |queue_status::Project { project, running, queued }| ProjectQueue { project, running, queued };
    Queue { limit, running, queued, projects: projects.into_iter().map(project).collect() }
}

fn pool(v1::PoolStatus { hits, misses, kinds }: v1::PoolStatus) -> Pool {
    let kind = |pool_status::Kind { backend, image, ready, starting }| PoolKind { backend, image, ready, starting };
    Pool {
        ready: kinds.iter().map(|kind| kind.ready).sum(),
        hits,
        misses,
        kinds: kinds.into_iter().map(kind).collect(),
    }
}
