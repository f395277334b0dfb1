//! What a rerun counts as a difference.

pub const TESTS: crate::Tests = crate::tests![];
