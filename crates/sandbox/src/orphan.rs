//! Clears away what a daemon has left of its sandboxes.

use crate::backend::Leftover;
use crate::{blocking, docker, kubernetes};
use cowork_types::Result;

pub async fn clear(leftover: &Leftover, journal_id: &str) -> Result<()> {
    match leftover {
        Leftover::Engine(socket) => docker::remove_containers(socket, journal_id).await,
        Leftover::Cluster(access) => kubernetes::remove_pods(access, journal_id).await,
        Leftover::Folder(dir) => blocking(|| {
            let _ = std::fs::remove_dir_all(dir);
            dir.parent().map(std::fs::remove_dir);
            Ok(())
        }),
    }
}
