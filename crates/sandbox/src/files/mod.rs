//! The way to the files of a live session.
//!
//! A session is staged in a folder of the run dir, and is judged there. Between `send` and `fetch` that folder may be out
//! of date, and only [`SessionFiles`] knows the session as it is.

mod bound;
mod piped;
pub(crate) mod transfer;

pub(crate) use bound::Bound;
pub use piped::{Piped, remove_tree};

use crate::guest::Handle;
use crate::spec::Spec;
use async_trait::async_trait;
use cowork_types::Result;
use cowork_types::files::FileError;
use std::path::{Path, PathBuf};

/// A folder under the session's `mnt` that is mounted, so that a skill can neither move it aside nor put a link in its place.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MountPoint {
    pub at: String,
    pub is_writable: bool,
    /// A folder of this machine that the sandbox is to have there, in the place of the session's own.
    pub host_folder: Option<PathBuf>,
}

impl MountPoint {
    /// Those that every session has, parents first.
    pub fn fixed() -> Vec<Self> {
        let all = [
            ("outputs", true),
            ("uploads", false),
            (".projects", false),
            (".local-plugins", false),
            (".remote-plugins", false),
            (".claude", true),
            (".claude/skills", false),
        ];
        all.map(|(at, is_writable)| Self { at: at.into(), is_writable, host_folder: None }).into()
    }
}

/// Every mount of a session that is seen at `root`: its path in the session, its path in the sandbox, and its mount point.
fn mounts<'a>(
    root: &'a str,
    points: &'a [MountPoint],
) -> impl Iterator<Item = (PathBuf, String, Option<&'a MountPoint>)> {
    let mnt = (root != "/").then_some(Path::new("mnt"));
    let inner = points.iter().map(move |point| (mnt.unwrap_or(Path::new("")).join(&point.at), Some(point)));
    let inner = mnt.map(|mnt| (mnt.to_owned(), None)).into_iter().chain(inner);
    let seen =
        move |(path, point): (PathBuf, _)| (path.clone(), Path::new(root).join(path).display().to_string(), point);
    [(PathBuf::new(), root.to_owned(), None)].into_iter().chain(inner.map(seen))
}

pub enum Fetched {
    /// The sandbox has worked in the folder itself.
    InPlace,
    /// The folder is now a copy, which lacks what the run wrote to these files.
    Copy { left_out: Vec<PathBuf> },
}

/// Why a file was not copied.
#[derive(Debug, PartialEq, Eq)]
pub enum CopyError {
    TargetExists,
    IsLink,
    NotRegular,
    TooLarge,
    Other(FileError),
}

/// Paths start at the session's root.
#[async_trait]
pub trait SessionFiles: Send + Sync {
    /// Adds the mounts by which a sandbox sees the session at `root`. One that is seen at `/` has no `mnt` of its own, and its
    /// points start at the root.
    fn mount(&self, root: &str, points: &[MountPoint], spec: &mut Spec) -> Result<()>;

    /// Makes what is staged the sandbox's session. It comes before every call below.
    async fn send(&self, guest: Handle<'_>) -> Result<()>;

    /// A link counts, wherever it leads.
    async fn exists(&self, path: &str) -> Result<bool>;

    /// Puts a folder from the run dir at a free `path`, whole. `staged` may be gone afterwards.
    async fn add_folder(&self, staged: &Path, path: &str) -> Result<()>;

    /// Copies a regular file to a free path in a mount point. The skill is still running, and no link leads out of the session.
    async fn copy_file(&self, from: &str, to: &str, max_bytes: u64) -> Result<(), CopyError>;

    /// Gives the sandbox what an agent outside it has written to `outputs`.
    async fn share_outputs(&self) -> Result<()>;

    /// Once the agent has ended: brings the folder up to date, with at most `max_growth` bytes more than were sent.
    /// After an error the folder is as it was staged, and says nothing of what the run did.
    async fn fetch(&self, max_growth: u64) -> Result<Fetched>;
}
