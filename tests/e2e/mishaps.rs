//! Accidents are named, and are never a pass.

pub const TESTS: crate::Tests = crate::tests![];
