//! Serves the daemon's requests for the session's files, in a sandbox that shares no disk with it.
//!
//! The guest's working directory is the whole volume, writable. A skill sees only the mounts that were made from it.

use crate::archive::{Sizes, pack, unpack};
use crate::files::{Reply, Request, SESSION_FOLDER};
use crate::frame::CHUNK;
use crate::streams::{Downstream, Upstream};
use crate::{footprint, processes, sys};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Result, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

/// Beside the session, and so out of a skill's reach.
const INCOMING: &str = "incoming";
const ELOOP: i32 = 40;

pub struct Volume {
    requests: Sender<(Downstream, Upstream)>,
    staged_bytes: Arc<OnceLock<u64>>,
}

fn used_bytes() -> u64 {
    footprint::space(c".").0
}

impl Volume {
    /// One thread does it all. It starts before the rule for deletes, and before a skill can use up the processes.
    pub fn serve() -> Result<Self> {
        let (requests, queue) = channel::<(Downstream, Upstream)>();
        let volume = Self { requests, staged_bytes: Arc::default() };
        let mut server = Server { staged: Sizes::default(), staged_bytes: Arc::clone(&volume.staged_bytes) };
        std::thread::Builder::new().spawn(move || {
            for (mut input, output) in queue {
                // The daemon finds the stream cut short.
                let _ = server.answer(&mut input, &mut BufWriter::with_capacity(CHUNK, output));
            }
        })?;
        Ok(volume)
    }

    pub fn answer(&self, input: Downstream, output: Upstream) {
        let _ = self.requests.send((input, output));
    }

    /// What has been added since the session arrived.
    pub fn growth(&self) -> u64 {
        self.staged_bytes.get().map_or(0, |staged| used_bytes().saturating_sub(*staged))
    }
}

struct Server {
    staged: Sizes,
    staged_bytes: Arc<OnceLock<u64>>,
}

fn in_session(path: &str) -> PathBuf {
    Path::new(SESSION_FOLDER).join(path)
}

impl Server {
    fn answer(&mut self, input: &mut impl Read, output: &mut impl Write) -> Result<()> {
        let session = Path::new(SESSION_FOLDER);
        let outcome = match Request::read(input)? {
            Request::Put => self.put(input),
            Request::Add { path } => add(input, &in_session(&path)),
            Request::Look { path } => in_session(&path).symlink_metadata().map(|_| Reply::Exists),
            Request::Copy { from, to, max_bytes } => copy(&from, &in_session(&to), max_bytes),
            Request::Get { max_growth } => {
                processes::end_all()?;
                // What keeps it from being measured also stops `pack`, which tells the daemon.
                let excess = Sizes::of(session).unwrap_or_default().excess(&self.staged, max_growth);
                return pack(session, &excess, output);
            }
        };
        let refusal = |error: io::Error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Reply::Absent,
            ErrorKind::AlreadyExists => Reply::Exists,
            ErrorKind::CrossesDevices => Reply::LeadsOut,
            _ if error.raw_os_error() == Some(ELOOP) => Reply::IsLink,
            _ => Reply::Failed(error.to_string()),
        };
        outcome.unwrap_or_else(refusal).write(output)
    }

    fn put(&mut self, input: &mut impl Read) -> Result<Reply> {
        unpack(input, SESSION_FOLDER.as_ref(), u64::MAX)?;
        self.staged = Sizes::of(SESSION_FOLDER.as_ref())?;
        self.staged_bytes.get_or_init(used_bytes);
        Ok(Reply::Done)
    }
}

/// The empty folder claims the name, and the rename fails if a skill has filled or replaced it.
fn add(input: &mut impl Read, target: &Path) -> Result<Reply> {
    let _ = fs::remove_dir_all(INCOMING);
    unpack(input, INCOMING.as_ref(), u64::MAX)?;
    fs::create_dir(target).and_then(|()| fs::rename(INCOMING, target)).map(|()| Reply::Done)
}

fn copy(from: &str, to: &Path, max_bytes: u64) -> Result<Reply> {
    let source = sys::open_beneath(&File::open(SESSION_FOLDER)?, from)?;
    Ok(match source.metadata()? {
        found if !found.is_file() => Reply::NotRegular,
        found if found.len() > max_bytes => Reply::TooLarge,
        _ => io::copy(&mut source.take(max_bytes), &mut File::create_new(to)?).map(|_| Reply::Done)?,
    })
}
