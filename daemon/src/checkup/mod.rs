//! Checks of the machine and of the sandbox, made with no agent, token or outside host.

pub mod boundary;
mod cluster;
pub mod doctor;
mod findings;
