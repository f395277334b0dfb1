//! What the commands that run no agent have to show. Each view serialises to its command's JSON.

pub mod analysis;
pub mod baselines;
pub mod cassettes;
pub mod check;
pub mod checkup;
pub mod daemon;
pub mod diff;
pub mod dry_run;
pub mod gates;
pub mod init;
pub mod inspect;
pub mod lint;
pub mod privacy;
pub mod progress;
pub mod stats;
pub mod status;
pub mod toolchain;
pub mod trace;
pub mod upkeep;
