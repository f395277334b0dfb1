//! Tells a real difference between two texts or files from noise.

pub mod content;
pub(crate) mod diff;
pub mod noise;
pub mod packages;
