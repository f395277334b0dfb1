//! `--decider-dir`: gates and their answers are files in a folder.

use crate::folder_events::FolderEvents;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text, write_private};
use cowork_plan::gates::channel::read_reply;
use cowork_types::agent::gate::Answer;
use cowork_types::error::Context;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result, json, pattern};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::timeout;

pub const DONE: &str = "done.json";
/// How long a file that is not written atomically may stay incomplete.
pub const WRITING_GRACE: Duration = Duration::from_secs(1);

pub fn request_name(number: u64) -> String {
    format!("req-{number}.json")
}

pub fn reply_name(number: u64) -> String {
    format!("resp-{number}.json")
}

/// The numbers of the files that are named `<kind>-<number>.json`, ascending.
pub fn numbers(dir: &Path, kind: &str) -> Result<Vec<u64>> {
    let number = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        pattern!(r"^(\w+)-([0-9]+)\.json$").captures(&name).filter(|found| found[1] == *kind)?[2].parse().ok()
    };
    let mut numbers: Vec<_> =
        dir.read_dir().cannot_path("list", dir).map_err(Error::into_usage)?.flatten().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Whole or not at all, and for the user alone.
pub fn write(dir: &Path, name: &str, content: &Value) -> Result<()> {
    write_private(&dir.join(name), &format!("{content}\n"))
}

pub struct Folder {
    dir: PathBuf,
    /// How many gates it has had, and how many of them have been copied to their run dirs.
    asked: u64,
    archived: u64,
    limit: Duration,
}

/// Marks a request as no longer pending, however its wait ends.
struct Pending(PathBuf);

impl Drop for Pending {
    fn drop(&mut self) {
        let _ = fs::rename(&self.0, self.0.with_added_extension("done"));
    }
}

impl Folder {
    pub fn open(dir: &Path, settings: &Settings) -> Result<Self> {
        let limit = settings.duration(Var::DeciderDirTimeout, 600_000)?;
        fs::create_dir_all(dir).cannot_path("create --decider-dir", dir)?;
        if !numbers(dir, "req")?.is_empty() || !numbers(dir, "resp")?.is_empty() {
            return Err(Error::usage(format!("--decider-dir {} holds the gates of another run", dir.display()))
                .hint("Name an empty folder."));
        }
        let _ = fs::remove_file(dir.join(DONE));
        Ok(Self { dir: dir.to_owned(), asked: 0, archived: 0, limit })
    }

    pub async fn ask(&mut self, request: &Value) -> Result<Answer> {
        self.asked += 1;
        let (events, reply) = (FolderEvents::watch(&self.dir)?, self.dir.join(reply_name(self.asked)));
        write(&self.dir, &request_name(self.asked), request)?;
        let _pending = Pending(self.dir.join(request_name(self.asked)));
        let arrival = async {
            while !reply.exists() {
                events.changed().await;
            }
        };
        timeout(self.limit, arrival).await.map_err(|_| {
            Error::unanswered(format!("{} did not appear within {} ms", reply.display(), self.limit.as_millis()))
                .hint(format!("Answer with `cowork answer`. {} sets the limit.", Var::DeciderDirTimeout.name()))
        })?;
        loop {
            let text = read_text(&reply, "the reply", MAX_CONFIG_BYTES)?;
            let is_incomplete = json::parse::<Value>(&text).is_err_and(|error| error.is_eof());
            if !is_incomplete || timeout(WRITING_GRACE, events.changed()).await.is_err() {
                return read_reply(request, &text);
            }
        }
    }

    fn names(numbers: std::ops::RangeInclusive<u64>) -> impl Iterator<Item = String> {
        numbers.flat_map(|number| [request_name(number), format!("{}.done", request_name(number)), reply_name(number)])
    }

    pub fn archive(&mut self, target: &Path, scrubber: &Scrubber) -> Result<()> {
        for name in Self::names(std::mem::replace(&mut self.archived, self.asked) + 1..=self.asked) {
            let Ok(text) = read_text(&self.dir.join(&name), "a gate's file", MAX_CONFIG_BYTES) else { continue };
            fs::create_dir_all(target)
                .and_then(|()| fs::write(target.join(name), &*scrubber.text(&text)))
                .cannot_path("write in", target)?;
        }
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = write(&self.dir, DONE, &serde_json::json!({"done": true}));
        Self::names(1..=self.asked).for_each(|name| drop(fs::remove_file(self.dir.join(name))));
    }
}
