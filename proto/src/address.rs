//! The files by which clients and the daemon find each other.

use sha2::{Digest, Sha256};
use std::fs::{DirBuilder, File, Permissions};
use std::io::{Error, Result};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// `sun_path` holds 104 bytes on macOS and 108 on Linux, with the terminator.
const MAX_SOCKET_PATH: usize = 103;

#[derive(Debug, Clone)]
pub struct Address {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
}

impl Address {
    /// The socket is in the state folder, unless that path is too long for one.
    pub fn new(state_dir: PathBuf) -> Self {
        let mut socket = state_dir.join("coworkd.sock");
        if socket.as_os_str().len() > MAX_SOCKET_PATH {
            let digest = Sha256::digest(state_dir.components().collect::<PathBuf>().as_os_str().as_encoded_bytes());
            socket = format!("/tmp/cowork-{}/{}.sock", rustix::process::geteuid().as_raw(), hex::encode(&digest[..8]))
                .into();
        }
        Self { state_dir, socket }
    }

    pub fn log(&self) -> PathBuf {
        self.state_dir.join("coworkd.log")
    }

    /// The daemon holds this lock for as long as it serves the socket.
    pub fn serving_lock(&self) -> Result<File> {
        self.lock_file("coworkd.lock")
    }

    /// A client holds this lock while it starts or replaces the daemon.
    pub fn starting_lock(&self) -> Result<File> {
        self.lock_file("start.lock")
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        File::options().create(true).append(true).open(self.state_dir.join(name))
    }

    /// Makes both folders, and makes sure that they are this user's alone.
    pub fn prepare(&self) -> Result<()> {
        for dir in [self.state_dir.as_path(), self.socket_dir()] {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            self.check_owner()?;
            std::fs::set_permissions(dir, Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    /// Anyone can make a folder in `/tmp`, and a socket of theirs would be handed the caller's token.
    pub fn check_owner(&self) -> Result<()> {
        let dir = self.socket_dir();
        let metadata = if dir == self.state_dir { dir.metadata() } else { dir.symlink_metadata() };
        match metadata {
            Ok(found) if found.uid() != rustix::process::geteuid().as_raw() || !found.is_dir() => Err(Error::other(
                format!("{} is not a folder of this user's; remove it, or set XDG_STATE_HOME", dir.display()),
            )),
            _ => Ok(()),
        }
    }

    fn socket_dir(&self) -> &Path {
        self.socket.parent().unwrap_or(&self.state_dir)
    }
}
