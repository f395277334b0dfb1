//! Turns observations into evidence, and evidence into a verdict. It is pure.

pub mod authored;
pub mod checks;
pub mod dispatches;
pub mod eval;
pub mod fold;
pub mod grading;
pub mod judge;
pub mod lacks;
pub mod margins;
pub mod prices;
pub mod statistics;
