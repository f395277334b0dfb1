//! Everything that can be decided without a running agent: what a scenario means, how its run is launched,
//! what the run's events show, and whether it passed.
//!
//! Nothing here reads the process environment or the clock; callers pass [`settings::Settings`] and times in.

pub mod agent;
pub mod allowlist;
pub mod assertions;
pub mod baseline;
pub mod cassette;
pub mod critique;
pub mod diff;
pub mod dispatches;
pub mod error;
pub mod evidence;
pub mod fingerprint;
mod glob;
pub mod history;
pub mod input;
pub mod js;
pub mod json;
pub mod judging;
pub mod kept;
pub mod locate;
pub mod matrix;
mod npmrc;
pub mod paths;
pub mod plan;
pub mod prices;
pub mod provider;
pub mod reference;
pub mod result;
pub mod review;
pub mod rollup;
pub mod rules;
pub mod run_dir;
pub mod salvage;
pub mod scenario;
pub mod script;
pub mod scrub;
pub mod secret_files;
pub mod secrets;
pub mod session;
pub mod settings;
pub mod tape;
pub mod targets;
pub mod text;
pub mod verdict;

pub use error::{Category, Error, Note, Result};
