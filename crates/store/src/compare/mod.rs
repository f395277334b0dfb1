//! Tells a real difference between two texts or files from noise.

pub mod content;
mod diff;
pub mod noise;
pub mod packages;
