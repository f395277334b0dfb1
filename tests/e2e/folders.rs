//! What a folder argument takes in.

pub const TESTS: crate::Tests = crate::tests![];
