//! A session that lies in the sandbox's own volume, and crosses the guest's pipe. Nothing that comes back is trusted.

use super::transfer::{ask, exchange};
use super::{CopyError, Fetched, MountPoint, SessionFiles, mounts};
use crate::blocking;
use crate::guest::Handle;
use crate::mux::Mux;
use crate::owner::hand_over;
use crate::spec::{Spec, VolumeMount};
use async_trait::async_trait;
use cap_std::fs::Dir;
use cowork_guest::archive::{Sizes, unpack};
use cowork_guest::files::{Reply, Request, SESSION_FOLDER};
use cowork_types::error::Context;
use cowork_types::files::FileError;
use cowork_types::text::excerpt;
use cowork_types::{Error, Result};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Piped {
    folder: PathBuf,
    in_volume: &'static str,
    /// The paths in the session that are mounted, and so must come back as folders.
    mounted: OnceLock<Vec<PathBuf>>,
    sent: OnceLock<Sent>,
}

struct Sent {
    mux: Arc<Mux>,
    bytes: u64,
}

fn unexpected(reply: Reply) -> io::Error {
    match reply {
        Reply::Failed(why) => io::Error::other(excerpt(&why, 300)),
        Reply::Exists => ErrorKind::AlreadyExists.into(),
        other => io::Error::other(format!("the sandbox answered {other:?}")),
    }
}

fn expect_done(reply: Reply) -> io::Result<()> {
    if reply == Reply::Done { Ok(()) } else { Err(unexpected(reply)) }
}

/// A skill may have closed a folder to its owner.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    let mut closed = vec![folder.to_owned()];
    while let Some(folder) = closed.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = folder.read_dir()?.flatten();
        closed.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    fs::remove_dir_all(folder)
}

impl Piped {
    pub fn new(folder: PathBuf) -> Self {
        Self::beside_session(folder, SESSION_FOLDER)
    }

    /// For a further folder of the same volume.
    pub fn beside_session(folder: PathBuf, in_volume: &'static str) -> Self {
        Self { folder, in_volume, mounted: OnceLock::new(), sent: OnceLock::new() }
    }

    fn sent(&self) -> io::Result<&Sent> {
        self.sent.get().ok_or_else(|| io::Error::other("the session was never sent"))
    }

    async fn ask(&self, request: Request, folder: Option<&Path>) -> io::Result<Reply> {
        ask(&self.sent()?.mux, (self.in_volume, request), folder.map(Into::into)).await
    }

    /// Puts the copy in the folder's place, and returns the paths that the files which were left out have there.
    fn adopt(&self, copy: &Path, left_out: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
        // The daemon goes on to open these by their paths, as it may when they are mount points.
        for path in self.mounted.get().into_iter().flatten().flat_map(|path| path.ancestors()) {
            if !copy.join(path).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                return Err(io::Error::other(format!("{} did not come back as a folder", path.display())));
            }
        }
        let replaced = self.folder.with_extension("replaced");
        let _ = remove_tree(&replaced);
        let open = |folder| Dir::open_ambient_dir(folder, cap_std::ambient_authority());
        let (old, new) = (open(&*self.folder)?, open(copy)?);
        fs::rename(&self.folder, &replaced)?;
        fs::rename(copy, &self.folder).inspect_err(|_| drop(fs::rename(&replaced, &self.folder)))?;
        let left_out = Vec::from_iter(left_out.iter().filter_map(|path| path.strip_prefix(copy).ok()));
        // A file that was staged goes back to what it was.
        for path in &left_out {
            if old.symlink_metadata(path).is_ok_and(|found| found.is_file()) && new.symlink_metadata(path).is_err() {
                let _ = old.rename(path, &new, path);
            }
        }
        if let Err(error) = remove_tree(&replaced) {
            tracing::warn!(%error, ?replaced, "cannot remove a staged session");
        }
        Ok(left_out.iter().map(|path| self.folder.join(path)).collect())
    }
}

#[async_trait]
impl SessionFiles for Piped {
    fn mount(&self, root: &str, points: &[MountPoint], spec: &mut Spec) -> Result<()> {
        if let Some(folder) = points.iter().find_map(|point| point.host_folder.as_ref()) {
            return Err(Error::usage(format!("a sandbox that shares no disk cannot work in {}", folder.display())));
        }
        self.mounted.get_or_init(|| mounts(root, points).map(|(path, ..)| path).collect());
        spec.volume.extend(mounts(root, points).map(|(path, at, point)| VolumeMount {
            folder: Path::new(self.in_volume).join(path),
            at,
            is_writable: point.is_none_or(|point| point.is_writable),
        }));
        Ok(())
    }

    async fn send(&self, guest: Handle<'_>) -> Result<()> {
        let bytes = blocking(|| Sizes::of(&self.folder)).cannot_path("read", &self.folder)?.total;
        let reply = ask(guest.mux, (self.in_volume, Request::Put), Some(self.folder.clone())).await;
        reply.and_then(expect_done).cannot("send the session's files to the sandbox")?;
        self.sent.get_or_init(|| Sent { mux: Arc::clone(guest.mux), bytes });
        Ok(())
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        let found = self.ask(Request::Look { path: path.into() }, None).await.and_then(|reply| match reply {
            Reply::Exists => Ok(true),
            Reply::Absent => Ok(false),
            other => Err(unexpected(other)),
        });
        found.cannot(format_args!("look for {path} in the sandbox"))
    }

