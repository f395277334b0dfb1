//! Every run ends.

pub const TESTS: crate::Tests = crate::tests![];
pub const ON_BOTH: crate::Tests = crate::tests![];
