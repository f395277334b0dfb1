//! What is kept of a job: one file, to which parts of a `Job` are appended. Protobuf merges them into the whole.
//!
//! The daemon holds a lock on the file while the job runs. One that has no end and whose lock is free is a dead daemon's.

use cowork_proto::v1;
use cowork_types::Error;
use prost::Message;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

const KEPT_JOBS: usize = 200;

/// Oldest first, since an id starts with its time.
pub fn files(dir: &Path) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
    all.sort();
    all
}

fn is_in_hand(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub struct Writer(File);

impl Writer {
    /// Also forgets the oldest jobs.
    pub fn create(dir: &Path, id: &str) -> std::io::Result<Self> {
        fs::create_dir_all(dir)?;
        let older = files(dir).into_iter().rev().skip(KEPT_JOBS - 1);
        older.filter(|path| !is_in_hand(path)).for_each(|path| drop(fs::remove_file(path)));
        let file = File::options().create_new(true).append(true).open(dir.join(id))?;
        file.lock().map(|()| Self(file))
    }

    pub fn append(&mut self, part: &v1::Job) -> std::io::Result<()> {
        self.0.write_all(&part.encode_length_delimited_to_vec())
    }
}

pub fn read(path: &Path) -> Option<v1::Job> {
    // In this order, a job that ends meanwhile is not taken for a dead one.
    let (is_in_hand, bytes, mut job) = (is_in_hand(path), fs::read(path).ok()?, v1::Job::default());
    let mut rest = bytes.as_slice();
    while let Ok(mut part) = v1::Job::decode_length_delimited(&mut rest) {
        // A tally replaces the one before it. Merged, a count that has become 0 would keep its old value.
        let tally = part.tally.take().or(job.tally.take());
        job.merge(part.encode_to_vec().as_slice()).ok()?;
        job.tally = tally;
    }
    if job.ended_at_unix_ms.is_none() && !is_in_hand {
        let last_written = path.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.try_into().ok());
        job.ended_at_unix_ms = Some(last_written.map_or(0, |at: jiff::Timestamp| at.as_millisecond().unsigned_abs()));
        job.error = Some(Error::runtime("the daemon died before the job had ended").hint("Start it again.").into());
        job.set_outcome(v1::Outcome::Inconclusive);
    }
    job.tests.sort_by_key(|test| test.index);
    job.groups.sort_by_key(|group| group.index);
    Some(job).filter(|job| !job.job_id.is_empty())
}
