//! Serves the daemon's requests for the session's files, in a sandbox that shares no disk with it.
//!
//! The guest's working directory is the whole volume, writable. A skill sees only the mounts that were made from it.

use crate::archive::{Sizes, pack, unpack};
use crate::files::{Reply, Request};
use crate::frame::CHUNK;
use crate::growth::Growth;
use crate::streams::{Downstream, Upstream};
use crate::{processes, sys};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Result, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

const ELOOP: i32 = 40;

pub struct Volume {
    requests: Sender<(Downstream, Upstream)>,
    pub growth: Arc<Growth>,
}

impl Volume {
    /// One thread does it all. It starts before the rule for deletes, and before a skill can use up the processes.
    /// `keeper` leads to the container of a pod that can move mount points.
    pub fn serve(growth: Arc<Growth>, keeper: Option<UnixStream>) -> Result<Self> {
        let (requests, queue) = channel::<(Downstream, Upstream)>();
        let mut server = Server { staged: HashMap::new(), growth: Arc::clone(&growth), keeper };
        std::thread::Builder::new().spawn(move || {
            for (mut input, output) in queue {
                // The daemon finds the stream cut short.
                let _ = server.answer(&mut input, &mut BufWriter::with_capacity(CHUNK, output));
            }
        })?;
        Ok(Self { requests, growth })
    }

    pub fn answer(&self, input: Downstream, output: Upstream) {
        let _ = self.requests.send((input, output));
    }
}

struct Server {
    /// By folder.
    staged: HashMap<String, Sizes>,
    growth: Arc<Growth>,
    keeper: Option<UnixStream>,
}

impl Server {
    fn answer(&mut self, input: &mut impl Read, output: &mut impl Write) -> Result<()> {
        let (name, request) = Request::read(input)?;
        let folder = Path::new(&name);
        let outcome = match request {
            Request::Put => self.put(input, &name),
            Request::Add { path } => add(input, folder, &path),
            Request::Look { path } => folder.join(path).symlink_metadata().map(|_| Reply::Exists),
            Request::Copy { from, to, max_bytes } => copy(folder, &from, &to, max_bytes),
            Request::Rename { .. } => self.ask_keeper(&name, &request),
            Request::Get { max_growth } => {
                processes::end_all()?;
                let staged = self.staged.entry(name.clone()).or_default();
                // What keeps it from being measured also stops `pack`, which tells the daemon.
                return pack(folder, &Sizes::of(folder).unwrap_or_default().excess(staged, max_growth), output);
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

    fn put(&mut self, input: &mut impl Read, folder: &str) -> Result<Reply> {
        unpack(input, folder.as_ref(), u64::MAX)?;
        self.staged.insert(folder.into(), Sizes::of(folder.as_ref())?);
        self.growth.start_in(folder);
        Ok(Reply::Done)
    }

    fn ask_keeper(&mut self, folder: &str, request: &Request) -> Result<Reply> {
        let keeper = self.keeper.as_mut().ok_or(ErrorKind::Unsupported)?;
        request.write(folder, keeper).and_then(|()| Reply::read(keeper))
    }
}

/// The empty folder claims the name, and the rename fails if a skill has filled or replaced it.
fn add(input: &mut impl Read, folder: &Path, path: &str) -> Result<Reply> {
    // Beside the session, and so out of a skill's reach.
    let (incoming, target) = (folder.with_extension("incoming"), folder.join(path));
    let _ = fs::remove_dir_all(&incoming);
    unpack(input, &incoming, u64::MAX)?;
    fs::create_dir(&target).and_then(|()| fs::rename(incoming, target)).map(|()| Reply::Done)
}

fn copy(folder: &Path, from: &str, to: &str, max_bytes: u64) -> Result<Reply> {
    let (source, to) = (sys::open_beneath(&File::open(folder)?, from)?, folder.join(to));
    Ok(match source.metadata()? {
        found if !found.is_file() => Reply::NotRegular,
        found if found.len() > max_bytes => Reply::TooLarge,
        _ => io::copy(&mut source.take(max_bytes), &mut File::create_new(to)?).map(|_| Reply::Done)?,
    })
}
