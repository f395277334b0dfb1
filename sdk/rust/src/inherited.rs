//! A daemon serves every later client, so it must not stay under the `ulimit`s and niceness of the one that started it.

use rustix::process::{Pid, Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit};

const UNLIMITED: u64 = u64::MAX;
/// Each limit, its name in `/proc/<pid>/limits`, and the soft value that a daemon should have.
const LIMITS: [(Resource, &str, u64); 8] = [
    (Resource::Cpu, "cpu time", UNLIMITED),
    (Resource::Fsize, "file size", UNLIMITED),
    (Resource::Data, "data size", UNLIMITED),
    (Resource::As, "address space", UNLIMITED),
    (Resource::Nproc, "processes", UNLIMITED),
    (Resource::Nofile, "open files", 65_536),
    (Resource::Stack, "stack size", 8 << 20),
    (Resource::Core, "core file size", 0),
];

fn hard_limit(resource: Resource) -> u64 {
    getrlimit(resource).maximum.unwrap_or(UNLIMITED)
}

/// As far as this user may: only root can raise a hard limit or become less nice. It allocates nothing.
pub fn shed() {
    for (resource, _, wanted) in LIMITS {
        let (hard, finite) = (hard_limit(resource), |value| Some(value).filter(|value| *value != UNLIMITED));
        let set = |soft, hard| setrlimit(resource, Rlimit { current: finite(soft), maximum: finite(hard) });
        let _ = set(wanted, hard.max(wanted)).or_else(|_| set(hard.min(wanted), hard));
    }
    let _ = setpriority_process(None, 0);
}

/// What binds this daemon and not the caller, if a client started it. A service's limits are its owner's choice.
pub fn tighter_than_ours(daemon: u32) -> Option<String> {
    let read = |file| std::fs::read_to_string(format!("/proc/{daemon}/{file}")).ok();
    read("cmdline").filter(|line| line.starts_with("coworkd\0") && line.contains("--exit-when-idle"))?;
    let limits = read("limits")?;
    let is_tighter = |(resource, name, wanted): &&(Resource, &str, u64)| {
        let values = limits.lines().find_map(|line| line.strip_prefix("Max ")?.strip_prefix(name));
        let hard = values.and_then(|values| values.split_whitespace().nth(1)?.parse::<u64>().ok());
        hard.is_some_and(|hard| hard < hard_limit(*resource).min(*wanted))
    };
    let niceness = getpriority_process(Pid::from_raw(daemon as i32)).ok()?;
    let is_nicer = niceness > getpriority_process(None).ok()?.max(0);
    let limit = LIMITS.iter().find(is_tighter).map(|(_, name, _)| format!("limit of {name}"));
    limit.or(is_nicer.then(|| format!("niceness of {niceness}")))
}
