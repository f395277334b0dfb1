//! From an eval's runs to its verdict.

pub mod comparison;
pub mod inference;
pub mod record;
mod scores;
#[cfg(test)]
mod tests;

pub use scores::summarize;
