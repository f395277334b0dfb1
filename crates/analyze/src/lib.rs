//! Finds faults in scenarios and skills by reading them. Each linter reports all that it finds, and starts no agent.

pub mod by_file;
pub mod check;
pub mod editing;
mod files;
mod finding;
pub mod first_tests;
mod installs;
pub mod javascript;
pub mod lint;
mod markdown;
pub mod package;
pub mod paths;
mod shell;
pub mod skill;
pub mod starter;
mod unsaved;
pub mod writeback;

pub use cowork_types::views::lint::{Finding, Severity};
pub use unsaved::Unsaved;
