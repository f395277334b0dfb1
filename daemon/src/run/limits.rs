//! The limits that every run has: of time, memory and bytes written. The gateway keeps that on the model's silence.

use super::written::Written;
use crate::{blocking, lock};
use cowork_guest::footprint::{self, Footprint};
use cowork_sandbox::AgentPlace;
use cowork_types::Result;
use cowork_types::evidence::ending::{Ending, Interruption, Mishap};
use cowork_types::settings::{Settings, Var};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::time::Instant;

const DEFAULT_TIME_MS: u64 = 3_600_000;
/// About the fastest that a process fills memory or a file, which says how soon a limit could be passed.
const BYTES_PER_MS: u64 = 4 << 20;
const LOOK_EVERY_MS: [u64; 2] = [10, 500];

pub struct Limits {
    /// The scenario's own, which stands in for `time`.
    timeout_ms: Option<NonZeroU64>,
    time: Duration,
    memory_bytes: u64,
    written_bytes: u64,
    written: Arc<Mutex<Written>>,
    /// The files that were too large to fetch from the sandbox.
    left_out: OnceLock<Vec<PathBuf>>,
}

/// Says when a run's time is up.
pub struct Clock {
    pub deadline: Instant,
    stopped_at: Option<Instant>,
    /// `None` for a scenario's `timeout_ms`, which never stops.
    allowance: Option<Duration>,
}

impl Clock {
    /// Time that is spent waiting for an answer or a message does not count.
    pub fn set_waiting(&mut self, is_waiting: bool) {
        match self.stopped_at {
            None if is_waiting && self.allowance.is_some() => self.stopped_at = Some(Instant::now()),
            Some(since) if !is_waiting => (self.deadline, self.stopped_at) = (self.deadline + since.elapsed(), None),
            _ => {}
        }
    }

    pub fn is_running(&self) -> bool {
        self.stopped_at.is_none()
    }

    /// Each message of a conversation gets the whole allowance.
    pub fn restart(&mut self) {
        if let Some(allowance) = self.allowance {
            (self.deadline, self.stopped_at) = (Instant::now() + allowance, None);
        }
    }
}

fn size(bytes: u64) -> String {
    let unit = [("GiB", 30), ("MiB", 20)].into_iter().find(|(_, shift)| bytes.trailing_zeros() >= *shift);
    unit.map_or(format!("{bytes} bytes"), |(unit, shift)| format!("{} {unit}", bytes >> shift))
}

fn stopped_at(limit: &str) -> Interruption {
    Interruption { mishap: Mishap::ResourceLimit, why: format!("the run was stopped at {limit}") }
}

impl Limits {
    pub fn new(settings: &Settings, timeout_ms: Option<NonZeroU64>) -> Result<Self> {
        Ok(Self {
            timeout_ms,
            time: settings.duration(Var::RunTimeout, DEFAULT_TIME_MS)?,
            memory_bytes: settings.max_memory_bytes()?,
            written_bytes: settings.max_written_bytes()?,
            written: Arc::default(),
            left_out: OnceLock::new(),
        })
    }

    /// What these folders hold by now is not the run's doing. `own` is the run dir, and the others are the user's.
    pub fn count_writes_in(&self, own: PathBuf, users: impl Iterator<Item = PathBuf>) {
        *lock(&self.written) = Written::new(own, users);
    }

    pub fn start_clock(&self) -> Clock {
        let own = self.timeout_ms.map(|ms| Duration::from_millis(ms.get().min(u32::MAX.into())));
        let deadline = Instant::now() + own.unwrap_or(self.time);
        Clock { deadline, stopped_at: None, allowance: own.is_none().then_some(self.time) }
    }

    pub fn out_of_time(&self) -> Ending {
        let why = format!(
            "the run was stopped at the time limit of {} ms; the scenario's `timeout_ms`, or {}, changes it",
            self.time.as_millis(),
            Var::RunTimeout.name()
        );
        match self.timeout_ms {
            Some(ms) => Ending::TimedOut { after_ms: ms.get() },
            None => Ending::Limit(Interruption { mishap: Mishap::Timeout, why }),
        }
    }

    /// Resolves when the run has passed its limit of memory or of bytes written, and has been killed for it.
    pub async fn breach(&self, agent_place: AgentPlace<'_>) -> Interruption {
        let (mut room, mut effort) =
            (self.memory_bytes.min(self.written_bytes).min(lock(&self.written).disk_share()), Duration::ZERO);
        loop {
            let pause = Duration::from_millis((room / BYTES_PER_MS).clamp(LOOK_EVERY_MS[0], LOOK_EVERY_MS[1]));
            tokio::time::sleep(pause.max(effort.min(Duration::from_millis(LOOK_EVERY_MS[1])))).await;
            let began = Instant::now();
            match self.look(agent_place, false).await {
                Ok(left) => (room, effort) = (left, began.elapsed()),
                Err(interruption) => return interruption,
            }
        }
    }

    /// A fast writer can have finished between two looks.
    pub async fn last_look(&self, agent_place: AgentPlace<'_>) -> Option<Interruption> {
        self.look(agent_place, true).await.err()
    }

