//! Sandboxes. A [`Backend`] starts the guest in an isolated place and hands back its stdin and stdout, and
//! [`SessionFiles`] is the way to the files of the session in there.

mod backend;
mod choice;
pub mod docker;
pub mod files;
mod guest;
mod host;
pub mod kubernetes;
pub mod lima;
pub mod mux;
mod native;
mod orphan;
mod owner;
mod pipe;
mod pod_image;
mod pool;
mod program;
pub mod recent;
mod spec;
pub mod toolchain;
mod warm;

pub use backend::{Backend, ClusterAccess, Journal, Leftover, Sharing};
pub use choice::{HostFiles, choose, for_host_loop_agent};
pub use files::SessionFiles;
pub use guest::{Guest, Handle, Lease, Process};
pub use host::{AgentPlace, HostAgent};
pub use orphan::clear;
pub use owner::hand_over;
pub use pipe::Pipe;
pub use pool::{KindStatus, Pool, PoolSize, PoolStatus};
pub use program::{cover, spawn_fresh};
pub use spec::{Bind, Companion, NamedFolder, Spec, Urgency, VolumeMount};
pub use warm::{BoundRecipe, PodRecipe, Recipe};

use tokio::runtime::{self, RuntimeFlavor};

/// Runs work that reads disks or burns CPU without holding up other tasks. A runtime with one thread has nowhere to move them.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match runtime::Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Our locks guard plain data, which a panic elsewhere leaves usable.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
