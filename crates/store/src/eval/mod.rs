//! Evals: the suites of other tools are turned into scenarios here, and an eval's folder is kept.

mod arms;
mod digest;
pub mod dir;
mod discover;
mod estimate;
pub mod export;
mod flags;
mod formats;
pub mod listing;
mod plan;
mod subject;

pub(crate) use arms::ORIGIN;
pub use estimate::typical_grade_usd;
pub use plan::{Plan, Slot};

use cowork_types::Result;
use cowork_types::settings::{Settings, Var};
use std::path::PathBuf;

/// The folder of all evals. It lies beside the runs folder, or in one that the user has chosen.
fn home(settings: &Settings) -> Result<PathBuf> {
    let runs = settings.runs_root()?;
    Ok(if settings.get(Var::RunsDir).is_some() { runs.join(".evals") } else { runs.with_file_name("evals") })
}