    /// Returns how many bytes are left before the nearest limit.
    async fn look(&self, agent_place: AgentPlace<'_>, is_last: bool) -> Result<u64, Interruption> {
        let mut parts = Vec::new();
        for sandbox in agent_place.sandboxes() {
            parts.push(sandbox.footprint(self.memory_bytes).await);
        }
        let (written, host_root) = (Arc::clone(&self.written), agent_place.host_root().filter(|_| !is_last));
        let (memory_limit, written_limit) = (self.memory_bytes, self.written_bytes);
        let open: Vec<_> = parts.iter().map(|part| part.largest_open).collect();
        let in_tmp = parts.iter().map(|part| part.tmp_bytes).fold(0, u64::saturating_add);
        let on_disk = tokio::task::spawn_blocking(move || {
            let (pids, host) = host_root.map(|root| on_host(root, memory_limit)).unwrap_or_default();
            let mut written = lock(&written);
            written.note_open(open, pids.into_iter().flat_map(footprint::open_for_writing));
            (host, written.growth(written_limit.saturating_sub(in_tmp), is_last), written.disk_share())
        });
        let Ok((host, growth, disk_share)) = on_disk.await else { return Ok(0) };
        parts.push(host);
        let total = |part: fn(&Footprint) -> u64| parts.iter().map(part).fold(0, u64::saturating_add);
        let memory = total(|part| part.memory_bytes);
        // The kernel's count misses disks in memory, and the folders miss what is written elsewhere.
        let bytes = growth.max(total(|part| part.disk_bytes)).saturating_add(in_tmp);
        let (reached, is_of_writes) = if bytes > written_limit {
            (self.write_limit(u64::MAX), true)
        } else if growth > disk_share {
            (self.write_limit(disk_share), true)
        } else if parts.iter().any(|part| part.is_tmp_full) {
            (
                "the limit of 1 GiB written to the sandbox's /tmp; larger files belong in the session's folder".into(),
                true,
            )
        } else if memory > memory_limit {
            (format!("the memory limit of {}; {} changes it", size(memory_limit), Var::MaxMemory.name()), false)
        } else {
            return Ok((memory_limit - memory).min(written_limit - bytes).min(disk_share - growth));
        };
        agent_place.kill_all();

        lock(&self.written).is_excessive = is_of_writes;
        Err(stopped_at(&reached))
    }

    /// Names the lower of the two limits on writes.
    fn write_limit(&self, disk_share: u64) -> String {
        let name = Var::MaxWritten.name();
        if self.written_bytes <= disk_share {
            return format!("the limit of {} written; {name} changes it", size(self.written_bytes));
        }
        let limit =
            format!("the limit of {} MiB written, which is nine tenths of the disk's free space", disk_share >> 20);
        format!("{limit}; make room, and {name} is the limit")
    }

    /// How much of what the run has written may stay in its run dir.
    pub fn bytes_to_keep(&self) -> u64 {
        lock(&self.written).bytes_to_keep(self.written_bytes)
    }

    /// For a session that was fetched within that, so that nothing is left to remove. Returns a breach that no look has seen.
    pub fn settle_writes(&self, left_out: Vec<PathBuf>) -> Option<Interruption> {
        let written = std::mem::take(&mut *lock(&self.written));
        let is_news = !self.left_out.get_or_init(|| left_out).is_empty() && !written.is_excessive;
        is_news.then(|| stopped_at(&self.write_limit(written.disk_share())))
    }

    /// Once no process of the run is left. Returns the files that were removed or cut back.
    pub fn free_the_disk(&self) -> Vec<PathBuf> {
        let remove = || blocking(|| lock(&self.written).remove_excess(self.written_bytes));
        self.left_out.get().cloned().unwrap_or_else(remove)
    }
}

/// The processes that descend from `root`, and their footprint.
fn on_host(root: u32, memory_limit: u64) -> (Vec<u32>, Footprint) {
    let (mut system, mut wanted) = (System::new(), ProcessRefreshKind::nothing().without_tasks());
    if !cfg!(target_os = "linux") {
        wanted = wanted.with_memory().with_disk_usage();
    }
    system.refresh_processes_specifics(ProcessesToUpdate::All, false, wanted);
    let mut family = indexmap::IndexSet::<Pid>::from([Pid::from_u32(root)]);
    for index in 0.. {
        let Some(parent) = family.get_index(index).copied() else { break };
        family.extend(system.processes().values().filter(|one| one.parent() == Some(parent)).map(|one| one.pid()));
    }
    let pids: Vec<_> = family.iter().map(|pid| pid.as_u32()).collect();
    let processes = || family.iter().filter_map(|pid| system.process(*pid));
    let footprint = match cfg!(target_os = "linux") {
        true => footprint::of(&pids, memory_limit),
        false => Footprint {
            memory_bytes: processes().map(|one| one.memory()).sum(),
            disk_bytes: processes().map(|one| one.disk_usage().total_written_bytes).sum(),
            ..Footprint::default()
        },
    };
    (pids, footprint)
}
