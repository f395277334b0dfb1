//! Finds faults in scenarios and skills by reading them. Each linter reports all that it finds, and starts no agent.

mod files;
mod finding;
pub mod first_tests;
pub mod javascript;
pub mod lint;
mod markdown;
mod path_finding;
pub mod paths;
pub mod skill;
pub mod starter;
pub mod writeback;

pub use finding::{Finding, Severity};
