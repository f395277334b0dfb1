//! How a gate is settled: by rules, by a helper program or by a model.

pub mod channel;
pub mod decide;
pub mod model;
pub mod reply;
