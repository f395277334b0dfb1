//! Fetches Cowork's toolchain for the native sandbox: its core before a run, and a rare part when the run asks for it.

mod channel;
mod conda;
mod fetch;
mod installers;
mod job;
mod supply;
mod unpack;

pub use fetch::{fetch_ahead, fetch_core};
pub use supply::{OwnedSupply, Supply};
