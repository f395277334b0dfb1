//! Reads users' files, and resolves a scenario into the plan of its run.

pub mod agent_binary;
mod answer_channel;
pub mod baselines;
pub mod catalog;
mod check_files;
pub mod cloud;
pub mod conflicts;
pub mod connectors;
pub mod environment;
pub mod fingerprint;
pub mod fixture;
pub mod fs;
pub mod gates;
pub mod host;
pub mod idle;
mod json_schema;
pub mod launch;
pub mod locations;
pub mod matrix;
pub mod mounts;
pub mod path_gate;
mod preview;
pub mod requests;
pub mod resolve;
pub mod scenario_file;
pub mod scratchpad;
pub mod script;
pub mod secrets;
pub mod service;
pub mod shell_paths;
pub mod slash;
pub mod source_tree;
pub mod targets;
pub mod withheld;
pub mod yaml;

pub use resolve::{Overrides, Plan};

#[cfg(test)]
mod testing;