    async fn add_folder(&self, staged: &Path, path: &str) -> Result<()> {
        let reply = self.ask(Request::Add { path: path.into() }, Some(staged)).await;
        reply.and_then(expect_done).cannot(format_args!("send {path} to the sandbox"))
    }

    async fn copy_file(&self, from: &str, to: &str, max_bytes: u64) -> Result<(), CopyError> {
        Err(match self.ask(Request::Copy { from: from.into(), to: to.into(), max_bytes }, None).await? {
            Reply::Done => return Ok(()),
            Reply::Exists => CopyError::TargetExists,
            Reply::IsLink => CopyError::IsLink,
            Reply::NotRegular => CopyError::NotRegular,
            Reply::TooLarge => CopyError::TooLarge,
            Reply::Absent => CopyError::Other(FileError::Absent),
            // This is how `cap_std` reports it too.
            Reply::LeadsOut => io::Error::from(ErrorKind::PermissionDenied).into(),
            failed @ Reply::Failed(_) => unexpected(failed).into(),
        })
    }

    /// The agent is in a companion, and is the same user.
    async fn share_outputs(&self) -> Result<()> {
        Ok(())
    }

    async fn fetch(&self, max_growth: u64) -> Result<Fetched> {
        let copy = self.folder.with_extension("fetched");
        let fetched = async {
            let (sent, target) = (self.sent()?, copy.clone());
            let max_bytes = sent.bytes.saturating_add(max_growth);
            let receiving = exchange(&sent.mux, (self.in_volume, Request::Get { max_growth }), None, move |archive| {
                // A daemon that died may have left one.
                let _ = remove_tree(&target);
                unpack(archive, &target, max_bytes)
            });
            let left_out = receiving.await?;
            blocking(|| hand_over(&copy).map_err(io::Error::other).and_then(|()| self.adopt(&copy, &left_out)))
        };
        let left_out = fetched.await.inspect_err(|_| drop(blocking(|| remove_tree(&copy))));
        Ok(Fetched::Copy { left_out: left_out.cannot("fetch the session's files from the sandbox")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cowork_guest::archive::pack;
    use cowork_guest::frame::Frame;
    use tokio::io::AsyncWriteExt;
    use tokio::sync::mpsc;

    /// Fetches from a guest that sends `session` whatever it is asked, into a run dir that has one staged file.
    async fn fetch(session: &Path, max_growth: u64) -> (Result<Fetched>, Vec<String>) {
        let (run_dir, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
        pack(session, &Default::default(), &mut bytes).unwrap();
        let files = Piped::new(run_dir.path().join("session"));
        fs::create_dir(&files.folder).and_then(|()| fs::write(files.folder.join("staged"), "")).unwrap();
        files.mount("/sessions/a", &MountPoint::fixed()[..1], &mut Spec::default()).unwrap();

        let ((frames, mut asked), (mut guest, pipe)) = (mpsc::channel(256), tokio::io::duplex(1 << 20));
        let mux = Mux::new(frames);
        files.sent.get_or_init(|| Sent { mux: Arc::clone(&mux), bytes: 0 });
        tokio::spawn(async move { mux.receive(pipe, mpsc::channel(1).0).await });
        let answer = async {
            let Some(Frame::Files { stream }) = asked.recv().await else { panic!("no request came") };
            guest.write_all(&Frame::Data { stream, bytes }.encode()).await.unwrap();
        };
        let (fetched, ()) = tokio::join!(files.fetch(max_growth), answer);
        let left = walkdir::WalkDir::new(run_dir.path()).min_depth(1).sort_by_file_name().into_iter();
        (fetched, left.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect())
    }

    #[tokio::test]
    async fn a_guest_can_neither_pass_the_limit_nor_turn_a_mount_point_into_a_link() {
        let session = tempfile::tempdir().unwrap();
        let outputs = session.path().join("mnt/outputs");
        fs::create_dir_all(&outputs).and_then(|()| fs::write(outputs.join("big"), [0; 50_000])).unwrap();
        assert_eq!(fetch(session.path(), 100_000).await.1, ["session", "mnt", "outputs", "big"]);

        let (refused, left) = fetch(session.path(), 40_000).await;
        assert!(refused.err().unwrap().message.contains("more than the limit"));
        assert_eq!(left, ["session", "staged"]);

        let elsewhere = tempfile::tempdir().unwrap();
        fs::remove_dir_all(&outputs).and_then(|()| std::os::unix::fs::symlink(elsewhere.path(), &outputs)).unwrap();
        let (refused, left) = fetch(session.path(), 100_000).await;
        assert!(refused.err().unwrap().message.contains("mnt/outputs did not come back as a folder"));
        assert_eq!(left, ["session", "staged"]);
    }
}
