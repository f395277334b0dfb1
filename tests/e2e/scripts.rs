//! A script is a test.

pub const TESTS: crate::Tests = crate::tests![];
