//! `daemon.yaml`, which sizes the queue and the pool, and filters the log.

use cowork_plan::yaml::Document;
use cowork_sandbox::PoolSize;
use cowork_types::Result;
use serde::Deserialize;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

/// A live run mostly waits for its model.
const RUNS_PER_CORE: usize = 4;
/// The agent holds up to 360 MB, and a skill's programs need room too.
const BYTES_PER_RUN: u64 = 768 << 20;

const DEFAULT_POD_RUNS: NonZeroU32 = NonZeroU32::new(500).unwrap();
/// For a job that spends nothing, and names no number. What the cluster has no room for waits there.
pub const PODS_AT_ONCE: usize = 32;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    max_runs: Option<NonZeroU32>,
    /// Runs in pods, which take neither this machine's cores nor its memory.
    pub max_pod_runs: NonZeroU32,
    /// For each kind of sandbox in use.
    warm_sandboxes: usize,
    max_warm_sandboxes: usize,
    warm_idle_seconds: u32,
    /// For each `watch`.
    pub standby_agents: usize,
    pub log: Option<crate::log::Filter>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_runs: None,
            max_pod_runs: DEFAULT_POD_RUNS,
            warm_sandboxes: 2,
            max_warm_sandboxes: 8,
            warm_idle_seconds: 300,
            standby_agents: 4,
            log: None,
        }
    }
}

/// For runs that never wait for a model. The one more works while another starts its sandbox or is stored.
pub fn runs_to_fill_cores() -> usize {
    cores() + 1
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Config {
    pub fn load(file: &Path) -> Result<Self> {
        let document = file.exists().then(|| Document::load(file, "the daemon's configuration")).transpose()?;
        match document.filter(|document| !document.value.is_null()) {
            Some(document) => Ok(document.read(|_| Vec::new())?.value),
            None => Ok(Self::default()),
        }
    }

    pub fn pool_size(&self) -> PoolSize {
        let idle_limit = Duration::from_secs(self.warm_idle_seconds.into());
        PoolSize { per_kind: self.warm_sandboxes, max_total: self.max_warm_sandboxes, idle_limit }
    }

    /// How many runs may work at once, and how many may exist when those that wait for a person are counted too.
    pub fn limits(&self) -> (usize, usize) {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        self.limits_for(cores(), bytes)
    }

    fn limits_for(&self, cores: usize, memory_bytes: u64) -> (usize, usize) {
        let by_memory = (memory_bytes / BYTES_PER_RUN).max(2) as usize;
        let working = self.max_runs.map_or(by_memory.min(cores * RUNS_PER_CORE), |limit| limit.get() as usize);
        (working, working.max(by_memory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_whichever_is_scarcer() {
        let limits = |cores, gib: u64| Config::default().limits_for(cores, gib << 30);
        assert_eq!([limits(2, 24), limits(16, 6), limits(1, 1)], [(8, 32), (8, 8), (2, 2)]);
    }
}
