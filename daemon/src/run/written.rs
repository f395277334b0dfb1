//! How much a run has added to the disk, and the removal of that when it is too much.

use rustix::fs::OFlags;
use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use walkdir::{DirEntry, WalkDir};

const LOG_FOLDERS: [&str; 2] = ["turns", "proxy"];
/// Between walks the disk's free space stands in for them. It misleads when another program deletes.
const WALK_EVERY: Duration = Duration::from_secs(5);
/// Below this, a full disk is not the run's doing.
const LEAST_SHARE: u64 = 8 << 20;

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Default)]
pub struct Written {
    /// The run dir, and then the user's folders that the run writes in directly.
    roots: Vec<PathBuf>,
    began: Option<SystemTime>,
    /// The space and the length that each file had at first.
    before: HashMap<FileId, (u64, u64)>,
    free_at_first: u64,
    last_walk: Option<Walk>,
    /// The inodes that the run was seen writing to.
    seen_open: HashSet<u64>,
    /// The new files among them that lie outside the roots, which only an agent on the host can make.
    elsewhere: HashMap<FileId, PathBuf>,
    pub is_excessive: bool,
}

struct Walk {
    at: Instant,
    growth: u64,
    /// For each root.
    free: Vec<u64>,
}

fn id(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

fn space(file: &Metadata) -> u64 {
    file.blocks() * 512
}

fn free_space(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

impl Written {
    pub fn new(own: PathBuf, users: impl Iterator<Item = PathBuf>) -> Self {
        let roots: Vec<_> = [own].into_iter().chain(users).map(|root| root.canonicalize().unwrap_or(root)).collect();
        let free: Vec<_> = roots.iter().map(|root| free_space(root)).collect();
        let mut written = Self {
            began: Some(SystemTime::now()),
            free_at_first: free.iter().copied().min().unwrap_or_default(),
            last_walk: Some(Walk { at: Instant::now(), growth: 0, free }),
            roots,
            ..Self::default()
        };
        written.before = written.files().map(|(_, file)| (id(&file), (space(&file), file.len()))).collect();
        written
    }

    /// Each once, however many names it has.
    fn files(&self) -> impl Iterator<Item = (PathBuf, Metadata)> {
        // The run's logs have limits of their own.
        let is_log = |entry: &DirEntry| {
            entry.path().parent() == self.roots.first().map(PathBuf::as_path)
                && (entry.file_type().is_file() || LOG_FOLDERS.iter().any(|name| entry.file_name() == *name))
        };
        let walk = move |root| WalkDir::new(root).into_iter().filter_entry(move |entry| !is_log(entry));
        let walked = self.roots.iter().flat_map(walk).flatten();
        let walked = walked.filter_map(|entry| entry.metadata().ok().map(|file| (entry.into_path(), file)));
        let elsewhere = self.elsewhere.iter().filter_map(|(seen, path)| {
            Some((path.clone(), path.symlink_metadata().ok().filter(|file| id(file) == *seen)?))
        });
        let mut counted = HashSet::new();
        walked.chain(elsewhere).filter(move |(_, file)| file.is_file() && counted.insert(id(file)))
    }

    fn is_new(&self, file: &Metadata) -> bool {
        file.created().is_ok_and(|created| self.began.is_some_and(|began| created >= began))
    }

    /// What the run may take of a disk with little room.
    pub fn disk_share(&self) -> u64 {
        (self.free_at_first / 10 * 9).max(LEAST_SHARE)
    }

    /// Only a tenth, of a run that has passed its limit.
    pub fn bytes_to_keep(&self, limit: u64) -> u64 {
        limit.min(self.disk_share()) / if self.is_excessive { 10 } else { 1 }
    }

    pub fn note_open(&mut self, in_sandboxes: Vec<u64>, on_host: impl Iterator<Item = (PathBuf, Metadata)>) {
        self.seen_open.extend(in_sandboxes);
        for (path, file) in on_host {
            self.seen_open.insert(file.ino());
            if self.is_new(&file) && !self.roots.iter().any(|root| path.starts_with(root)) {
                self.elsewhere.insert(id(&file), path);
            }
        }
    }

    /// Exact if it is above `limit` or the disk's share. Otherwise it may be an estimate that counts other programs' writes.
    pub fn growth(&mut self, limit: u64, is_last: bool) -> u64 {
        let free: Vec<_> = self.roots.iter().map(|root| free_space(root)).collect();
        if let Some(walk) = self.last_walk.as_ref().filter(|walk| !is_last && walk.at.elapsed() < WALK_EVERY) {
            let taken = walk.free.iter().zip(&free).map(|(then, now)| then.saturating_sub(*now)).max();
            let elsewhere =
                self.elsewhere.values().filter_map(|path| path.symlink_metadata().ok()).map(|file| space(&file));
            let estimate = elsewhere.fold(walk.growth.saturating_add(taken.unwrap_or_default()), u64::saturating_add);
            if estimate <= limit.min(self.disk_share()) {
                return estimate;
            }
        }
        let now: u64 = self.files().map(|(_, file)| space(&file)).sum();
        let growth = now.saturating_sub(self.before.values().map(|(space, _)| space).sum());
        self.last_walk = Some(Walk { at: Instant::now(), growth, free });
        growth
    }

    /// Undoes the largest writes, until a tenth of the limit is left. Outside the run dir it touches only a file that the
    /// run made and was seen writing to, since the user may have put others there meanwhile.
    pub fn remove_excess(&self, limit: u64) -> Vec<PathBuf> {
        let Some(own) = self.roots.first().filter(|_| self.is_excessive) else { return Vec::new() };
        let is_the_runs = |(path, file): &(PathBuf, Metadata)| {
            path.starts_with(own) || (self.is_new(file) && self.seen_open.contains(&file.ino()))
        };
        let mut grown: Vec<_> = (self.files().filter(is_the_runs))
            .map(|(path, file)| {
                // A new file can have the inode of one that was deleted.
                let before = self.before.get(&id(&file)).filter(|_| !self.is_new(&file));
                (space(&file).saturating_sub(before.map_or(0, |before| before.0)), path, before.map(|before| before.1))
            })
            .collect();
        grown.sort_unstable_by(|one, other| other.cmp(one));
        let (mut left, mut undone) = (grown.iter().map(|(growth, ..)| growth).sum::<u64>(), Vec::new());
        for (growth, path, former_length) in grown {
            if left <= self.bytes_to_keep(limit) {
                break;
            }
            let open = || fs::File::options().write(true).custom_flags(OFlags::NOFOLLOW.bits() as i32).open(&path);
            if former_length.map_or_else(|| fs::remove_file(&path), |length| open()?.set_len(length)).is_ok() {
                left -= growth;
                undone.push(path);
            }
        }
        undone
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_run_wrote_is_removed() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [dir, users] = folders.each_ref().map(|folder| folder.path().canonicalize().unwrap());
        let fill = |path: PathBuf, mib: usize| fs::write(path, vec![1; mib << 20]).unwrap();
        let own = dir.join("work");
        fs::create_dir(&own).unwrap();
        fill(own.join("staged"), 3);
        let mut written = Written::new(dir.clone(), [users.clone()].into_iter());
        assert_eq!(written.growth(1 << 20, true), 0);
        fill(own.join("big"), 2);
        fill(dir.join("events.jsonl"), 3);
        fill(users.join("download"), 4);
        fs::write(own.join("small"), "kept").unwrap();
        assert!(written.growth(1 << 20, true) >= 6 << 20);
        assert!(written.remove_excess(1 << 20).is_empty());
        written.is_excessive = true;
        assert_eq!(written.remove_excess(1 << 20), [own.join("big")]);
    }
}
