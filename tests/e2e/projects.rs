//! History belongs to a project.

pub const TESTS: crate::Tests = crate::tests![];
