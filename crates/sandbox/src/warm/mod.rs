//! A sandbox that is started before its run is known.
//!
//! Mounts cannot be added to a started container, but a mount follows its folders when they are renamed. So a mount
//! point is given the run's id later.

mod bound;
mod pod;

pub use bound::BoundRecipe;
pub use pod::PodRecipe;

use crate::backend::{Backend, Journal};
use crate::guest::{Guest, Lease};
use async_trait::async_trait;
use cowork_types::Result;
use std::path::Path;
use std::sync::Arc;

const NAMELESS: &str = "warm";

/// All that goes into one.
#[async_trait]
pub trait Recipe: Send + Sync {
    fn backend(&self) -> &Arc<dyn Backend>;

    /// Two recipes of one kind serve the same runs.
    fn kind(&self) -> String;

    /// Whether it suits the runs of any project.
    fn is_plain(&self) -> bool;

    /// Changes when a sandbox of this kind would no longer be the same as a new one.
    fn revision(&self) -> String;

    async fn start(&self, journal: &dyn Journal) -> Result<Lease>;

    /// Makes it the run's. Says whether it is alive, and sees its session under the new name.
    async fn adopt(&self, guest: &Guest, run_id: &str, run_dir: &Path) -> bool;
}
