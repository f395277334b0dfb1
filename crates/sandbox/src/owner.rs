//! Whose a session's files are on this machine.

use cowork_types::Result;
use cowork_types::error::Context;
use std::os::unix::fs::lchown;
use std::path::Path;

/// The host uid and gid that the sandbox runs as.
pub fn owner() -> (u32, u32) {
    cowork_guest::system::owner((rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()))
}

/// Under a root caller the sandbox runs as an ordinary uid, which has to own its session.
pub fn hand_over(session: &Path) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let (uid, gid) = owner();
    walkdir::WalkDir::new(session)
        .into_iter()
        .try_for_each(|entry| lchown(entry?.path(), Some(uid), Some(gid)))
        .cannot_path("change the owner of", session)
}
