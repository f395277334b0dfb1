//! Checks see the whole run, and one that cannot fail is refused.

pub const TESTS: crate::Tests = crate::tests![];
