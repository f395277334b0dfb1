//! How much memory some processes hold and how much they have written, from Linux's `/proc`.

use std::ffi::{CStr, c_char, c_int};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The folders of a sandbox that lie in memory, where no look at the host's disk finds what is written.
const IN_MEMORY: [&CStr; 2] = [c"/tmp", c"/dev/shm"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Footprint {
    pub memory_bytes: u64,
    /// To any disk, less what was deleted before it got there.
    pub disk_bytes: u64,
    /// What a sandbox's folders in memory hold.
    pub tmp_bytes: u64,
    pub is_tmp_full: bool,
    /// The inode of the largest file that is open for writing.
    pub largest_open: u64,
}

/// The sum of the numbers after these labels, in one of a process's files.
fn sum_of(pid: u32, file: &str, labels: &[&str]) -> Option<u64> {
    let text = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let number =
        |line: &str| labels.iter().find_map(|label| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
    Some(String::from_utf8_lossy(&text).lines().filter_map(number).fold(0, u64::saturating_add))
}

/// Pages that processes share are counted once only when the plain sum is above `memory_limit`, since that is slow.
pub fn of(pids: &[u32], memory_limit: u64) -> Footprint {
    let total = |measure: &dyn Fn(u32) -> Option<u64>| pids.iter().filter_map(|pid| measure(*pid)).sum::<u64>();
    let resident = |pid| sum_of(pid, "status", &["VmRSS:", "VmSwap:"]);
    let mut memory_bytes = total(&resident) * 1024;
    if memory_bytes > memory_limit {
        memory_bytes =
            total(&|pid| sum_of(pid, "smaps_rollup", &["Pss:", "SwapPss:"]).or_else(|| resident(pid))) * 1024;
    }
    // A process's counts include those of the children that it has waited for.
    let [written, cancelled] =
        ["write_bytes:", "cancelled_write_bytes:"].map(|label| total(&|pid| sum_of(pid, "io", &[label])));
    Footprint { memory_bytes, disk_bytes: written.saturating_sub(cancelled), ..Footprint::default() }
}

/// The regular files that a process has open for writing.
pub fn open_for_writing(pid: u32) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    // The link's own mode is that in which the file was opened.
    descriptors.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)).filter_map(|link| {
        let file = fs::metadata(link.path()).ok().filter(Metadata::is_file)?;
        Some((fs::read_link(link.path()).ok()?, file))
    })
}

/// Used and free bytes.
pub(crate) fn space(folder: &CStr) -> (u64, u64) {
    unsafe extern "C" {
        fn statvfs(path: *const c_char, facts: *mut [u64; 32]) -> c_int;
    }
    let mut facts = [0; 32];
    // SAFETY: the path ends in a zero, and the buffer is larger than `struct statvfs`, and as aligned.
    let has_failed = unsafe { statvfs(folder.as_ptr(), &mut facts) } != 0;
    let [_, block_bytes, blocks, free, ..] = facts;
    if has_failed { (0, u64::MAX) } else { (blocks.saturating_sub(free) * block_bytes, free * block_bytes) }
}

/// Of every process, when called inside a sandbox.
pub fn of_sandbox(memory_limit: u64) -> Footprint {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    let largest = pids.iter().flat_map(|pid| open_for_writing(*pid)).max_by_key(|(_, file)| file.blocks());
    let [mut tmp, shared] = IN_MEMORY.map(space);
    let device = |path| fs::metadata(path).map(|found| found.dev()).ok();
    // The cloud lane's `/tmp` is a folder of the session, and is counted with that. The guest works in the root or the volume.
    if device("/tmp") == device(".") {
        tmp = (0, u64::MAX);
    }
    Footprint {
        tmp_bytes: tmp.0 + shared.0,
        is_tmp_full: tmp.1 == 0,
        largest_open: largest.map_or(0, |(_, file)| file.ino()),
        ..of(&pids, memory_limit)
    }
}
