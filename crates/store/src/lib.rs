//! What is kept of runs: run dirs, cassettes and history, and how a rerun compares with its recording.

pub mod baselines;
pub mod cassette;
pub mod compare;
pub mod diff;
pub mod eval;
pub mod file_tree;
pub mod fixture_export;
pub mod history;
pub mod locate;
pub mod log_tail;
pub mod material;
pub mod reference;
pub mod regrade;
pub mod report;
pub mod rerun;
pub mod review;
pub mod run_dir;
pub mod salvage;
pub mod secret_files;
pub mod suite;
pub mod toolchain;
pub mod verify_run;
pub mod workspace;

#[cfg(test)]
mod check_tests;

#[cfg(test)]
mod testing;
